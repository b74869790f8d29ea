//! Prices that depend on the response: a ceiling, tokens, and larger units of size.

use std::io;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, Response};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use serde_json::{Value, json};

use super::{
    market::*,
    web::{Server, text},
};
use crate::harness::*;

/// One token costs 3 wei in and 15 wei out.
const TOKENS: &str = "/*=upto 5000 + input 3000000/Mtok + output 15000000/Mtok";
const WORD: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"hi\"}}]}\n\n";
const USAGE: &str =
    "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":2}}\n\n";

/// States the cost that the path ends with, in the place that it starts with.
async fn stating() -> Server {
    Server::start(|head| {
        let (place, cost) = head.uri.path()[1..].split_once('/').unwrap();
        let response = Response::builder();
        let response = match place {
            "header" => response.header("nitro-cost", cost).body(text("hello")),
            "trailer" => {
                let trailers =
                    HeaderMap::from_iter([("nitro-cost".parse().unwrap(), cost.parse().unwrap())]);
                let frames = [Frame::data(Bytes::from("hello")), Frame::trailers(trailers)];
                let body = StreamBody::new(stream::iter(frames.map(Ok))).boxed_unsync();
                response.header("trailer", "nitro-cost").body(body)
            }
            _ => response.body(text("hello")),
        };
        response.unwrap()
    })
    .await
}

direct_and_behind_nginx!(the_upstream_states_a_cost_up_to_the_ceiling);

async fn the_upstream_states_a_cost_up_to_the_ceiling(front: Front) {
    let market = Market::behind(front).await;
    let paywall = market.paywall_for(&stating().await, &["--price", "/*=upto 1000wei"]).await;
    let paths = [
        "/header/12wei",
        "/trailer/0.00000003gwei",
        "/header/4.001WEI",
        "/header/0",
        "/trailer/5000wei",
        "/nowhere/1",
        "/header/a-lot",
    ];
    for path in paths {
        assert_eq!(market.fetch(&paywall.at(path), "--max-price 1000").await.ok(), "hello");
    }
    assert_eq!(sold(&market.bob).await, [12, 30, 5, 1000, 1000]);
    assert_eq!(market.close().await, 2047);
    market.fetch(&paywall.at(paths[0]), "").await.fails_with("--max-price");
}

#[tokio::test]
async fn a_budget_counts_what_requests_cost_and_not_their_ceilings() {
    let market = Market::open(&[]).await;
    let paywall = market.paywall_for(&stating().await, &["--price", "/*=upto 1000"]).await;
    let urls = ["/header/10", "/trailer/10"].repeat(5).into_iter().map(|path| paywall.at(path));
    let flags = format!("{} --max-price 1000 --budget 2200", urls.collect::<Vec<_>>().join(" "));
    assert_eq!(market.fetch(&paywall.at("/header/10"), &flags).await.ok(), "hello".repeat(11));
    assert_eq!(market.close().await, 110);
}

#[tokio::test]
async fn a_json_body_is_billed_for_the_tokens_that_it_reports() {
    let market = Market::open(&[]).await;
    let upstream = Server::start(|head| {
        let body = match head.uri.path() {
            "/v1/messages" => json!({"usage": {"input_tokens": 4, "output_tokens": 1}}),
            "/v1/embeddings" => json!({"data": vec![0.5; 200_000], "usage": {"prompt_tokens": 7}}),
            _ => json!({"data": []}),
        };
        Response::new(text(body.to_string()))
    });
    let upstream = upstream.await;
    let paywall = market.paywall_for(&upstream, &["--price", TOKENS]).await;
    for (path, flags) in [
        ("/v1/messages", "-d {}"),
        ("/v1/embeddings", "-d {}"),
        ("/v1/models", ""),
        ("/v1/silent", "-d {}"),
        ("/v1/silent", "-d {} -X PUT"),
    ] {
        let flags = format!("{flags} -H Accept-Encoding:gzip --max-price 5000");
        market.fetch(&paywall.at(path), &flags).await.json();
        assert_eq!(upstream.last().0.headers["accept-encoding"], "identity");
    }
    assert_eq!(sold(&market.bob).await, [27, 21, 5000, 5000]);
    assert_eq!(market.close().await, 10_048);
}

