//! Channels whose hubs the node finds.

use crate::harness::*;

#[tokio::test]
async fn the_shell_finds_two_hubs_to_a_payee_behind_a_mediator() {
    let net = Net::start().await;
    let (alice, near, far) = tokio::join!(
        net.node("alice", &[]),
        net.node("near", &[]),
        net.node("far", &["--serve-mailbox"])
    );
    let bob = net.node("bob", &["--no-listen", "--mediator", far.multiaddr()]).await;
    tokio::join!(
        alice.open_ledger(&near, ETH, 100, 0),
        near.open_ledger(&far, ETH, 100, 0),
        bob.open_ledger(&far, ETH, 0, 60)
    );

    let payee = bob.address.to_string();
    let opened = alice.shell(&["channel", "open", &payee, "50wei", "--json"]).await.json();
    let id: ChannelId = opened["channelId"].as_str().unwrap().parse().unwrap();
    alice.pay_through(id, 7).await;
    let channel = bob.channel(id).await;
    assert_eq!((channel.intermediaries, int(channel.paid)), (vec![near.address, far.address], 7));

    let more = CreatePaymentChannel::new(bob.address, 11.into());
    let Err(Error::Call(error)) = alice.create_payment_channel(more).await else {
        panic!("the far hub has only 10 left")
    };
    assert_eq!((error.kind, &error.data["missing"]), (ErrorKind::NoRoute, &"capacity".into()));
}
