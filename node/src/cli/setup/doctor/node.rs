//! The doctor's checks of the running node and of its peers.

use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy, rt::TokioExecutor};
use serde_json::Value;

use super::{Inputs, Report, Status, checks};
use crate::cli::prelude::*;

const ANSWER_WITHIN: Duration = Duration::from_secs(15);

/// What a running node says of itself.
pub(super) struct Running {
    pub(super) info: Info,
    health: Value,
    pub(super) peers: Vec<Peer>,
    /// The ledgers and payment channels that have not ended.
    pub(super) ledgers: Vec<LedgerChannel>,
    pub(super) channels: Vec<PaymentChannel>,
}

impl Running {
    pub(super) async fn find(dir: &DataDir) -> Result<Self> {
        let url = dir
            .rpc_url()?
            .with_context(|| format!("no node is running in {}", dir.path().display()))?;
        let asked = tokio::time::timeout(ANSWER_WITHIN, Self::ask(dir, &url)).await;
        let asked = asked.unwrap_or_else(|_| Err(anyhow!("no answer within {ANSWER_WITHIN:?}")));
        asked.with_context(|| format!("the node last served at {url}"))
    }

    async fn ask(dir: &DataDir, url: &str) -> Result<Self> {
        let client = Client::connect(url, &dir.token()?.value).await?;
        let http = legacy::Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
        let health = http.get(format!("{}/health", url.replacen("ws", "http", 1)).parse()?).await?;
        Ok(Self {
            health: serde_json::from_slice(&health.into_body().collect().await?.to_bytes())?,
            info: client.get_info().await?,
            peers: client.list_peers().await?,
            ledgers: live(async |list| client.list_ledger_channels(list).await).await?,
            channels: live(async |list| client.list_payment_channels(list).await).await?,
        })
    }

    pub(super) fn guardians(&self) -> Vec<crate::Cover> {
        serde_json::from_value(self.health["guardians"].clone()).unwrap_or_default()
    }

    pub(super) fn live_channels(&self) -> usize {
        self.ledgers.len() + self.channels.len()
    }

    /// How many payment channels each ledger funds.
    pub(super) fn guarantees(&self) -> Vec<usize> {
        let mut counts: BTreeMap<_, _> = self.ledgers.iter().map(|it| (it.channel_id, 0)).collect();
        for ledger in self.channels.iter().flat_map(|channel| &channel.ledger_ids) {
            counts.entry(*ledger).and_modify(|count| *count += 1);
        }
        counts.into_values().collect()
    }

    fn network(&self) -> Network {
        let contracts = &self.info.contracts;
        Network {
            chain_id: self.info.chain_id,
            adjudicator: contracts.adjudicator,
            consensus_app: contracts.consensus_app,
            payment_app: contracts.payment_app,
            takes_claims: false,
        }
    }
}

async fn live<T>(
    list: impl AsyncFn(List<ChannelStatus>) -> Result<Page<T>, nitro_rpc::Error>,
) -> Result<Vec<T>> {
    use ChannelStatus::{Closing, Disputed, Open, Proposed};
    let mut items = Vec::new();
    for status in [Proposed, Open, Closing, Disputed] {
        items.extend(List::new().status(status).read_all(|page| list(page)).await?);
    }
    Ok(items)
}

