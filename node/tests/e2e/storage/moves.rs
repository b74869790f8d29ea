//! `nitro store move`.

use std::os::unix::process::ExitStatusExt;

use nitro_store::{Batch, Home, Identity, Table};

use super::{refused, server::Postgres};
use crate::harness::*;

#[tokio::test]
async fn a_hub_moves_to_postgres_and_back_with_its_channels_open() {
    let (net, server) = (Net::start().await, Postgres::start());
    let (mut line, url) = (net.line(1, ETH, &[]).await, server.url());
    let (there, back) =
        (["store", "move", "--to", &url], ["store", "move", "--to=sled", "--store", &url]);
    let first = line.open_channel(100).await;
    line.payer().pay_through(first, 7).await;

    let hub = &mut line.nodes[1];
    hub.shell(&there).await.fails_with("another node is using the store");
    hub.stop().await;
    assert!(hub.shell(&there).await.ok().contains("Moved and compared"));
    let again = Ran::of(nitro().arg("--data-dir").arg(hub.data_dir()).args(there)).await;
    assert!(again.ok().contains("already"));
    refused(hub, &[], "is retired").await;
    hub.flags = vec!["--store".into(), url.clone()];
    hub.start().await;
    hub.shell(&back).await.fails_with("another node is using the store");
    let second = line.open_channel(100).await;
    line.payer().pay_through(second, 5).await;
    line.close_channel(0, first).await;

    let hub = &mut line.nodes[1];
    hub.stop().await;
    hub.shell(&back).await.ok();
    refused(hub, &[], "drop --store").await;
    hub.flags.clear();
    hub.start().await;
    line.close_channel(2, second).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-12, 0, 12]);
    refused(&net.prepare("hub1", &[]).await, &["--store", &url], "is retired").await;
}

#[test]
fn a_move_killed_at_any_step_leaves_at_most_one_store_and_a_second_run_finishes_it() {
    let (server, temp) = (Postgres::start(), tempfile::tempdir().unwrap());
    let (url, dir) = (server.url(), temp.path().canonicalize().unwrap().join("store"));
    let network = nitro_protocols::Network {
        chain_id: 1,
        adjudicator: ETH,
        consensus_app: ETH,
        payment_app: ETH,
        takes_claims: true,
    };
    let identity = Identity { address: ETH, network };
    let homes =
        [None, Some(url.parse().unwrap())].map(|database| Home { dir: dir.clone(), database });
    // Each start writes, so that a copy which is a step behind shows.
    let mut starts = 0;
    let mut opens = |home: &Home| {
        let Ok((mut store, _)) = home.open(identity) else { return false };
        assert_eq!(store.load(Table::Chain, 0).unwrap().unwrap_or(0), starts);
        starts += 1;
        let mut batch = Batch::default();
        batch.put(Table::Chain, 0, &starts);
        store.commit(batch).is_ok()
    };
    // The directory is synced before and after each change of its header.
    let move_killed_at = |to: &str, nth: u32| {
        let mut command = isolated("strace");
        command.args(["-fqq", "-E", "PATH=/nonexistent", "-e", "trace=fsync", "-P"]).arg(&dir);
        command.args(["-e", &format!("inject=fsync:signal=KILL:when={nth}")]);
        command.args([env!("CARGO_BIN_EXE_nitro"), "store", "move", "--to", to, "--store", &url]);
        let output = command.arg("--data-dir").arg(temp.path()).as_std_mut().output().unwrap();
        assert!(output.status.success() || output.status.signal() == Some(9), "{output:?}");
        !output.status.success()
    };

    assert!(opens(&homes[0]));
    let (mut kills, mut with_neither) = (0, 0);
    for nth in 1..=5 {
        for (to, at_last) in [("postgres", [false, true]), ("sled", [true, false])] {
            kills += u32::from(move_killed_at(to, nth));
            let live = homes.each_ref().map(&mut opens);
            assert_ne!(live, [true, true], "to {to}, killed at {nth}");
            with_neither += u32::from(live == [false, false]);
            assert!(!move_killed_at(to, 999));
            assert_eq!(homes.each_ref().map(&mut opens), at_last, "to {to}, killed at {nth}");
        }
    }
    assert!(kills >= 7 && with_neither >= 2, "{kills} {with_neither}");
}
