//! Publishing rules and contracts to the fleet.

mod contracts;
mod matches;
mod rules;

pub(crate) use contracts::{list_contracts, publish_contract, withdraw_contract};
pub(crate) use matches::count_matches;
pub(crate) use rules::{
    describe, find_rules, in_force, list_versions, newest_rules, publish_rules, publish_starter_rules,
    read_typed_rules,
};