#[tokio::test]
async fn a_stream_is_billed_for_its_tokens_even_if_its_client_leaves_and_is_free_if_it_breaks() {
    let (market, (upstream, mut feeds)) = tokio::join!(Market::open(&[]), Server::live());
    let paywall = market.paywall_for(&upstream, &["--price", TOKENS]).await;
    let url = paywall.at("/v1/chat/completions");
    for ending in ["whole", "left", "broken"] {
        let paid = market.alice.authorize(market.ask("POST", &url).await).await.unwrap();
        let headers = [("authorization", &*paid.authorization)];
        let response = market.browser.open("POST", &url, &headers, text(r#"{"stream":true}"#));
        let mut body = response.await.unwrap().into_body();
        let sent: Value = serde_json::from_slice(&upstream.last().1).unwrap();
        assert_eq!(sent["stream_options"]["include_usage"], true);
        let feed = feeds.next().await.unwrap();
        feed.unbounded_send(Ok(WORD.into())).unwrap();
        assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), WORD);
        let body = Some(body).filter(|_| ending != "left");
        let last =
            if ending == "broken" { Err(io::Error::other("gone")) } else { Ok(USAGE.into()) };
        feed.unbounded_send(Ok(WORD.into())).and(feed.unbounded_send(last)).unwrap();
        drop(feed);
        if let Some(body) = body {
            let rest = body.collect().await.ok().map(|rest| rest.to_bytes());
            assert_eq!(rest, (ending == "whole").then(|| WORD.into()));
        }
    }
    assert_eq!(sold(&market.bob).await, [60, 60]);
    assert_eq!(market.close().await, 120);
}

#[tokio::test]
async fn a_withdrawal_leaves_open_a_channel_whose_request_is_charged_at_its_ceiling() {
    let (market, (upstream, mut feeds)) = tokio::join!(Market::open(&[]), Server::live());
    let paywall = market.paywall_for(&upstream, &["--price", TOKENS]).await;
    let Market { alice, hub, bob, .. } = &market;
    alice.pay_through(alice.open_channel(&[hub, bob], ETH, 700).await, 700).await;
    let url = paywall.at("/v1/messages");
    let paid = market.authorize(&url).await;
    let headers = [("authorization", &*paid.authorization)];
    let body = market.browser.open("GET", &url, &headers, text("")).await.unwrap().into_body();
    bob.shell(&["ledger", "withdraw", "all"]).await.ok();
    feeds.next().await.unwrap().unbounded_send(Ok(USAGE.into())).unwrap();
    assert_eq!(body.collect().await.unwrap().to_bytes(), USAGE);
    assert_eq!(sold(bob).await, [60]);
    assert_eq!(bob.channel(paid.channel_id).await.status, ChannelStatus::Open);
}

#[tokio::test]
async fn a_price_by_the_megabyte_is_rounded_up_once() {
    let market = Market::open(&[]).await;
    let paywall =
        market.paywall(&["--price", "/big/*=7/MB", "--price", "/small/*=3+1500/kB"]).await;
    for (path, bytes) in [
        ("/big/chunked", 3_000_001),
        ("/big/sized", 3_000_001),
        ("/big/sized", 1),
        ("/small/chunked", 4001),
    ] {
        let url = paywall.at(&format!("{path}/{bytes}"));
        assert_eq!(market.fetch(&url, "--max-price 10000").await.ok().len(), bytes);
    }
    assert_eq!(sold(&market.bob).await, [22, 22, 1, 6005]);
    assert_eq!(market.close().await, 6050);
}

#[tokio::test]
async fn a_request_that_a_close_left_at_its_ceiling_can_be_refunded_at_once() {
    let (market, (upstream, mut feeds)) = tokio::join!(Market::open(&[]), Server::live());
    let paywall = market.paywall_for(&upstream, &["--price", TOKENS]).await;
    let url = paywall.at("/v1/messages");
    let paid = market.authorize(&url).await;
    let headers = [("authorization", &*paid.authorization)];
    let body = market.browser.open("GET", &url, &headers, text("")).await.unwrap().into_body();
    assert_eq!(market.close().await, 5000);
    feeds.next().await.unwrap().unbounded_send(Ok(USAGE.into())).unwrap();
    assert_eq!(body.collect().await.unwrap().to_bytes(), USAGE);
    assert_eq!(sold(&market.bob).await, [5000]);
    market.bob.shell(&["refund", &paid.request_id, "4940"]).await.ok();
    assert_eq!(sold(&market.bob).await, [60]);
}
