//! A hub on PostgreSQL, and the standby that takes its place.

use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::StdRng};
use rustix::process::Signal;
use tokio::{net::TcpSocket, time::Instant};

use super::{
    refused,
    server::{PASSWORD, Postgres},
};
use crate::{harness::*, load::Load};

const TAKEOVER: Duration = Duration::from_secs(5);

/// A line through a hub on `server`, and a second node for that hub, which is not started. Each of
/// the two has its own directory and ports.
async fn line(net: &Net, server: &Postgres) -> (Line, Node) {
    let (url, standby) = (server.url(), "--standby".to_owned());
    let flags = ["--store", &url];
    let (alice, hub, bob) =
        tokio::join!(net.node("alice", &[]), net.node("hub", &flags), net.node("bob", &[]));
    let (mut hub, mut spare) = (hub, net.prepare("hub", &flags).await);
    hub.flags.push(standby.clone());
    spare.flags.push(standby);
    // The hub knows where its neighbours are, so either node can find them.
    for peer in [&alice, &bob] {
        hub.connect_peer(ConnectPeer::new(peer.multiaddr())).await.unwrap();
    }
    (Line::of(vec![alice, hub, bob], ETH).await, spare)
}

async fn stand_by(node: &mut Node) {
    let times = |node: &Node| node.log().matches("standing by").count();
    let before = times(node);
    node.spawn();
    until("a standby", || async { times(node) }, |now| *now > before).await;
}

/// Waits until the spare is healthy, puts it in the hub's place, and gives the time since `began`.
async fn take_over(line: &mut Line, spare: &mut Node, began: Instant) -> Duration {
    std::mem::swap(&mut line.nodes[1], spare);
    line.nodes[1].attach().await;
    line.nodes[1].until_health(|status, _| status == 200).await;
    let took = began.elapsed();
    assert!(took < TAKEOVER, "{took:?}");
    took
}

#[tokio::test]
async fn the_standby_of_a_hub_killed_under_load_serves_within_5_s_and_loses_nothing() {
    let (net, server) = (Net::start().await, Postgres::start());
    let (mut line, mut spare) = line(&net, &server).await;
    let (load, mut random) = (Load::new(&line).await, StdRng::seed_from_u64(1));
    let (mut healthy, mut paying) = (Vec::new(), Vec::new());

    for _ in 0..repeats(20) {
        stand_by(&mut spare).await;
        let running = load.run(line.payer(), random.random_range(1..50)).await;
        let began = Instant::now();
        line.nodes[1].kill().await;
        healthy.push(take_over(&mut line, &mut spare, began).await);
        running.end().await;
        load.check(&line).await;
        // It is not serving until a channel opens through it.
        line.open_channel(10).await;
        paying.push(began.elapsed());
        assert!(paying.iter().all(|took| *took < TAKEOVER), "{paying:?}");
    }
    healthy.sort();
    paying.sort();
    println!("healthy after {healthy:.2?}\na new channel is open after {paying:.2?}");
    load.audit(&net, &line).await;
}

#[tokio::test]
async fn a_hub_that_is_paused_and_resumed_commits_nothing_and_sends_nothing_uncommitted() {
    let (net, server) = (Net::start().await, Postgres::start());
    let (mut line, mut spare) = line(&net, &server).await;
    let load = Load::new(&line).await;
    stand_by(&mut spare).await;
    let running = load.run(line.payer(), 30).await;

    let (began, client) = (Instant::now(), line.nodes[1].connect().await);
    line.nodes[1].signal(Signal::STOP);
    // It waits in the paused node's socket, with all that the peers have sent.
    let ledger = CreateLedgerChannel::new(line.payee().address, 777.into());
    let call = tokio::spawn(async move { client.create_ledger_channel(ledger).await });
    println!("healthy after {:.2?}", take_over(&mut line, &mut spare, began).await);
    running.end().await;
    load.run(line.payer(), 30).await.end().await;

    // With the new hub gone, the old one is the only writer that there could be.
    line.nodes[1].stop().await;
    let all =
        "SELECT count(*), sum(checksum), (SELECT lease_until FROM nitro_store) FROM nitro_records";
    let others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'nitro'";
    until("its last statement", || async { server.sql(&server.url(), others) }, |n| n == "0").await;
    let before = server.sql(&server.url(), all);
    spare.signal(Signal::CONT);
    assert_eq!(spare.exit().await.code(), Some(1));
    assert!(spare.log().contains("error: another node has taken over the store"));
    assert!(within("the call's end", call).await.unwrap().is_err());
    assert_eq!(server.sql(&server.url(), all), before);

    // A signature or a message that was never stored would now jam a ledger, or add one.
    line.nodes[1].start().await;
    load.run(line.payer(), 30).await.end().await;
    assert_eq!(line.payee().list_ledger_channels(List::new()).await.unwrap().items.len(), 1);
    load.audit(&net, &line).await;
}

