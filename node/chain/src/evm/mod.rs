//! The chain client for real providers, over a websocket or HTTP.
//!
//! One loop [reads](reader) the chain, tells the engine, and then [sends](sender) what the engine
//! wants once it has heard. So no call is sent on knowledge older than the block it is tried at.

pub mod abi;
mod account;
mod code;
mod deploy;
mod driver;
mod eth;
mod fees;
mod pace;
mod port;
mod provider;
mod reader;
mod sender;
mod survey;
mod token;
mod wallet;

use std::{fmt, sync::Arc, time::Duration};

use nitro_engine::chain::{ChainPort, Domain, Wallet};
use nitro_protocols::{Address, Amount, Network, Signer};
use tokio::sync::watch;

use self::{
    account::Account,
    code::Contract,
    eth::{At, Header},
    fees::{Market, Pricing},
    provider::{Fault, Provider},
    wallet::{authorizations::Collections, book::Book},
};
pub use self::{
    deploy::{Existing, KnownAddresses, deploy, deploy_capped},
    pace::{DEFAULT_POLL, Usage, daily_requests},
    provider::Transport,
    survey::{LogRange, Survey},
    token::Token,
};
use crate::{
    Health,
    chains::{self, Finality},
};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

/// Whether anvil, Hardhat or `geth --dev` uses this chain id.
pub fn is_development(chain_id: u64) -> bool {
    matches!(chain_id, 1337 | 31337)
}

/// No message holds the credentials, path or query of the provider's URL.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the chain URL is not a ws://, wss://, http:// or https:// URL: {0}")]
    Url(String),
    #[error("the chain provider at {provider} failed: {reason}")]
    Provider { provider: String, reason: String },
    #[error("there is no contract at the {contract} address {address} on chain {chain_id}")]
    NoContract { contract: &'static str, address: Address, chain_id: u64 },
    #[error(
        "the {contract} is not at its known address on chain {chain_id}: set the addresses that \
         your peers use, or put the contracts there with `nitro deploy`"
    )]
    NotDeployed { contract: &'static str, chain_id: u64 },
    #[error("the {contract} address {address} does not hold the pinned {contract}, but {found}")]
    WrongCode { contract: &'static str, address: Address, found: String },
    #[error("the token {address} is refused: {reason}")]
    Token { address: Address, reason: String },
    #[error("the maximum fee per gas is zero, so no transaction could be sent")]
    NoFee,
    #[error("the store's chain journal is damaged ({0}): restore the store from a backup")]
    Journal(String),
    #[error("the {contract} was not deployed: {reason}")]
    Deploy { contract: &'static str, reason: String },
    #[error(transparent)]
    Tools(#[from] crate::tools::Error),
}

#[derive(Clone)]
pub struct Options {
    pub url: String,
    /// The providers to fall back on, and to check the first against.
    pub more_urls: Vec<String>,
    /// Stands in for the connection to `url`.
    pub transport: Option<Arc<dyn Transport>>,
    pub adjudicator: Address,
    pub consensus_app: Address,
    pub payment_app: Address,
    /// 0 and 1 both mean "in a block". By default the chain's own finality decides.
    pub confirmations: Option<u64>,
    /// In wei. By default the limit follows what each transaction is worth.
    pub max_fee_per_gas: Option<Amount>,
    /// The ERC-20 tokens allowed.
    pub tokens: Vec<Address>,
    /// The node's own key, which receives payouts, if another pays gas.
    pub own_key: Option<Signer>,
    /// For one request.
    pub timeout: Duration,
    /// Between an idle node's polls on a public chain.
    pub poll: Duration,
}

impl Options {
    pub fn new(
        url: impl Into<String>,
        adjudicator: Address,
        consensus_app: Address,
        payment_app: Address,
    ) -> Self {
        Self {
            url: url.into(),
            more_urls: Vec::new(),
            transport: None,
            adjudicator,
            consensus_app,
            payment_app,
            confirmations: None,
            max_fee_per_gas: None,
            tokens: Vec::new(),
            own_key: None,
            timeout: DEFAULT_TIMEOUT,
            poll: DEFAULT_POLL,
        }
    }
}

/// The URL may hold a key.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("adjudicator", &self.adjudicator).finish_non_exhaustive()
    }
}

/// What the parts of a client share.
struct Context {
    provider: Provider,
    /// It pays gas and deposits.
    account: Account,
    /// The node's own account, if that is another.
    own: Option<Account>,
    tokens: Vec<Address>,
    /// Of the tokens that implement EIP-3009.
    domains: Vec<Domain>,
    book: Book,
    collections: Collections,
    /// Held while an order is checked against the balance.
    accepting: tokio::sync::Mutex<()>,
    network: Network,
    finality: Finality,
    poll: Duration,
    pricing: Pricing,
    health: watch::Sender<Health>,
}

impl Context {
    fn is_development(&self) -> bool {
        is_development(self.network.chain_id)
    }

    async fn market(&self, head: &Header) -> Result<Market, Fault> {
        self.pricing.market(&self.provider, head).await
    }
}

/// The providers' chain id, and the time of the newest block in seconds.
pub async fn glance(urls: &[String]) -> Result<(u64, u64), Error> {
    let (provider, chain_id) = reach(urls).await?;
    let head = provider.header(At::Latest).await.map_err(|fault| provider.error(fault))?;
    Ok((chain_id, head.timestamp))
}

/// The providers as one, and their chain id.
async fn reach(urls: &[String]) -> Result<(Provider, u64), Error> {
    let (first, rest) = urls.split_first().ok_or_else(|| Error::Url("none is given".into()))?;
    let provider = Provider::new(first, DEFAULT_TIMEOUT)?.or(rest)?;
    let chain_id = provider.agree_on_chain().await?;
    Ok((provider, chain_id))
}

/// Refuses a stored journal that cannot be read. Taken as empty, it would have the node repeat a
/// wallet transfer, or give up a deposit that can still land.
pub fn check_journal(stored: &[u8]) -> Result<(), Error> {
    let parts = port::Parts::read(stored)?;
    sender::check_parts(&parts).and(reader::check_parts(&parts))
}

/// Serves one engine from its providers.
pub struct Client {
    context: Arc<Context>,
    tokens: Vec<Token>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.context.provider)
    }
}

