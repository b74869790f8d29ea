//! The commands in the README and the docs work as typed.

pub mod pages;

use std::{
    collections::BTreeMap,
    fs,
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::Path,
    process::Stdio,
};

use futures::{StreamExt, stream};
use pages::{Page, is_placeholder, nitro_calls, words};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::harness::*;

const DEVNET: &str = "nitro devnet --data-dir net";
/// What the docs write for something that a devnet has.
const STAND_INS: [(&str, &str); 3] =
    [("0xPAYEE…", "$BOB"), ("0xHUB…", "$IRENE"), ("DATA_DIR/", "net/alice/")];
/// The docs' node, a seller's own server, and the paywall in front of that.
const ADDRESSES: [&str; 3] = ["127.0.0.1:4005", "127.0.0.1:8000", "127.0.0.1:8402"];
/// Commands that end by themselves, and need no more than a running node.
const RUNNABLE: [&str; 19] = [
    "backup",
    "balance",
    "books",
    "channel",
    "completions",
    "doctor",
    "earnings",
    "fetch",
    "history",
    "hub",
    "info",
    "ledger",
    "objective",
    "pay",
    "peer",
    "restore",
    "sales",
    "token",
    "voucher",
];

/// A reader's directory, with what runs in their other terminals.
struct Desk {
    running: Vec<Child>,
    /// Stand for [`ADDRESSES`].
    addresses: Vec<String>,
    dir: TempDir,
}

impl Desk {
    async fn with_devnet() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let manifest = dir.path().join("net/devnet.json");
        let mut desk = Self { running: Vec::new(), addresses: Vec::new(), dir };
        desk.keep_running(DEVNET, || manifest.exists()).await;
        let manifest: Value = serde_json::from_slice(&fs::read(manifest).unwrap()).unwrap();
        let rpc = manifest["nodes"]["alice"]["rpc"].as_str().unwrap();
        let free = [(); 2].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
        desk.addresses.push(rpc.trim_start_matches("ws://").into());
        desk.addresses.extend(free.map(|port| port.local_addr().unwrap().to_string()));
        desk
    }

    fn shell(&self, script: &str) -> Command {
        let ours = ADDRESSES.into_iter().zip(self.addresses.iter().map(String::as_str));
        let script = ours.fold(script.to_owned(), |script, (from, to)| script.replace(from, to));
        let bin = Path::new(env!("CARGO_BIN_EXE_nitro")).parent().unwrap();
        let mut command = isolated("bash");
        command.args(["-euo", "pipefail", "-xc", &script]).current_dir(&self.dir);
        command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
        // The passphrase stands for the one that the reader types when asked.
        command
            .env("HOME", self.dir.path())
            .env("NITRO_BACKUP_PASSPHRASE", "the reader's own words");
        command.env("no_proxy", "127.0.0.1");
        command
    }

    async fn keep_running(&mut self, line: &str, is_ready: impl Fn() -> bool) {
        let mut command = self.shell(&format!("exec {line}"));
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let look = || std::future::ready((is_ready(), process.try_wait().unwrap()));
        let (_, exit) = until(line, look, |(is_ready, exit)| *is_ready || exit.is_some()).await;
        assert_eq!(exit, None, "{line}");
        self.running.push(process);
    }

    /// Has bob run the paywall, in front of a server with the file that the docs fetch.
    async fn sell(&mut self, paywall: &str) {
        fs::create_dir_all(self.dir.path().join("v1")).unwrap();
        fs::write(self.dir.path().join("v1/forecast"), "sunny").unwrap();
        let [_, upstream, front] = &self.addresses.clone()[..] else { unreachable!() };
        let port = upstream.split_once(':').unwrap().1;
        let server = format!("python3 -m http.server {port} --bind 127.0.0.1");
        self.keep_running(&server, || TcpStream::connect(upstream).is_ok()).await;
        let paywall = format!("env NITRO_DATA_DIR=net/bob {paywall}");
        self.keep_running(&paywall, || TcpStream::connect(front).is_ok()).await;
    }
}

fn is_paywall(line: &str) -> bool {
    line.starts_with("nitro paywall ")
}

/// Whether a line is whole, and concerns nothing but the devnet and the reader's directory.
fn can_run(line: &str) -> bool {
    let (words, calls) = (words(line), nitro_calls(line));
    let is_local = |word: &String| {
        let is_ours =
            ADDRESSES.iter().any(|address| word.starts_with(&format!("http://{address}")));
        let is_price = word.contains("*=");
        let is_elsewhere = word.contains("://") || word.starts_with('/') || word.contains("=/");
        is_ours || is_price || !(is_elsewhere || is_placeholder(word) || word.contains(".."))
    };
    let names_a_node = |word: &String| {
        ["--data-dir", "--config", "--store", "sudo"].iter().any(|flag| word.starts_with(flag))
    };
    let is_known = match &calls[..] {
        [] if words[0] == "curl" => ADDRESSES.iter().any(|address| line.contains(address)),
        [] => ["export", "mkdir"].contains(&&*words[0]),
        calls => calls.iter().all(|call| call.first().is_some_and(|c| RUNNABLE.contains(&&**c))),
    };
    (is_known || is_paywall(line))
        && words.iter().all(is_local)
        && (line.starts_with("nitro restore ") || !words.iter().any(names_a_node))
        && !line.starts_with("cargo")
        // It asks first, on a terminal. The test of docs/guides/sell.md has one.
        && !line.starts_with("nitro hub join ")
}

