//! Hosts: how they join and leave, and whose their accounts are.

mod accounts;
mod enrollment;
mod hosts;
mod inventory;
mod patterns;
mod people;
mod retirement;
mod tokens;

pub(crate) use accounts::{claim_account, list_accounts, map_account, own_records};
pub(crate) use enrollment::{enroll, renew};
pub(crate) use hosts::{find_host, host_called, label_host, list_hosts, overview, revoke, signing_key};
pub(crate) use inventory::{list_agents, list_servers};
pub(crate) use patterns::{PLACEHOLDER, map_new_accounts};
pub(crate) use people::{disable_leaver, remove_person};
pub(crate) use retirement::{retire, retire_vanished};
pub(crate) use tokens::{
    EnrollmentTerms, issue_enrollment, issue_own_enrollment, list_enrollments, withdraw_enrollment,
};
