use nitro_protocols::{FixedPart, Outcome, Signed, VariablePart};
use nitro_store::MemoryStore;

use super::*;
use crate::core::testing::*;

/// Node 1 as it starts again, with a ledger and a payment channel.
fn restarted(is_from_backup: bool) -> (Env, Resync, [ChannelId; 2]) {
    let store = MemoryStore::default();
    let ([mut env, _], ledger, channel) = pair(&store);
    if is_from_backup {
        env.storage.batch.put(Table::Recovery, MARKER, &BTreeMap::from([("takenAt", NOW)]));
        commit(&mut env);
    }
    let (mut env, mut resync) = (env_on(1, &store, |_| {}), Resync::default());
    env.channels.resume(&env.storage).unwrap();
    resync.begin(&mut env).unwrap();
    (env, resync, [ledger, channel])
}

fn stale(env: &Env, ids: [ChannelId; 2]) -> [bool; 2] {
    ids.map(|id| env.channels.check_fresh(id).is_err())
}

fn checks(env: &Env) -> Vec<Scope> {
    let scope = |(_, message): &(Address, Message)| match message {
        Message::Recovery(Recovery::Check { scope, .. }) => Some(*scope),
        _ => None,
    };
    env.ctx.outbox.iter().filter_map(scope).collect()
}

#[test]
fn an_ordinary_start_asks_the_peer_to_check_and_trusts_the_store() {
    let (env, _, ids) = restarted(false);
    assert_eq!((checks(&env), stale(&env, ids)), (vec![Scope::Live], [false, false]));
}

#[test]
fn a_start_from_a_backup_marks_every_channel_and_surveys_each_peer_once() {
    let (mut env, mut resync, ids) = restarted(true);
    resync.peer_connected(&mut env, address(2));
    assert_eq!((checks(&env), stale(&env, ids)), (vec![Scope::All], [true, true]));
}

#[test]
fn a_lost_run_marks_the_payment_channel_and_leaves_the_ledger_to_its_peer() {
    let (mut env, mut resync, ids) = restarted(false);
    resync.note_lost_run(&mut env, address(2));
    assert_eq!(stale(&env, ids), [false, true]);
}

#[test]
fn a_new_store_accepts_only_ids_dated_between_its_start_and_now() {
    let (mut env, mut resync) = (env(1), Resync::default());
    resync.begin(&mut env).unwrap();
    env.ctx.now += 10_000;
    let accepts = |date| {
        let (nonce, app) = (FixedPart::dated_nonce(date, 0), NETWORK.consensus_app);
        let fixed = FixedPart { participants: Vec::new(), nonce, app, challenge_duration: 1 };
        let state = Signed::new(VariablePart::new(Outcome(Vec::new()), 0, false), Vec::new());
        let proposal =
            Message::Propose { fixed, state, ledger: None, fee: 0.into(), replaces: None };
        resync.check_id(&env, &proposal).is_ok()
    };
    let dates = [NOW - 1000, NOW, NOW + 10_000, NOW + 11_000];
    assert_eq!(dates.map(accepts), [false, true, true, false]);
}
