//! Losing a guarded node's disk, restoring it from its guardians, and waking the old copy.

use std::collections::BTreeMap;

use nitro_engine::{
    Core, Input,
    chain::ChainCommand,
    guardian::{
        restoring::{Restore, Sources},
        wire::{CopyAnswer, CopyRequest},
    },
    link::{ConnectionId, LinkCommand, LinkEvent},
};
use nitro_protocols::Address;
use nitro_store::{
    MemoryStore, Store, StoreError, Table,
    replica::{Changes, Cipher, Stamp},
};
use rand::Rng;

use super::{Backup, World};
use crate::NodeId;

/// Each with the number that the node's next message would have had.
type Commits = BTreeMap<u64, (Backup, u64)>;

/// How a guarded node stood after each of its commits.
#[derive(Default)]
pub(super) struct Past {
    commits: Commits,
    /// By the count of restores before them, the commit that was restored and those after it. A
    /// guardian that was not named may still give one of them to the next restore.
    abandoned: BTreeMap<u64, (u64, Commits)>,
    /// The highest number of a message that has reached a peer, apart from payments.
    released: u64,
}

impl Past {
    pub(super) fn note_released(&mut self, number: u64) {
        self.released = self.released.max(number);
    }
}

struct Asker<'a> {
    world: &'a mut World,
    link: (Address, ConnectionId),
    named: &'a [usize],
    addresses: Vec<Address>,
}

impl Sources for Asker<'_> {
    fn addresses(&self) -> Vec<Address> {
        self.addresses.clone()
    }

    fn ask(&mut self, guardian: Address, request: CopyRequest) -> Result<CopyAnswer, String> {
        let id = self.named[self.addresses.iter().position(|it| *it == guardian).unwrap()];
        let frame = self.world.ask_guardian(id, self.link, request.encode()).ok_or("it hung up")?;
        let mut answer = CopyAnswer::decode(&frame).ok_or("it makes no sense")?;
        if let CopyAnswer::Segments(segments) = &mut answer
            && self.world.guardian(id).lies
            && self.world.rng.random_bool(0.5)
        {
            segments.reverse();
        }
        Ok(answer)
    }
}

/// The first table in which a copy differs from its original. A restore adds only its marker.
fn difference(copy: &dyn Store, original: &dyn Store) -> Option<Table> {
    let rows = |store: &dyn Store, table| store.scan(table, 0, usize::MAX).unwrap();
    let mut tables = Table::ALL.iter().filter(|it| ![Table::Change, Table::Recovery].contains(it));
    tables.find(|table| rows(copy, **table) != rows(original, **table)).copied()
}

impl World {
    pub(super) fn note_commit(&mut self, id: NodeId) {
        if !self.nodes[id].config.guardians.is_empty() {
            let (mut backup, node) = (self.copy_of(id), &mut self.nodes[id]);
            let commit = Changes::open(&backup.records).unwrap().newest();
            // A start notes its last commit again, once the subscriber has read that one's events.
            if let Some((noted, _)) = node.past.commits.remove(&commit) {
                backup.records = noted.records;
            }
            node.past.commits.insert(commit, (backup, node.unread_letter));
        }
    }

    /// Kills a node that is up, and does what `nitro restore --guardian` does with these guardians.
    /// Gives the store that it had. It stays down until it is started.
    pub fn wipe(&mut self, id: NodeId, named: &[usize]) -> Result<MemoryStore, StoreError> {
        self.crash(id);
        let cipher = &Cipher::new(&self.nodes[id].signer, self.nodes[id].config.network);
        let (link, mut store) =
            ((self.address(id), self.new_guardian_connection()), MemoryStore::default());
        let addresses = named.iter().map(|guardian| self.guardian(*guardian).address).collect();
        let sources = &mut Asker { world: self, link, named, addresses };
        let mut restore = Restore { cipher, sources, is_forced: false };
        let seen = restore.look()?;
        let Stamp { epoch, commit, .. } = restore.run(&seen, &mut store)?.head.stamp;

        let Past { mut commits, mut abandoned, released } =
            std::mem::take(&mut self.nodes[id].past);
        let mut lost = 0;
        if let Some((last_shared, mut later)) = abandoned.remove(&epoch.restores) {
            lost = commits.split_off(&(last_shared + 1)).len();
            commits.append(&mut later);
        }
        let later = commits.split_off(&(commit + 1));
        lost += later.len();
        abandoned.insert(epoch.restores, (commit, later));
        log!(self, "n{id} is restored from its guardians, without its last {lost} commits");
        let (backup, next_letter) = &commits[&commit];
        assert!(
            released < *next_letter || released == 0,
            "rule 31: n{id} has sent a message from a commit that its guardians lack"
        );
        assert_eq!(difference(&store, &backup.records), None, "n{id}'s copy is not of its commit");
        let old = self.nodes[id].store();
        self.go_back_to(backup);
        self.judge.roll_back(id, &backup.memory);
        self.ask_again(id);
        let node = &mut self.nodes[id];
        (node.disk.records, node.past) = (store, Past { commits, abandoned, released });
        node.events.clear();
        node.restores.push(lost);
        Ok(old)
    }

    /// Runs a node on an old store, with only its guardians in reach, until it stops by itself.
    pub fn wake_old_copy(&mut self, id: NodeId, store: &MemoryStore) {
        let has_stopped = self.run_apart(id, store, |_| true);
        assert!(has_stopped, "rule 32: an old copy of n{id} goes on running");
    }

    /// Runs a node on a store for a moment, with only some guardians in reach. Says whether it
    /// stopped by itself.
    pub fn run_apart(
        &mut self,
        id: NodeId,
        store: &MemoryStore,
        in_reach: fn(&usize) -> bool,
    ) -> bool {
        log!(self, "an old copy of n{id} wakes up");
        let (node, me) = (&self.nodes[id], self.address(id));
        let (config, signer, now) =
            (node.config.clone(), node.signer.clone(), node.clock(self.now));
        let mut core =
            Core::open(config, signer, Box::new(store.copy()), self.rng.random(), now).unwrap();
        let (mut inputs, mut links) = (Vec::new(), BTreeMap::new());
        for _ in 0..10 {
            let effects = match core.step(now, std::mem::take(&mut inputs)) {
                Err(StoreError::Superseded(_)) => return true,
                stepped => stepped.unwrap(),
            };
            let starts = |it: &ChainCommand| matches!(it, ChainCommand::Want { call, deadline: None, .. } if !call.is_payout());
            assert!(!effects.chain.iter().any(starts), "rule 32: an old copy of n{id} transacts");
            for command in effects.link {
                let event = match command {
                    LinkCommand::Dial { peer, .. } => {
                        self.guardian_of(peer).filter(in_reach).map(|guardian| {
                            let connection = self.new_guardian_connection();
                            links.insert(connection, guardian);
                            LinkEvent::Connected { peer, connection }
                        })
                    }
                    LinkCommand::Send { connection, frame } => self
                        .ask_guardian(links[&connection], (me, connection), frame)
                        .map(|frame| LinkEvent::Frame { connection, frame }),
                    _ => None,
                };
                inputs.extend(event.map(Input::Link));
            }
        }
        false
    }
}
