//! `nitro guardian`: wires a guardian to the chain client, the store and the transport, answers
//! `/health`, and stops at a signal. Every check of the settings comes before the first write to disk.

use std::{pin::pin, sync::Arc};

use futures::future::BoxFuture;
use http::StatusCode;
use nitro_engine::{
    Guarding,
    guardian::{Census, Guardian},
};
use nitro_p2p::Transport;
use nitro_store::Loss;
use tokio::{net::TcpListener, sync::watch};

use super::{
    prelude::*,
    run::allow_more_files,
    settings::{self, Settings},
};
use crate::{
    HealthStatus,
    chain::Chain,
    probes,
    start::add_chain_settings,
    storage::{self, Opened},
};

pub(super) const HELP: &str = "\
A guardian needs a key and a data directory of its own, and gas in its account. It holds no key of \
the nodes that it guards. Options are also variables and keys of the --config file, as for \
`nitro run`. The log and /health show the multiaddr to give to `nitro run --guardian`.

Example:
  nitro guardian --data-dir guardian --chain-url wss://provider.example/KEY --guard 0xNODE…";

/// The settings of `nitro run` that a guardian takes too.
const SHARED: [&str; 18] = [
    "data-dir",
    "key-passphrase-file",
    "log-format",
    "store",
    "standby",
    "rpc-addr",
    "chain-url",
    "adjudicator",
    "consensus-app",
    "payment-app",
    "confirmations",
    "max-fee-per-gas",
    "allow-token",
    "coin-price",
    "claim-dust",
    "listen",
    "announce",
    "blind-after",
];
/// It sets how often the chain is read.
const SHORTEST_PERIOD: &str = "min-challenge-duration";
const STOP_DEADLINE: Duration = Duration::from_secs(4);

pub(super) fn flags() -> Vec<Arg> {
    let shared = settings::flags(|name| SHARED.contains(&name) || name == SHORTEST_PERIOD);
    settings::guarding_flags().chain(shared).collect()
}

struct Started {
    guarding: Guarding,
    /// The chain client. It ends when the guardian's thread does.
    reading: BoxFuture<'static, ()>,
    loss: Loss,
    listener: TcpListener,
    health: Arc<Health>,
}

/// The sources of `GET /health`.
struct Health {
    address: Address,
    transport: Transport,
    chain: watch::Receiver<nitro_chain::Health>,
    census: watch::Receiver<Census>,
}

pub(super) async fn run(settings: &Settings) -> Result<()> {
    let mut signals = Signals::catch()?;
    let builder = settings.builder()?.unlock()?;
    allow_more_files();
    let Some(started) = signals.until_signal(start(builder)).await.transpose()? else {
        tracing::info!("stopped while starting");
        return Ok(());
    };
    let Started { guarding, reading, loss, listener, health } = started;
    let nodes = health.census.borrow().nodes;
    tracing::info!(address = %health.address, nodes, "started");
    tracing::info!(url = %format_args!("http://{}/health", listener.local_addr()?), "serving health");
    for multiaddr in health.transport.multiaddrs() {
        tracing::info!(%multiaddr, "accepting peers");
    }
    let (mut reading, probed) = (tokio::spawn(reading), health.clone());
    let failure = pin!(async {
        tokio::select! {
            cause = loss.cause() => anyhow!(cause),
            _ = &mut reading => anyhow!("the chain client ended, so no channel is defended"),
            never = probes::serve(&listener, move |path: &str| probed.answer(path)) => match never {},
        }
    });
    let failure = signals.until_signal(failure).await;
    tracing::info!("stopping");
    // Whatever was acknowledged is on disk, so a store that does not close in time is left.
    let stopped = async { tokio::join!(guarding.stop(), health.transport.stop()).0 };
    tokio::time::timeout(STOP_DEADLINE, stopped).await.unwrap_or(Ok(()))?;
    failure.map_or(Ok(()), Err)
}

async fn start(mut builder: Builder) -> Result<Started> {
    builder.check()?;
    ensure!(builder.dialect.is_native(), "go-nitro's dialect has no guardians: drop dialect");
    crate::go_nitro::prepare(&mut builder)?;
    ensure!(!builder.listen.is_empty(), "nodes must be able to reach a guardian: drop no-listen");
    let key = builder.signer()?;
    let signer = key.value.clone();
    builder.guarding.check_wards(signer.address())?;
    storage::check(&builder, &key).await?;
    let gas_key = builder.gas_signer()?.unwrap_or_else(|| signer.clone());
    let (chain, mut config) = (Chain::connect(&builder, &gas_key).await?, builder.engine.clone());
    add_chain_settings(&builder, &chain, &mut config)?;
    let (listen, announce) = (builder.listen.clone(), builder.announce.clone());
    let options = nitro_p2p::Options { listen, announce, network: chain.network };
    options.check()?;
    let addr = builder.rpc_addr.context("rpc-addr is not set")?;
    let listener = TcpListener::bind(addr).await;
    let listener = listener.with_context(|| format!("cannot serve /health at rpc-addr {addr}"))?;

    let opened = storage::open(&builder, key, chain.network, Some(&listener)).await?;
    let (Opened { store, loss, .. }, settings) = (opened, builder.guarding.clone());
    let (guarding, ports) = storage::blocking(move || {
        Ok(Guarding::start(Guardian::open(&config, &settings.wards, settings.limits, store)?)?)
    })
    .await?;
    evm::check_journal(&ports.chain.journal)?;
    let transport = Transport::start(options, &signer, ports.link).await?;
    let (address, census) = (signer.address(), guarding.census());
    let health = Arc::new(Health { address, transport, chain: chain.health, census });
    Ok(Started { guarding, reading: (chain.run)(ports.chain), loss, listener, health })
}

impl Health {
    fn answer(&self, path: &str) -> (StatusCode, String) {
        if path.trim_end_matches('/') != "/health" {
            let error = json!({"error": "a guardian serves only /health"});
            return (StatusCode::NOT_FOUND, error.to_string());
        }
        let chain = self.chain.borrow().clone();
        let status = match chain.caught_up {
            true if chain.problems.is_empty() => HealthStatus::Ok,
            true => HealthStatus::Degraded,
            false if chain.head == 0 && chain.problems.is_empty() => HealthStatus::Starting,
            false => HealthStatus::Behind,
        };
        let body = json!({
            "status": status,
            "problems": chain.problems,
            "address": self.address,
            "multiaddrs": self.transport.multiaddrs(),
            "guarding": *self.census.borrow(),
            "chain": chain,
        });
        let code = if chain.caught_up { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (code, body.to_string())
    }
}
