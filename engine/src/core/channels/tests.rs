use nitro_store::{MemoryStore, Table};

use super::*;
use crate::{
    api::{ChannelStatus, CloseChannel},
    core::{lifecycle, testing::*},
};

#[test]
fn a_channel_that_ends_leaves_memory_and_can_still_be_read() {
    let store = MemoryStore::default();
    let (mut nodes, ledger, id) = pair(&store);
    granted(lifecycle::close(&mut nodes[0], &CloseChannel::new(id), false));
    exchange(&mut nodes);
    commit(&mut nodes[0]);
    let mut restarted = env_on(1, &store, |_| {});
    restarted.channels.resume(&restarted.storage).unwrap();
    for env in [&nodes[0], &restarted] {
        assert_eq!(env.channels.ids().collect::<Vec<_>>(), [ledger]);
        assert_eq!(env.read(id, LoadedChannel::status).unwrap(), Some(ChannelStatus::Complete));
    }
}

#[test]
fn a_crank_that_changes_nothing_writes_and_reports_nothing() {
    let ([mut env, _], _, id) = pair(&MemoryStore::default());
    let seq = env.storage.log.next_seq();
    env.crank(id);
    env.channels.save_touched(&mut env.ctx, &mut env.storage, &mut env.transport, |_| {});
    assert!(env.storage.batch.is_empty());
    assert_eq!(env.storage.log.next_seq(), seq);
}

#[test]
fn a_peers_channel_counts_as_opening_only_until_it_opens() {
    let mut nodes = [env(1), env(2)];
    propose_ledger(&mut nodes[0]);
    read_chain(&mut nodes[1], &[]);
    exchange(&mut nodes);
    let counts = |it: &Channels| (it.opening_from(address(1)), it.opening_ledgers());
    assert_eq!(counts(&nodes[1].channels), (1, 1));
    assert_eq!(counts(&pair(&MemoryStore::default()).0[1].channels), (0, 0));
}

#[test]
fn a_missing_record_is_reported_as_damage() {
    let store = MemoryStore::default();
    let ([mut env, _], ..) = pair(&store);
    env.storage.batch.delete(Table::Channel, 1);
    commit(&mut env);
    let mut env = env_on(1, &store, |_| {});
    assert!(matches!(env.channels.resume(&env.storage), Err(StoreError::Damaged(_))));
}
