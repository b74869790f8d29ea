//! A node inside a program: it joins a devnet, pays bob through irene, and takes its deposit back.
//!
//! ```text
//! nitro devnet --chain anvil --data-dir devnet
//! cargo run --example pay devnet/devnet.json
//! ```

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use nitro_node::{Builder, Node, api::*};
use serde_json::Value;

/// The first of the keys that every anvil funds. It is public.
const KEY: &str = "ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80";

#[tokio::main]
async fn main() -> Result<()> {
    let manifest = std::env::args_os().nth(1).context("usage: pay DEVNET_JSON")?;
    // A real node keeps its data directory: without it, its deposits cannot be claimed.
    let data_dir = tempfile::tempdir()?;
    pay(manifest.as_ref(), data_dir.path()).await
}

pub async fn pay(manifest: &Path, data_dir: &Path) -> Result<()> {
    let devnet: Value = serde_json::from_slice(&fs::read(manifest)?)?;
    let text = |at| devnet.pointer(at).and_then(Value::as_str).context(format!("no {at}"));
    let irene: Address = text("/nodes/irene/address")?.parse()?;
    let bob: Address = text("/nodes/bob/address")?.parse()?;

    let node = Builder::new(data_dir)
        .key(KEY)
        .chain_url(text("/chain/url")?)
        .adjudicator(text("/chain/adjudicator")?.parse()?)
        .consensus_app(text("/chain/consensusApp")?.parse()?)
        .payment_app(text("/chain/paymentApp")?.parse()?)
        .confirmations(0)
        .peer(text("/nodes/irene/multiaddr")?)
        .start()
        .await?;
    node.ready().await?;

    let open = CreateLedgerChannel::new(irene, 1000.into());
    let ledger = finish(&node, node.create_ledger_channel(open).await?).await?;
    let open = CreatePaymentChannel::new(bob, 100.into()).intermediaries([irene]);
    let channel = finish(&node, node.create_payment_channel(open).await?).await?;

    let balance = node.pay(Pay::new(channel).amount(42).wait_for_payee(true)).await?;
    println!("paid {} wei, {} left in the channel", balance.paid, balance.remaining);

    finish(&node, node.close_payment_channel(CloseChannel::new(channel)).await?).await?;
    finish(&node, node.close_ledger_channel(CloseChannel::new(ledger)).await?).await?;
    Ok(node.stop().await?)
}

/// Waits for an open or a close to complete.
async fn finish(node: &Node, started: Started) -> Result<ChannelId> {
    let wait = WaitObjective::new(started.objective_id).timeout_ms(120_000_u64);
    let objective = node.wait_objective(wait).await?;
    ensure!(objective.status == ObjectiveStatus::Completed, "{objective:?}");
    Ok(started.channel_id)
}
