//! Every setting of a node: its name, its help, and what it does to a builder.

use std::net::{SocketAddr, ToSocketAddrs};

use Takes::{Amounts, Many, One, Switch, Urls};
use Unset::{Builtin, Nothing};
use clap::builder::{BoolishValueParser, TypedValueParser};

use crate::{
    cli::{logs::Format, prelude::*},
    units::parts,
};

pub(super) const DATA_DIR: &str = "data-dir";
pub(super) const PASSPHRASE_FILE: &str = "key-passphrase-file";
pub(super) const LOG_FORMAT: &str = "log-format";
pub(super) const TLS_CERT: &str = "tls-cert";
pub(super) const TLS_KEY: &str = "tls-key";
pub(super) const LISTEN: &str = "listen";
pub(super) const NO_LISTEN: &str = "no-listen";
pub(super) const WALLET: &str = "wallet";
/// The group of settings that only `nitro guardian` takes.
pub(super) const GUARDING_GROUP: &str = "Guarding";
const NEVER: &str = "never";

pub(super) struct Setting {
    pub(super) name: &'static str,
    pub(super) takes: Takes,
    pub(super) help: &'static str,
    pub(super) default: Unset,
    pub(super) apply: Apply,
}

#[derive(Clone, Copy)]
pub(super) enum Takes {
    One(&'static str),
    Many(&'static str),
    /// Many amounts, in which a comma between digits is a mistake and no separator.
    Amounts,
    /// Many URLs, in which a comma separates only if a scheme follows it.
    Urls,
    Switch,
}

/// What holds when a setting is not given.
pub(super) enum Unset {
    Nothing,
    Apply(&'static str),
    /// The builder's own default, which the help shows.
    Builtin(fn(&Builder) -> String),
}

type Apply = fn(Builder, &str) -> Result<Builder, String>;

/// Lists settings as `name: takes, default => apply;`. The doc comment is the setting's help.
macro_rules! settings {
    ($(#[doc = $help:literal] $name:tt: $takes:expr, $default:expr => $apply:expr;)*) => {&[$(
        Setting {
            name: $name,
            takes: $takes,
            help: $help.trim_ascii(),
            default: $default,
            apply: $apply,
        },
    )*]};
}

/// Under the headings of the help.
pub(super) const GROUPS: [(&str, &[Setting]); 7] = [
    ("Node", NODE),
    ("Chain", CHAIN),
    ("Peers", PEERS),
    ("Time", TIME),
    ("Fees", FEES),
    ("Limits", LIMITS),
    (GUARDING_GROUP, GUARDING),
];

const NODE: &[Setting] = settings! {
    // It is read first, to make the builder.
    /// Holds the node's key, token and store
    DATA_DIR: One("DIR"), Builtin(|_| "~/.nitro".into()) => |b, _| Ok(b);
    // It is read as a path, like the data directory.
    /// Holds the passphrase of the node's keystore, on its first line
    PASSPHRASE_FILE: One("FILE"), Nothing => |b, _| Ok(b);
    // Logs start before there is a builder.
    /// text, or json for one object a line
    LOG_FORMAT: One("FORMAT"), Builtin(|_| "text".into())
        => |b, text| parse::<Format>(text).map(|_| b);
    /// Keep the store in PostgreSQL, at this postgres:// URL
    "store": One("URL"), Nothing => |b, text| Ok(b.store(text));
    /// Wait while another node has the PostgreSQL store, and take over when it dies
    "standby": Switch, Nothing => |b, text| Ok(b.standby(switch(text)?));
    /// Only pay, so that the node may be offline for any time; commands start it when they need it
    WALLET: Switch, Nothing => |b, text| Ok(b.wallet(switch(text)?));
    /// Stop after this long without an RPC connection, once no deposit or dispute is under way
    "stop-when-idle": One("DURATION"), Builtin(|_| "never, or 2m if a command started the node".into())
        => |mut b, text| duration_or_never(text).map(|it| b.stop_when_idle = it).map(|()| b);
    /// Where to serve JSON-RPC and /health; port 0 takes a free one
    "rpc-addr": One("HOST:PORT"), Unset::Apply("127.0.0.1:4005")
        => |b, text| Ok(b.rpc_addr(socket_addr(text)?));
    // These two are read as paths, like the data directory.
    /// Serve RPC over TLS, with this certificate chain in PEM
    TLS_CERT: One("FILE"), Nothing => |b, _| Ok(b);
    /// The certificate's private key, in PEM
    TLS_KEY: One("FILE"), Nothing => |b, _| Ok(b);
    /// A name by which clients reach the RPC port; addresses and localhost always work
    "allow-host": Many("NAME"), Nothing => |b, text| Ok(b.allow_host(text));
    /// A web origin whose pages may call, like https://shop.example
    "allow-origin": Many("ORIGIN"), Nothing => |b, text| Ok(b.allow_origin(text));
    /// Also serve go-nitro's API at /api/v1, to any program on this machine
    "go-nitro-rpc": Switch, Nothing => |b, text| Ok(b.go_nitro_rpc(switch(text)?));
    /// native, or go-nitro to have peers that run it; a data directory keeps its first
    "dialect": One("NAME"), Builtin(|b| b.dialect.to_string())
        => |b, text| Ok(b.dialect(parse(text)?));
};

const CHAIN: &[Setting] = settings! {
    /// A chain provider: ws://, wss://, http:// or https://. The first that works is used
    "chain-url": Urls, Nothing => |b, text| Ok(b.chain_url(text));
    /// The NitroAdjudicator contract, which holds the deposits
    "adjudicator": One("ADDRESS"), Nothing => |b, text| Ok(b.adjudicator(parse(text)?));
    /// The ConsensusApp contract, which rules ledgers
    "consensus-app": One("ADDRESS"), Nothing => |b, text| Ok(b.consensus_app(parse(text)?));
    /// The PaymentApp contract, which rules payment channels
    "payment-app": One("ADDRESS"), Nothing => |b, text| Ok(b.payment_app(parse(text)?));
    /// How deep a transaction must be before it counts
    "confirmations": One("BLOCKS"),
        Builtin(|_| "until the chain calls its block safe or finalized".into())
        => |b, text| Ok(b.confirmations(count(text)?));
    /// The most to pay for a unit of gas, in place of a limit that follows what is at stake
    "max-fee-per-gas": One("AMOUNT"), Nothing
        => |b, text| Ok(b.max_fee_per_gas(Units::default().amount(&text.parse()?, Address::ZERO)?));
    /// An ERC-20 token that ledgers and channels may hold
    "allow-token": Many("ADDRESS"), Nothing => |b, text| Ok(b.allow_token(parse(text)?));
    /// What one of the chain's coins costs in a token, like 3000usdc, to weigh that token against gas
    "coin-price": Amounts, Builtin(|_| "a low price in dollar stablecoins on listed chains".into())
        => |mut b, text| text.parse().map(|price| b.coin_price.push(price)).map(|()| b);
    /// Go to the chain even for an amount that is smaller than the gas
    "claim-dust": Switch, Nothing => |b, text| Ok(b.claim_dust(switch(text)?));
};

const PEERS: &[Setting] = settings! {
    /// Where to accept peers; port 0 takes a free one
    LISTEN: Many("MULTIADDR"), Unset::Apply("/ip4/127.0.0.1/tcp/3005")
        => |b, text| Ok(b.listen(text));
    // It takes `listen` out before anything is applied.
    /// Accept no connections, only make them
    NO_LISTEN: Switch, Nothing => |b, text| switch(text).map(|_| b);
    /// An address to give to peers, in place of those listened on
    "announce": Many("MULTIADDR"), Nothing => |b, text| Ok(b.announce(text));
    /// A node to stay connected to, as its `nitro info` shows it
    "peer": Many("MULTIADDR"), Nothing => |b, text| Ok(b.peer(text));
    /// A peer that holds this node's messages while it cannot be reached
    "mediator": One("MULTIADDR"), Nothing => |b, text| Ok(b.mediator(text));
    /// Hold messages for the nodes that name this one as their mediator
    "serve-mailbox": Switch, Nothing => |b, text| Ok(b.serve_mailbox(switch(text)?));
    /// A `nitro guardian` that defends this node's channels, and keeps its store
    "guardian": Many("MULTIADDR"), Nothing => |b, text| Ok(b.guardian(text));
};

const TIME: &[Setting] = settings! {
    /// The time to answer a challenge on chain, in the channels that this node proposes
    "challenge-duration": One("DURATION"), Builtin(|b| shown(b.engine.challenge_duration))
        => |b, text| Ok(b.challenge_duration(duration(text)?));
    /// The shortest to accept; a node that is offline for longer can lose money
    "min-challenge-duration": One("DURATION"), Builtin(|_| "the challenge-duration".into())
        => |b, text| Ok(b.min_challenge_duration(duration(text)?));
    /// The longest to accept; leaving a channel alone takes that long
    "max-challenge-duration": One("DURATION"), Builtin(|b| shown(b.engine.max_challenge_duration))
        => |b, text| Ok(b.max_challenge_duration(duration(text)?));
    /// How long an open or a close waits before it fails or goes to the chain
    "objective-timeout": One("DURATION"), Builtin(|b| shown(b.engine.objective_timeout))
        => |b, text| Ok(b.objective_timeout(duration(text)?));
    /// How long the chain may go unread before the node takes on no new risk
    "blind-after": One("DURATION"), Builtin(|b| shown(b.engine.blind_after))
        => |b, text| Ok(b.blind_after(duration(text)?));
    /// As a hub, ask to close payment channels that have been open for this long
    "close-idle-after": One("DURATION"), Builtin(|_| NEVER.into())
        => |b, text| Ok(b.close_idle_after(duration(text)?));
    /// As a payee, cash out a channel that is used up, or unused for this long; or never
    "cash-out-idle-after": One("DURATION"),
        Builtin(|b| b.engine.cash_out_idle_after.map_or(NEVER.into(), shown))
        => |b, text| Ok(b.cash_out_idle_after(duration_or_never(text)?));
    /// How long a peer may stay away before a close that no caller asked for goes to the chain
    "wait-for-absent": One("DURATION"), Builtin(|b| shown(b.engine.wait_for_absent))
        => |b, text| Ok(b.wait_for_absent(duration(text)?));
};

const FEES: &[Setting] = settings! {
    /// As a hub, what to charge for each payment channel, like 1000gwei or 0.01usdc
    "channel-fee": Amounts, Builtin(|_| "0".into())
        => |mut b, text| text.parse().map(|fee| b.channel_fee.push(fee)).map(|()| b);
    /// And this many millionths of the channel's size; 10000 is 1%
    "channel-fee-ppm": One("PARTS"), Builtin(|b| b.engine.channel_fee_ppm.to_string())
        => |b, text| Ok(b.channel_fee_ppm(parts(text)?));
    /// What to charge for a deposit that a peer asks for, in millionths of it
    "capacity-fee-ppm": One("PARTS"), Builtin(|b| b.engine.capacity_fee_ppm.to_string())
        => |b, text| Ok(b.capacity_fee_ppm(parts(text)?));
};

const LIMITS: &[Setting] = settings! {
    /// The most to deposit into the ledgers that one peer proposes, like 1eth or 500usdc
    "max-deposit": Amounts, Builtin(|_| "0".into())
        => |mut b, text| text.parse().map(|limit| b.max_deposit.push(limit)).map(|()| b);
    /// The most to deposit for all peers together
    "max-total-deposit": Amounts, Builtin(|_| "10 times max-deposit".into())
        => |mut b, text| text.parse().map(|limit| b.max_total_deposit.push(limit)).map(|()| b);
    /// As a hub, take back what it has lent in a ledger that is unused for this long, or never
    "free-idle-after": One("DURATION"),
        Builtin(|b| b.engine.free_idle_after.map_or("never".into(), shown))
        => |b, text| Ok(b.free_idle_after(duration_or_never(text)?));
    /// The most of this node's funds that the channels from one peer may lock
    "max-locked": Amounts, Builtin(|_| "no limit".into())
        => |mut b, text| text.parse().map(|limit| b.max_locked.push(limit)).map(|()| b);
    /// Payment channels that one ledger funds, 256 at most
    "max-guarantees": One("COUNT"), Builtin(|b| b.engine.max_guarantees.to_string())
        => |b, text| Ok(b.max_guarantees(count(text)?));
    /// Live ledgers with one peer
    "max-ledgers-per-peer": One("COUNT"), Builtin(|b| b.engine.max_ledgers_per_peer.to_string())
        => |b, text| Ok(b.max_ledgers_per_peer(count(text)?));
    /// Channels that one peer has proposed and that are not yet open
    "max-objectives-per-peer": One("COUNT"),
        Builtin(|b| b.engine.max_objectives_per_peer.to_string())
        => |b, text| Ok(b.max_objectives_per_peer(count(text)?));
    /// Early messages kept for one peer
    "max-parked-per-peer": One("COUNT"), Builtin(|b| b.engine.max_parked_per_peer.to_string())
        => |b, text| Ok(b.max_parked_per_peer(count(text)?));
    /// RPC connections open at once
    "max-connections": One("COUNT"), Builtin(|b| b.max_connections.to_string())
        => |b, text| Ok(b.max_connections(count(text)?));
    /// Prune ended channels and old events after this long
    "retention": One("DURATION"), Nothing => |b, text| Ok(b.retention(duration(text)?));
    /// Events kept for subscribers who resume
    "retained-events": One("COUNT"), Builtin(|b| b.engine.retained_events.to_string())
        => |b, text| Ok(b.retained_events(count(text)?));
    /// Idempotency keys that one caller may use in a day
    "retained-idempotency-keys": One("COUNT"),
        Builtin(|b| b.engine.retained_idempotency_keys.to_string())
        => |b, text| Ok(b.retained_idempotency_keys(count(text)?));
};

const GUARDING: &[Setting] = settings! {
    /// A node whose channels to defend
    "guard": Many("ADDRESS"), Nothing
        => |mut b, text| parse(text).map(|node| b.guarding.wards.push(node)).map(|()| b);
    /// The most space for the encrypted copy of one node's store
    "max-store-per-node": One("MIB"), Builtin(|b| (b.guarding.limits.store_bytes >> 20).to_string())
        => |mut b, text| count(text).map(|mib: u64| b.guarding.limits.store_bytes = mib.saturating_mul(1 << 20)).map(|()| b);
    /// The most memory for the newest states of one node's channels
    "max-space-per-node": One("KIB"), Builtin(|b| (b.guarding.limits.bytes >> 10).to_string())
        => |mut b, text| count(text).map(|kib: u64| b.guarding.limits.bytes = kib << 10).map(|()| b);
    /// The most gas to use for one node in a day
    "max-gas-per-node": One("GAS"), Builtin(|b| b.guarding.limits.daily_gas.to_string())
        => |mut b, text| count(text).map(|gas| b.guarding.limits.daily_gas = gas).map(|()| b);
};

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn count<T: TryFrom<u32>>(text: &str) -> Result<T, String> {
    let count = text.replace('_', "").parse::<u32>().ok().and_then(|n| n.try_into().ok());
    count.ok_or_else(|| format!("it takes a whole number from 0 to {}", u32::MAX))
}

fn duration(text: &str) -> Result<Duration, String> {
    text.parse::<Seconds>().map(Duration::from)
}

fn duration_or_never(text: &str) -> Result<Option<Duration>, String> {
    if text.trim().eq_ignore_ascii_case(NEVER) {
        return Ok(None);
    }
    duration(text).map(Some).map_err(|fault| format!("{fault}, or never"))
}

fn shown(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

pub(super) fn switch(text: &str) -> Result<bool, String> {
    let read = BoolishValueParser::new().parse_ref(&clap::Command::default(), None, text.as_ref());
    read.map_err(|_| "it takes true or false".into())
}

fn socket_addr(text: &str) -> Result<SocketAddr, String> {
    // Of `localhost`, clients expect the IPv4 address.
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "it takes a host and a port, like 127.0.0.1:4005".into())
}