impl Client {
    /// Checks the code of the three contracts, and each token. It sends and writes nothing.
    pub async fn connect(options: Options, signer: Signer) -> Result<Self, Error> {
        let Options { adjudicator, consensus_app, payment_app, .. } = options;
        if options.max_fee_per_gas.is_some_and(Amount::is_zero) {
            return Err(Error::NoFee);
        }
        let provider = Provider::over(&options.url, options.transport, options.timeout)?;
        let provider = provider.or(&options.more_urls)?;
        let chain_id = provider.agree_on_chain().await?;
        Contract::Adjudicator.check(&provider, chain_id, adjudicator).await?;
        Contract::ConsensusApp.check(&provider, chain_id, consensus_app).await?;
        let (payment_app, takes_claims) = match payment_app {
            // go-nitro's dialect has no payment app.
            Address::ZERO => (payment_app, false),
            _ => code::payment_app(&provider, chain_id, payment_app).await?,
        };
        let mut tokens = Vec::<Token>::new();
        for address in options.tokens {
            if tokens.iter().all(|known| known.address != address) {
                tokens.push(token::admit(&provider, adjudicator, address).await?);
            }
        }
        let mut domains = Vec::new();
        for token in &tokens {
            domains.extend(token::domain(&provider, adjudicator, token.address).await?);
        }
        let own = options.own_key.filter(|own| own.address() != signer.address());
        let context = Context {
            provider,
            own: own.map(|own| Account::new(own, chain_id)),
            tokens: tokens.iter().map(|token| token.address).collect(),
            domains,
            book: Book::default(),
            collections: Collections::default(),
            accepting: Default::default(),
            account: Account::new(signer, chain_id),
            network: Network { chain_id, adjudicator, consensus_app, payment_app, takes_claims },
            finality: options.confirmations.map_or(chains::of(chain_id).finality, Finality::Depth),
            poll: options.poll,
            pricing: Pricing::new(chain_id, options.max_fee_per_gas),
            health: watch::Sender::default(),
        };
        Ok(Self { context: Arc::new(context), tokens })
    }

    pub fn network(&self) -> Network {
        self.context.network
    }

    pub fn wallet(&self) -> Arc<dyn Wallet> {
        self.context.clone()
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.context.health.subscribe()
    }

    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    /// Whether a call to the adjudicator from inside another contract can be read from a trace.
    pub async fn has_traces(&self) -> bool {
        reader::has_traces(&self.context.provider).await
    }

    /// Ends when the engine stops, and only then. The journal must have passed [`check_journal`].
    pub async fn run(self, port: ChainPort) {
        driver::run(&self.context, port).await;
    }
}
