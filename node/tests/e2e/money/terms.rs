//! A hub that locks up to 1,000 for a peer and 1,500 in all, for 10% of it.

use super::*;

const TERMS: [&str; 6] =
    ["--max-deposit", "1000wei", "--max-total-deposit", "1500wei", "--capacity-fee-ppm", "100000"];

async fn offered(node: &Node, hub: &Node) -> AssetTerms {
    node.connect_peer(ConnectPeer::new(hub.multiaddr())).await.unwrap();
    node.request_terms(RequestTerms::new(hub.address)).await.unwrap().assets.remove(0)
}

async fn join(node: &Node, hub: &Node, receive: u64, fee: u64) -> Result<Started, Error> {
    let params = CreateLedgerChannel::new(hub.address, 5.into());
    node.create_ledger_channel(params.their_amount(receive).capacity_fee(fee)).await
}

#[tokio::test]
async fn a_hub_is_paid_for_its_deposit_and_makes_none_beyond_its_terms() {
    let net = Net::start().await;
    let (hub, alice, bob) =
        tokio::join!(net.node("hub", &TERMS), net.node("alice", &[]), net.node("bob", &[]));
    let terms = offered(&alice, &hub).await;
    assert_eq!((terms.available, terms.capacity_fee(895.into())), (1000.into(), 90.into()));
    let id = alice.finish(join(&alice, &hub, 895, 90).await).await;
    hub.until_ledger(id, ChannelStatus::Open).await;
    assert_eq!((balances(&alice, id).await, net.holdings(id, ETH).await), ([5, 985], 990));
    assert_eq!(offered(&bob, &hub).await.available, 605.into());

    for (node, receive, fee, limit) in [
        (&alice, 106, 11, "max-deposit leaves 105"),
        (&bob, 606, 61, "max-total-deposit leaves 605"),
        (&bob, 600, 59, "capacity fee for that is 60"),
    ] {
        let started = join(node, &hub, receive, fee).await.unwrap();
        let reason = node.ended(started.objective_id).await.reason.unwrap();
        assert!(reason.contains(limit), "{reason}");
    }
    for (node, sent, gain) in [(&hub, 1, -895), (&alice, 1, -95), (&bob, 0, 0)] {
        let seen = (transactions(&net, node, "pending").await, net.gain(node, ETH).await);
        assert_eq!(seen, (sent, gain), "{}", node.name);
    }

    alice.finish(alice.close_ledger_channel(CloseChannel::new(id)).await).await;
    hub.until_ledger(id, ChannelStatus::Complete).await;
    assert_eq!([net.gain(&alice, ETH).await, net.gain(&hub, ETH).await], [-90, 90]);
    assert_eq!(hub.get_earnings().await.unwrap().assets[0].capacity_fees, 90.into());
}

#[tokio::test]
async fn a_hub_lends_none_of_the_gas_that_defends_its_ledgers() {
    let net = Net::start().await;
    let (line, bob) = tokio::join!(net.line(0, ETH, &[]), net.node("joiner", &[]));
    for _ in 0..30 {
        line.open_channel(1).await;
    }
    // At anvil's 1 to 2 gwei, that is enough for one small dispute and not for 30 channels.
    let hub = line.payee();
    net.anvil.set_balance(hub.address, 4_000_000_000_000_000_u64.into()).await.unwrap();
    offered(&bob, hub).await;
    let started = join(&bob, hub, 10, 0).await;
    let cause = "the gas to defend every ledger";
    hub.until_health(|_, health| health["problems"].to_string().contains(cause)).await;

    net.anvil.set_balance(hub.address, 10_u64.pow(18).into()).await.unwrap();
    bob.finish(started).await;
}
