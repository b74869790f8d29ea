//! Open, pay, close and withdraw, with balances read from the chain.

use futures::future::try_join_all;

use crate::harness::*;

/// The payer pays 42 over a line of real processes, and every account on chain shows just that.
async fn pay_across(net: &Net, line: Line) {
    for (node, place) in line.nodes.iter().zip(0..) {
        let ledgers = if place == 0 || place == line.ledgers.len() { 1 } else { 2 };
        assert_eq!(net.gain(node, line.asset).await, -ledgers * i128::from(DEPOSIT));
    }
    for ledger in &line.ledgers {
        assert_eq!(net.holdings(*ledger, line.asset).await, 2 * i128::from(DEPOSIT));
    }
    let channel = line.open_channel(100).await;
    for (amount, total) in [(1, 1), (30, 31), (11, 42)] {
        let paid = line.payer().pay_through(channel, amount).await;
        assert_eq!((int(paid.paid), int(paid.remaining)), (total, 100 - total));
        assert_eq!(int(line.payee().channel(channel).await.paid), total);
    }
    line.close_channel(0, channel).await;
    for node in &line.nodes {
        let channel = node.channel(channel).await;
        assert_eq!((int(channel.paid), int(channel.remaining)), (42, 58), "{}", node.name);
    }
    withdraw(net, line, 42).await;
}

async fn withdraw(net: &Net, mut line: Line, paid: i128) {
    let deposit = i128::from(DEPOSIT);
    for (pair, id) in line.nodes.windows(2).zip(&line.ledgers) {
        for (node, gain) in [(&pair[0], -paid), (&pair[1], paid)] {
            let ledger = node.ledger(*id).await;
            let shown = [ledger.my_balance, ledger.their_balance, ledger.locked].map(int);
            assert_eq!(shown, [deposit + gain, deposit - gain, 0], "{}", node.name);
        }
    }
    line.close_ledgers().await;
    let hubs = vec![0; line.nodes.len() - 2];
    assert_eq!(line.gains(net).await, [&[-paid], &hubs[..], &[paid]].concat());
    assert_eq!(net.anvil.balance(line.asset, net.network.adjudicator).await.unwrap(), Amount::ZERO);
    for node in &mut line.nodes {
        node.stop().await;
    }
}

async fn pay_through_hubs(hubs: usize) {
    let net = Net::start().await;
    pay_across(&net, net.line(hubs, ETH, &[]).await).await;
}

#[tokio::test]
async fn neighbours_settle_to_the_wei() {
    pay_through_hubs(0).await;
}

#[tokio::test]
async fn one_hub_settles_to_the_wei() {
    pay_through_hubs(1).await;
}

#[tokio::test]
async fn two_hubs_settle_to_the_wei() {
    pay_through_hubs(2).await;
}

#[tokio::test]
async fn four_hubs_settle_to_the_wei() {
    pay_through_hubs(4).await;
}

#[tokio::test]
async fn an_http_provider_serves_as_well() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &["--chain-url", &net.anvil.http_url()]).await;
    pay_across(&net, line).await;
}

#[tokio::test]
async fn a_token_settles_to_its_last_unit() {
    let net = Net::start().await;
    let token = net.token().await;
    pay_across(&net, net.line(1, token, &[]).await).await;
}

/// The close follows the payment at once, so that the final state can overtake the voucher.
#[tokio::test]
async fn open_pay_close_passes_500_times_running() {
    let net = Net::start().await;
    let line = net.line(1, ETH, &[]).await;
    let feeds = line.nodes.iter().map(|node| node.subscribe(Subscribe::new()));
    let mut feeds = try_join_all(feeds).await.unwrap();
    let [alice, hub, bob] = &line.nodes[..] else { unreachable!() };

    let mut total = 0;
    for round in 0..repeats(500) {
        let open = CreatePaymentChannel::new(bob.address, 100.into()).intermediaries([hub.address]);
        let id = alice.finish(alice.create_payment_channel(open).await).await;
        let amount = 1 + round % 100;
        alice.pay(Pay::new(id).amount(amount)).await.unwrap();
        let closer = if round % 2 == 0 { alice } else { bob };
        if round % 2 == 1 {
            bob.until_channel(id, ChannelStatus::Open).await;
        }
        closer.finish(closer.close_payment_channel(CloseChannel::new(id)).await).await;
        for feed in &mut feeds {
            let last = until_complete(feed, id).await;
            assert_eq!((last.paid, last.remaining), (amount.into(), (100 - amount).into()));
        }
        total += i128::from(amount);
    }
    withdraw(&net, line, total).await;
    for feed in &mut feeds {
        while let Some(event) = feed.next().await {
            let data = event.unwrap().data;
            assert!(!matches!(data, EventData::PaymentChannel(_)), "after Complete: {data:?}");
        }
    }
}

/// Reads events until the channel is `Complete`. Earlier channels have ended, so an event about
/// any other payment channel fails the test.
async fn until_complete(feed: &mut Subscription, id: ChannelId) -> PaymentChannel {
    let mut paid = Amount::ZERO;
    loop {
        let event = within("a notification", feed.next()).await.unwrap().unwrap();
        let EventData::PaymentChannel(channel) = event.data else { continue };
        assert_eq!(channel.channel_id, id, "after Complete: {channel:?}");
        assert!(channel.paid >= paid, "paid fell from {paid}: {channel:?}");
        paid = channel.paid;
        if channel.status.is_final() {
            assert_eq!(channel.status, ChannelStatus::Complete);
            return channel;
        }
    }
}
