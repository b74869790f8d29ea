//! For the jobs' unit tests: an [`Env`] on a store in memory, and two of them with a channel. There
//! is no network. Messages go straight from one outbox to the other side's channels.

use nitro_protocols::{
    Address, ChannelId, Millis, Network, Phase, Receipt, Signer,
    adjudicator::{BlockTimes, OnChain, Report},
};
use nitro_store::MemoryStore;

use super::{admission, chain_sync::ChainSync, channels::Task, env::Env, lifecycle, reply::Fault};
use crate::{
    api::{CreateLedgerChannel, CreatePaymentChannel, Error},
    chain::{ChainEvent, ChainUpdate},
    config::Config,
};

pub(super) const NOW: Millis = 1_800_000_000_000;
pub(super) const HOUR: Millis = 3_600_000;
pub(super) const NETWORK: Network = Network {
    chain_id: 1,
    adjudicator: Address([1; 20]),
    consensus_app: Address([2; 20]),
    payment_app: Address([3; 20]),
    takes_claims: true,
};

fn signer(node: u8) -> Signer {
    Signer::from_bytes(&[node; 32]).unwrap()
}

pub(super) fn address(node: u8) -> Address {
    signer(node).address()
}

/// Node 1 or 2, which know each other, on `store`.
pub(super) fn env_on(node: u8, store: &MemoryStore, configure: impl FnOnce(&mut Config)) -> Env {
    let mut config = Config::new(NETWORK);
    config.peers.push((address(3 - node), "/memory/1".into()));
    configure(&mut config);
    Env::restore(config, signer(node), Box::new(store.clone()), [node; 32], NOW).unwrap()
}

pub(super) fn env(node: u8) -> Env {
    env_on(node, &MemoryStore::default(), |_| {})
}

/// Saves the channels, the events and whatever a job has put in the batch.
pub(super) fn commit(env: &mut Env) {
    let Env { ctx, storage, transport, channels, .. } = env;
    channels.save_touched(ctx, storage, transport, |_| {});
    storage.log.flush(&mut storage.batch);
    storage.store.commit(std::mem::take(&mut storage.batch)).unwrap();
    storage.log.mark_committed();
}

/// Cranks until no channel has more to do.
pub(super) fn crank(env: &mut Env) {
    loop {
        std::mem::take(&mut env.ctx.woken).into_iter().for_each(|id| env.channels.schedule(id));
        match env.channels.next_task(env.ctx.now) {
            Some(Task::Crank(id) | Task::Wake(id)) => env.crank(id),
            Some(Task::Retry(_) | Task::Free(..)) => {}
            None => return,
        }
    }
}

/// Carries messages both ways until there are no more.
pub(super) fn exchange(nodes: &mut [Env; 2]) {
    for from in [0, 1].repeat(20) {
        crank(&mut nodes[from]);
        let sender = nodes[from].ctx.me();
        for (to, message) in std::mem::take(&mut nodes[from].ctx.outbox) {
            let (env, id) = (&mut nodes[1 - from], message.channel());
            let receipt = match env.channels.has_seen(id) {
                true => env.receive(sender, id, &message),
                false => admission::consider(env, &mut Default::default(), sender, &message, false)
                    .unwrap(),
            };
            env.channels.schedule(id);
            crank(env);
            match receipt {
                Receipt::Taken => {}
                Receipt::Early(_) => nodes[from].ctx.outbox.push((to, message)),
                refused => panic!("{message:?}: {refused:?}"),
            }
        }
    }
    assert!(nodes.iter().all(|env| env.ctx.outbox.is_empty()), "messages are left over");
}

/// A fresh reading of the chain, in which each of these channels holds so much.
pub(super) fn reading(cursor: u64, holdings: &[(ChannelId, u64)]) -> ChainEvent {
    let report = |&(channel, held): &(ChannelId, u64)| {
        let latest = OnChain { holdings: held.into(), ..OnChain::default() };
        Report {
            channel,
            latest,
            confirmed: latest,
            is_latest_only: false,
            challenged: false,
            evidence: Vec::new(),
            logged: Default::default(),
        }
    };
    let times = BlockTimes { latest: NOW / 1000, confirmed: NOW / 1000 };
    ChainEvent::Update(ChainUpdate {
        as_of: NOW,
        gas: None,
        cursor,
        times,
        reports: holdings.iter().map(report).collect(),
    })
}

pub(super) fn read_chain(env: &mut Env, holdings: &[(ChannelId, u64)]) {
    let mut sync = ChainSync::restore(env.store(), HOUR).unwrap();
    let as_of = sync.handle(env, reading(1, holdings)).unwrap();
    sync.mark_read(env, as_of);
}

/// Node 1 proposes a ledger of 100 to node 2.
pub(super) fn propose_ledger(env: &mut Env) -> ChannelId {
    read_chain(env, &[]);
    let params = CreateLedgerChannel::new(address(2), 100.into());
    granted(lifecycle::create_ledger(env, &params, None)).channel_id
}

/// Nodes 1 and 2, their ledger, and an open payment channel of 50 from the first to the second.
pub(super) fn pair(store_of_first: &MemoryStore) -> ([Env; 2], ChannelId, ChannelId) {
    let mut nodes = [env_on(1, store_of_first, |_| {}), env(2)];
    read_chain(&mut nodes[1], &[]);
    let ledger = propose_ledger(&mut nodes[0]);
    for held in [0, 100] {
        exchange(&mut nodes);
        nodes.iter_mut().for_each(|env| read_chain(env, &[(ledger, held)]));
    }
    exchange(&mut nodes);
    let params = CreatePaymentChannel::new(address(2), 50.into());
    let id = granted(lifecycle::create_payment(&mut nodes[0], None, &params)).channel_id;
    exchange(&mut nodes);
    for env in &mut nodes {
        assert_eq!(env.channels.get(id).unwrap().phase(), Phase::Open);
        commit(env);
    }
    (nodes, ledger, id)
}

#[track_caller]
pub(super) fn granted<T>(result: Result<T, Fault>) -> T {
    match result {
        Ok(value) => value,
        fault => panic!("{}", refused(fault)),
    }
}

#[track_caller]
pub(super) fn refused<T>(result: Result<T, Fault>) -> Error {
    match result {
        Err(Fault::Refused(error)) => error,
        _ => panic!("the call was not refused"),
    }
}
