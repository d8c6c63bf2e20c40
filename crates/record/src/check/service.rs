use super::{Rule, *};
use crate::{grammar::*, schema::*};

const ROLES: UpTo<Grammar> = UpTo(16, NAME);

struct Wrapped;

impl Rule<Vec<u8>> for Wrapped {
    fn apply(&self, field: &'static str, value: &Vec<u8>) -> Result<(), Violation> {
        hold(value.len() <= 2048, field, "at most 2 KiB")
    }
}

struct Difference;

impl Rule<i64> for Difference {
    fn apply(&self, field: &'static str, value: &i64) -> Result<(), Violation> {
        hold(*value != 0, field, "other than zero")
    }
}

impl Check for notice::Kind {
    fn check(&self) -> Result<(), Violation> {
        match self {
            Self::SealingKeyAdded(body) => body.check(),
            Self::HostEnrolled(body) => body.check(),
            Self::HostRevoked(body) => body.check(),
            Self::ForkDeclared(body) => body.check(),
            Self::RecordsRejected(body) => body.check(),
            Self::GenerationStarted(body) => body.check(),
            Self::RangeLost(body) => body.check(),
            Self::Retention(body) => body.check(),
            Self::RulesPublished(body) => body.check(),
        }
    }
}

impl Check for act::Kind {
    fn check(&self) -> Result<(), Violation> {
        match self {
            Self::EnrollmentIssued(body) => body.check(),
            Self::EnrollmentWithdrawn(body) => body.check(),
            Self::EnrollmentSpent(body) => body.check(),
            Self::HostNamed(body) => body.check(),
            Self::HostRetired(body) => body.check(),
            Self::BlockPlaced(body) => body.check(),
            Self::BlockLifted(body) => body.check(),
            Self::WebhookAdded(body) => body.check(),
            Self::WebhookRemoved(body) => body.check(),
            Self::FindingRaised(body) => body.check(),
            Self::FindingAcknowledged(body) => body.check(),
            Self::AlertClosed(body) => body.check(),
            Self::PersonalDataRequested(body) => body.check(),
            Self::PersonRemoved(body) => body.check(),
            Self::DeletionsCounted(body) => body.check(),
            Self::RulesWritten(body) => body.check(),
            Self::ContractPublished(body) => body.check(),
            Self::HostLabelled(body) => body.check(),
            Self::ForensicRead(body) => body.check(),
            Self::Operation(body) => body.check(),
            Self::ProviderSet(body) => body.check(),
            Self::GroupMapped(body) => body.check(),
            Self::RolesGranted(body) => body.check(),
            Self::SubjectLinked(body) => body.check(),
            Self::AccountMapped(body) => body.check(),
            Self::SignedIn(body) => body.check(),
            Self::ServiceTokenIssued(body) | Self::BreakGlass(body) => body.check(),
            Self::TokenRevoked(body) => body.check(),
            Self::StandingChanged(body) => body.check(),
        }
    }
}

