//! The rules of deletion that server, gateway and verifier share.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use countersign_record::{
    Id, Keep, Time,
    schema::{HoldPlaced, PolicySet, Retention, notice, retention::Kind},
};

use crate::{
    Digest,
    chain::Tip,
    head::Leaf,
    pack::{self, Entry},
    seal,
};

/// What a hold protects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HoldScope {
    /// `None` is all of them.
    pub hosts: Option<BTreeSet<Id>>,
    pub since: Time,
    /// Not included.
    pub until: Time,
}

impl HoldScope {
    pub fn of(hold: &HoldPlaced) -> HoldScope {
        HoldScope {
            hosts: (!hold.all_hosts).then(|| hold.hosts.iter().filter_map(|id| Id::from_slice(id)).collect()),
            since: Time::from_ms(hold.since_at_ms),
            until: Time::from_ms(hold.until_at_ms),
        }
    }

    pub fn holds(&self, host: Id, time: Time) -> bool {
        self.meets(host, &(time..=time))
    }

    pub fn meets(&self, host: Id, times: &RangeInclusive<Time>) -> bool {
        self.since <= *times.end()
            && *times.start() < self.until
            && self.hosts.as_ref().is_none_or(|hosts| hosts.contains(&host))
    }
}

/// How long a policy keeps records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Periods {
    pub keep: Keep,
    pub routine: Option<Keep>,
}

impl Periods {
    pub fn of(policy: &PolicySet) -> Periods {
        let routine = Keep { months: policy.keep_routine_months, ms: policy.keep_routine_ms };
        Periods {
            keep: Keep { months: policy.keep_months, ms: policy.keep_ms },
            routine: Some(routine).filter(|keep| *keep != Keep::default()),
        }
    }

    /// Whether any records would go sooner than under `old`. Such a policy must wait.
    pub fn shorten(self, old: Periods, now: Time) -> bool {
        let routine_cutoff = |periods: Periods| {
            periods.keep.cutoff(now).max(periods.routine.unwrap_or(periods.keep).cutoff(now))
        };
        self.keep.cutoff(now) > old.keep.cutoff(now) || routine_cutoff(self) > routine_cutoff(old)
    }
}

/// How long past its period a record may wait for the next expiry: a tenth of it, and a day at most.
pub fn slack(keep: Keep, now: Time) -> Duration {
    (now.since(keep.cutoff(now)) / 10).min(Duration::from_secs(86_400))
}

/// What was taken before this has missed more than one expiry.
pub fn overdue_before(keep: Keep, now: Time) -> Time {
    keep.cutoff(now) - slack(keep, now) * 3
}

/// How many leaves the expiry certificate in a service leaf's pack covers.
pub fn certified_size(leaf: &Leaf, previous_link: Digest, pack: &[u8]) -> Option<u64> {
    let head = Some(leaf.head.claimed()).filter(|head| head.chain == Id::SERVICE)?;
    let from = Tip {
        sequence: head.tip.sequence.checked_sub(pack::entries(pack).count() as u64)?,
        link: previous_link,
    };
    let mut size = None;
    let followed = pack::follow(from, head.tip, pack, |_, entry| {
        if let Entry::Present(record) = entry
            && let Some(Ok(notice)) = seal::read_clear(record)
            && let Some(notice::Kind::Retention(Retention { kind: Some(Kind::RecordsExpired(expired)) })) =
                &notice.kind
        {
            size = Some(expired.size);
        }
    });
    followed.ok().and(size)
}
