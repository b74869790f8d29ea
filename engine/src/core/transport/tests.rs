use nitro_protocols::{Signature, Voucher};
use nitro_store::MemoryStore;

use super::*;
use crate::{
    core::{env::Env, testing::*},
    go_nitro::{Feature, wire},
    link::{ConnectionId, LinkEvent},
};

fn go_nitro_env(store: &MemoryStore) -> Env {
    env_on(1, store, |config| config.network.payment_app = Address::ZERO)
}

/// The frames that a step sends.
fn flush(env: &mut Env) -> Vec<bytes::Bytes> {
    let commands = env.transport.flush(NOW, &*env.storage.store, &mut env.storage.batch).unwrap();
    commit(env);
    let frame = |command| match command {
        LinkCommand::Send { frame, .. } => Some(frame),
        _ => None,
    };
    commands.into_iter().filter_map(frame).collect()
}

#[test]
fn go_nitro_gets_one_line_at_a_time_even_after_a_restart_and_nothing_that_it_cannot_read() {
    let (store, channel, peer) = (MemoryStore::default(), ChannelId([5; 32]), address(2));
    let voucher = Voucher::new(channel, 7.into(), Signature::ZERO);
    let mut env = go_nitro_env(&store);
    let messages = [
        Message::Cleared { channel },
        Message::Voucher(voucher),
        Message::CloseRequest { channel },
    ];
    env.ctx.outbox.extend(messages.map(|message| (peer, message)));
    env.dispatch(None).unwrap();
    assert!(flush(&mut env).is_empty());

    let (mut env, connection) = (go_nitro_env(&store), ConnectionId(1));
    let line = |item| vec![wire::encode(address(1), peer, &item)];
    let read = LinkEvent::Frame { connection, frame: bytes::Bytes::new() };
    for (event, sent) in [
        (LinkEvent::Connected { peer, connection }, line(wire::Item::Voucher(voucher))),
        (read.clone(), line(wire::Item::CloseRequest(channel))),
        (read, Vec::new()),
    ] {
        env.transport.go_nitro().unwrap().handle(event);
        assert_eq!(flush(&mut env), sent);
    }
}

#[test]
fn only_go_nitros_dialect_refuses_a_second_ledger_or_a_reference() {
    let ([native, _], ledger, _) = pair(&MemoryStore::default());
    let allows = |env: &Env| {
        let second = env.transport.check_only_ledger(native.channels.as_ledger(ledger));
        [second, Feature::References.require(&env.config)].map(|it| it.is_ok())
    };
    assert_eq!(allows(&native), [true, true]);
    assert_eq!(allows(&go_nitro_env(&MemoryStore::default())), [false, false]);
}
