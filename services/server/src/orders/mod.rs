//! What the server tells gateways: signed lists of blocks, rules and contracts, keys, and the verdicts on calls that wait for a second person.

mod approval_requests;
mod broadcast;
mod lists;
mod published;
mod stream;

pub(crate) use approval_requests::{ApprovalRequest, settle, verdict};
pub(crate) use broadcast::{first_list, wake, watch};
pub(crate) use published::{RuleSet, contract_at, known_rules, newest_contracts, read_rules};
pub(crate) use stream::OrderStream;
