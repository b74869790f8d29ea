//! Starts a chain and some funded nodes inside this process, for `demo` and `devnet`. They listen
//! only on loopback.

use std::net::Ipv4Addr;

use futures::future::try_join_all;
use nitro_chain::{
    sim::SharedChain,
    tools::{Anvil, Artifacts, PAYMENT_APP, fixtures},
};
use nitro_protocols::keccak;

use super::prelude::*;
use crate::Node;

pub(super) const ETH: Address = Address::ZERO;
const MILLI_ETH: u64 = 1_000_000_000_000_000;
/// Short, so that a forced close can be watched to its end.
const CHALLENGE_DURATION: Duration = Duration::from_secs(30);
const OBJECTIVE_TIMEOUT_MS: u64 = 300_000;

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Kind {
    /// A built-in model of the contracts, which needs nothing installed
    #[default]
    Sim,
    /// A real EVM with the published contracts, fetched with npm on first use
    Anvil,
}

pub(super) struct Chain {
    backend: Backend,
    pub(super) network: Network,
    /// A token to try things with.
    pub(super) usdc: Token,
}

enum Backend {
    Sim(SharedChain),
    Anvil(Box<Anvil>),
}

/// A node, and a websocket to it.
pub(super) struct LocalNode {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) client: Client,
    pub(super) node: Node,
}

pub(super) fn milli_eth(count: u64) -> Amount {
    Amount::from(MILLI_ETH).checked_mul(count.into()).unwrap_or(Amount::MAX)
}

impl Kind {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Sim => {
                "sim, a built-in model of the contracts and no real chain (--chain anvil is one)"
            }
            Self::Anvil => "anvil, a real EVM with the published contracts",
        }
    }
}

impl Chain {
    pub(super) async fn start(kind: Kind) -> Result<Self> {
        let (backend, network, usdc) = match kind {
            Kind::Sim => {
                let chain = SharedChain::new();
                let network = chain.network();
                (Backend::Sim(chain), network, Address::from_word(keccak(b"sim token")))
            }
            Kind::Anvil => {
                // Without empty blocks, no challenge would ever run out.
                let anvil = Anvil::start(&["--block-time", "1", "--mixed-mining"]).await?;
                let artifacts = Artifacts::fetch().await?;
                let network = Network {
                    chain_id: Anvil::CHAIN_ID,
                    adjudicator: anvil.deploy(&artifacts.adjudicator).await?,
                    consensus_app: anvil.deploy(&artifacts.consensus_app).await?,
                    payment_app: anvil.deploy(PAYMENT_APP.creation).await?,
                    takes_claims: true,
                };
                let usdc = anvil.deploy(fixtures::SIGNING_TOKEN).await?;
                (Backend::Anvil(anvil.into()), network, usdc)
            }
        };
        Ok(Self { backend, network, usdc: Token::new(usdc, "USDC".into(), 6) })
    }

    pub(super) fn units(&self) -> Units {
        [self.usdc.clone()].into_iter().collect()
    }

    /// Where a node outside this process can reach it, if one can.
    pub(super) fn url(&self) -> Option<String> {
        match &self.backend {
            Backend::Sim(_) => None,
            Backend::Anvil(anvil) => Some(anvil.ws_url()),
        }
    }

    /// What the account holds of the native asset, and what it has paid for gas.
    pub(super) async fn account(&self, owner: Address) -> Result<(Amount, Amount)> {
        Ok(match &self.backend {
            Backend::Sim(chain) => (chain.balance(ETH, owner), Amount::ZERO),
            Backend::Anvil(anvil) => {
                (anvil.balance(ETH, owner).await?, anvil.fees_paid(owner).await?)
            }
        })
    }

    /// Starts a funded node in `dir/NAME` for each name.
    pub(super) async fn members(&self, dir: &Path, names: &[&str]) -> Result<Vec<LocalNode>> {
        let mut builders = Vec::new();
        for name in names {
            builders.push(self.funded(&dir.join(name)).await?);
        }
        let starts = names.iter().zip(builders).map(|(name, builder)| async move {
            LocalNode::start(name, builder).await.with_context(|| format!("{name} did not start"))
        });
        try_join_all(starts).await
    }

    async fn funded(&self, dir: &Path) -> Result<Builder> {
        let key = DataDir::new(dir).key(None)?;
        key.save()?;
        let (owner, usdc) = (key.value.address(), self.usdc.address);
        let (ether, dollars) = (milli_eth(1_000_000), Amount::from(1_000_000_000_000));
        let mut builder = Builder::new(dir)
            .rpc_addr((Ipv4Addr::LOCALHOST, 0).into())
            .listen("/ip4/127.0.0.1/tcp/0")
            .challenge_duration(CHALLENGE_DURATION)
            .min_challenge_duration(Duration::from_secs(1))
            .serve_mailbox(true)
            .max_deposit(ETH, ether)
            .max_deposit(usdc, dollars);
        match &self.backend {
            Backend::Sim(chain) => {
                chain.fund(ETH, owner, ether);
                chain.fund(usdc, owner, dollars);
                builder.chain.sim = Some((chain.clone(), vec![self.usdc.clone()]));
                Ok(builder)
            }
            Backend::Anvil(anvil) => {
                anvil.set_balance(owner, ether).await?;
                anvil.mint(usdc, owner, dollars).await?;
                Ok(builder
                    .chain_url(anvil.ws_url())
                    .adjudicator(self.network.adjudicator)
                    .consensus_app(self.network.consensus_app)
                    .payment_app(self.network.payment_app)
                    .allow_token(usdc)
                    .confirmations(0))
            }
        }
    }
}

impl LocalNode {
    async fn start(name: &str, builder: Builder) -> Result<Self> {
        let node = builder.start().await?;
        node.ready().await?;
        let (url, token) = node.rpc().context("it serves no RPC")?;
        let client = Client::connect(url, token).await?;
        Ok(Self { name: name.into(), address: node.info().address, client, node })
    }

    pub(super) async fn connect(&self, peer: &Self) -> Result<()> {
        let multiaddr = peer.node.info().multiaddrs.pop().context("a node listens nowhere")?;
        Ok(self.client.connect_peer(ConnectPeer::new(multiaddr)).await.map(drop)?)
    }

    /// Waits for what a call started to complete.
    pub(super) async fn finish(&self, started: Started) -> Result<ChannelId> {
        let params = WaitObjective::new(started.objective_id).timeout_ms(OBJECTIVE_TIMEOUT_MS);
        let objective = self.client.wait_objective(params).await?;
        if objective.status != ObjectiveStatus::Completed {
            let why = objective.reason.or(objective.waiting_for).unwrap_or_default();
            bail!("{}'s {} is {}: {why}", self.name, objective.kind, objective.status);
        }
        Ok(started.channel_id)
    }
}

/// Opens a ledger between each member and the next, with `deposit` from either side.
pub(super) async fn link(members: &[LocalNode], deposit: Amount) -> Result<Vec<ChannelId>> {
    let opens = members.iter().zip(members.iter().skip(1)).map(|(left, right)| async move {
        left.connect(right).await?;
        let params = CreateLedgerChannel::new(right.address, deposit).their_amount(deposit);
        let started = left.client.create_ledger_channel(params).await?;
        left.finish(started).await?;
        right.finish(started).await
    });
    try_join_all(opens).await
}

pub(super) async fn stop(members: Vec<LocalNode>) -> Result<()> {
    let stopped = join_all(members.into_iter().map(|member| member.node.stop())).await;
    Ok(stopped.into_iter().collect::<Result<(), _>>()?)
}
