//! Connects to the chain that the settings name, real or simulated, and gives the rest of the start
//! one type for both. The clients themselves are in `nitro-chain`.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use nitro_chain::{Health, evm};
use nitro_engine::chain::{ChainPort, Wallet};
use nitro_protocols::{Network, Signer};
use tokio::sync::watch;

use crate::{
    Builder, Error,
    api::{Address, Token},
    builder::ChainSettings,
};

const NO_TRACES: &str = "the chain provider gives no traces. Challenges are still answered, but a \
    peer that makes a checkpoint through another contract can freeze the funds of that channel \
    until a provider with debug_traceTransaction or trace_transaction is added as a chain-url";

pub(crate) const FIRST_APP: &str =
    "it uses the first payment app, under which open channels go on but no new one opens";

/// The way from the first payment app, given how `nitro deploy` is typed for this node.
pub(crate) fn upgrade_step(deploy: &str) -> String {
    format!(
        "set payment-app to the app that your hub has moved to, or to the one that {deploy} \
         prints, and restart"
    )
}

pub(crate) fn is_on_first_app(network: &Network) -> bool {
    network.dialect().is_native() && !network.takes_claims
}

pub(crate) struct Chain {
    pub(crate) network: Network,
    pub(crate) tokens: Vec<Token>,
    pub(crate) wallet: Arc<dyn Wallet>,
    pub(crate) health: watch::Receiver<Health>,
    /// Runs the chain client. The future ends when the engine stops.
    pub(crate) run: Box<dyn FnOnce(ChainPort) -> BoxFuture<'static, ()> + Send + Sync>,
}

impl Chain {
    /// Checks the provider, the contracts and the tokens. `signer` pays gas.
    pub(crate) async fn connect(builder: &Builder, signer: &Signer) -> Result<Self, Error> {
        let settings = &builder.chain;
        if let Some((chain, tokens)) = &settings.sim {
            let client = chain
                .client(signer.address())
                .paid_at(settings.own_key.as_ref().unwrap_or(signer).address());
            return Ok(Self {
                network: client.network(),
                tokens: tokens.clone(),
                wallet: client.wallet(),
                health: client.health(),
                run: Box::new(|port| Box::pin(client.run(port))),
            });
        }
        let options =
            evm::Options { poll: poll(builder), ..options(settings, &builder.engine.tokens)? };
        let client = evm::Client::connect(options, signer.clone()).await;
        let client = client.map_err(|error| Error::Chain(error.to_string()))?;
        if !client.has_traces().await {
            tracing::warn!("{NO_TRACES}");
        }
        if is_on_first_app(&client.network()) {
            tracing::warn!("upgrade this node: {FIRST_APP}; {}", upgrade_step("`nitro deploy`"));
        }

        Ok(Self {
            network: client.network(),
            tokens: tokens(&client),
            wallet: client.wallet(),
            health: client.health(),
            run: Box::new(|port| Box::pin(client.run(port))),
        })
    }
}

pub(crate) fn tokens(client: &evm::Client) -> Vec<Token> {
    client
        .tokens()
        .iter()
        .map(|it| Token::new(it.address, it.symbol.clone(), it.decimals))
        .collect()
}

/// How often to poll the chain: at least twice within `blind-after`, and often enough to leave most
/// of the shortest challenge period for an answer.
fn poll(builder: &Builder) -> Duration {
    const POLLS_PER_CHALLENGE: u32 = 20;
    let challenge = builder.challenge.min.or(builder.challenge.proposed).or(builder.challenge.max);
    let challenge = challenge.map_or(Duration::MAX, |period| period / POLLS_PER_CHALLENGE);
    evm::DEFAULT_POLL.min(builder.engine.blind_after / 2).min(challenge)
}

impl ChainSettings {
    /// The providers' URLs, of which there is at least one.
    pub(crate) fn all_urls(&self) -> Result<&[String], Error> {
        let hint = "chain-url is not set: give a provider's URL, or try `nitro devnet`";
        if self.urls.is_empty() { Err(Error::Config(hint.into())) } else { Ok(&self.urls) }
    }
}

pub(crate) fn options(settings: &ChainSettings, tokens: &[Address]) -> Result<evm::Options, Error> {
    let known = evm::KnownAddresses::get();
    let mut options = evm::Options::new(
        settings.all_urls()?[0].as_str(),
        settings.adjudicator.unwrap_or(known.adjudicator),
        settings.consensus_app.unwrap_or(known.consensus_app),
        settings.payment_app.unwrap_or(known.payment_app),
    );
    options.more_urls = settings.urls[1..].into();
    options.confirmations = settings.confirmations;
    options.max_fee_per_gas = settings.max_fee_per_gas;
    options.own_key.clone_from(&settings.own_key);
    // The native asset is always allowed.
    options.tokens = tokens.iter().copied().filter(|token| *token != Address::ZERO).collect();
    Ok(options)
}
