//! Every other process is killed for good, and the survivor leaves alone.

use futures::future::join_all;

use super::*;

/// Gives what `line.nodes[survivor]` has gained once it has forced its ledgers shut.
async fn survive(net: &Net, line: &mut Line, survivor: usize) -> i128 {
    for (index, node) in line.nodes.iter_mut().enumerate() {
        if index != survivor {
            node.kill().await;
        }
    }
    let ledgers = &line.ledgers[survivor.saturating_sub(1)..line.ledgers.len().min(survivor + 1)];
    leave(net, &line.nodes[survivor], ledgers).await;
    net.gain(&line.nodes[survivor], line.asset).await
}

async fn each_role_survives(hubs: usize, in_token: bool) {
    for survivor in 0..hubs + 2 {
        let net = Net::start().await;
        let asset = if in_token { net.token().await } else { ETH };
        let mut line = net.line(hubs, asset, &[]).await;
        let id = line.open_channel(FUNDS).await;
        line.payer().pay_through(id, PAID).await;

        // With the payee gone, nobody claims the voucher and the payer keeps it all.
        let owed = if survivor == hubs + 1 { PAID } else { 0 };
        assert_eq!(survive(&net, &mut line, survivor).await, owed.into(), "node {survivor}");
        let channel = line.nodes[survivor].until_channel(id, ChannelStatus::Complete).await;
        assert_eq!(channel.paid, owed.into());
    }
}

#[tokio::test]
async fn payer_hub_and_payee_each_leave_alone() {
    each_role_survives(1, false).await;
}

#[tokio::test]
async fn payer_hub_and_payee_each_leave_alone_in_a_token() {
    each_role_survives(1, true).await;
}

#[tokio::test]
async fn each_of_four_leaves_alone() {
    each_role_survives(2, false).await;
}

#[tokio::test]
async fn each_of_four_leaves_alone_in_a_token() {
    each_role_survives(2, true).await;
}

#[tokio::test]
async fn a_close_that_times_out_goes_to_the_chain_by_itself() {
    // A ledger whose peer is away is disputed only for a hundredth of what it holds.
    const PAID: u64 = DEPOSIT / 10;
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let id = line.open_channel(2 * PAID).await;
    line.payer().pay_through(id, PAID).await;
    line.nodes[0].kill().await;
    line.nodes[1].kill().await;
    let payee = &mut line.nodes[2];
    payee.stop().await;
    payee.flags.extend(["--objective-timeout".into(), "1s".into()]);
    payee.start().await;

    payee.close_payment_channel(CloseChannel::new(id)).await.unwrap();
    outwait(&net, payee, &line.ledgers[1..]).await;
    assert_eq!(net.gain(payee, ETH).await, PAID.into());
}

#[tokio::test]
async fn neighbours_keep_their_ledger_when_only_the_payment_channel_is_disputed() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &[]).await;
    let id = line.open_channel(FUNDS).await;
    line.payer().pay_through(id, PAID).await;
    let closing = line.payee().close_payment_channel(CloseChannel::new(id).force(true)).await;

    let window = net.until_claimed(id, PAID).await;
    for node in &line.nodes {
        let read = || node.channel(id);
        let has_deadline =
            |c: &PaymentChannel| c.dispute.as_ref().is_some_and(|d| d.deadline.is_some());
        let channel = until("a deadline", read, has_deadline).await;
        let dispute = channel.dispute.unwrap();
        assert_eq!(channel.status, ChannelStatus::Disputed);
        assert_eq!(dispute.deadline, Some(Timestamp(window.ends_at * 1000)));
        assert!(!dispute.next_step.is_empty());
    }
    net.anvil.advance_time(CHALLENGE_DURATION).await.unwrap();
    line.payee().finish(closing).await;
    for node in &line.nodes {
        assert_eq!(node.until_channel(id, ChannelStatus::Complete).await.paid, PAID.into());
    }

    for ledger in &line.ledgers {
        assert_eq!(status(&net, *ledger).await, Status::default());
    }
    let next = line.open_channel(FUNDS).await;
    line.close_channel(0, next).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-i128::from(PAID), 0, PAID.into()]);
}

