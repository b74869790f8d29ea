//! A node that is away for many challenge periods and loses its disk loses no money.

use std::{fs, path::Path};

use super::*;

const PERIODS_AWAY: u64 = 30;

fn copy_dir(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_dir(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

/// The buyer and the hub are real nodes, put back on old copies of their stores.
#[tokio::test]
async fn a_seller_is_paid_to_the_wei_although_its_buyer_and_hub_show_old_states() {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let (closed, open) = (line.open_channel(FUNDS).await, line.open_channel(FUNDS).await);
    for cheat in &mut line.nodes[..2] {
        cheat.stop().await;
        copy_dir(&cheat.data_dir(), &cheat.path("old"));
        cheat.start().await;
    }
    let mut guardian = Guardian::of(&net, "guardian", &[line.payee().address]).await;
    line.nodes[2].guard_by(&guardian).await;
    line.payer().pay_through(closed, PAID).await;
    line.close_channel(0, closed).await;
    line.payer().pay_through(open, 123).await;
    line.payee().until_covered().await;
    // The closed channel has been released, which leaves the ledger and the open one.
    guardian.process.until_health(|_, body| body["guarding"]["channels"] == 2).await;

    for node in &mut line.nodes {
        node.kill().await;
    }
    guardian.process.kill().await;
    for cheat in &mut line.nodes[..2] {
        fs::remove_dir_all(cheat.data_dir()).unwrap();
        copy_dir(&cheat.path("old"), &cheat.data_dir());
    }
    let ledger = line.ledgers[1];
    line.nodes[0].start().await;
    line.nodes[0].close_payment_channel(CloseChannel::new(open).force(true)).await.unwrap();
    net.until_claimed(open, 0).await;
    line.nodes[0].kill().await;
    line.nodes[1].start().await;
    line.nodes[1].close_ledger_channel(CloseChannel::new(ledger).force(true)).await.unwrap();
    let old = until_status(&net, ledger, |status| status.finalizes_at != 0).await;
    net.until_claimed(closed, 0).await;

    // The guardian has only what it had stored before it was killed.
    guardian.start().await;
    net.until_claimed(open, 123).await;
    until_status(&net, ledger, |status| status.turn > old.turn).await;
    net.anvil.advance_time(PERIODS_AWAY * CHALLENGE_DURATION).await.unwrap();

    line.nodes[1].kill().await;
    line.nodes[2].wipe(&guardian).await;
    line.nodes[2].start().await;
    leave(&net, line.payee(), &[ledger]).await;
    assert_eq!(net.gain(line.payee(), ETH).await, i128::from(PAID + 123));
    assert_eq!(net.gain(&guardian.process, ETH).await, 0);
    guardian.process.until_health(|_, body| body["guarding"]["channels"] == 0).await;
    guardian.process.stop().await;
}

#[tokio::test]
async fn a_hub_ends_with_what_it_had_although_its_neighbours_collude() {
    let mut route = Route::through_hub().await;
    let guardian = Guardian::of(&route.net, "guardian", &[route.node.address]).await;
    route.node.guard_by(&guardian).await;
    // The hub pays the payee, and the payer does not pay the hub.
    route.begin_close().await;
    let ledger = route.payee().id();
    let is_paid = |it: &LedgerChannel| it.locked.is_zero();
    until("the hub's payment", || route.node.ledger(ledger), is_paid).await;
    route.node.until_covered().await;
    route.node.kill().await;

    // The payer would keep all its funds, and the payee would have its guarantee once more.
    let net = &route.net;
    for call in [route.begin(0).await, route.payer.challenge(1), route.payee().challenge(2)] {
        submit(net, call).await;
    }
    net.until_claimed(route.id(), PAID).await;
    until_status(net, route.payer.id(), |status| status.turn == 2).await;
    until_status(net, ledger, |status| status.turn == 3).await;
    for call in [route.payer.challenge(2), route.payee().challenge(3)] {
        submit(net, call).await;
    }
    net.anvil.advance_time(PERIODS_AWAY * CHALLENGE_DURATION).await.unwrap();

    route.node.wipe(&guardian).await;
    route.node.start().await;
    outwait(&route.net, &route.node, &route.ledgers()).await;
    assert_eq!(route.net.gain(&route.node, ETH).await, 0);
    assert_eq!(route.net.gain(&guardian.process, ETH).await, 0);
}
