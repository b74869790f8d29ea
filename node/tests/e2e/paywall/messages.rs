//! Refusals and warnings name their true cause, with amounts in their units.

use super::{market::*, web::Server};
use crate::{access::get, harness::*};

pub const DOLLAR: u64 = 1_000_000;

/// alice can send 50 USDC, bob can receive 10, and their hub charges 2 for a channel.
pub async fn in_dollars() -> (Net, [Node; 3]) {
    let net = Net::start().await;
    let usdc = net.token().await;
    let terms = ["--max-deposit", "100usdc", "--channel-fee", "2usdc", "--log-format", "json"];
    let (alice, hub, bob) =
        tokio::join!(net.node("alice", &[]), net.node("hub", &terms), net.node("bob", &[]));
    tokio::join!(
        alice.open_ledger(&hub, usdc, 50 * DOLLAR, 0),
        bob.open_ledger(&hub, usdc, 0, 10 * DOLLAR)
    );
    (net, [alice, hub, bob])
}

pub async fn run(node: &Node, line: &str) -> Ran {
    node.shell(&line.split(' ').collect::<Vec<_>>()).await
}

#[tokio::test]
async fn a_refusal_gives_its_cause_in_dollars_and_the_hub_counts_it() {
    let (_net, [alice, hub, bob]) = in_dollars().await;
    let (payee, via) = (bob.address, hub.address);
    for (words, cause) in [
        (
            "60usdc".into(),
            format!("the ledger with {via} has insufficient capacity: 50 USDC of the 60 USDC"),
        ),
        ("50usdc --max-fee 2usdc".into(), "not the hub's fee on top: ask for less".into()),
        ("20usdc --max-fee 2usdc".into(), "for 20 USDC: the payee's hub cannot fund".into()),
        ("5usdc --max-fee 0.015usdc".into(), "fee is 2 USDC, and maxFee is 0.015 USDC".into()),
        (format!("5usdc --max-fee 0.015usdc --via {via}"), "2 USDC".into()),
        ("5dai".to_owned(), "--allow-token".to_owned()),
    ] {
        let refused =
            run(&alice, &format!("channel open {payee} {words}")).await.fails_with(&cause);
        assert_readable(&refused.stderr);
    }
    run(&alice, "ledger deposit 0").await.fails_with("above zero");

    let metrics = get(&hub, "/metrics", &hub.token()).await;
    let count = |cause: &str| {
        let series = format!("nitro_refused_channels_total{{cause=\"{cause}\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse::<f64>().ok()).unwrap()
    };
    assert!(count("capacity") >= 1.0 && count("places") == 0.0, "{metrics}");
    let log =
        until("the hub's log", async || hub.log(), |log| log.contains("refused a payment")).await;
    let reason = format!(r#""reason":"the ledger with {payee} has insufficient capacity: 10 USDC"#);
    assert!(log.contains(&reason) && !log.contains("Some("), "{log}");
}

#[tokio::test]
async fn a_token_that_cannot_cover_the_fee_is_the_cause_and_a_seller_is_told_that_it_sold_out() {
    let (_net, [alice, _hub, bob]) = in_dollars().await;
    let upstream = Server::upstream().await;
    let paywall = Paywall::start(&bob, &upstream, &["--price", "/*=4.75usdc"]).await;
    let fetch = format!("fetch {} --max-price 4.75usdc --budget 9usdc", paywall.url);
    let token = run(&alice, "token create agent --scope pay --limit 5usdc").await.ok();
    let refused = run(&alice, &format!("{fetch} --token {}", token.trim())).await;
    refused.fails_with("the token's limit leaves");

    run(&alice, &format!("channel open {} 10usdc --max-fee 2usdc", bob.address)).await.ok();
    run(&alice, &fetch).await.ok();
    assert_eq!(bob.health().await.1["status"], "ok");
    run(&alice, &fetch).await.ok();
    let warning = "can receive only 0.5 USDC more";
    let health = bob.until_health(|_, body| body["status"] == "degraded").await;
    assert!(health["problems"][0].as_str().unwrap().contains(warning), "{health}");
    assert!(run(&bob, "doctor").await.stdout.contains(warning));
    until("the log", async || bob.log(), |log| log.contains(warning)).await;
    let metrics = get(&bob, "/metrics", &bob.token()).await;
    let is_low = |line: &str| line.starts_with("nitro_low_on_capacity") && line.ends_with(" 1.0");
    assert!(metrics.lines().any(is_low), "{metrics}");

    run(&bob, "ledger buy 10usdc --yes").await.ok();
    bob.until_health(|_, body| body["status"] == "ok").await;
}
