//! How long `nitro fetch` takes when it has to start the wallet's node.

use std::process::Command;

use crate::{
    args::Effort,
    load::Sample,
    nodes::{FUNDS, Node, Testbed},
    paywall::{PAID, Paywall},
    prelude::*,
    report,
    work::{DEPOSIT, check},
};

const FETCHES_PER_ROUND: u64 = 10;

fn nitro(data_dir: &Path, words: &str) -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.env_clear().args(words.split(' ')).arg("--data-dir").arg(data_dir);
    Ok(command)
}

/// Dropping it stops the wallet's node.
struct Wallet(TempDir);

impl Wallet {
    async fn create(testbed: &Testbed, hub: &Node) -> Result<Self> {
        let (wallet, key) =
            (Self(TempDir::new_in(testbed.dir())?), Signer::from_bytes(&rand::random())?);
        fs::write(wallet.0.path().join("node.key"), const_hex::encode(*key.secret()))?;
        testbed.anvil.set_balance(key.address(), FUNDS.into()).await?;
        let (chain, hub) = (testbed.anvil.ws_url(), hub.get_info().await?.multiaddrs.concat());
        let options =
            format!("--chain-url {chain} --confirmations 0 --hub {hub} --deposit {DEPOSIT}");
        wallet.run(&format!("wallet create --yes {options}")).await?;
        Ok(wallet)
    }

    /// Gives the time that the command took.
    async fn run(&self, words: &str) -> Result<Duration> {
        let mut command = tokio::process::Command::from(nitro(self.0.path(), words)?);
        let began = Instant::now();
        let output = command.output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(began.elapsed())
    }
}

impl Drop for Wallet {
    fn drop(&mut self) {
        if let Ok(mut stop) = nitro(self.0.path(), "stop") {
            stop.status().ok();
        }
    }
}

pub(super) async fn run(testbed: &Testbed, effort: Effort) -> Result<String> {
    let (hub, seller) = tokio::try_join!(Node::start(testbed, None), Node::start(testbed, None))?;
    hub.connect(&seller).await?;
    hub.open_ledger(&seller).await?;
    let paywall = Paywall::start(&seller).await?;
    let wallet = Wallet::create(testbed, &hub).await?;
    let fetch = format!("fetch {} --max-price 1wei", paywall.url(PAID));
    // The first one opens the channel.
    wallet.run(&fetch).await?;
    let count = effort.size(FETCHES_PER_ROUND * u64::from(effort.rounds));
    let (mut cold, mut warm) = (Vec::new(), Vec::new());
    for _ in 0..count {
        wallet.run("stop").await?;
        cold.push(wallet.run(&fetch).await?);
        // The first fetch on a running node still shares the machine with the end of its start.
        wallet.run(&fetch).await?;
        warm.push(wallet.run(&fetch).await?);
    }
    let channels = seller.list_payment_channels(List::new()).await?.items;
    let paid = Amount::saturating_sum(channels.iter().map(|channel| channel.paid));
    check("the seller's channel", paid, (1 + 3 * count).into())?;

    let sample = |times: Vec<Duration>| Sample::of(1, times.clone(), times.iter().sum(), None);
    let (cold, warm) = (sample(cold)?, sample(warm)?);
    Ok(format!(
        "{}\n\nA cold fetch takes {} as long.",
        report::samples("NITRO FETCH", &[("With a node running", warm), ("With none", cold)]),
        report::times(cold.p50.div_duration_f64(warm.p50)),
    ))
}
