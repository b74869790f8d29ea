//! A disk that fills up under a running node.

use super::server::Postgres;
use crate::{harness::*, load::Load};

const FULL: &str = "No space left on device";

/// Has every write to a file from the `nth` on fail, in each thread of the next start.
fn fill_disk(node: &mut Node, nth: u32) {
    let inject = format!("inject=pwrite64:error=ENOSPC:when={nth}+");
    let strace = ["strace", "-Dfqq", "-o", "/dev/null", "-e", "trace=pwrite64", "-e", &inject];
    node.wrapper = strace.map(String::from).into();
}

#[tokio::test]
async fn a_full_disk_stops_the_node_with_the_cause_and_it_restarts_whole() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let load = Load::new(&line).await;
    line.nodes[2].stop().await;
    fill_disk(&mut line.nodes[2], 300);
    line.nodes[2].start().await;

    let running = load.run(line.payer(), 1).await;
    let bob = &mut line.nodes[2];
    assert_eq!(bob.exit().await.code(), Some(1));
    running.end().await;
    let log = bob.log();
    let last = log.lines().last().unwrap();
    assert!(last.contains("error: the store failed") && last.contains(FULL), "{last}");

    // While the disk stays full, it does not start.
    fill_disk(bob, 1);
    Ran::of(&mut bob.command()).await.fails_with(FULL);
    bob.wrapper.clear();
    bob.start().await;
    load.check(&line).await;
    load.run(line.payer(), 10).await.end().await;
    load.audit(&net, &line).await;
}

#[tokio::test]
async fn a_full_database_stops_the_node_with_the_cause_and_it_restarts_whole() {
    let (net, server) = (Net::start().await, Postgres::start());
    let url = server.url();
    let flags = ["--store", &url];
    let (alice, hub, bob) =
        tokio::join!(net.node("alice", &[]), net.node("hub", &[]), net.node("bob", &flags));
    let mut line = Line::of(vec![alice, hub, bob], ETH).await;
    let load = Load::new(&line).await;

    let running = load.run(line.payer(), 30).await;
    // The error that the server gives when a table cannot grow.
    let fill = format!(
        "CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS
             $$BEGIN RAISE disk_full USING MESSAGE = 'could not extend file: {FULL}'; END$$;
         CREATE TRIGGER full_disk AFTER INSERT ON nitro_records EXECUTE FUNCTION full_disk()"
    );
    server.sql(&url, &fill);
    let bob = &mut line.nodes[2];
    assert_eq!(bob.exit().await.code(), Some(1));
    running.end().await;
    let log = bob.log();
    let last = log.lines().last().unwrap();
    assert!(last.contains("error: the store failed") && last.contains(FULL), "{last}");

    server.sql(&url, "DROP TRIGGER full_disk ON nitro_records");
    bob.start().await;
    load.check(&line).await;
    load.run(line.payer(), 10).await.end().await;
    load.audit(&net, &line).await;
}