#[tokio::test]
async fn a_paused_hub_that_resumes_beside_its_successor_stops_and_disturbs_nothing() {
    let (net, server) = (Net::start().await, Postgres::start());
    let (mut line, mut spare) = line(&net, &server).await;
    let load = Load::new(&line).await;
    stand_by(&mut spare).await;
    let running = load.run(line.payer(), 30).await;
    line.nodes[1].signal(Signal::STOP);
    take_over(&mut line, &mut spare, Instant::now()).await;
    running.end().await;

    // The peers now have two connections from one key.
    let running = load.run(line.payer(), 30).await;
    spare.signal(Signal::CONT);
    assert_eq!(spare.exit().await.code(), Some(1));
    assert!(spare.log().contains("error: another node has taken over the store"));
    line.open_channel(10).await;
    running.end().await;
    load.audit(&net, &line).await;
}

#[tokio::test]
async fn a_second_node_is_refused_or_waits_and_an_idle_one_stops_when_fenced() {
    let (net, server) = (Net::start().await, Postgres::start());
    let url = server.url();
    let mut second = net.prepare("hub", &[]).await;
    refused(&second, &["--standby"], "standby needs a store in PostgreSQL").await;
    refused(&second, &["--store", &url, "--standby"], "there is no store at").await;
    refused(&second, &["--store", &url.replace('@', "x@")], "password authentication failed").await;
    let mut first = net.node("hub", &["--store", &url]).await;

    let key = second.env.remove("NITRO_KEY").unwrap();
    refused(&second, &["--store", &url], "holds no key").await;
    refused(&second, &["--store", &url, "--standby"], "holds no key").await;
    assert!(!second.data_dir().exists());
    second.env.insert("NITRO_KEY", key);
    refused(&second, &["--store", &url], "another node is using the store at postgres://").await;

    let port = TcpSocket::new_v4().unwrap();
    port.set_reuseaddr(true).unwrap();
    port.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = port.local_addr().unwrap();
    second.flags =
        ["--store", &url, "--standby", "--rpc-addr", &address.to_string()].map(String::from).into();
    stand_by(&mut second).await;
    std::fs::write(second.data_dir().join("rpc.url"), format!("ws://{address}")).unwrap();
    let (status, body) = second.health().await;
    assert_eq!((status, body["status"].as_str()), (503, Some("standby")));
    assert!(second.stop().await < Duration::from_secs(2));

    server.sql(&url, "UPDATE nitro_store SET epoch = epoch + 1");
    assert_eq!(first.exit().await.code(), Some(1));
    assert!(first.log().contains("error: another node has taken over the store"));
    assert!(!(first.log() + &second.log()).contains(PASSWORD));
    first.flags.clear();
    refused(&first, &[], "name it with --store").await;
}

#[tokio::test]
async fn a_standby_waits_for_a_database_that_is_down_and_answers_probes_past_idle_sockets() {
    let (net, mut server) = (Net::start().await, Postgres::start());
    let mut node = net.node("hub", &["--store", &server.url()]).await;
    node.stop().await;
    server.halt();
    let port = TcpSocket::new_v4().unwrap();
    port.set_reuseaddr(true).unwrap();
    port.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = port.local_addr().unwrap();
    node.flags.extend(["--standby", "--rpc-addr", &address.to_string()].map(String::from));
    node.spawn();
    let has_tried = |log: &String| log.contains("cannot take over") || log.contains("error:");
    let log = until("a first try", || async { node.log() }, has_tried).await;
    assert!(!log.contains("error:"), "{log}");

    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(tokio::net::TcpStream::connect(address).await.unwrap());
    }
    let url_file = node.data_dir().join("rpc.url");
    std::fs::write(&url_file, format!("ws://{address}")).unwrap();
    assert_eq!(node.health().await.1["status"], "standby");
    // The probe has not had to outwait them.
    let newest = idle.last().unwrap().try_read(&mut [0]).map_err(|error| error.kind());
    assert_eq!(newest, Err(std::io::ErrorKind::WouldBlock));

    std::fs::remove_file(url_file).unwrap();
    server.restart();
    node.attach().await;
    node.until_health(|status, _| status == 200).await;
}
