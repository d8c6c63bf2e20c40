//! Owns the search rows, which are derived from the records: `attempts` with their `other_targets`, `sessions`,
//! `decisions`, `inventory` and `missed_reports`; the `actors`, `action_kinds` and `action_steps` that they share; and `daily_counts`.

mod actions;
mod arrivals;
mod conditions;
mod conversations;
mod daily_counts;
mod decisions;
mod deletion;
mod dictionaries;
mod filter;
mod groups;
mod inventory;
mod missed;
mod paging;
mod places;
mod projection;
mod rows;
mod sessions;
mod stats;

pub use actions::{ActionFilter, actions, find_action};
pub use arrivals::{Arrivals, ArrivedAgent, ArrivedAttempt, ArrivedKind};
pub use conversations::conversations;
pub(crate) use daily_counts::note_deletions_counted;
pub use daily_counts::{DailyCounts, drop_uncounted, uncounted};
pub use decisions::decisions;
pub use deletion::{Records, delete_rows};
pub use filter::{
    ActorFilter, CodeFilter, ForensicFilter, Page, Position, Scope, is_credential_used, program_with,
    scripts_run_by,
};
pub use groups::{Group, each_group};
pub use inventory::{AgentKey, InventoryFilter, agent_in_record, inventories, inventory_agents};
pub use missed::{MissedReports, missed_in_record, missed_on_host, missed_reports};
pub use places::{Place, busiest_places};
pub use projection::BatchRows;
pub use rows::Projection;
pub use sessions::sessions;
pub use stats::stats;

/// The attempts from the time `$2` on. Their index by time is partial, and a kept plan can use it only if the statement
/// spells out its condition.
const ATTEMPTS_SINCE: &str = "attempts WHERE tenant = $1 AND occurred_ms >= 0 AND occurred_ms >= $2";
