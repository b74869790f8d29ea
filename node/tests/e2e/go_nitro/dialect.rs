//! go-nitro's peer protocol between our own nodes.

use crate::harness::*;

const DIALECT: [&str; 2] = ["--dialect", "go-nitro"];

#[tokio::test]
async fn strangers_find_each_other_by_the_dht_and_settle_across_kills() {
    let net = Net::start().await;
    let hub = net.node("hub", &DIALECT).await;
    let flags = [&DIALECT[..], &["--peer", hub.multiaddr()]].concat();
    let (alice, bob) = tokio::join!(net.node("alice", &flags), net.node("bob", &flags));
    let mut line = Line::of(vec![alice, hub, bob], ETH).await;
    assert!(line.payer().log().contains("cannot be enforced on chain"));
    assert!(line.payer().ledger(line.ledgers[0]).await.enforceable);

    let id = line.open_channel(100).await;
    assert!(!line.payee().channel(id).await.enforceable);
    assert!(!line.payer().ledger(line.ledgers[0]).await.enforceable);
    let forced = line.payer().close_payment_channel(CloseChannel::new(id).force(true)).await;
    assert!(forced.unwrap_err().to_string().contains("cannot be settled on chain"));
    line.payer().pay_through(id, 12).await;

    line.nodes[2].kill().await;
    line.payer().pay(Pay::new(id).amount(30)).await.unwrap();
    line.nodes[0].kill().await;
    for node in [0, 2] {
        line.nodes[node].start().await;
    }
    until("the voucher", || line.payee().channel(id), |channel| int(channel.paid) == 42).await;
    line.close_channel(2, id).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-42, 0, 42]);
}

#[tokio::test]
async fn nodes_of_two_dialects_say_so_and_a_data_directory_keeps_its_own() {
    let net = Net::start().await;
    let (mut native, mut foreign) = tokio::join!(net.node("a", &[]), net.node("b", &DIALECT));
    for (from, to, dialects) in [
        (&native, &foreign, "dialect is native, and the peer's may be go-nitro"),
        (&foreign, &native, "dialect is go-nitro, and the peer's may be native"),
    ] {
        let error = from.connect_peer(ConnectPeer::new(to.multiaddr())).await.unwrap_err();
        assert!(error.to_string().contains(dialects), "{error}");
    }

    tokio::join!(native.stop(), foreign.stop());
    Ran::of(foreign.command().arg("--serve-mailbox")).await.fails_with("no mailboxes");
    std::mem::swap(&mut native.flags, &mut foreign.flags);
    for node in [&native, &foreign] {
        let ran = Ran::of(&mut node.command()).await.fails_with("dialect");
        assert!(ran.stderr.contains("native") && ran.stderr.contains("go-nitro"), "{ran:?}");
    }
}
