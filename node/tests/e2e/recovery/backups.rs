//! A backup is taken under load, the load goes on, and the node's machine is lost.

use std::fs;

use super::{channels, close_everything};
use crate::{harness::*, load::Load, storage::server::Postgres};

async fn run(verb: &str, node: &Node, flags: &[String]) {
    let mut command = nitro();
    command.arg(verb).arg(node.path("backup")).arg("--data-dir").arg(node.data_dir());
    Ran::of(command.args(flags).env("NITRO_BACKUP_PASSPHRASE", "a b")).await.ok();
}

async fn total_paid(node: &Node) -> i128 {
    channels(node).await.iter().map(|channel| int(channel.paid)).sum()
}

async fn lose_and_restore(victim: usize, store: Vec<String>) {
    let net = Net::start().await;
    let mut line = net.line(1, ETH, &[]).await;
    let load = Load::new(&line).await;
    let running = load.run(line.payer(), 30).await;
    run("backup", &line.nodes[victim], &[]).await;
    running.end().await;

    load.run(line.payer(), 30).await.end().await;
    // The load closes every channel but its own, so this one comes after it.
    let later = line.open_channel(100).await;
    line.payer().pay_through(later, 7).await;
    let received = total_paid(line.payee()).await;
    let last = CreatePaymentChannel::new(line.payee().address, 10.into());
    line.payer()
        .create_payment_channel(last.intermediaries([line.nodes[1].address]))
        .await
        .unwrap();
    line.nodes[victim].kill().await;

    let node = &mut line.nodes[victim];
    fs::remove_dir_all(node.data_dir()).unwrap();
    run("restore", node, &store).await;
    node.flags = store;
    node.start().await;
    node.until_channel(later, ChannelStatus::Open).await;
    close_everything(&line, victim).await;

    assert_eq!(line.nodes[victim].channel(later).await.paid, 7.into());
    let total = total_paid(&line.nodes[if victim == 2 { 0 } else { 2 }]).await;
    assert!(total >= received, "the payee had {received}, and ends with {total}");
    assert_eq!(line.gains(&net).await, [-total, 0, total]);
}

#[tokio::test]
async fn a_payers_backup_restores_into_sled_and_closes_with_the_right_balances() {
    lose_and_restore(0, Vec::new()).await;
}

#[tokio::test]
async fn a_hubs_backup_restores_into_postgresql_and_closes_with_the_right_balances() {
    let server = Postgres::start();
    lose_and_restore(1, vec!["--store".into(), server.url()]).await;
}

#[tokio::test]
async fn a_payees_backup_restores_into_sled_and_closes_with_the_right_balances() {
    lose_and_restore(2, Vec::new()).await;
}
