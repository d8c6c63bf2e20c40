use super::{Rule, *};
use crate::{Keep, schema::*};

const WAIT: Within = Within(0, Keep::MAX_MS);

struct Note;

impl Rule<Vec<u8>> for Note {
    fn apply(&self, field: &'static str, value: &Vec<u8>) -> Result<(), Violation> {
        hold(value.len() <= limits::NOTE_BYTES, field, "a signed note of at most 1 KiB")
    }
}

impl Check for crate::schema::retention::Kind {
    fn check(&self) -> Result<(), Violation> {
        match self {
            Self::PolicySet(body) => body.check(),
            Self::PolicyCancelled(body) => body.check(),
            Self::HoldPlaced(body) => body.check(),
            Self::ChainsHeld(body) | Self::ChainsExpired(body) => body.check(),
            Self::HoldReleased(body) => body.check(),
            Self::RecordsExpired(body) => body.check(),
            Self::ErasureRequested(body) => body.check(),
            Self::ErasureCancelled(body) => body.check(),
            Self::RecordsErased(body) => body.check(),
            Self::RoutineExpired(body) => body.check(),
        }
    }
}

rules! {
    Retention {
        kind: Required,
    }
    PolicySet {
        version: SMALL,
        keep_months: Within(0, Keep::MAX_MONTHS as u64),
        keep_ms: Within(0, Keep::MAX_MS),
        wait_ms: WAIT,
        keep_routine_months: Within(0, Keep::MAX_MONTHS as u64),
        keep_routine_ms: Within(0, Keep::MAX_MS),
    }

    RoutineExpired {
        policy: SMALL,
        before_at_ms: Timestamp,
    }
    PolicyCancelled {
        version: SMALL,
    }
    HoldPlaced {
        id: ID,
        all_hosts: Flag,
        hosts: UpTo(limits::IDS, ID),
        since_at_ms: Timestamp,
        until_at_ms: Timestamp,
    }
    ChainEnds {
        ends: UpTo(limits::IDS, Nested),
    }
    ChainEnd {
        chain: ID,
        sequence: COUNT,
    }
    HoldReleased {
        id: ID,
        wait_ms: WAIT,
    }
    RecordsExpired {
        policy: SMALL,
        before_at_ms: Timestamp,
        size: COUNT,
        ages: UpTo(limits::WITNESSED_AGES, Nested),
    }
    WitnessedAge {
        earlier: Note,
        later: Note,
    }
    ErasureRequested {
        id: ID,
        wait_ms: WAIT,
    }
    ErasureCancelled {
        id: ID,
    }
    RecordsErased {
        erasure: ID,
        chain: ID,
        ranges: UpTo(limits::IDS, Nested),
    }
    SequenceRange {
        first: SEQUENCE,
        last: SEQUENCE,
    } => |range| require(range.first <= range.last, "a range that is not empty");
}
