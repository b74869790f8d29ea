//! Running a guardian, and what a node's owner sees of it. Its defences are in `disputes`.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use nitro_chain::{evm::abi, tools::Anvil};
use nitro_engine::{
    guardian::wire::{Answer, Claim, CopyAnswer, CopyRequest, Request},
    lane,
    link::{LinkCommand, LinkEvent, LinkPort},
};
use nitro_p2p::{Options, Transport};
use nitro_protocols::{
    Allocation, FixedPart, Network, Outcome, Signer, VariablePart, Voucher,
    adjudicator::{Call, SignedPart},
    begin_hash,
    brief::Brief,
    keccak, window_data,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::mpsc,
};

use crate::{chain::proxy::Filter, harness::*};

fn has_problem(cover: &Value, words: &str) -> bool {
    cover["problem"].as_str().is_some_and(|problem| problem.contains(words))
}

async fn metrics(node: &Node) -> String {
    let mut socket = TcpStream::connect(node.rpc_url().trim_start_matches("ws://")).await.unwrap();
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {}", node.token());
    let request = format!("GET /metrics HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

async fn finding(node: &Node) -> Value {
    let report = node.shell(&["doctor", "--json"]).await.json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    findings.find(|finding| finding["check"] == "guardians").unwrap().clone()
}

#[tokio::test]
async fn payments_go_on_without_the_guardian_and_the_owner_sees_what_is_uncovered() {
    let net = Net::start().await;
    let mut line = net.line(0, ETH, &[]).await;
    assert!(line.payee().health().await.1.get("guardians").is_none());
    assert!(!metrics(line.payee()).await.contains("guardian"));
    let channel = line.open_channel(1000).await;
    let mut guardian = Guardian::of(&net, "guardian", &[line.payee().address]).await;
    line.nodes[1].guard_by(&guardian).await;
    let (seller, name) = (line.payee(), guardian.process.address);
    line.payer().pay_through(channel, 5).await;
    seller.until_covered().await;
    assert_eq!(finding(seller).await["status"], "ok");

    guardian.process.kill().await;
    line.payer().pay_through(channel, 7).await;
    let cover = seller.until_cover(|it| it["connected"] == false && it["lagSeconds"] != 0).await;
    assert!(has_problem(&cover, "does not answer"), "{cover}");
    assert_eq!(cover["uncovered"][ETH.to_string()], "7");
    assert_eq!(seller.health().await.1["status"], "degraded");
    let line_of_metrics =
        format!("nitro_guardian_uncovered{{guardian=\"{name}\",asset=\"{ETH}\"}} 7");
    let text = metrics(seller).await;
    assert!(text.contains(&line_of_metrics), "{text}");
    let alerts = include_str!("../../deploy/alerts.yml").split_whitespace();
    for metric in alerts.filter(|word| word.starts_with("nitro_guardian_")) {
        assert!(text.contains(&format!("{metric}{{")), "no series is {metric}");
    }
    assert_eq!(finding(seller).await["status"], "warning");

    // It comes back with an empty account, and catches up.
    net.anvil.set_balance(name, Amount::ZERO).await.unwrap();
    guardian.start().await;
    let is_caught_up = |it: &Value| it["watching"] == true && it["uncoveredChannels"] == 0;
    let cover = seller.until_cover(is_caught_up).await;
    assert!(cover["hasGas"] == false && has_problem(&cover, "lacks gas"), "{cover}");

    // Its replacement first guards the wrong node.
    let mut other = Guardian::of(&net, "replacement", &[line.payer().address]).await;
    let seller = &mut line.nodes[1];
    seller.stop().await;
    seller.env.insert("NITRO_GUARDIAN", other.multiaddr.clone());
    seller.start().await;
    seller.until_cover(|it| has_problem(it, "does not guard this node")).await;
    other.process.stop().await;
    other.process.env.insert("NITRO_GUARD", seller.address.to_string());
    other.start().await;
    seller.until_covered().await;
    assert_eq!(other.process.health().await.1["guarding"]["channels"], 2);
}

#[tokio::test]
async fn init_writes_the_guardian_and_wrong_settings_are_refused() {
    let net = Net::start().await;
    let mut hub = net.node("hub", &[]).await;
    let guardian = Guardian::of(&net, "guardian", &[hub.address]).await;
    let (dir, url) = (hub.path("new"), net.anvil.ws_url());
    let mut init = nitro();
    init.args(["init", "--yes", "--hub", hub.multiaddr(), "--chain-url", &url]);
    Ran::of(init.args(["--guardian", &guardian.multiaddr]).arg("--data-dir").arg(&dir)).await.ok();
    let config = std::fs::read_to_string(dir.join("nitro.toml")).unwrap();
    assert!(config.contains(&format!("guardian = [\"{}\"]", guardian.multiaddr)), "{config}");
    let mut init = nitro();
    init.args(["init", "--yes", "--hub", hub.multiaddr(), "--chain-url", &url]);
    let ran = Ran::of(init.arg("--data-dir").arg(hub.path("unguarded"))).await;
    assert!(ran.ok().contains("nitro guardian --chain-url"));

    hub.stop().await;
    let (own, other) = (hub.address.to_string(), guardian.process.address.to_string());
    let peer = guardian.multiaddr.as_str();
    for (subcommand, flags, cause) in [
        ("run", &["--guardian", peer, "--peer", peer][..], "one of its peers"),
        ("run", &["--guardian", "/ip4/127.0.0.1/tcp/1"], "guardian '/ip4/127.0.0.1/tcp/1'"),
        ("guardian", &[], "guard is not set"),
        ("guardian", &["--guard", &own], "the guardian's own key"),
        ("guardian", &["--guard", &other, "--max-gas-per-node", "5"], "at least 3000000"),
        ("guardian", &["--guard", &other], "this store is a node's"),
    ] {
        hub.subcommand = subcommand;
        Ran::of(hub.command().args(flags)).await.fails_with(cause);
    }
}

const CHANNELS_PER_SELLER: u64 = 10;
const COPY_BYTES: usize = 64 << 10;

/// A seller's ledger with its hub, and the payment channels that it funds.
fn briefs(seller: &Signer, network: &Network) -> Vec<Brief> {
    let [payer, hub] = [1, 2].map(|key| Signer::from_bytes(&[key; 32]).unwrap());
    let sign = |keys: &[&Signer], app, nonce, state: VariablePart| {
        let participants = keys.iter().map(|key| key.address()).collect();
        let fixed = FixedPart { participants, nonce, app, challenge_duration: 86_400 };
        let signatures = keys.iter().map(|key| key.sign(state.hash(fixed.id()))).collect();
        Brief { fixed, signed: SignedPart { state, signatures }, voucher: None }
    };
    let (left, right) = (hub.address(), seller.address());
    let (mut briefs, mut allocations) = (Vec::new(), Vec::new());
    for nonce in 0..CHANNELS_PER_SELLER {
        let outcome = Outcome::payment(ETH, (payer.address(), 1000.into()), (right, 0.into()));
        let state = VariablePart::new(outcome, 1, false);
        let state = VariablePart { app_data: window_data(86_400), ..state };
        let brief = sign(&[&payer, &hub, seller], network.payment_app, nonce, state);
        let id = brief.fixed.id();
        allocations.push(Allocation::guarantee(id, 1000.into(), left, right));
        briefs.push(Brief { voucher: Some(Voucher::sign(id, 5.into(), &payer)), ..brief });
    }
    allocations.extend([left, right].map(|to| Allocation::simple(to, 1000.into())));
    let state = VariablePart::new(Outcome::single(ETH, allocations), 11, false);
    briefs.push(sign(&[&hub, seller], network.consensus_app, 0, state));
    briefs
}

/// Connects as `seller` and hands its channels and its store over. It stays connected while the result is kept.
async fn hand_over(seller: &Signer, network: Network, guardian: &Guardian) -> impl Sized + use<> {
    let ((events, inbox), (outbox, commands)) = (lane(64), mpsc::unbounded_channel());
    let options = Options { listen: Vec::new(), announce: Vec::new(), network };
    let transport = Transport::start(options, seller, LinkPort { events, commands }).await.unwrap();
    let (peer, multiaddrs) = (guardian.process.address, vec![guardian.multiaddr.clone()]);
    outbox.send(LinkCommand::Dial { peer, multiaddrs }).unwrap();
    let next = async || until("a guardian", async || inbox.take(1).pop(), Option::is_some).await;
    let Some(LinkEvent::Connected { connection, .. }) = next().await else { panic!("no hello") };
    let frame = Request { briefs: briefs(seller, &network), ..Request::default() }.encode();
    outbox.send(LinkCommand::Send { connection, frame }).unwrap();
    let Some(LinkEvent::Frame { frame, .. }) = next().await else { panic!("no answer") };
    assert_eq!(Answer::decode(&frame).unwrap().refused, []);
    let noise = |bytes| (0..bytes).map(|_| rand::random::<u8>()).collect();
    let claim = CopyRequest::Claim(Claim { epoch: Default::default(), proof: noise(64) });
    let (segment, head) = (noise(COPY_BYTES), Some(noise(700)));
    for request in
        [claim, CopyRequest::Append { begins_pass: true, segment, head, ends_pass: true }]
    {
        outbox.send(LinkCommand::Send { connection, frame: request.encode() }).unwrap();
        let Some(LinkEvent::Frame { frame, .. }) = next().await else { panic!("no answer") };
        assert!(!matches!(CopyAnswer::decode(&frame).unwrap(), CopyAnswer::Refused(_)));
    }
    (transport, inbox, outbox)
}

fn seller(number: u64) -> Signer {
    Signer::from_bytes(&keccak(&number.to_be_bytes()).0).unwrap()
}

/// A guardian that holds the channels of so many sellers, and their connections.
async fn crowded(net: &Net, count: u64) -> (Guardian, Vec<impl Sized + use<>>) {
    let sellers: Vec<_> = (0..count).map(seller).collect();
    let addresses: Vec<_> = sellers.iter().map(Signer::address).collect();
    let guardian = Guardian::of(net, "guardian", &addresses).await;
    let handed = stream::iter(&sellers).map(|seller| hand_over(seller, net.network, &guardian));
    let connections = handed.buffer_unordered(16).collect().await;
    (guardian, connections)
}

/// `NITRO_TEST_REPEATS` gives the number of nodes.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn many_connected_nodes_fit_in_256_mib() {
    let (net, count) = (Net::start().await, repeats(50));
    let (guardian, _connections) = crowded(&net, count).await;
    let channels = count * (CHANNELS_PER_SELLER + 1);
    let health =
        guardian.process.until_health(|_, it| it["guarding"]["channels"] == channels).await;
    assert_eq!(health["guarding"]["connectedNodes"], count);
    assert_eq!(health["guarding"]["stores"], count);
    net.anvil.mine(1).await.unwrap();
    let head = health["chain"]["head"].as_u64();
    guardian.process.until_health(|_, it| it["chain"]["head"].as_u64() > head).await;
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", guardian.process.pid())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    let mib = peak.parse::<u64>().unwrap() / 1024;
    println!("{count} nodes with {channels} channels: at most {mib} MiB resident");
    assert!(mib < 256);
}

/// A node with as many live channels would make 3 such requests at each poll, and with more up to 8.
#[tokio::test]
async fn an_idle_poll_reads_channels_once_and_a_window_without_a_log_is_still_answered() {
    const POLLS: u64 = 20;
    let net = Net::with_anvil_flags(&["--chain-id", "8453"]).await;
    let (mut guardian, _) = crowded(&net, repeats(100)).await;
    let (filter, counts) = (Filter::start(&net.anvil).await, Arc::new(Mutex::new([0; 3])));
    let counted = counts.clone();
    filter.answer(move |method, params| {
        let [polls, readings, all] = &mut *counted.lock().unwrap();
        *polls += u64::from(method == "eth_getBlockByNumber" && params[0] == "latest");
        *readings += u64::from(method == "eth_call" && params[0]["to"].is_null());
        *all += 1;
        (method == "eth_getLogs").then(|| Ok(json!([])))
    });
    guardian.process.stop().await;
    guardian.process.env.insert("NITRO_CHAIN_URL", filter.url());
    guardian.process.flags.push("--min-challenge-duration=4s".into());
    guardian.start().await;

    let polled = async |more: u64| {
        let from = counts.lock().unwrap()[0];
        let mine = async || {
            net.anvil.mine(1).await.unwrap();
            *counts.lock().unwrap()
        };
        until("some polls", mine, |[polls, ..]| *polls >= from + more).await
    };
    // A start reads every channel once, which takes a few polls.
    let (before, after) = (polled(8).await, polled(POLLS).await);
    let [polls, readings, all] = [0, 1, 2].map(|at| after[at] - before[at]);
    println!("{polls} idle polls: {all} requests, of which {readings} read channels");
    assert!((POLLS / 2..=polls + 1).contains(&readings), "{readings} in {polls} polls");

    let Brief { fixed, signed: opening, .. } = briefs(&seller(0), &net.network).remove(0);
    let (id, app) = (fixed.id(), fixed.app);
    let begin = Some(Signer::from_bytes(&[1; 32]).unwrap().sign(begin_hash(id)));
    let call = abi::encode(&Call::Claim { fixed, opening, begin, voucher: None });
    net.anvil.send(Anvil::key(0).address(), app, Amount::ZERO, &call).await.unwrap();
    let mine = async || {
        net.anvil.mine(1).await.unwrap();
        net.window(id).await
    };
    until("the claim", mine, |window| window.total == 5.into()).await;
}
