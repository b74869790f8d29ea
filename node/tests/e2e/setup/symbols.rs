//! Two allowed tokens with one symbol.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::*;

#[tokio::test]
async fn every_command_can_name_either_of_two_tokens_called_usdc() {
    let net = Net::start().await;
    let tokens = [net.token().await, net.token().await];
    let units = tokens.map(|token| format!("usdc@{}", &token.to_string()[..6].to_lowercase()));
    let fee = ["--channel-fee", &format!("0.5{}", units[1])];
    let (alice, bob) = tokio::join!(net.node("alice", &[]), net.node("bob", &fee));
    let terms = bob.shell(&["hub", "terms"]).await.ok().to_lowercase();
    assert!(terms.contains(&format!("0.5 {}", units[1])), "{terms}");

    let limit = ["token", "create", "shop", "--scope", "pay", "--limit"];
    let refusal = alice.shell(&[&limit[..], &["1usdc"]].concat()).await;
    refusal.fails_with(&units[0]).fails_with(&units[1]);
    let (first, second) = (format!("{}:1usdc", tokens[0]), format!("2{}", units[1]));
    alice.shell(&[&limit[..], &[&first, "--limit", &second]].concat()).await.ok();
    let limits = alice.list_tokens().await.unwrap().remove(0).limits.unwrap();
    for (token, amount) in tokens.into_iter().zip([1_000_000, 2_000_000]) {
        assert!(limits.iter().any(|it| (it.asset, int(it.amount)) == (token, amount)));
    }

    for (token, unit) in tokens.iter().zip(&units) {
        let open = ["ledger", "open", bob.multiaddr(), &format!("3{unit}"), "--json"];
        assert_eq!(alice.shell(&open).await.json()["asset"], token.to_string());

        let mut paywall = nitro();
        paywall.args(["paywall", "--json", "--listen", "127.0.0.1:0", "--upstream"]);
        paywall
            .arg(bob.rpc_url().replace("ws", "http"))
            .args(["--price", &format!("/*=0.01{unit}")]);
        paywall.arg("--data-dir").arg(bob.data_dir()).stdout(Stdio::piped());
        let mut paywall = paywall.spawn().unwrap();
        let mut lines = BufReader::new(paywall.stdout.take().unwrap()).lines();
        let line = within("a paywall's start", lines.next_line()).await.unwrap().unwrap();
        let started: serde_json::Value = serde_json::from_str(&line).unwrap();
        let host = started["url"].as_str().unwrap().trim_start_matches("http://");
        let mut socket = tokio::net::TcpStream::connect(host).await.unwrap();
        let request = format!("GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut offer = String::new();
        within("a 402", socket.read_to_string(&mut offer)).await.unwrap();
        assert!(offer.starts_with("HTTP/1.1 402") && offer.contains(&token.to_string()), "{offer}");
    }
}
