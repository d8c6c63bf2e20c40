//! Makes each host's list from a tenant's blocks and publications.

use std::collections::HashMap;

use countersign_record::{Id, schema::BlockPlaced};
use countersign_store::hosts::Traits;
use countersign_wire::rpc::{self, block};

use super::published::Publications;

/// A gateway of an earlier protocol would refuse a list with rules, or with a block of an account.
const FIRST_PROTOCOL_WITH_RULES: u32 = 2;

/// The log's generation, and the last service record that changed each part of a list.
pub(super) type Version = (u32, [u64; 4]);

#[derive(Default)]
pub(super) struct Lists {
    pub generation: u32,
    pub blocks: BlockSet,
    /// `None` while a record of them is damaged.
    pub published: Option<Publications>,
    pub hosts: HashMap<Id, Traits>,
}

#[derive(Default)]
pub(super) struct BlockSet {
    /// For one host, or under `None` for all.
    pub last_change: HashMap<Option<Id>, u64>,
    pub in_force: Vec<BlockPlaced>,
}

impl Lists {
    /// Another host's blocks and labels leave it as it is, so that they cost the rest of the fleet nothing.
    pub fn version_for(&self, host: Id) -> Version {
        let [for_all, own] = [None, Some(host)].map(|scope| self.blocks.last_change.get(&scope).copied());
        let (published, traits) = (self.published.as_ref(), self.hosts.get(&host));
        let parts =
            [for_all, own, published.map(|all| all.sequence), traits.map(|host| host.changed_sequence)];
        (self.generation, parts.map(Option::unwrap_or_default))
    }

    pub fn list_for(&self, host: Id, protocol: u32) -> rpc::BlockList {
        let (generation, parts) = self.version_for(host);
        let sequence = parts.into_iter().max().unwrap_or_default();
        let traits = self.hosts.get(&host).filter(|_| protocol >= FIRST_PROTOCOL_WITH_RULES);
        let concerning = self
            .blocks
            .in_force
            .iter()
            .filter(|placed| placed.host.as_ref().is_none_or(|only| *only == host.to_vec()));
        let blocks = concerning.flat_map(|placed| {
            subjects(placed, traits)
                .into_iter()
                .map(|subject| rpc::Block { id: placed.id.clone(), subject: Some(subject) })
        });
        let published = self.published.as_ref().zip(traits).map(|(all, host)| {
            let is_offered = |labels: &[String]| {
                labels.is_empty() || labels.iter().any(|label| host.labels.contains(label))
            };
            rpc::Published {
                rules_version: all.rules_version,
                rules: all.rules.clone(),
                host_labels: host.labels.clone(),
                contracts: all
                    .contracts
                    .iter()
                    .filter(|(labels, _)| is_offered(labels))
                    .map(|(_, offer)| offer.clone())
                    .collect(),
                ended_contracts: all.ended_contracts.clone(),
            }
        });
        rpc::BlockList { generation, sequence, blocks: blocks.collect(), published }
    }
}

/// This is all that a gateway is told: neither who placed the block, nor why.
fn subjects(placed: &BlockPlaced, host: Option<&Traits>) -> Vec<block::Subject> {
    if let Some(blocked) = &placed.person {
        let accounts = host.into_iter().flat_map(|host| host.accounts.iter().zip(&host.people));
        return accounts
            .filter(|(_, person)| *person == blocked)
            .map(|(account, _)| block::Subject::Account(account.clone()))
            .collect();
    }
    let BlockPlaced { session, executable_digest, script_digest, credential, .. } = placed.clone();
    let subject = (session.map(block::Subject::Session))
        .or(executable_digest.or(script_digest).map(block::Subject::ProgramDigest))
        .or(credential.map(block::Subject::Credential));
    vec![subject.unwrap_or(block::Subject::Host(true))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_on_one_host_changes_no_other_hosts_list() {
        let [blocked, other] = [Id::random(), Id::random()];
        let blocks = BlockSet { last_change: [(None, 4), (Some(blocked), 9)].into(), in_force: Vec::new() };
        let lists = Lists { generation: 2, blocks, ..Lists::default() };
        assert_eq!([blocked, other].map(|host| lists.list_for(host, 2).sequence), [9, 4]);
    }

    #[test]
    fn a_sessions_block_names_its_host_and_stops_only_the_session() {
        let on_host = BlockPlaced { host: Some(vec![1; 16]), ..BlockPlaced::default() };
        assert_eq!(subjects(&on_host, None), [block::Subject::Host(true)]);
        let on_session = BlockPlaced { session: Some(vec![2; 16]), ..on_host };
        assert_eq!(subjects(&on_session, None), [block::Subject::Session(vec![2; 16])]);
    }

    #[test]
    fn a_persons_block_stops_only_their_accounts_and_an_old_gateway_gets_a_list_that_it_can_read() {
        let (id, names) = (Id::random(), |names: [&str; 2]| names.map(String::from).to_vec());
        let host = Traits {
            id,
            changed_sequence: 3,
            labels: Vec::new(),
            accounts: names(["a", "b"]),
            people: names(["dana", "omar"]),
        };
        let in_force = vec![BlockPlaced { person: Some("omar".into()), ..BlockPlaced::default() }];
        let blocks = BlockSet { in_force, ..BlockSet::default() };
        let lists = Lists {
            generation: 1,
            blocks,
            published: Some(Publications::default()),
            hosts: [(id, host)].into(),
        };
        let stopped = Vec::from_iter(lists.list_for(id, 2).blocks.into_iter().map(|block| block.subject));
        assert_eq!(stopped, [Some(block::Subject::Account("b".into()))]);
        assert_eq!(
            lists.list_for(id, 1),
            rpc::BlockList { generation: 1, sequence: 3, ..Default::default() }
        );
    }
}
