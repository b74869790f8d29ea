//! Our nodes with the go-nitro binary that `GO_NITRO` names. `scripts/test-go-nitro` runs these.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, unreachable_pub)]

#[path = "../e2e/go_nitro/client.rs"]
mod client;
#[expect(dead_code, unused_imports)]
#[path = "../e2e/harness/mod.rs"]
mod harness;
mod party;
mod story;

use harness::*;
use party::Kind::{Go, Ours};
use story::{Plot, Story, with_chain};

macro_rules! mixes {
    ($($name:ident: $kinds:expr;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn opened_from_the_left_and_closed_by_the_payer() {
                story::tell($kinds, Plot { leaders: [0, 1], closer: 0, kills: false }).await;
            }

            #[tokio::test]
            async fn opened_from_the_right_and_closed_by_the_payee() {
                story::tell($kinds, Plot { leaders: [1, 2], closer: 2, kills: false }).await;
            }

            #[tokio::test]
            async fn opened_by_the_ends_with_our_nodes_killed() {
                story::tell($kinds, Plot { leaders: [0, 2], closer: 2, kills: true }).await;
            }

            #[tokio::test]
            async fn opened_by_the_hub_with_our_nodes_killed() {
                story::tell($kinds, Plot { leaders: [1, 1], closer: 0, kills: true }).await;
            }
        }
    )*};
}

mixes! {
    go_ours_ours: [Go, Ours, Ours];
    ours_go_ours: [Ours, Go, Ours];
    ours_ours_go: [Ours, Ours, Go];
    go_go_ours: [Go, Go, Ours];
    go_ours_go: [Go, Ours, Go];
    ours_go_go: [Ours, Go, Go];
}

/// It alone starts no go-nitro, so it can run where the tools can be fetched.
#[tokio::test]
async fn the_chain_keeps_mining() {
    with_chain(async |net| {
        let head = async || {
            net.anvil.request::<Amount>("eth_blockNumber", serde_json::json!([])).await.unwrap()
        };
        let first = head().await;
        until("a new block", head, |number| *number > first).await;
    })
    .await;
}

#[tokio::test]
async fn go_nitro_survives_our_refusals() {
    with_chain(async |net| {
        let mut story = Story::start(net, [Go, Ours, Go]).await;
        let (payer, hub) = (story.address(0), story.address(1));
        let rushed = client::opening(payer, story.address(1), [1, 1], 0);
        story.open_ledger(1, 2).await;
        let refused = story.api(0).call("create_ledger_channel", rushed).await;
        story.api(0).hears("objective_completed", |id| *id == refused["Id"]).await;
        assert!(story.parties[1].node.log().contains("challenge duration of 0 s"));

        // go-nitro proposes no second ledger to a peer, even after a refusal.
        story.open_ledger(1, 0).await;
        let mut greedy = client::opening(payer, story.address(2), [5, 5], 86_400);
        greedy["Intermediaries"] = serde_json::json!([hub]);
        let refused = story.api(0).call("create_payment_channel", greedy).await;
        for party in [0, 2] {
            story.api(party).hears("objective_completed", |id| *id == refused["Id"]).await;
        }
        let channel = story.open_channel().await;
        story.close_channel(0, &channel).await;
        story.check_alive();
    })
    .await;
}

#[tokio::test]
async fn a_burst_of_payments_from_go_nitro_arrives_whole() {
    with_chain(async |net| {
        let mut story = Story::start(net, [Go, Go, Ours]).await;
        story.open_ledger(0, 1).await;
        story.open_ledger(1, 2).await;
        let id = story.open_channel().await;
        let pay = || story.api(0).call("pay", serde_json::json!({ "Amount": 1, "Channel": id }));
        futures::future::join_all((0..100).map(|_| pay())).await;
        let read = || story.parties[2].node.channel(id.parse().unwrap());
        until("every payment", read, |channel| int(channel.paid) == 100).await;
        story.close_channel(2, &id).await;
        story.check_alive();
    })
    .await;
}

#[tokio::test]
async fn a_native_node_names_the_dialects() {
    with_chain(async |net| {
        let native = net.node("native", &[]).await;
        let go = party::Party::start(net, "go", Go, Some(native.multiaddr())).await;
        let error = native.connect_peer(ConnectPeer::new(&go.multiaddr)).await.unwrap_err();
        let dialects = "dialect is native, and the peer's may be go-nitro";
        assert!(error.to_string().contains(dialects), "{error}");
        let has_warned = |log: &String| log.contains("opened no stream");
        until("a warning", async || native.log(), has_warned).await;
    })
    .await;
}