rules! {
    Notice {
        at_ms: Timestamp,
        kind: Required,
    }
    SealingKeyAdded {
        key_id: SMALL,
        public_key: KEY,
    }
    HostEnrolled {
        host: ID,
        signing_key: KEY,
        enrollment: ID,
    }
    HostRevoked {
        host: ID,
    }
    ForkDeclared {
        host: ID,
        chain: ID,
        parent: ID,
        common_sequence: COUNT,
        common_link: DIGEST,
    }
    RecordsRejected {
        chain: ID,
        sequences: UpTo(limits::REJECTED_SEQUENCES, SEQUENCE),
        resent: Flag,
    }
    GenerationStarted {
        generation: SMALL,
        kept_size: COUNT,
        lost_size: COUNT,
    }
    RangeLost {
        chain: ID,
        first_sequence: SEQUENCE,
        last_sequence: SEQUENCE,
        last_link: DIGEST,
    } => |range| require(range.first_sequence <= range.last_sequence, "a range that is not empty");
    Act {
        at_ms: Timestamp,
        by: LABEL,
        reason: Maybe(REASON),
        kind: Required,
    }
    EnrollmentIssued {
        id: ID,
        secret_digest: DIGEST,
        owner: Maybe(LABEL),
        uses: SMALL,
        expires_at_ms: Timestamp,
        label: Maybe(LABEL),
        host_labels: UpTo(limits::HOST_LABELS - 1, LABEL),
        account_pattern: Maybe(LABEL),
    }
    EnrollmentWithdrawn {
        id: ID,
    }
    EnrollmentSpent {
        id: ID,
        uses_left: SMALL,
    }
    HostNamed {
        host: ID,
        name: LABEL,
        local_account: LABEL,
        owner: Maybe(LABEL),
        ephemeral: Flag,
        account_pattern: Maybe(LABEL),
    }
    HostRetired {
        host: ID,
        abandoned: Flag,
    }
    ProviderSet {
        provider: Maybe(Nested),
        wrapped_secret: Maybe(Wrapped),
    }
    Provider {
        issuer: LABEL,
        client_id: LABEL,
        scopes: LABEL,
        name_claim: LABEL,
        groups_claim: LABEL,
        match_names: Flag,
        session_seconds: SMALL,
    }
    GroupMapped {
        group: LABEL,
        roles: ROLES,
    }
    RolesGranted {
        person: LABEL,
        roles: ROLES,
    }
    SubjectLinked {
        person: LABEL,
        issuer: Maybe(LABEL),
        subject: Maybe(LABEL),
    } => |link| require(link.issuer.is_some() == link.subject.is_some(), "a subject with its issuer");
    AccountMapped {
        host: ID,
        local_account: LABEL,
        person: Maybe(LABEL),
        since_at_ms: Timestamp,
    }
    SignedIn {
        token: ID,
        groups: UpTo(limits::GROUPS, LABEL),
        expires_at_ms: Timestamp,
    }
    TokenIssued {
        token: ID,
        person: LABEL,
        roles: ROLES,
        expires_at_ms: Timestamp,
    }
    TokenRevoked {
        token: ID,
    }
    StandingChanged {
        person: Maybe(LABEL),
        has_access: Maybe(Flag),
    } => |change| require(change.has_access.is_some(), "a standing");
    BlockPlaced {
        id: ID,
        host: Maybe(ID),
        session: Maybe(ID),
        executable_digest: Maybe(DIGEST),
        script_digest: Maybe(DIGEST),
        credential: Maybe(NAME),
        person: Maybe(LABEL),
    } => |block| {
        let subjects =
            [&block.host, &block.executable_digest, &block.script_digest].into_iter().flatten().count();
        require(subjects + block.credential.iter().chain(&block.person).count() == 1, "of one subject")?;
        require(block.session.is_none() || block.host.is_some(), "of a session with its host")
    };
    BlockLifted {
        id: ID,
    }
    ForensicRead {
        route: OPERATION,
        selectors: UpTo(limits::SELECTORS, LABEL),
    }
    WebhookAdded {
        id: ID,
        origin: LABEL,
        secret_url: PATH,
        name: Maybe(LABEL),
        kinds: UpTo(8, NAME),
        severity: Maybe(OneOf(Severity::ALL)),
        format: Maybe(NAME),
        secret_token: Maybe(TOKEN),
    }

    FindingAcknowledged {
        finding: ID,
    }

    AlertClosed {
        alert: ID,
        resolution: NAME,
    }

    PersonRemoved {
        person: LABEL,
    }
    PersonalDataRequested {
        id: ID,
        person: LABEL,
    }
    WebhookRemoved {
        id: ID,
    }
    FindingRaised {
        id: ID,
        kind: NAME,
        host: Maybe(ID),
        detail: REASON,
    }

    DeletionsCounted {
        counts: UpTo(limits::IDS, Nested),
        is_final: Flag,
    }

    DeletedAttempts {
        day_at_ms: Timestamp,
        effect: SMALL,
        category: SMALL,
        count: Difference,
    }

    Operation {
        name: NAME,
        subject: Maybe(LABEL),
    }
}
