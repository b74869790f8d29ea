//! A buyer, a hub and a seller, and `nitro paywall` processes.

use std::process::Stdio;

use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    nginx::{Nginx, Port},
    web::{Browser, Server},
};
use crate::harness::*;

/// On each side of each ledger.
pub const FUNDS: u64 = 1 << 40;

/// What stands between buyers and the market's paywalls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Front {
    Direct,
    Nginx,
}

pub struct Market {
    pub front: Front,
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
    /// Where buyers reach it.
    pub url: String,
    pub status_url: Option<String>,
    _nginx: Option<Nginx>,
}

impl Market {
    pub async fn open(flags: &[&str]) -> Self {
        let net = Net::start().await;
        let node = |name| net.node(name, flags);
        let (alice, hub, bob) = tokio::join!(node("alice"), node("hub"), node("bob"));
        tokio::join!(alice.open_ledger(&hub, ETH, FUNDS, 0), bob.open_ledger(&hub, ETH, 0, FUNDS));
        let (upstream, browser) = (Server::upstream().await, Browser::new());
        Self { front: Front::Direct, net, alice, hub, bob, upstream, browser }
    }

    pub async fn behind(front: Front) -> Self {
        Self { front, ..Self::open(&[]).await }
    }

    pub async fn paywall(&self, flags: &[&str]) -> Paywall {
        self.paywall_for(&self.upstream, flags).await
    }

    pub async fn paywall_for(&self, upstream: &Server, flags: &[&str]) -> Paywall {
        match self.front {
            Front::Direct => Paywall::start(&self.bob, upstream, flags).await,
            Front::Nginx => Paywall::behind_nginx(&self.bob, upstream, flags, "").await,
        }
    }

    /// Closes alice's channels, and gives all that has moved from her ledger to bob's.
    pub async fn close(&self) -> i128 {
        for channel in channels(&self.alice).await {
            let id = channel.channel_id;
            if channel.status == ChannelStatus::Open {
                let closing = self.alice.close_payment_channel(CloseChannel::new(id)).await;
                self.alice.finish(closing).await;
                self.bob.until_channel(id, ChannelStatus::Complete).await;
            }
        }
        let balance = async |node: &Node| {
            int(node.list_ledger_channels(List::new()).await.unwrap().items[0].my_balance)
        };
        let earned = balance(&self.bob).await;
        assert_eq!(i128::from(FUNDS) - balance(&self.alice).await, earned);
        earned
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
        Ran::of(&mut self.fetch_command(url, flags)).await
    }

    pub fn fetch_command(&self, url: &str, flags: &str) -> Command {
        let mut command = nitro();
        command.args(["fetch", url]).args(flags.split_whitespace());
        command.arg("--data-dir").arg(self.alice.data_dir());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Paywall {
    pub async fn start(seller: &Node, upstream: &Server, flags: &[&str]) -> Self {
        let mut command = nitro();
        command.args(["paywall", "--json", "--upstream", &upstream.url]);
        if !flags.contains(&"--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        Self::spawn(command.args(flags).arg("--data-dir").arg(seller.data_dir())).await
    }

    /// Runs a `nitro paywall --json`.
    pub async fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let line = within("a paywall's start", lines.next_line()).await.unwrap().unwrap();
        let started: Value = serde_json::from_str(&line).unwrap();
        let (url, status_url) =
            (started["url"].as_str().expect(&line), started["statusUrl"].as_str());
        Self { process, url: url.into(), status_url: status_url.map(Into::into), _nginx: None }
    }

    /// `more` holds directives for nginx.
    pub async fn behind_nginx(
        seller: &Node,
        upstream: &Server,
        flags: &[&str],
        more: &str,
    ) -> Self {
        let port = Port::reserve();
        let (address, mut flags) = (port.address(), flags.to_vec());
        if !flags.contains(&"--realm") {
            flags.extend(["--realm", &address]);
        }
        let Self { process, url, status_url, .. } = Self::start(seller, upstream, &flags).await;
        let nginx = Nginx::start(port, &url, more).await;
        Self { process, url: nginx.url(), status_url, _nginx: Some(nginx) }
    }

    pub fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }
}

pub async fn channels(node: &Node) -> Vec<PaymentChannel> {
    node.list_payment_channels(List::new()).await.unwrap().items
}

/// Every sale, once none is held any more.
pub async fn sales(seller: &Node) -> Vec<Sale> {
    let read = async || seller.list_sales(ListSales::new().limit(1000_usize)).await.unwrap().items;
    until("final costs", read, |all| all.iter().all(|it| it.status != SaleStatus::Held)).await
}

pub async fn sold(seller: &Node) -> Vec<i128> {
    sales(seller).await.iter().map(|sale| int(sale.amount)).collect()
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
