use nitro_protocols::{Network, Signer};
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;
use crate::{Batch, MemoryStore, Row, Table};

fn cipher(key: u8) -> Cipher {
    let (chain_id, adjudicator, consensus_app, payment_app) = Default::default();
    let network = Network { chain_id, adjudicator, consensus_app, payment_app, takes_claims: true };
    Cipher::new(&Signer::from_bytes(&[key; 32]).unwrap(), network)
}

fn records(store: &dyn Store) -> Vec<Vec<Row>> {
    let tables = Table::ALL.iter().filter(|table| **table != Table::Change);
    tables.map(|table| store.scan(*table, 0, usize::MAX).unwrap()).collect()
}

/// A store that changes at random, and a guardian's copy of it.
struct Rig {
    rng: StdRng,
    store: MemoryStore,
    changes: Changes,
    feed: Feed,
    segments: Vec<Vec<u8>>,
    pass_from: usize,
    /// With the number of segments that it vouches for.
    head: Option<(Head, usize)>,
}

impl Rig {
    fn new(seed: u64) -> Self {
        let store = MemoryStore::default();
        let (changes, feed) = (Changes::open(&store).unwrap(), Feed::after(None));
        let rng = StdRng::seed_from_u64(seed);
        Self { rng, store, changes, feed, segments: Vec::new(), pass_from: 0, head: None }
    }

    fn commit(&mut self, writes: usize) {
        let mut batch = Batch::default();
        for _ in 0..writes {
            let table = [Table::Channel, Table::Event, Table::Entry][self.rng.random_range(0..3)];
            let key = self.rng.random_range(0..400);
            match self.rng.random_bool(0.8) {
                true => batch.put(table, key, &self.rng.random::<[u64; 32]>()),
                false => batch.delete(table, key),
            }
        }
        self.changes.note(&mut batch, self.feed.needs_from());
        self.store.commit(batch).unwrap();
    }

    /// Says whether a new head came.
    fn send(&mut self) -> bool {
        let (epoch, commit) = (Epoch::default(), self.changes.newest());
        let stamp = Stamp { epoch, commit, time: 0, members: Vec::new() };
        let mut has_head = false;
        for piece in self.feed.next(&self.store, &self.changes, &cipher(1), &stamp).unwrap() {
            if piece.begins_pass {
                self.pass_from = self.segments.len();
            }
            self.segments.extend(Some(piece.segment).filter(|it| !it.is_empty()));
            if piece.ends_pass {
                self.segments.drain(..self.pass_from);
            }
            if let Some(head) = piece.head {
                let head = cipher(1).open_head(&head).unwrap().unwrap();
                (self.head, has_head) = (Some((head, self.segments.len())), true);
            }
        }
        has_head
    }

    fn reconnect(&mut self) {
        self.changes = Changes::open(&self.store).unwrap();
        self.segments.truncate(self.head.as_ref().map_or(0, |(_, count)| *count));
        self.feed = Feed::after(self.head.as_ref().map(|(head, _)| head));
    }

    fn rebuilt(&self) -> Result<MemoryStore> {
        let (mut store, mut segments) = (MemoryStore::default(), self.segments.iter().cloned());
        let next = || segments.next().ok_or(StoreError::Io("no more".into()));
        self.head.as_ref().unwrap().0.rebuild(&cipher(1), next, &mut store)?;
        Ok(store)
    }
}

#[test]
fn every_head_gives_exactly_its_commit_through_passes_gaps_and_restarts() {
    let (mut rig, mut heads) = (Rig::new(1), 0);
    for _ in 0..200 {
        match rig.rng.random_range(0..40) {
            0 => {
                let mut batch = Batch::default();
                batch.put(Table::Terms, rig.changes.newest(), "written without a row");
                rig.changes.interrupt(&mut batch);
                rig.store.commit(batch).unwrap();
            }
            1..3 => rig.reconnect(),
            3..25 => rig.commit(100),
            _ if rig.send() => {
                heads += 1;
                assert!(records(&rig.rebuilt().unwrap()) == records(&rig.store));
            }
            _ => {}
        }
    }
    assert!(heads > 25, "{heads}");
}

#[test]
fn a_restored_store_brings_a_copy_that_is_one_commit_behind_up_to_date() {
    let mut rig = Rig::new(4);
    rig.commit(5);
    rig.send();
    let behind = (rig.segments.clone(), rig.head.clone());
    rig.commit(5);
    rig.send();
    rig.store = rig.rebuilt().unwrap();
    (rig.segments, rig.head) = behind;
    rig.reconnect();
    assert!(rig.send() && records(&rig.rebuilt().unwrap()) == records(&rig.store));
}

#[test]
fn space_follows_the_store_and_not_its_past() {
    let (mut rig, mut most) = (Rig::new(2), 0);
    for _ in 0..250 {
        rig.commit(50);
        rig.send();
        most = most.max(rig.segments.iter().map(Vec::len).sum());
    }
    let stored: usize = records(&rig.store).iter().flatten().map(|(_, value)| value.len()).sum();
    assert!(most < 6 * stored, "{most} for {stored}");
    assert!(rig.store.scan(Table::Change, 0, 10).unwrap().len() <= 3);
}

#[test]
fn a_copy_that_was_altered_in_any_way_is_refused() {
    let alterations: [fn(&mut Vec<Vec<u8>>); 5] = [
        |all| all[1][30] ^= 1,
        |all| all.swap(1, 2),
        |all| drop(all.remove(1)),
        |all| drop(all.pop()),
        |all| all.insert(1, all[1].clone()),
    ];
    for alter in alterations {
        let mut rig = Rig::new(3);
        for _ in 0..4 {
            rig.commit(3);
            rig.send();
        }
        assert!(rig.rebuilt().is_ok());
        alter(&mut rig.segments);
        assert!(rig.rebuilt().is_err());
    }
}

#[test]
fn only_the_same_key_opens_an_item_and_only_as_what_it_is() {
    let epoch = Epoch { restores: 1, run: 2 };
    let sealed = cipher(1).seal_epoch(epoch).unwrap();
    assert_eq!([1, 2].map(|key| cipher(key).open_epoch(&sealed)), [Some(epoch), None]);
    assert_eq!(cipher(1).open_head(&sealed), Ok(None));
}
