use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::schema::{
    Assurance, Category, Cause, Change, Channel, Consequence, Decision, Effect, Mode, PermissionMode,
    Severity, Signal, Transport, Unrecorded,
};

/// An enumeration of the schema, under the lower-case words that people and the API use.
pub trait Word: Copy + Into<i32> + TryFrom<i32> + 'static {
    /// Every value but `Unspecified`.
    const ALL: &'static [Self];

    fn word(self) -> &'static str;

    /// Takes any letter case.
    fn from_word(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.word().eq_ignore_ascii_case(word.trim()))
    }
}

macro_rules! words {
    ($($name:ident { $($variant:ident $word:literal),* })*) => {$(
        impl Word for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),*];

            fn word(self) -> &'static str {
                match self {
                    Self::Unspecified => "unspecified",
                    $(Self::$variant => $word),*
                }
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.word())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_word(&String::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("an unknown word"))
            }
        }
    )*};
}

words! {
    Transport { McpStdio "mcp_stdio", Hook "hook", Spool "spool", Broker "broker" }
    Mode { Standing "standing", Session "session", Call "call", None "none" }
    Decision {
        Approved "approved", Denied "denied", Revoked "revoked", Pending "pending",
        NotAsked "not_asked", Blocked "blocked",
        LeftToClient "left_to_client"
    }
    Effect { Read "read", Write "write", Destructive "destructive" }
    PermissionMode {
        Ask "ask", AcceptEdits "accept_edits", Plan "plan", Auto "auto", DontAsk "dont_ask", Bypass "bypass"
    }
    Signal {
        CredentialRead "credential_read", SendsData "sends_data", AfterCredentialRead "after_credential_read",
        RunsDownload "runs_download", Forced "forced", DefaultBranch "default_branch", ChecksSkipped "checks_skipped",
        Recursive "recursive", OutsideWorkspace "outside_workspace", Privileged "privileged",
        Persistence "persistence", AgentConfigChanged "agent_config_changed", RecorderTouched "recorder_touched",
        CiChanged "ci_changed", Tunnel "tunnel", RetriedAfterDenial "retried_after_denial", Opaque "opaque"
    }
    Consequence { Alert "alert", Ask "ask", SecondPerson "second_person", Deny "deny" }
    Severity { Low "low", Medium "medium", High "high" }
    Assurance { Enforced "enforced", Observed "observed", Reported "reported" }
    Channel { Https "https", Http "http", Ssh "ssh", Stdio "stdio", Agent "agent" }
    Category {
        Completed "completed", InvalidRequest "invalid_request",
        AuthorizationDenied "authorization_denied", DestinationRejected "destination_rejected",
        DestinationTimeout "destination_timeout", NetworkFailure "network_failure",
        LocalFailure "local_failure", Interrupted "interrupted", Failed "failed",
        InBackground "in_background"
    }
    Cause {
        HostKeyChanged "host_key_changed", SignInFailed "sign_in_failed", AddressRefused "address_refused",
        ResponseTooLarge "response_too_large", Cancelled "cancelled", VaultLocked "vault_locked",
        CredentialMissing "credential_missing", RequirementUnmet "requirement_unmet",
        UnknownTool "unknown_tool", Unacknowledged "unacknowledged", NoApprover "no_approver",
        NotASuccess "not_a_success",
        Rule "rule", NotAsPublished "not_as_published",
        NewCredentials "new_credentials", InputRequired "input_required"
    }
    Unrecorded {
        NotSetUp "not_set_up", SwitchedOff "switched_off", SwitchedOffInProject "switched_off_in_project",
        ManagedHooksOnly "managed_hooks_only", Untrusted "untrusted", UnreadableSettings "unreadable_settings",
        StartedWithoutHooks "started_without_hooks", NeverReported "never_reported"
    }
    Change {
        VaultKeptOpen "vault_kept_open",
        VaultCreated "vault_created", InventoryBegun "inventory_begun", AgentFound "agent_found",
        Started "started", Stopped "stopped", VaultLocked "vault_locked",
        ReportsMissed "reports_missed", JournalDamaged "journal_damaged", VaultReplaced "vault_replaced",
        VaultUnlocked "vault_unlocked", CredentialSet "credential_set",
        CredentialRemoved "credential_removed", ContractSet "contract_set",
        VaultReset "vault_reset", VaultUnlockedByKeyring "vault_unlocked_by_keyring",
        KeyringEnabled "keyring_enabled", KeyringDisabled "keyring_disabled",
        ContractRemoved "contract_removed", CaptureBegun "capture_begun",
        CaptureEnded "capture_ended", CaptureDeleted "capture_deleted"
    }
}
