//! The settings of a node, and the checks on them that need no network. Apart from reading the keys
//! in the data directory it does no I/O; `start` turns a builder into a running node.

use std::{fmt, net::SocketAddr, path::PathBuf, time::Duration};

use nitro_chain::sim::SharedChain;
use nitro_engine::Config;
use nitro_protocols::{Dialect, Network, Signer};
use zeroize::Zeroizing;

use crate::{
    Error,
    api::{Address, Amount, Token},
    challenge::Challenge,
    data_dir::{DataDir, Passphrase, Secret},
    guarding,
    units::Quantity,
};

/// Settings for a [`Node`](crate::Node). Each method matches the `nitro run` option of that name.
///
/// Only the chain's URL is required, if the contracts are at their known addresses. Unlike
/// `nitro run`, a builder listens nowhere and serves no RPC unless it is told to.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) data_dir: DataDir,
    pub(crate) key: Option<Zeroizing<String>>,
    pub(crate) passphrase: Passphrase,
    /// The key once it has been read, so that a keystore is opened only once.
    unlocked: Option<Secret<Signer>>,
    pub(crate) gas_key: Option<Zeroizing<String>>,
    pub(crate) dialect: Dialect,
    pub(crate) store: Option<Zeroizing<String>>,
    pub(crate) standby: bool,
    /// Only `nitro run` reads it.
    pub(crate) stop_when_idle: Option<Duration>,
    pub(crate) chain: ChainSettings,
    pub(crate) rpc_addr: Option<SocketAddr>,
    pub(crate) tls_cert: Option<PathBuf>,
    pub(crate) tls_key: Option<PathBuf>,
    pub(crate) go_nitro_rpc: bool,
    pub(crate) hosts: Vec<String>,
    pub(crate) origins: Vec<String>,
    pub(crate) max_connections: u32,
    pub(crate) listen: Vec<String>,
    pub(crate) announce: Vec<String>,
    pub(crate) peers: Vec<String>,
    pub(crate) mediator: Option<String>,
    pub(crate) guarding: guarding::Settings,
    pub(crate) challenge: Challenge,
    pub(crate) max_deposit: Vec<Quantity>,
    pub(crate) max_total_deposit: Vec<Quantity>,
    pub(crate) channel_fee: Vec<Quantity>,
    pub(crate) max_locked: Vec<Quantity>,
    pub(crate) coin_price: Vec<Quantity>,
    /// The engine's own settings. `start` adds those that depend on the chain or on the fields
    /// above, such as the network, the peers and the limits for each asset.
    pub(crate) engine: Config,
}

#[derive(Clone, Default)]
pub(crate) struct ChainSettings {
    /// A simulated chain and its tokens, for `demo` and `devnet`. If set, no provider is used.
    pub(crate) sim: Option<(SharedChain, Vec<Token>)>,
    pub(crate) urls: Vec<String>,
    pub(crate) adjudicator: Option<Address>,
    pub(crate) consensus_app: Option<Address>,
    pub(crate) payment_app: Option<Address>,
    pub(crate) confirmations: Option<u64>,
    pub(crate) max_fee_per_gas: Option<Amount>,
    /// The node's own key, once it has been read.
    pub(crate) own_key: Option<Signer>,
}

/// Defines public setters, each as `name(parameters) => statement;`. The first argument is the name
/// by which the statements refer to the builder.
macro_rules! setters {
    ($b:ident; $($(#[$doc:meta])* $name:ident($($arg:ident: $type:ty),*) => $set:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $($arg: $type),*) -> Self {
            let mut $b = self;
            $set;
            $b
        }
    )*};
}