#[tokio::test]
async fn a_ledger_at_its_cap_of_64_can_be_left() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let [alice, hub, bob] = &line.nodes[..] else { unreachable!() };
    // One payer behind a hub gets seven eighths of the places.
    join_all((0..64).map(async |number| {
        let (payer, path) = if number < 56 { (alice, &[hub, bob][..]) } else { (hub, &[bob][..]) };
        payer.pay_through(payer.open_channel(path, ETH, FUNDS).await, PAID).await;
    }))
    .await;
    let one_more = CreatePaymentChannel::new(bob.address, FUNDS.into()).intermediaries([]);
    let refusal = hub.create_payment_channel(one_more).await.unwrap_err().to_string();
    assert!(refusal.contains("64"), "{refusal}");

    let before = gas_used(&net).await;
    assert_eq!(survive(&net, &mut line, 2).await, (64 * PAID).into());
    let gas = gas_used(&net).await - before;
    println!("leaving with 64 vouchers: {gas} gas");
    assert!(gas <= 27_700_000, "{gas} gas is more than the docs give");
}

/// By every transaction so far.
async fn gas_used(net: &Net) -> i128 {
    let mut gas = 0;
    for number in 0..=head(net).await {
        let params = json!([format!("{number:#x}"), false]);
        let block: Value = net.anvil.request("eth_getBlockByNumber", params).await.unwrap();
        gas += int(block["gasUsed"].as_str().unwrap().parse().unwrap());
    }
    gas
}

/// The node as the previous release ran it, which opened channels under the first app.
async fn before_the_upgrade(net: &Net, node: &Node) -> nitro_node::Node {
    let builder = nitro_node::Builder::new(node.data_dir())
        .key(&node.env["NITRO_KEY"])
        .chain_url(net.anvil.ws_url())
        .adjudicator(net.network.adjudicator)
        .consensus_app(net.network.consensus_app)
        .payment_app(net.network.payment_app)
        .confirmations(0)
        .listen("/ip4/127.0.0.1/tcp/0")
        .allow_first_app();
    let started = builder.start().await.unwrap();
    started.ready().await.unwrap();
    started
}

#[tokio::test]
async fn a_payee_that_has_upgraded_leaves_alone_with_a_channel_under_the_first_app() {
    let net = Net::on_first_app().await;
    let (alice, mut bob) = (net.prepare("alice", &[]).await, net.prepare("bob", &[]).await);
    let (payer, payee) =
        tokio::join!(before_the_upgrade(&net, &alice), before_the_upgrade(&net, &bob));
    payer.connect_peer(&payee.info().multiaddrs[0]).await.unwrap();
    let finish = async |started: Result<Started, CallError>| {
        let Started { objective_id, channel_id, .. } = started.unwrap();
        for node in [&payer, &payee] {
            let ended = node.wait_objective(WaitObjective::new(objective_id)).await.unwrap();
            assert_eq!(ended.status, ObjectiveStatus::Completed, "{ended:?}");
        }
        channel_id
    };
    let ledger = CreateLedgerChannel::new(bob.address, DEPOSIT.into());
    let ledger = finish(payer.create_ledger_channel(ledger).await).await;
    let channel = CreatePaymentChannel::new(bob.address, FUNDS.into());
    let id = finish(payer.create_payment_channel(channel).await).await;
    payer.pay(Pay::new(id).amount(PAID).wait_for_payee(true)).await.unwrap();
    tokio::try_join!(payer.stop(), payee.stop()).unwrap();

    let app = net.anvil.deploy(tools::PAYMENT_APP.creation).await.unwrap();
    bob.env.insert("NITRO_PAYMENT_APP", app.to_string());
    bob.start().await;
    bob.close_payment_channel(CloseChannel::new(id).force(true)).await.unwrap();
    // Only the first app supports a state at turn 2 before a day has passed.
    until_status(&net, id, |status| status.turn == 2).await;
    leave(&net, &bob, &[ledger]).await;
    assert_eq!(net.gain(&bob, ETH).await, PAID.into());
}
