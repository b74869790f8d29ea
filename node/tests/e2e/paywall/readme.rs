//! The README's section on selling and buying over HTTP.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    os::unix::fs::symlink,
    path::Path,
    process::Stdio,
};

use futures::StreamExt;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{
    market::{Paywall, channels},
    nginx::Port,
    web::Server,
};
use crate::harness::*;

const README: &str = include_str!("../../../../README.md");
const FOR_SALE: &str = include_str!("../../../../docs/glossary.md");

/// A checkout, with what runs in the reader's other terminals.
struct Reader {
    running: Vec<Child>,
    /// The commands for the devnet, the upstream, the paywall and `fetch`.
    lines: [String; 4],
    /// Stand for the upstream's and the paywall's.
    ports: [Port; 2],
    dir: TempDir,
}

impl Reader {
    fn new() -> Self {
        let (_, section) = README.split_once("## Sell and buy over HTTP").unwrap();
        let block = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
        let ports = [Port::reserve(), Port::reserve()];
        let word = |word: &str| match word.contains("8000") {
            true => word.replace("8000", &ports[0].number().to_string()),
            false => word.replace("8402", &ports[1].number().to_string()),
        };
        let lines = block.lines().map(|line| line.split_inclusive(' ').map(word).collect());
        let lines = lines.collect::<Vec<String>>().try_into().expect("four commands");
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("docs")).unwrap();
        fs::write(dir.path().join("docs/glossary.md"), FOR_SALE).unwrap();
        Self { running: Vec::new(), lines, ports, dir }
    }

    fn shell(&self, line: &str) -> Command {
        let bin = Path::new(env!("CARGO_BIN_EXE_nitro")).parent().unwrap();
        let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
        let mut command = isolated("sh");
        command.arg("-c").arg(format!("exec {line}")).env("PATH", path).current_dir(&self.dir);
        command
    }

    async fn keep_running(&mut self, line: usize, is_ready: impl Fn() -> bool) {
        let line = &self.lines[line];
        let mut process = self.shell(line).stdout(Stdio::null()).spawn().unwrap();
        let look = || std::future::ready((is_ready(), process.try_wait().unwrap()));
        let (_, exit) = until(line, look, |(is_ready, exit)| *is_ready || exit.is_some()).await;
        assert_eq!(exit, None, "{line}");
        self.running.push(process);
    }

    async fn sell_and_buy(&mut self) {
        for line in [1, 2] {
            let address = (Ipv4Addr::LOCALHOST, self.ports[line - 1].number());
            self.keep_running(line, || TcpStream::connect(address).is_ok()).await;
        }
        Ran::of(&mut self.shell(&self.lines[3])).await.ok();
        assert_eq!(fs::read_to_string(self.dir.path().join("copy.md")).unwrap(), FOR_SALE);
    }
}

#[tokio::test]
async fn the_readme_goes_from_a_devnet_to_a_paid_download() {
    let mut reader = Reader::new();
    let manifest = reader.dir.path().join("net/devnet.json");
    reader.keep_running(0, || manifest.exists()).await;
    reader.sell_and_buy().await;
    let list = "nitro channel list --json --data-dir net/bob";
    let channels = Ran::of(&mut reader.shell(list)).await.json();
    assert_eq!(channels[0]["paid"], (2 * FOR_SALE.len()).to_string());
}

/// The README's own `paywall` and `fetch` lines, between a deposit and a withdrawal.
#[tokio::test]
async fn a_file_and_a_stream_sold_through_a_hub_reach_the_seller_s_wallet_to_the_unit() {
    let net = Net::start().await;
    let node = |name| net.node(name, &[]);
    let (alice, hub, bob) = tokio::join!(node("alice"), node("hub"), node("bob"));
    for (node, send, receive) in [(&alice, "1eth", "0"), (&bob, "0", "1eth")] {
        let amounts = ["--send", send, "--receive", receive];
        node.shell(&[&["hub", "join", hub.multiaddr(), "--yes"], &amounts[..]].concat()).await.ok();
    }
    let mut reader = Reader::new();
    fs::create_dir(reader.dir.path().join("net")).unwrap();
    for node in [&alice, &bob] {
        symlink(node.data_dir(), reader.dir.path().join("net").join(&node.name)).unwrap();
    }
    reader.sell_and_buy().await;

    let (upstream, mut feeds) = Server::live().await;
    let paywall =
        Paywall::behind_nginx(&bob, &upstream, &["--price", "/*=5gwei+2wei/byte"], "").await;
    let events: Vec<_> = (0..500).map(|number| format!("data: {number}\n\n")).collect();
    let write = async {
        let feed = feeds.next().await.unwrap();
        events.iter().for_each(|event| feed.unbounded_send(Ok(event.clone().into())).unwrap());
    };
    let fetch = ["fetch", &paywall.url, "--max-price", "6gwei"];
    let stream = tokio::join!(alice.shell(&fetch), write).0.ok();
    assert_eq!(stream, events.concat());

    for channel in channels(&alice).await {
        alice.shell(&["channel", "close", &channel.channel_id.to_string()]).await.ok();
        bob.until_channel(channel.channel_id, ChannelStatus::Complete).await;
    }
    let (earned, mut gains) = (5_000_000_000 + 2 * (FOR_SALE.len() + stream.len()) as i128, vec![]);
    for node in [&bob, &alice] {
        node.shell(&["ledger", "withdraw", "all"]).await.ok();
        gains.push(net.gain(node, ETH).await);
    }
    assert_eq!(gains, [earned, -earned]);
    for ledger in
        hub.list_ledger_channels(List::new().status(ChannelStatus::Open)).await.unwrap().items
    {
        hub.finish(hub.close_ledger_channel(CloseChannel::new(ledger.channel_id)).await).await;
    }
    until("the hub's deposit", || net.gain(&hub, ETH), |gain| *gain == 0).await;
}
