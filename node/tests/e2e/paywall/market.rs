//! A buyer, a hub and a seller, and `nitro paywall` processes.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use super::web::{Browser, Server};
use crate::harness::*;

/// On each side of each ledger.
pub const FUNDS: u64 = 1 << 40;

pub struct Market {
    pub net: Net,
    pub alice: Node,
    pub hub: Node,
    pub bob: Node,
    pub upstream: Server,
    pub browser: Browser,
}

/// Dropping it kills the process.
pub struct Paywall {
    pub process: Child,
    pub url: String,
}

impl Market {
    pub async fn open(flags: &[&str]) -> Self {
        let net = Net::start().await;
        let node = |name| net.node(name, flags);
        let (alice, hub, bob) = tokio::join!(node("alice"), node("hub"), node("bob"));
        tokio::join!(alice.open_ledger(&hub, ETH, FUNDS, 0), bob.open_ledger(&hub, ETH, 0, FUNDS));
        Self { net, alice, hub, bob, upstream: Server::upstream().await, browser: Browser::new() }
    }

    pub async fn paywall(&self, flags: &[&str]) -> Paywall {
        Paywall::start(&self.bob, &self.upstream, flags).await
    }

    /// What alice's node needs to answer the 402 of a request.
    pub async fn ask(&self, method: &str, url: &str) -> Authorize {
        let challenge = self.browser.send(method, url, &[], "").await.unwrap().challenge();
        Authorize::new(challenge, method.into(), url.into(), (FUNDS / 8).into())
    }

    pub async fn authorize(&self, url: &str) -> Authorized {
        self.alice.authorize(self.ask("GET", url).await).await.unwrap()
    }

    /// `nitro fetch` as alice, with the words of `flags`.
    pub async fn fetch(&self, url: &str, flags: &str) -> Ran {
        self.alice
            .shell(&["fetch", url].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>())
            .await
    }
}

impl Paywall {
    pub async fn start(seller: &Node, upstream: &Server, flags: &[&str]) -> Self {
        let mut command = nitro();
        command.args(["paywall", "--json", "--listen", "127.0.0.1:0", "--upstream", &upstream.url]);
        command.args(flags).arg("--data-dir").arg(seller.data_dir()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = within("a paywall's start", lines.next_line()).await.unwrap().unwrap();
        let started: Value = serde_json::from_str(&line).unwrap();
        Self { process, url: started["url"].as_str().expect(&line).into() }
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }
}

pub async fn channels(node: &Node) -> Vec<PaymentChannel> {
    node.list_payment_channels(List::new()).await.unwrap().items
}

/// What the node has paid or been paid, as payer or payee.
pub async fn paid(node: &Node) -> i128 {
    let is_ours = |c: &&PaymentChannel| [c.payer, c.payee].contains(&node.address);
    channels(node).await.iter().filter(is_ours).map(|channel| int(channel.paid)).sum()
}

/// The credit that the seller holds on a channel, from its refusal of a charge that is too large.
pub async fn credit(seller: &Node, channel: ChannelId) -> u64 {
    match seller.charge(Charge::new(channel, "too much".into(), Amount::MAX)).await {
        Err(Error::Call(refusal)) => refusal.data["credit"].as_str().unwrap().parse().unwrap(),
        other => panic!("{other:?}"),
    }
}
