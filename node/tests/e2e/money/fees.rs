//! Alice pays through hub1, which takes 3, and hub2, which takes 1 and 2% of the channel.

use super::*;

const FEES: [u64; 2] = [3, 21];
const FEE: u64 = FEES[0] + FEES[1];

async fn charging(net: &Net, asset: Address) -> Line {
    let unit = if asset == ETH { ["3wei", "1wei"] } else { ["0.000003usdc", "0.000001usdc"] };
    let flat = ["--channel-fee", unit[0]];
    let both = ["--channel-fee", unit[1], "--channel-fee-ppm", "20000"];
    let nodes = tokio::join!(
        net.node("alice", &[]),
        net.node("hub1", &flat),
        net.node("hub2", &both),
        net.node("bob", &[])
    );
    Line::of(<[Node; 4]>::from(nodes).into(), asset).await
}

fn unrouted(line: &Line) -> CreatePaymentChannel {
    CreatePaymentChannel::new(line.payee().address, FUNDS.into()).asset(line.asset)
}

fn routed(line: &Line) -> CreatePaymentChannel {
    unrouted(line).intermediaries([line.nodes[1].address, line.nodes[2].address])
}

async fn quote(line: &Line) -> Quote {
    let params = QuoteChannel::new(line.payee().address, FUNDS.into()).asset(line.asset);
    line.payer().quote_channel(params).await.unwrap()
}

#[tokio::test]
async fn each_hub_ends_with_its_quoted_fee_on_chain_and_in_its_earnings() {
    for in_token in [false, true] {
        let (net, asset) = chain(in_token).await;
        let line = charging(&net, asset).await;
        let quote = quote(&line).await;
        assert_eq!((quote.fee, &quote.fees[..]), (FEE.into(), &FEES.map(Amount::from)[..]));
        assert_eq!(Some(quote.intermediaries), routed(&line).intermediaries);

        let started = line.payer().create_payment_channel(unrouted(&line).max_fee(quote.fee)).await;
        let id = line.payer().finish(started).await;
        line.payer().pay_through(id, PAID).await;
        line.close_channel(0, id).await;
        line.close_ledgers().await;
        let [first, second] = FEES.map(i128::from);
        assert_eq!(line.gains(&net).await, [-i128::from(PAID + FEE), first, second, PAID.into()]);

        for (hub, fee) in line.nodes[1..].iter().zip(FEES) {
            let gas = net.gas_spent(hub).await;
            let read = async || hub.get_earnings().await.unwrap();
            let earnings = until("the gas", read, |read| int(read.gas_spent) == gas).await;
            let earned = earnings.assets.iter().find(|earned| earned.asset == asset).unwrap();
            assert_eq!(earned.channel_fees, fee.into());
            assert_eq!(earnings.net, (net.gain(hub, ETH).await - gas).to_string());
        }
    }
}

#[tokio::test]
async fn a_fee_above_the_limit_or_raised_after_the_quote_costs_nothing() {
    let net = Net::start().await;
    let line = charging(&net, ETH).await;
    let alice = line.payer();
    let is_refused = async |max_fee: Amount| {
        let found = alice.create_payment_channel(unrouted(&line).max_fee(max_fee)).await;
        assert!(matches!(&found, Err(Error::Call(e)) if e.kind == ErrorKind::PriceTooHigh));
        let named = alice.create_payment_channel(routed(&line).max_fee(max_fee)).await.unwrap();
        let refused = alice.ended(named.objective_id).await.refused_fee.unwrap();
        assert_eq!((refused.fee, refused.max_fee), (max_fee.saturating_add(1.into()), max_fee));
        for node in &line.nodes {
            node.until_channel(named.channel_id, ChannelStatus::Failed).await;
        }
    };
    is_refused((FEE - 1).into()).await;

    let quoted = quote(&line).await.fee;
    let dearer = SetTerms::new(line.nodes[1].address).channel_fee(2);
    line.nodes[2].set_terms(dearer).await.unwrap();
    is_refused(quoted).await;

    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [0; 4]);
}

/// Has hub2 name its price and vanish, so that alice pays both fees for a channel that never opens.
async fn strand_fees(line: &mut Line) {
    let params = routed(line).max_fee(FEE);
    let [alice, hub1, hub2, bob] = &mut line.nodes[..] else { unreachable!() };
    bob.stop().await;
    let id = alice.create_payment_channel(params).await.unwrap().channel_id;
    hub2.until_channel(id, ChannelStatus::Proposed).await;
    alice.stop().await;

    bob.start().await;
    bob.connect_peer(ConnectPeer::new(hub2.multiaddr())).await.unwrap();
    bob.until_channel(id, ChannelStatus::Proposed).await;
    for node in [&*bob, hub2] {
        let peers = async || node.list_peers().await.unwrap();
        until("turn 0 to be passed on", peers, |peers| peers.iter().all(|p| p.queued == 0)).await;
    }
    hub2.kill().await;

    alice.start().await;
    alice.connect_peer(ConnectPeer::new(hub1.multiaddr())).await.unwrap();
    for node in [&*alice, hub1] {
        let channel = until("the fees", || node.channel(id), |it| it.fee == FEE.into()).await;
        assert_eq!(channel.status, ChannelStatus::Proposed);
    }
}

#[tokio::test]
async fn an_open_that_is_cut_short_after_its_fees_costs_no_more_than_those() {
    // hub2 never signed for its part, which therefore stays with hub1.
    for (survivor, gain) in [(0, -i128::from(FEE)), (1, FEE.into())] {
        let net = Net::start().await;
        let mut line = charging(&net, ETH).await;
        strand_fees(&mut line).await;
        line.nodes[1 - survivor].kill().await;
        let node = &line.nodes[survivor];
        for ledger in &line.ledgers[..=survivor] {
            force(node, *ledger).await;
        }
        outwait(&net, node).await;
        assert_eq!(net.gain(node, ETH).await, gain, "{}", node.name);
    }
}