pub(super) fn examine(
    inputs: &Inputs<'_>,
    absence: Option<anyhow::Error>,
    configured: Option<Network>,
    report: &mut Report,
) {
    const CHECK: &str = "node";
    let Some(running) = &inputs.running else {
        let message = absence.map(|absence| format!("{absence:#}")).unwrap_or_default();
        return report.block(CHECK, message, inputs.command("run"));
    };
    let chain = &running.health["chain"];
    match running.health["status"].as_str() {
        Some("ok" | "degraded") => {
            report.ok(CHECK, format_args!("it is running, and has read block {}", chain["head"]));
        }
        Some("starting") => {
            let message = format!("it is starting, with {} blocks to read", chain["lagBlocks"]);
            report.block(CHECK, message, "wait for `ready` in its log");
        }
        _ => {
            let message = format!("it has not read the chain for {} s", chain["lagSeconds"]);
            report.block(CHECK, message, "mend the provider, or restart with another chain-url");
        }
    }
    let next = match chain["shortOfGas"] == true || chain["lowOnGas"] == true {
        true => "fund the account that pays gas, and see the node's log",
        false if chain["rationed"] == true => "see the provider's plan, and the node's log",
        false => {
            "see the node's log; if a transaction waits, fund the account or raise max-fee-per-gas"
        }
    };
    let guardians = running.guardians();
    let is_guardians = |problem| guardians.iter().any(|it| it.problem.as_ref() == Some(problem));
    for problem in running.info.problems.iter().filter(|problem| !is_guardians(*problem)) {
        // The other problems end with their own remedy.
        let is_of_chain =
            chain["problems"].as_array().is_some_and(|all| all.contains(&json!(problem)));
        report.warn(CHECK, problem, if is_of_chain { next } else { "do as it says" });
    }
    if let Some(mismatch) = configured.and_then(|ours| checks::mismatch(&ours, &running.network()))
    {
        let message = format!("it runs with other settings than these: {mismatch}");
        report.warn(CHECK, message, "make them agree before its next start");
    }
}

/// Checks the peers. An unreachable peer is only a warning, unless no peer can be reached.
pub(super) async fn peers(inputs: &Inputs<'_>, configured: Option<Network>, report: &mut Report) {
    const CHECK: &str = "peers";
    let running = inputs.running.as_ref();
    let known = running.map_or(&[][..], |running| &running.peers);
    let connected: Vec<_> = known.iter().filter(|it| it.connected).map(|it| it.address).collect();
    let network = running.map(Running::network).or(configured);
    let is_native = inputs.builder.as_ref().is_none_or(|builder| builder.dialect.is_native());
    if !is_native && running.is_none() {
        return report.skip(&[CHECK], "in go-nitro's dialect it needs the running node");
    }

    let named = inputs.builder.iter().flat_map(|it| it.peers.iter().chain(&it.mediator));
    let mut absent: BTreeMap<_, _> =
        named.filter_map(|at| Some((nitro_p2p::address_of(at).ok()?, at))).collect();
    let own = running.map(|running| running.info.address);
    absent.retain(|address, _| is_native && !connected.contains(address) && own != Some(*address));
    let tries = join_all(absent.into_iter().map(|(address, multiaddr)| async move {
        let peer = nitro_p2p::probe(multiaddr, &checks::throwaway_key()?).await?;
        match network.and_then(|ours| checks::mismatch(&ours, &peer.network)) {
            Some(mismatch) => Err(anyhow!("no new channel can open with {address}: {mismatch}")),
            None => Ok(address),
        }
    }));
    let tries = tries.await;
    let reachable = tries.iter().flatten().count();
    let status = if connected.len() + reachable == 0 { Status::Blocked } else { Status::Warning };
    if !connected.is_empty() {
        report.ok(CHECK, format_args!("{} connected", connected.len()));
    } else if tries.is_empty() && inputs.is_hub() {
        report.warn(CHECK, "no customer is connected", inputs.invite());
    } else if tries.is_empty() {
        let message =
            if running.is_some() { "no peer is connected" } else { "no peer is configured" };
        report.fault(CHECK, status, message, inputs.join());
    }
    for tried in tries {
        match tried {
            Ok(address) if running.is_none() => report.ok(CHECK, format_args!("{address} answers")),
            Ok(address) => {
                let message = format!("{address} answers, and the node is not connected to it");
                report.fault(CHECK, status, message, inputs.command("peer connect MULTIADDR"));
            }
            Err(error) => {
                let next =
                    "ask its operator for what its `nitro info` shows, and correct the settings";
                report.fault(CHECK, status, format!("{error:#}"), next);
            }
        }
    }
}
