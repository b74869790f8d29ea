//! What expires, and when.

use nitro_protocols::{Address, ChannelId, Hash};
use nitro_store::{Batch, MemoryStore, Store, Table};

use super::*;
use crate::api::Reply;

const START: Millis = 1000 * HOUR;
const DAY: Millis = 24 * HOUR;

fn rows(store: &MemoryStore, table: Table) -> usize {
    store.scan(table, 0, usize::MAX).unwrap().len()
}

struct Node {
    store: MemoryStore,
    keys: Keys,
}

impl Node {
    fn new(quota: u64) -> Self {
        let store = MemoryStore::default();
        Self { keys: Keys::restore(&store, quota).unwrap(), store }
    }

    /// One step, in which a call is made with `key`. None if it is refused, and else whether it ran.
    fn call(&mut self, key: &str, now: Millis) -> Option<bool> {
        let (key, mut batch) = (Key::new(key), Batch::default());
        self.keys.expire(&self.store, now, &mut batch).unwrap();
        let is_new = self.keys.look_up(&self.store, key, None).unwrap().ok().map(|it| it.is_none());
        if is_new == Some(true) {
            let reply = Reply::Fees(1.into());
            let answer = FirstAnswer { request: Hash::ZERO, reply, is_tentative: false };
            self.keys.set(&self.store, key, answer, None, now).unwrap();
        }
        self.keys.flush(&mut batch);
        self.store.commit(batch).unwrap();
        is_new
    }
}

#[test]
fn a_key_lasts_a_day_and_then_goes_only_to_make_room() {
    let mut node = Node::new(2);
    assert_eq!(["a", "b", "c"].map(|key| node.call(key, START)), [Some(true), Some(true), None]);
    assert_eq!(["a", "c"].map(|key| node.call(key, START + DAY)), [Some(false), None]);
    let later = ["a", "c", "b"].map(|key| node.call(key, START + 30 * DAY));
    assert_eq!(later, [Some(false), Some(true), Some(false)]);
    assert_eq!(rows(&node.store, Table::Idempotency), 2);
}

#[test]
fn a_session_lasts_a_day_from_its_last_call_and_then_takes_its_answers_along() {
    let mut node = Node::new(2);
    for day in 0..5 {
        let now = START + day * (DAY + 2 * HOUR);
        assert_eq!(node.call(&format!("auto:a:{day}"), now - 2 * HOUR), Some(true));
        assert_eq!(node.call(&format!("named {day}"), now), Some(true));
        assert_eq!(node.call("auto:a:0", now + 22 * HOUR), Some(false));
        assert_eq!(node.call(&format!("auto:a:{}", day + 10), now + 22 * HOUR), Some(true));
    }
    assert_eq!(rows(&node.store, Table::AutomaticKey), 10);
    for key in ["x", "y", "y"] {
        node.call(key, START + 30 * DAY);
    }
    assert_eq!(rows(&node.store, Table::AutomaticKey), 0);
}

#[test]
fn numbered_charges_go_after_a_day_unless_they_are_an_open_channels_latest() {
    let mut store = MemoryStore::default();
    let (mut charges, mut batch) = (Charges::restore(&store, 1).unwrap(), Batch::default());
    let mut requests = [Requests::default(); 2];
    for (ordinal, number) in [(0, 1), (0, 2), (0, ALWAYS_KEPT + 1), (1, 1)] {
        let (channel, id) = (ChannelId([ordinal as u8; 32]), format!("r{number}.{:032}", 0));
        let id = ChargeId::new((channel, ordinal), Address::ZERO, &id).unwrap();
        charges.set(&store, id, &mut requests[ordinal], Charged::new(1.into()), START).unwrap();
    }
    charges.flush(&mut batch);
    store.commit(batch).unwrap();
    for (now, left) in [(START + DAY, 4), (START + 2 * DAY, 2)] {
        let (mut batch, only_first) = (Batch::default(), |at| (at == 0).then_some(requests[0]));
        charges.expire(&store, now, only_first, &mut batch).unwrap();
        store.commit(batch).unwrap();
        assert_eq!(rows(&store, Table::Request), left);
    }
}
