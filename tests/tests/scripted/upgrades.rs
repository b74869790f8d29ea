//! Channels under the first payment app, from released stores and while nodes move to the claim app.

use std::fs;

use nitro_protocols::Signer;
use nitro_store::{Identity, MemoryStore, SledStore};

use crate::{line::*, released::unpack};

const FORMATS: [&[u8]; 3] = [
    include_bytes!("../../fixtures/format-1.tgz"),
    include_bytes!("../../fixtures/format-2.tgz"),
    include_bytes!("../../fixtures/format-3.tgz"),
];

fn ledgers(world: &mut World, node: NodeId) -> Vec<LedgerChannel> {
    world.call::<Page<LedgerChannel>>(node, Request::ListLedgers(List::new())).unwrap().items
}

fn channels(world: &mut World, node: NodeId) -> Vec<PaymentChannel> {
    let list = Request::ListPaymentChannels(List::new());
    world.call::<Page<PaymentChannel>>(node, list).unwrap().items
}

fn total(ledger: &LedgerChannel) -> Amount {
    Amount::saturating_sum([ledger.my_balance, ledger.their_balance, ledger.locked])
}

/// A, I and B on a release's stores, with a chain that holds what their open ledgers do. The judge
/// has not seen what they signed before, so the tests count the money themselves.
fn released(archive: &[u8], upgraded: [bool; 3]) -> World {
    let (dir, mut world) = (unpack(archive), World::new(1));
    world.use_first_app();
    for (name, is_upgraded) in ["alice", "irene", "bob"].into_iter().zip(upgraded) {
        let home = dir.path().join(name);
        let signer: Signer = fs::read_to_string(home.join("node.key")).unwrap().parse().unwrap();
        let network = if is_upgraded { world.chain.network() } else { world.network() };
        let identity = Identity { address: signer.address(), network };
        let store = SledStore::open(home.join("store"), identity).unwrap();
        let node = world.add_with(signer, MemoryStore::copy_of(&store).unwrap());
        let config = &mut world.nodes[node].config;
        (config.network, config.allows_first_app) = (network, false);
        world.corrupt(node);
    }
    [(A, I), (I, B)].into_iter().for_each(|(node, peer)| world.introduce(node, peer));
    // Past the time at which the stores were written, and the blocks that they have read.
    world.warp(TIMEOUT);
    world.mine(1000);
    [B, I, A].into_iter().for_each(|node| world.start(node));
    let stranger = Address([0x57; 20]);
    for ledger in ledgers(&mut world, I).iter().filter(|ledger| ledger.status == Open) {
        let (asset, channel, amount) = (ledger.asset, ledger.channel_id, total(ledger));
        let expected_held = Amount::ZERO;
        let deposit =
            nitro_protocols::adjudicator::Call::Deposit { asset, channel, expected_held, amount };
        world.chain.fund(asset, stranger, amount);
        world.chain.execute(stranger, &deposit).unwrap();
    }
    world.mine(3);
    world.run_for(5 * SECOND);
    world
}

/// What a node's wallet gains if everything closes now. The credit goes back only by agreement.
fn worth(world: &mut World, node: NodeId, returns_credit: bool) -> i128 {
    let small = |amount: Amount| amount.to_string().parse::<i128>().unwrap();
    let open = ledgers(world, node).into_iter().filter(|it| it.status == Open);
    let free = open.filter(|it| it.asset == Address::ZERO).map(|it| small(it.my_balance));
    let live = channels(world, B).into_iter().filter(|it| !it.status.is_final());
    let locked = live.map(|it| {
        let credit = if returns_credit { it.credit.min(it.prepaid) } else { Amount::ZERO };
        let (paid, size) = (small(it.paid) - small(credit), small(it.paid) + small(it.remaining));
        [size - paid, size, paid][node]
    });
    free.chain(locked).sum()
}

fn close_all(world: &mut World, force: bool) {
    let open = channels(world, B).into_iter().filter(|it| it.status == Open && !force);
    open.for_each(|it| _ = world.close(B, it.channel_id).unwrap());
    let has_ended = |world: &World| {
        world.nodes.iter().flat_map(|node| node.payments.values()).all(|it| it.status.is_final())
    };
    if !force {
        world.run_until("the channels to close", has_ended);
    }
    for ledger in ledgers(world, I).into_iter().filter(|it| it.status == Open) {
        let close = if force { World::force } else { World::close };
        close(world, I, ledger.channel_id).unwrap();
    }
    world.run_until("the ledgers to be paid out", |world| {
        let mut ledgers = world.nodes.iter().flat_map(|node| node.ledgers.values());
        has_ended(world) && ledgers.all(|it| it.status.is_final())
    });
}

