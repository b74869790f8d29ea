//! `nitro fetch`, against honest and dishonest sellers.

use std::fs;

use futures::future::join_all;
use http::Response;
use nitro_rpc::scheme::{self, Challenge, Credential};
use serde_json::json;

use super::{
    market::*,
    web::{Server, text},
};
use crate::harness::*;

#[tokio::test]
async fn one_ledger_pays_ten_sellers_with_no_further_transaction() {
    let market = Market::open(&[]).await;
    let sellers = join_all((0..10).map(async |number| {
        let seller = market.net.node(&format!("seller{number}"), &[]).await;
        seller.open_ledger(&market.hub, ETH, 0, DEPOSIT).await;
        (Paywall::start(&seller, &market.upstream, &["--price", "/*=5"]).await, seller)
    }))
    .await;
    let block = async || market.net.anvil.request::<Amount>("eth_blockNumber", json!([])).await;
    let before = block().await.unwrap();
    for (paywall, seller) in &sellers {
        assert_eq!(market.fetch(&paywall.url, "--max-price 5").await.ok(), "hello");
        assert_eq!(paid(seller).await, 5);
    }
    assert_eq!(block().await.unwrap(), before);
    assert_eq!(market.alice.list_ledger_channels(List::new()).await.unwrap().items.len(), 1);
}

direct_and_behind_nginx!(fetch_keeps_to_its_limits_and_uses_its_credit);
async fn fetch_keeps_to_its_limits_and_uses_its_credit(front: Front) {
    let market = Market::behind(front).await;
    let paywall = market.paywall(&["--price", "/v1/*=5", "--price", "/files/*=2/byte"]).await;
    let (url, alice) = (paywall.at("/v1/a"), &market.alice);
    assert_eq!(market.fetch(&paywall.at("/free"), "").await.ok(), "hello");
    market.fetch(&url, "").await.fails_with("it costs 5 wei, and --max-price allows 0");
    market.fetch(&url, "--max-price 4 --budget 99").await.fails_with("allows 4 wei");
    let stranger = format!("--budget 5 --payee {}", market.hub.address);
    market.fetch(&url, &stranger).await.fails_with("not the one expected");
    market.fetch(&url, "--budget 5 -o /").await.fails_with("cannot write");
    assert!(channels(alice).await.is_empty());

    for ran in join_all((0..4).map(|_| market.fetch(&url, "--max-price 5 -d text"))).await {
        assert_eq!(ran.ok(), "hello");
    }
    assert_eq!((channels(alice).await.len(), paid(alice).await), (1, 20));
    let three = market.fetch(&url, &format!("{url} {url} --max-price 5 --budget 14")).await;
    assert_eq!(three.fails_with("--budget leaves 4 wei").stdout, "hellohello");

    market.fetch(&paywall.at("/v1/status/500"), "--budget 5 -d text").await.fails_with("500");
    market.fetch(&url, "--budget 5").await.ok();
    assert_eq!(paid(alice).await, 35, "a failed call pays for the next");

    // The seller spends what alice's node takes for credit, and its 402 puts that right.
    let channel = channels(alice).await[0].channel_id;
    let unsent = SignRequest::new(channel, 50.into(), "GET /".into(), Timestamp::now());
    let unsent = alice.sign_request(unsent).await.unwrap();
    let elsewhere = Charge::new(channel, "elsewhere".into(), 50.into()).voucher(unsent.voucher);
    market.bob.charge(elsewhere).await.unwrap();
    alice.refund(Refund::new(channel, unsent.request_id)).await.unwrap();
    market.fetch(&url, "--budget 5").await.ok();
    assert_eq!((paid(alice).await, credit(&market.bob, channel).await), (90, 0));

    let file = alice.path("file");
    fs::write(&file, "an earlier, longer file").unwrap();
    let flags = format!("--max-price 20 --json -o {}", file.display());
    market.fetch(&paywall.at("/files/sized/11"), &flags).await.fails_with("it costs 22 wei");
    assert_eq!(fs::read(&file).unwrap().len(), 23);
    let summary = market.fetch(&paywall.at("/files/sized/10"), &flags).await.json();
    assert_eq!((&summary["bytes"], fs::read(&file).unwrap()), (&10.into(), vec![0; 10]));
    assert_eq!(market.fetch(&paywall.at("/files/chunked/3"), "--budget 99").await.ok().len(), 3);
    let before = paid(alice).await;
    market.fetch(&url, "--budget 5").await.ok();
    assert_eq!(paid(alice).await, before, "unused bytes pay for the next request");
}

#[tokio::test]
async fn a_lying_seller_gets_no_more_than_the_limit() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall(&["--price", "/*=5"]).await;
    let real = Challenge::find(&market.browser.get(&paywall.url).await.challenge()).unwrap();
    let elsewhere = paywall.url.clone();
    let liar = Server::start(move |head| {
        let (mut challenge, mut terms) = (real.clone(), real.terms().unwrap());
        match head.uri.path() {
            "/moved" => {
                let moved = Response::builder().status(302).header("location", &elsewhere);
                return moved.body(text("")).unwrap();
            }
            "/relayed" => {}
            _ => (challenge.id, challenge.realm) = ("mine".into(), "127.0.0.1".into()),
        }
        match head.uri.path() {
            "/token" => terms.currency = Address([1; 20]),
            "/chain" => terms.method_details.chain_id += 1,
            _ => {}
        }
        if let Some(header) = head.headers.get("authorization") {
            let Credential { payload, .. } = scheme::decode(&header.as_bytes()[8..]).unwrap();
            let details = &mut terms.method_details;
            details.channel_id = Some(payload.channel_id);
            (details.total, details.spent) = (Some(Amount::ZERO), Some(Amount::MAX));
        }
        challenge.request = scheme::encode(&terms);
        let refusal =
            Response::builder().status(402).header("www-authenticate", challenge.header());
        refusal.body(text("pay\u{1b}[2J more")).unwrap()
    })
    .await;
    let fetch = async |path| market.fetch(&format!("{}{path}", liar.url), "-L --budget 12").await;
    fetch("/moved").await.fails_with("fetch it by name");
    fetch("/relayed").await.fails_with("the challenge is for");
    fetch("/token").await.fails_with("in the asset");
    fetch("/chain").await.fails_with("another network");
    assert_eq!(paid(&market.alice).await, 0);
    let greedy = fetch("/greedy").await.fails_with(r"pay\u{1b}[2J more");
    assert!(greedy.stderr.contains("Paid 10 wei"), "{greedy:?}");
    assert_eq!(paid(&market.alice).await, 10);
}
