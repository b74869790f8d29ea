//! The paywall as a service: its file, reloading, and what an operator sees.

use std::{fs, path::Path};

use futures::StreamExt;
use http_body_util::BodyExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{
    market::*,
    web::{Server, text},
};
use crate::harness::*;

/// Runs the systemd unit's command, with a token that may only receive.
async fn start(market: &Market, file: &Path) -> Paywall {
    let unit = include_str!("../../../deploy/nitro-paywall.service");
    let line =
        unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/nitro ")).unwrap();
    let words =
        line.split(' ').map(|word| word.replace("/etc/nitro/paywall.toml", file.to_str().unwrap()));
    let token = market.bob.shell(&["token", "create", "paywall", "--scope", "receive"]).await.ok();
    let mut command = nitro();
    command
        .args(words)
        .arg("--json")
        .env("NITRO_RPC_URL", market.bob.rpc_url())
        .env("NITRO_TOKEN", token);
    command
        .env("UPSTREAM_KEY", "hunter2")
        .stderr(fs::File::create(market.bob.path("paywall.log")).unwrap());
    Paywall::spawn(&mut command).await
}

fn settings(market: &Market, other: &Server, price: u64) -> String {
    format!(
        "listen = '127.0.0.1:0'\nstatus-listen = '127.0.0.1:0'\naccess-log = 'access.log'
        price = ['/llm/chat={price}', '/llm/models=0', '/files/*=3']
        [[upstream]]\nurl = '{}'
        [[upstream]]\nmount = '/llm'\nurl = '{}/v1'\nheaders = {{ Authorization = 'Bearer ${{UPSTREAM_KEY}}' }}",
        market.upstream.url, other.url
    )
}

#[tokio::test]
async fn an_upstreams_secret_goes_only_with_the_paths_that_are_listed() {
    let (mut market, other) = tokio::join!(Market::open(&[]), Server::upstream());
    let file = market.bob.path("paywall.toml");
    fs::write(&file, settings(&market, &other, 5)).unwrap();
    let paywall = start(&market, &file).await;

    market
        .fetch(&paywall.at("/llm/chat?key=private"), "--max-price 5 -H Authorization:mine")
        .await
        .ok();
    let seen = other.last().0;
    assert_eq!(seen.uri, "/v1/chat?key=private");
    assert_eq!(
        seen.headers.get_all("authorization").iter().collect::<Vec<_>>(),
        ["Bearer hunter2"]
    );
    for (method, path, status) in [
        ("GET", "/llm/models", 200),
        ("GET", "/llm/files", 404),
        ("TRACE", "/llm/models", 501),
        ("GET", "/about", 200),
    ] {
        assert_eq!(
            market.browser.send(method, &paywall.at(path), &[], "").await.unwrap().status,
            status,
            "{path}"
        );
    }
    assert_eq!(other.count(), 2);
    assert!(!market.upstream.last().0.headers.contains_key("authorization"));

    let read = async || fs::read_to_string(market.bob.path("access.log")).unwrap();
    let log = until("the access log", read, |log| log.lines().count() == 6).await;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let paid = lines.iter().find(|line| line["payment"] == "channel").unwrap();
    assert_eq!(paid["requestId"], sales(&market.bob).await[0].request_id);
    assert!(paid["bytes"] == 5 && !log.contains("private") && !log.contains("hunter2"), "{log}");

    let health = format!("{}/health", paywall.status_url.as_ref().unwrap());
    assert_eq!(market.browser.get(&health).await.status, 200);
    market.bob.stop().await;
    until("the outage", || market.browser.get(&health), |it| it.status == 503).await;
}

#[tokio::test]
async fn a_reload_drops_no_request_and_a_bad_file_changes_nothing() {
    let (market, (other, mut feeds)) = tokio::join!(Market::open(&[]), Server::live());
    let file = market.bob.path("paywall.toml");
    fs::write(&file, settings(&market, &other, 5)).unwrap();
    let paywall = start(&market, &file).await;
    let (url, metrics) =
        (paywall.at("/llm/chat"), format!("{}/metrics", paywall.status_url.as_ref().unwrap()));
    let reload = async |text: String, outcome: &str| {
        fs::write(&file, text).unwrap();
        kill_process(Pid::from_raw(paywall.process.id().unwrap() as i32).unwrap(), Signal::HUP)
            .unwrap();
        let line = format!("nitro_paywall_reload_failed {outcome}");
        until("the reload", || market.browser.get(&metrics), |it| it.body.contains(&line)).await;
        market.authorize(&url).await.amount
    };
    let paid = market.authorize(&url).await;
    let headers = [("authorization", &*paid.authorization)];
    let body = market.browser.open("GET", &url, &headers, text("")).await.unwrap().into_body();
    let early = market.authorize(&paywall.at("/files/1")).await;

    assert_eq!(reload("price = [hunter2".into(), "1").await, 5.into());
    assert_eq!(reload(settings(&market, &other, 8), "0").await, 8.into());
    assert_eq!(reload(settings(&market, &other, 9).replacen(":0", ":1", 1), "1").await, 8.into());

    feeds.next().await.unwrap().unbounded_send(Ok("the rest".into())).unwrap();
    assert_eq!(body.collect().await.unwrap().to_bytes(), "the rest");
    assert_eq!(
        market.browser.get_with(&paywall.at("/files/1"), &early.authorization).await.status,
        200
    );
    assert_eq!(sold(&market.bob).await, [5, 3]);
    let log = fs::read_to_string(market.bob.path("paywall.log")).unwrap();
    assert!(
        log.contains("line 1") && log.contains("only with a restart") && !log.contains("hunter2"),
        "{log}"
    );
}
