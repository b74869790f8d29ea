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
        alice.open_ledger(&near, ETH, 200, 0),
        near.open_ledger(&far, ETH, 200, 0),
        bob.open_ledger(&far, ETH, 0, 60)
    );

    let payee = bob.address.to_string();
    let opened = alice.shell(&["channel", "open", &payee, "50wei", "--json"]).await.json();
    let id: ChannelId = opened["channelId"].as_str().unwrap().parse().unwrap();
    alice.pay_through(id, 7).await;
    let channel = bob.channel(id).await;
    assert_eq!((channel.intermediaries, int(channel.paid)), (vec![near.address, far.address], 7));

    // The far hub has 10 left of 60. It learns only by asking that bob will not evict alice's channel.
    for (amount, missing) in [(61, "capacity"), (11, "consent")] {
        let more = CreatePaymentChannel::new(bob.address, amount.into());
        let Err(Error::Call(error)) = alice.create_payment_channel(more).await else {
            panic!("a channel of {amount} has opened")
        };
        assert_eq!((error.kind, &error.data["missing"]), (ErrorKind::NoRoute, &missing.into()));
        assert!(error.message.contains("capacity"), "{error}");
    }
}
