//! The engine's settings and their defaults. They do not change while it runs.

use crate::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);

/// What the engine is told once, at the start.
#[derive(Debug, Clone)]
pub struct Config {
    pub network: Network,
    /// The challenge duration that we propose when the caller names none.
    pub challenge_duration: Duration,
    /// The node must answer a challenge within this time, so by default it is its own duration.
    pub min_challenge_duration: Duration,
    pub max_challenge_duration: Duration,
    /// How long an objective waits before it fails or goes to the chain.
    pub objective_timeout: Duration,
    /// How long the chain may go unread before the node takes on no new risk.
    pub blind_after: Duration,
    /// As an intermediary, ask to close payment channels that have been open for this long.
    pub close_idle_after: Option<Duration>,
    /// As a payee, cash out a payment channel that has not been used for this long, or that is used
    /// up. With None, only when its room is needed.
    pub cash_out_idle_after: Option<Duration>,
    /// As a hub, take back what was lent in a ledger that has not been used for this long.
    pub free_idle_after: Option<Duration>,
    /// How long a peer may stay away before a close that none of our callers awaits goes on chain.
    pub wait_for_absent: Duration,
    /// By token, how many of its smallest units buy one of the chain's coins. It tells whether an
    /// amount of the token is worth the gas.
    pub coin_prices: BTreeMap<Address, Amount>,
    /// The same, as high as it may really be. It tells whether an x402 sale is worth its gas. Zero
    /// makes gas free.
    pub highest_coin_prices: BTreeMap<Address, Amount>,
    /// Go to the chain for any amount, even one that is smaller than the gas.
    pub claims_dust: bool,
    /// Open channels under the first payment app, so that tests can have old channels.
    #[doc(hidden)]
    pub allows_first_app: bool,
    /// The ERC-20 tokens allowed besides the native asset.
    pub tokens: Vec<Address>,
    /// How messages write those tokens' amounts.
    pub symbols: nitro_protocols::Symbols,
    /// By asset, the most that we lend to one peer, in all its live ledgers. Zero for an
    /// asset that is missing.
    pub max_deposit: BTreeMap<Address, Amount>,
    /// By asset, the most that we deposit for all peers together. For an asset that is missing, the
    /// peers that have no `max_deposit` of their own share ten times the configured one.
    pub max_total_deposit: BTreeMap<Address, Amount>,
    /// By asset, what we charge as a hub for each payment channel.
    pub channel_fee: BTreeMap<Address, Amount>,
    /// Added to `channel_fee`: this many millionths of the channel's size.
    pub channel_fee_ppm: u32,
    /// What we charge for a deposit that a peer asks for, in millionths of it.
    pub capacity_fee_ppm: u32,
    /// By asset, the most of our funds that the channels from one peer may lock. No limit for an
    /// asset that is missing.
    pub max_locked: BTreeMap<Address, Amount>,
    /// The most guarantees in one ledger, up to 256. The gas to exit without the peer grows with
    /// the square of their number.
    pub max_guarantees: usize,
    pub max_ledgers_per_peer: usize,
    /// Channels that one peer has proposed and that are not yet open.
    pub max_objectives_per_peer: usize,
    pub max_parked_per_peer: usize,
    pub retained_events: u64,
    /// The most idempotency keys of one caller, and named charges or references of one payer, that
    /// are kept from the last day.
    pub retained_idempotency_keys: u64,
    /// How long an ended channel stays listed. For ever, if none.
    pub retention: Option<Duration>,
    /// Hold messages for the nodes that name this one as their mediator.
    pub serve_mailbox: bool,
    /// Only pay: refuse the channels that peers propose, so that the node may be offline for any time.
    pub is_wallet: bool,
    /// The node that holds our messages, and the multiaddr that reaches it.
    pub mediator: Option<(Address, String)>,
    /// Nodes to stay connected to, and the multiaddr that reaches each.
    pub peers: Vec<(Address, String)>,
    /// The guardians to keep up to date, and the multiaddr that reaches each.
    pub guardians: Vec<(Address, String)>,
}

impl Config {
    /// The defaults, which are safe on a public chain.
    pub fn new(network: Network) -> Self {
        Self {
            network,
            challenge_duration: 24 * HOUR,
            min_challenge_duration: 24 * HOUR,
            max_challenge_duration: 7 * 24 * HOUR,
            objective_timeout: HOUR,
            blind_after: Duration::from_secs(60),
            close_idle_after: None,
            cash_out_idle_after: Some(24 * HOUR),
            free_idle_after: Some(30 * 24 * HOUR),
            wait_for_absent: 7 * 24 * HOUR,
            coin_prices: BTreeMap::new(),
            highest_coin_prices: BTreeMap::new(),
            claims_dust: false,
            allows_first_app: false,
            tokens: Vec::new(),
            symbols: Default::default(),
            max_deposit: BTreeMap::new(),
            max_total_deposit: BTreeMap::new(),
            channel_fee: BTreeMap::new(),
            channel_fee_ppm: 0,
            capacity_fee_ppm: 0,
            max_locked: BTreeMap::new(),
            max_guarantees: 64,
            max_ledgers_per_peer: 256,
            max_objectives_per_peer: 1024,
            max_parked_per_peer: 256,
            retained_events: 50_000,
            retained_idempotency_keys: 1_000_000,
            retention: None,
            serve_mailbox: false,
            is_wallet: false,
            mediator: None,
            peers: Vec::new(),
            guardians: Vec::new(),
        }
    }

    /// The native asset and the allowed tokens.
    pub(crate) fn assets(&self) -> impl Iterator<Item = Address> {
        [Address::ZERO].into_iter().chain(self.tokens.iter().copied())
    }

    pub(crate) fn challenge_seconds(&self, given: Option<Seconds>) -> u64 {
        given.map_or(self.challenge_duration.as_secs(), |Seconds(given)| given)
    }
}

pub(crate) fn millis(duration: Duration) -> Millis {
    duration.as_millis().try_into().unwrap_or(Millis::MAX)
}