fn pays_and_closes(archive: &[u8]) {
    let mixes = [[false; 3], [true; 3], [false, true, false]];
    for (upgraded, force) in mixes.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        println!("upgraded: {upgraded:?}, force: {force}");
        let mut world = released(archive, upgraded);
        let [payer, hub, payee] = [A, I, B].map(|node| worth(&mut world, node, !force));
        let all = channels(&mut world, A);
        let id = all.iter().find(|it| it.status == Open).unwrap().channel_id;
        let call = world.submit(A, Request::Pay(Pay::new(id).amount(4).wait_for_payee(true)));
        world.run_until("the payment", |world| world.answer_to(call).is_some());
        assert!(world.answer_to(call).unwrap().is_ok());

        close_all(&mut world, force);
        let gains = [A, I, B].map(|node| world.gain(node, Address::ZERO));
        assert_eq!(gains, [payer - 4, hub, payee + 4]);
        let was_disputed = |id| all.iter().any(|it| it.channel_id == id && it.status == Disputed);
        assert_eq!(world.challenges().all(was_disputed), !force);
    }
}

#[test]
fn the_channels_of_format_1_pay_and_close_by_agreement_and_by_force() {
    pays_and_closes(FORMATS[0]);
}

#[test]
fn the_channels_of_format_2_pay_and_close_by_agreement_and_by_force() {
    pays_and_closes(FORMATS[1]);
}

#[test]
fn the_channels_of_format_3_pay_and_close_by_agreement_and_by_force() {
    pays_and_closes(FORMATS[2]);
}

/// A has paid 7 through a channel of 50 under the first app. Then every node is restarted on this
/// version's defaults, and these with the claim app.
fn upgrading(nodes: &[NodeId]) -> (Line, ChannelId) {
    let mut line = Line::first_app(1);
    let id = line.open_and_pay(7);
    line.upgrade();
    let first = line.chain.first_network();
    for node in [B, I, A] {
        if !nodes.contains(&node) {
            line.nodes[node].config.network = first;
        }
        line.restart(node);
    }
    line.rest();
    (line, id)
}

#[test]
fn a_node_on_the_first_app_names_the_upgrade_step_when_asked_for_a_channel() {
    let (mut line, _) = upgrading(&[]);
    let named = line.channel_along(&[A, I, B], 10);
    for params in [CreatePaymentChannel::new(line.address(B), 10.into()), named] {
        let error = line.await_call::<Started>(A, Request::CreatePaymentChannel(params));
        assert_mentions(&error.unwrap_err().message, "restart the node with --payment-app");
    }
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn an_upgraded_payer_learns_which_peer_has_yet_to_upgrade() {
    for (upgraded, behind) in [(&[A, B][..], I), (&[A, I], B)] {
        let (mut line, _) = upgrading(upgraded);
        let started = line.propose(10);
        let reason = line.failure(A, started);
        assert_mentions(&reason, "the first payment app");
        assert_mentions(&reason, &line.address(behind).to_string());
        line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
    }
}

#[test]
fn an_upgraded_hub_tells_a_payer_on_the_first_app_to_upgrade() {
    let (mut line, _) = upgrading(&[I, B]);
    // As the released version does.
    line.nodes[A].config.allows_first_app = true;
    line.restart(A);
    let started = line.propose(10);
    let reason = line.failure(A, started);
    assert_mentions(&reason, &format!("--payment-app {}", line.network().payment_app));
    line.finish_with(&[(A, -7), (I, 0), (B, 7)]);
}

#[test]
fn channels_under_both_apps_share_a_ledger_also_through_a_withdrawal_and_on_chain() {
    for force in [false, true] {
        let (mut line, old) = upgrading(&[A, I, B]);
        let new = line.open_along(&[A, I, B], 20, 3);
        assert_eq!([old, new].map(|id| line.channel(id).has_window()), [false, true]);
        let next = line.withdraw(B, line.ledgers[1], 30).unwrap().channel_id;
        line.rest();
        line.pay_and_wait(A, old, 1);
        if force {
            line.vanish(I);
            line.force(B, next).unwrap();
        }
        line.finish_with(&[(A, -11), (B, 11)]);
    }
}