/// A block runs up to its first command that cannot, since the rest may depend on that one.
fn runnable(page: &Page) -> Vec<String> {
    let fill = |line: &String| STAND_INS.iter().fold(line.clone(), |l, (a, b)| l.replace(a, b));
    let is_due = |line: &&String| !line.starts_with("cargo install ");
    let blocks = page.blocks.iter().map(|block| block.iter().filter(is_due).map(fill));
    blocks.flat_map(|block| block.take_while(|line| can_run(line))).collect()
}

#[tokio::test]
async fn the_readme_s_first_screen_gets_a_newcomer_paying() {
    let readme = &Page::all()[0];
    let [_wallet, setup, paying, ..] = &readme.blocks[..] else { panic!("three blocks") };
    assert!(setup.iter().any(|line| words(line) == words(DEVNET)), "{setup:?}");
    let desk = Desk::with_devnet().await;
    Ran::of(&mut desk.shell(&paying.join("\n"))).await.ok();
    let bob = "nitro ledger list --json --data-dir net/bob";
    let read = || async { Ran::of(&mut desk.shell(bob)).await.json() };
    until("bob's 0.01 ETH", read, |list| list[0]["myBalance"] == "10010000000000000000").await;
}

#[tokio::test]
async fn the_docs_commands_run_as_typed_against_a_devnet() {
    let pages = Page::all();
    // That page starts from nothing, and has a test of its own.
    let pages = pages[1..].iter().filter(|page| page.name != "docs/guides/sell.md");
    let scripts = pages.map(|page| (&*page.name, runnable(page)));
    let scripts: BTreeMap<_, _> = scripts.filter(|(_, lines)| !lines.is_empty()).collect();
    for name in ["ledgers", "paywall", "routes", "rpc"] {
        let name = format!("docs/reference/{name}.md");
        assert!(scripts.contains_key(name.as_str()), "nothing of {name} would run");
    }
    let runs = stream::iter(scripts).map(|(name, lines)| async move {
        println!("{name}: {lines:#?}");
        let mut desk = Desk::with_devnet().await;
        let (paywalls, lines): (Vec<_>, Vec<_>) = lines.into_iter().partition(|l| is_paywall(l));
        if let Some(paywall) = paywalls.first() {
            desk.sell(paywall).await;
        }
        let script = format!(
            "curl() {{ command curl -fsS \"$@\"; }}\n. net/devnet.sh\n{}",
            lines.join("\n")
        );
        let ran = Ran::of(&mut desk.shell(&script)).await;
        (ran.code != Some(0)).then(|| format!("{name}:\n{}", ran.stderr))
    });
    let failures: Vec<_> = runs.buffer_unordered(2).filter_map(std::future::ready).collect().await;
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Something of the right form for an argument that the reader is to fill in.
fn sample(word: &str) -> Option<String> {
    let word = word.trim_matches(['[', ']']);
    let has = |parts: &[&str]| parts.iter().any(|part| word.contains(part));
    Some(match word {
        "…" | "" => return None,
        "COMMAND" => "info".into(),
        "SHELL" => "bash".into(),
        _ if word.starts_with("--") || word.contains("*=") => word.into(),
        // A choice, or a range.
        _ if has(&["|", ".."]) => word.split(['|', '.']).next()?.into(),
        _ if !is_placeholder(word) && !word.starts_with('$') => word.into(),
        _ if has(&["MULTIADDR", "/p2p/"]) => "/ip4/127.0.0.1/tcp/1".into(),
        _ if has(&["0x", "ADDRESS", "PAYEE", "PEER", "HUB", "WALLET", "BOB", "IRENE"]) => {
            ETH.to_string()
        }
        _ if has(&["URL", "://"]) => "http://127.0.0.1:1".into(),
        "HOST:PORT" => "127.0.0.1:1".into(),
        _ => "1".into(),
    })
}

/// Has `nitro` read its arguments and no more: it then stops at a log filter that is none.
async fn parse(arguments: impl IntoIterator<Item = String>) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    let mut command = nitro();
    command.args(arguments).env("NITRO_LOG", "a=b=c").env("HOME", dir.path()).current_dir(&dir);
    Ran::of(&mut command).await
}

#[tokio::test]
async fn every_nitro_command_in_the_docs_is_one_that_the_parser_takes() {
    parse(["demo".into()]).await.fails_with("NITRO_LOG");
    assert_eq!(parse(["pay".into()]).await.code, Some(2));

    let mut calls = BTreeMap::new();
    for page in Page::all() {
        let whole = page.blocks.iter().flatten().map(|line| (line, true));
        for (line, is_whole) in whole.chain(page.mentions.iter().map(|line| (line, false))) {
            for call in nitro_calls(line) {
                let arguments: Vec<_> = call.iter().filter_map(|word| sample(word)).collect();
                calls.insert((arguments, is_whole), format!("{}: {line}", page.name));
            }
        }
    }
    assert!(calls.len() > 20, "{calls:#?}");
    let mut failures = Vec::new();
    for ((arguments, is_whole), place) in calls {
        let Ran { code, stderr, .. } = parse(arguments).await;
        // The text may name a command or an option without all that it needs.
        let is_cut_short = !stderr.starts_with("error:") || stderr.contains("require");
        if !matches!(code, Some(0 | 1)) && (is_whole || !is_cut_short) {
            failures.push(format!("{place}\n{stderr}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
