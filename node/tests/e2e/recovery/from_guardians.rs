//! A node that is restored from its guardian, on an empty disk.

use std::fs;

use rand::{Rng, SeedableRng, rngs::StdRng};
use rustix::process::Signal;

use crate::{harness::*, load::Load};

const IS_OLD: &str = "error: this store is an old copy";

/// `NITRO_TEST_REPEATS` gives the number of kills.
#[tokio::test]
async fn a_hub_that_is_killed_under_load_and_restored_keeps_its_channels_and_fences_its_old_copy() {
    let net = Net::start().await;
    let mut old = net.prepare("hub1", &[]).await;
    let mut line = net.line(1, ETH, &[]).await;
    let guardian = Guardian::of(&net, "guardian", &[line.nodes[1].address]).await;
    line.nodes[1].guard_by(&guardian).await;
    old.env.insert("NITRO_GUARDIAN", guardian.multiaddr.clone());
    let (load, mut random) = (Load::new(&line).await, StdRng::seed_from_u64(1));

    for _ in 0..repeats(5) {
        let running = load.run(line.payer(), random.random_range(1..200)).await;
        line.nodes[1].kill().await;
        running.end().await;
        fs::rename(line.nodes[1].data_dir(), old.data_dir()).unwrap();
        assert!(line.nodes[1].restore_from(&guardian).await.ok().contains("channels stay open"));
        line.nodes[1].start().await;

        // It knows where the peers are, and a signature of its own would jam a ledger for good.
        let running = load.run(line.payer(), 1).await;
        let earlier = old.log().len();
        old.spawn();
        assert_eq!(old.exit().await.code(), Some(1));
        assert!(old.log()[earlier..].contains(IS_OLD));
        fs::remove_dir_all(old.data_dir()).unwrap();
        running.end().await;
        load.check(&line).await;
    }
    assert!(!line.nodes[1].log().contains("old copy"));
    load.audit(&net, &line).await;
}

#[tokio::test]
async fn a_restore_stops_a_node_that_still_runs_and_a_mistaken_one_harms_nothing() {
    let net = Net::start().await;
    let mut new = net.prepare("alice", &[]).await;
    let mut line = net.line(0, ETH, &[]).await;
    let channel = line.open_channel(1000).await;
    let mut guardian = Guardian::of(&net, "guardian", &[line.payer().address]).await;
    new.env.insert("NITRO_GUARDIAN", guardian.multiaddr.clone());
    new.restore_from(&guardian).await.fails_with("no guardian that was named has a copy");
    line.nodes[0].guard_by(&guardian).await;
    line.payee().restore_from(&guardian).await.fails_with("it does not guard this key");
    line.payer().restore_from(&guardian).await.fails_with("another node is using the store");
    new.shell(&["restore", "--guardian", &guardian.multiaddr]).await.fails_with("holds no key");
    new.shell(&["restore"]).await.fails_with("name the node's guardians");
    line.payer().pay_through(channel, 5).await;
    assert_eq!(guardian.process.health().await.1["guarding"]["stores"], 1);

    // The guardian never hears of the last payment.
    guardian.process.kill().await;
    line.payer().pay_through(channel, 7).await;
    new.restore_from(&guardian).await.fails_with("start it, or name only the others");
    line.payer().signal(Signal::STOP);
    guardian.start().await;
    new.restore_from(&guardian).await.ok();
    line.payer().signal(Signal::CONT);
    assert_eq!(line.nodes[0].exit().await.code(), Some(1));
    assert!(line.payer().log().contains(IS_OLD));

    new.start().await;
    assert_eq!(new.pay_through(channel, 1).await.paid, 13.into());
    line.nodes[0] = new;
    line.close_channel(0, channel).await;
    line.close_ledgers().await;
    assert_eq!(line.gains(&net).await, [-13, 13]);
}