impl Builder {
    /// A node whose key, token and store are in `data_dir`. What is missing there is created.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        let zero = Address::ZERO;
        let unknown = Network {
            chain_id: 0,
            adjudicator: zero,
            consensus_app: zero,
            payment_app: zero,
            takes_claims: false,
        };
        Self {
            data_dir: DataDir::new(data_dir),
            key: None,
            passphrase: Passphrase::default(),
            unlocked: None,
            gas_key: None,
            dialect: Dialect::Native,
            store: None,
            standby: false,
            stop_when_idle: None,
            chain: ChainSettings::default(),
            rpc_addr: None,
            tls_cert: None,
            tls_key: None,
            go_nitro_rpc: false,
            hosts: Vec::new(),
            origins: Vec::new(),
            max_connections: 1000,
            listen: Vec::new(),
            announce: Vec::new(),
            peers: Vec::new(),
            mediator: None,
            guarding: guarding::Settings::default(),
            challenge: Challenge::default(),
            max_deposit: Vec::new(),
            max_total_deposit: Vec::new(),
            channel_fee: Vec::new(),
            max_locked: Vec::new(),
            coin_price: Vec::new(),
            engine: Config::new(unknown),
        }
    }

    setters! { b;
        /// The private key in hex, in place of the key file.
        key(hex: &str) => b.key = Some(Zeroizing::new(hex.to_owned()));
        /// The passphrase of the keystores in the data directory. A new key is encrypted with it.
        key_passphrase(text: &str) => b.passphrase.given = Some(Zeroizing::new(text.to_owned()));
        /// The key in hex that pays gas and deposits, in place of the gas key file. With neither,
        /// the node's own key pays. Payouts always go to the node's own.
        gas_key(hex: &str) => b.gas_key = Some(Zeroizing::new(hex.to_owned()));
        /// The peer protocol and outcome layout. A data directory keeps the one that it began with.
        dialect(dialect: Dialect) => b.dialect = dialect;
        /// A `postgres://` URL at which to keep the store, in place of the data directory.
        store(url: &str) => b.store = Some(Zeroizing::new(url.to_owned()));
        /// Whether to wait while another node has the PostgreSQL store, and take over from it.
        standby(wait: bool) => b.standby = wait;
        /// Whether to only pay. Such a node refuses the channels that peers propose, and may be
        /// offline for any time.
        wallet(only_pays: bool) => b.engine.is_wallet = only_pays;
        /// Adds a provider, over `ws`, `wss`, `http` or `https`. The first that works is used.
        chain_url(url: impl Into<String>) => b.chain.urls.push(url.into());
        /// The address of the `NitroAdjudicator`.
        adjudicator(address: Address) => b.chain.adjudicator = Some(address);
        /// The address of the `ConsensusApp`.
        consensus_app(address: Address) => b.chain.consensus_app = Some(address);
        /// The address of the `PaymentApp`.
        payment_app(address: Address) => b.chain.payment_app = Some(address);
        /// How deep a transaction must be before it counts, in place of the chain's own finality.
        /// 0 and 1 both mean in a block.
        confirmations(blocks: u64) => b.chain.confirmations = Some(blocks);
        /// The most to pay for one unit of gas, in wei.
        max_fee_per_gas(wei: Amount) => b.chain.max_fee_per_gas = Some(wei);
        /// Adds an ERC-20 token that ledgers and channels may hold.
        allow_token(token: Address) => b.engine.tokens.push(token);
        /// What one of the chain's coins costs in the smallest unit of `token`. The node weighs
        /// amounts of the token against gas by it.
        coin_price(token: Address, amount: Amount) => b.coin_price.push(Quantity::of(token, amount));
        /// Whether to go to the chain even for an amount that is smaller than the gas.
        claim_dust(claim: bool) => b.engine.claims_dust = claim;
        /// Opens channels under the first payment app, so that tests can have old channels.
        #[doc(hidden)]
        allow_first_app() => b.engine.allows_first_app = true;

        /// Serves JSON-RPC at this address. Port 0 takes a free one.
        rpc_addr(addr: SocketAddr) => b.rpc_addr = Some(addr);
        /// The PEM file of the certificate chain with which to serve RPC over TLS.
        tls_cert(path: impl Into<PathBuf>) => b.tls_cert = Some(path.into());
        /// The PEM file of that certificate's private key.
        tls_key(path: impl Into<PathBuf>) => b.tls_key = Some(path.into());
        /// Whether to serve go-nitro's API too, which any program on this machine may then use.
        go_nitro_rpc(serve: bool) => b.go_nitro_rpc = serve;
        /// Adds a name by which clients reach the RPC port. Addresses and `localhost` always work.
        allow_host(name: impl Into<String>) => b.hosts.push(name.into());
        /// Adds a web origin, like `https://shop.example`, whose pages may call with a token.
        allow_origin(origin: impl Into<String>) => b.origins.push(origin.into());
        /// How many RPC connections may be open at once.
        max_connections(count: u32) => b.max_connections = count;

        /// Adds a multiaddr at which to accept peers. Port 0 takes a free one.
        listen(multiaddr: impl Into<String>) => b.listen.push(multiaddr.into());
        /// Adds a multiaddr to give to peers, in place of those listened on.
        announce(multiaddr: impl Into<String>) => b.announce.push(multiaddr.into());
        /// Adds a node to stay connected to. The multiaddr ends in `/p2p/` and its peer id.
        peer(multiaddr: impl Into<String>) => b.peers.push(multiaddr.into());
        /// The peer that holds this node's messages while it cannot be reached.
        mediator(multiaddr: impl Into<String>) => b.mediator = Some(multiaddr.into());
        /// Adds a guardian, which defends this node's channels and keeps a copy of its store.
        guardian(multiaddr: impl Into<String>) => b.guarding.guardians.push(multiaddr.into());
        /// Whether to hold messages for the nodes that name this one as their mediator.
        serve_mailbox(serve: bool) => b.engine.serve_mailbox = serve;

        /// The challenge duration to propose when a call names none.
        challenge_duration(duration: Duration) => b.challenge.proposed = Some(duration);
        /// The shortest challenge duration to accept. By default, the one that the node proposes.
        min_challenge_duration(duration: Duration) => b.challenge.min = Some(duration);
        /// The longest challenge duration to accept.
        max_challenge_duration(duration: Duration) => b.challenge.max = Some(duration);
        /// How long an objective waits before it fails or goes to the chain.
        objective_timeout(duration: Duration) => b.engine.objective_timeout = duration;
        /// How long the chain may go unread before the node takes on no new risk.
        blind_after(duration: Duration) => b.engine.blind_after = duration;
        /// As an intermediary, asks to close payment channels that have been open for this long.
        close_idle_after(duration: Duration) => b.engine.close_idle_after = Some(duration);
        /// As a payee, cashes out a channel that is used up, or unused for this long. With `None`,
        /// only when its room is needed.
        cash_out_idle_after(duration: impl Into<Option<Duration>>)
            => b.engine.cash_out_idle_after = duration.into();
        /// How long a peer may stay away before a close that no caller asked for goes to the chain.
        wait_for_absent(duration: Duration) => b.engine.wait_for_absent = duration;

        /// As a hub, takes back what it has lent in a ledger that has not been used for this long.
        /// 30 days by default, and with None never.
        free_idle_after(duration: Option<Duration>) => b.engine.free_idle_after = duration;
        /// The most of `asset` to deposit into the ledgers that one peer proposes. Zero by default.
        max_deposit(asset: Address, amount: Amount)
            => b.max_deposit.push(Quantity::of(asset, amount));
        /// The most of `asset` to deposit for all peers together. By default, 10 × `max_deposit`.
        max_total_deposit(asset: Address, amount: Amount)
            => b.max_total_deposit.push(Quantity::of(asset, amount));
        /// What to charge as a hub for each payment channel in `asset`.
        channel_fee(asset: Address, amount: Amount)
            => b.channel_fee.push(Quantity::of(asset, amount));
        /// And this many millionths of the channel's size.
        channel_fee_ppm(parts: u32) => b.engine.channel_fee_ppm = parts;
        /// What to charge for a deposit that a peer asks for, in millionths of it.
        capacity_fee_ppm(parts: u32) => b.engine.capacity_fee_ppm = parts;
        /// The most of this node's `asset` that the channels from one peer may lock.
        max_locked(asset: Address, amount: Amount)
            => b.max_locked.push(Quantity::of(asset, amount));
        /// How many payment channels one ledger may fund, 256 at most.
        max_guarantees(count: usize) => b.engine.max_guarantees = count;
        /// How many live ledgers to have with one peer.
        max_ledgers_per_peer(count: usize) => b.engine.max_ledgers_per_peer = count;
        /// How many channels proposed by one peer may be opening at once.
        max_objectives_per_peer(count: usize) => b.engine.max_objectives_per_peer = count;
        /// How many early messages to keep for one peer.
        max_parked_per_peer(count: usize) => b.engine.max_parked_per_peer = count;
        /// How many events to keep for subscribers who resume.
        retained_events(count: u64) => b.engine.retained_events = count;
        /// How long an ended channel stays listed. For ever by default.
        retention(duration: Duration) => b.engine.retention = Some(duration);
        /// How many idempotency keys one caller may use in a day.
        retained_idempotency_keys(count: u64) => b.engine.retained_idempotency_keys = count;
    }

    /// Reads and decrypts both keys, and keeps them, so that the passphrase is asked for once.
    pub(crate) fn unlock(mut self) -> Result<Self, Error> {
        let keystore = self.data_dir.keystore_file();
        if self.key.is_none() && keystore.exists() {
            // Keep the passphrase, since the gas key may need it too.
            self.passphrase.given = Some(self.passphrase.of(&keystore)?);
        }
        let key = self.signer()?;
        self.gas_key =
            self.gas_signer()?.map(|key| const_hex::encode(key.secret().as_slice()).into());
        self.chain.own_key = Some(key.value.clone());
        self.unlocked = Some(key);
        Ok(self)
    }

    pub(crate) fn signer(&self) -> Result<Secret<Signer>, Error> {
        let given = self.key.as_ref().map(|key| key.as_str());
        self.unlocked.clone().map_or_else(|| self.data_dir.unlock(given, &self.passphrase), Ok)
    }

    /// The node's address, unless it has no key yet.
    pub(crate) fn address(&self) -> Result<Option<Address>, Error> {
        match self.key {
            Some(_) => Ok(Some(self.signer()?.value.address())),
            None => self.data_dir.address(&self.passphrase),
        }
    }

    /// The key that pays gas and deposits, if it is not the node's own.
    pub(crate) fn gas_signer(&self) -> Result<Option<Signer>, Error> {
        self.data_dir.gas_key(self.gas_key.as_ref().map(|key| key.as_str()), &self.passphrase)
    }

    /// The address of the separate gas key, if there is one. A keystore that names its address is
    /// not decrypted.
    pub(crate) fn gas_address(&self) -> Result<Option<Address>, Error> {
        let saved = if self.gas_key.is_none() { self.data_dir.saved_gas_key()? } else { None };
        match saved.and_then(|key| key.address()) {
            Some(address) => Ok(Some(address)),
            None => Ok(self.gas_signer()?.map(|key| key.address())),
        }
    }

    /// Refuses what can be seen to be wrong without the disk or the network.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.challenge.check()?;
        if self.tls_cert.is_some() != self.tls_key.is_some() {
            return Err(Error::Config(
                "tls-cert and tls-key go together: give both or neither".into(),
            ));
        }
        let engine = &self.engine;
        let never_zero = [
            ("objective-timeout", engine.objective_timeout.is_zero()),
            ("blind-after", engine.blind_after.is_zero()),
            ("close-idle-after", engine.close_idle_after == Some(Duration::ZERO)),
            ("cash-out-idle-after", engine.cash_out_idle_after == Some(Duration::ZERO)),
            ("stop-when-idle", self.stop_when_idle == Some(Duration::ZERO)),
            ("wait-for-absent", engine.wait_for_absent.is_zero()),
            ("coin-price", self.coin_price.iter().any(Quantity::is_zero)),
            ("free-idle-after", engine.free_idle_after == Some(Duration::ZERO)),
            ("max-fee-per-gas", self.chain.max_fee_per_gas == Some(Amount::ZERO)),
            ("max-connections", self.max_connections == 0),
            ("max-parked-per-peer", engine.max_parked_per_peer == 0),
            ("retained-events", engine.retained_events == 0),
            ("retained-idempotency-keys", engine.retained_idempotency_keys == 0),
        ];
        if let Some((name, _)) = never_zero.iter().find(|(_, is_zero)| *is_zero) {
            return Err(Error::Config(format!("{name} must be more than zero")));
        }
        let fees = [
            ("channel-fee-ppm", engine.channel_fee_ppm),
            ("capacity-fee-ppm", engine.capacity_fee_ppm),
        ];
        if let Some((name, _)) = fees.iter().find(|(_, parts)| *parts > 1_000_000) {
            return Err(Error::Config(format!("{name} must be at most 1000000, which is 100%")));
        }
        if !(1..=256).contains(&engine.max_guarantees) {
            return Err(Error::Config(
                "max-guarantees must be from 1 to 256: a fuller ledger cannot be settled on chain"
                    .into(),
            ));
        }
        Ok(())
    }
}

/// Shows neither the key nor the provider's URL, which may hold credentials.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("data_dir", &self.data_dir.path()).finish_non_exhaustive()
    }
}
