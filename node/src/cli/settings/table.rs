//! Every setting of a node: its name, its help, and what it does to a builder.

use std::{fmt::Display, net::SocketAddr, net::ToSocketAddrs, str::FromStr, time::Duration};

use clap::builder::{BoolishValueParser, TypedValueParser};

use crate::{
    Builder,
    api::{Address, Seconds},
    cli::logs::Format,
    units::{Units, parts},
};

pub(super) const DATA_DIR: &str = "data-dir";
pub(super) const PASSPHRASE_FILE: &str = "key-passphrase-file";
pub(super) const LOG_FORMAT: &str = "log-format";
pub(super) const TLS_CERT: &str = "tls-cert";
pub(super) const TLS_KEY: &str = "tls-key";
pub(super) const LISTEN: &str = "listen";
pub(super) const NO_LISTEN: &str = "no-listen";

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

use Takes::{Amounts, Many, One, Switch, Urls};
use Unset::{Builtin, Nothing};

/// Under the headings of the help.
pub(super) const GROUPS: [(&str, &[Setting]); 6] = [
    ("Node", NODE),
    ("Chain", CHAIN),
    ("Peers", PEERS),
    ("Time", TIME),
    ("Fees", FEES),
    ("Limits", LIMITS),
];

const NODE: &[Setting] = &[
    Setting {
        name: DATA_DIR,
        takes: One("DIR"),
        help: "Holds the node's key, token and store",
        default: Builtin(|_| "~/.nitro".into()),
        // It is read first, to make the builder.
        apply: |b, _| Ok(b),
    },
    Setting {
        name: PASSPHRASE_FILE,
        takes: One("FILE"),
        help: "Holds the passphrase of the node's keystore, on its first line",
        default: Nothing,
        // It is read as a path, like the data directory.
        apply: |b, _| Ok(b),
    },
    Setting {
        name: LOG_FORMAT,
        takes: One("FORMAT"),
        help: "text, or json for one object a line",
        default: Builtin(|_| "text".into()),
        // Logs start before there is a builder.
        apply: |b, text| parse::<Format>(text).map(|_| b),
    },
    Setting {
        name: "store",
        takes: One("URL"),
        help: "Keep the store in PostgreSQL, at this postgres:// URL",
        default: Nothing,
        apply: |b, text| Ok(b.store(text)),
    },
    Setting {
        name: "standby",
        takes: Switch,
        help: "Wait while another node has the PostgreSQL store, and take over when it dies",
        default: Nothing,
        apply: |b, text| Ok(b.standby(switch(text)?)),
    },
    Setting {
        name: "rpc-addr",
        takes: One("HOST:PORT"),
        help: "Where to serve JSON-RPC and /health; port 0 takes a free one",
        default: Unset::Apply("127.0.0.1:4005"),
        apply: |b, text| Ok(b.rpc_addr(socket_addr(text)?)),
    },
    // These two are read as paths, like the data directory.
    Setting {
        name: TLS_CERT,
        takes: One("FILE"),
        help: "Serve RPC over TLS, with this certificate chain in PEM",
        default: Nothing,
        apply: |b, _| Ok(b),
    },
    Setting {
        name: TLS_KEY,
        takes: One("FILE"),
        help: "The certificate's private key, in PEM",
        default: Nothing,
        apply: |b, _| Ok(b),
    },
    Setting {
        name: "allow-host",
        takes: Many("NAME"),
        help: "A name by which clients reach the RPC port; addresses and localhost always work",
        default: Nothing,
        apply: |b, text| Ok(b.allow_host(text)),
    },
    Setting {
        name: "allow-origin",
        takes: Many("ORIGIN"),
        help: "A web origin whose pages may call, like https://shop.example",
        default: Nothing,
        apply: |b, text| Ok(b.allow_origin(text)),
    },
    Setting {
        name: "go-nitro-rpc",
        takes: Switch,
        help: "Also serve go-nitro's API at /api/v1, to any program on this machine",
        default: Nothing,
        apply: |b, text| Ok(b.go_nitro_rpc(switch(text)?)),
    },
    Setting {
        name: "dialect",
        takes: One("NAME"),
        help: "native, or go-nitro to have peers that run it; a data directory keeps its first",
        default: Builtin(|b| b.dialect.to_string()),
        apply: |b, text| Ok(b.dialect(parse(text)?)),
    },
];

const CHAIN: &[Setting] = &[
    Setting {
        name: "chain-url",
        takes: Urls,
        help: "A chain provider: ws://, wss://, http:// or https://. The first that works is used",
        default: Nothing,
        apply: |b, text| Ok(b.chain_url(text)),
    },
    Setting {
        name: "adjudicator",
        takes: One("ADDRESS"),
        help: "The NitroAdjudicator contract, which holds the deposits",
        default: Nothing,
        apply: |b, text| Ok(b.adjudicator(parse(text)?)),
    },
    Setting {
        name: "consensus-app",
        takes: One("ADDRESS"),
        help: "The ConsensusApp contract, which rules ledgers",
        default: Nothing,
        apply: |b, text| Ok(b.consensus_app(parse(text)?)),
    },
    Setting {
        name: "payment-app",
        takes: One("ADDRESS"),
        help: "The PaymentApp contract, which rules payment channels",
        default: Nothing,
        apply: |b, text| Ok(b.payment_app(parse(text)?)),
    },
    Setting {
        name: "confirmations",
        takes: One("BLOCKS"),
        help: "How deep a transaction must be before it counts",
        default: Builtin(|_| "until the chain calls its block safe or finalized".into()),
        apply: |b, text| Ok(b.confirmations(count(text)?)),
    },
    Setting {
        name: "max-fee-per-gas",
        takes: One("AMOUNT"),
        help: "The most to pay for a unit of gas, in place of a limit that follows what is at stake",
        default: Nothing,
        apply: |b, text| {
            Ok(b.max_fee_per_gas(Units::default().amount(&text.parse()?, Address::ZERO)?))
        },
    },
    Setting {
        name: "allow-token",
        takes: Many("ADDRESS"),
        help: "An ERC-20 token that ledgers and channels may hold",
        default: Nothing,
        apply: |b, text| Ok(b.allow_token(parse(text)?)),
    },
];

const PEERS: &[Setting] = &[
    Setting {
        name: LISTEN,
        takes: Many("MULTIADDR"),
        help: "Where to accept peers; port 0 takes a free one",
        default: Unset::Apply("/ip4/127.0.0.1/tcp/3005"),
        apply: |b, text| Ok(b.listen(text)),
    },
    Setting {
        name: NO_LISTEN,
        takes: Switch,
        help: "Accept no connections, only make them",
        default: Nothing,
        // It takes `listen` out before anything is applied.
        apply: |b, text| switch(text).map(|_| b),
    },
    Setting {
        name: "announce",
        takes: Many("MULTIADDR"),
        help: "An address to give to peers, in place of those listened on",
        default: Nothing,
        apply: |b, text| Ok(b.announce(text)),
    },
    Setting {
        name: "peer",
        takes: Many("MULTIADDR"),
        help: "A node to stay connected to, as its `nitro info` shows it",
        default: Nothing,
        apply: |b, text| Ok(b.peer(text)),
    },
    Setting {
        name: "mediator",
        takes: One("MULTIADDR"),
        help: "A peer that holds this node's messages while it cannot be reached",
        default: Nothing,
        apply: |b, text| Ok(b.mediator(text)),
    },
    Setting {
        name: "serve-mailbox",
        takes: Switch,
        help: "Hold messages for the nodes that name this one as their mediator",
        default: Nothing,
        apply: |b, text| Ok(b.serve_mailbox(switch(text)?)),
    },
];

const TIME: &[Setting] = &[
    Setting {
        name: "challenge-duration",
        takes: One("DURATION"),
        help: "The time to answer a challenge on chain, in the channels that this node proposes",
        default: Builtin(|b| shown(b.engine.challenge_duration)),
        apply: |b, text| Ok(b.challenge_duration(duration(text)?)),
    },
    Setting {
        name: "min-challenge-duration",
        takes: One("DURATION"),
        help: "The shortest to accept; a node that is offline for longer can lose money",
        default: Builtin(|_| "the challenge-duration".into()),
        apply: |b, text| Ok(b.min_challenge_duration(duration(text)?)),
    },
    Setting {
        name: "max-challenge-duration",
        takes: One("DURATION"),
        help: "The longest to accept; leaving a channel alone takes that long",
        default: Builtin(|b| shown(b.engine.max_challenge_duration)),
        apply: |b, text| Ok(b.max_challenge_duration(duration(text)?)),
    },
    Setting {
        name: "objective-timeout",
        takes: One("DURATION"),
        help: "How long an open or a close waits before it fails or goes to the chain",
        default: Builtin(|b| shown(b.engine.objective_timeout)),
        apply: |b, text| Ok(b.objective_timeout(duration(text)?)),
    },
    Setting {
        name: "blind-after",
        takes: One("DURATION"),
        help: "How long the chain may go unread before the node takes on no new risk",
        default: Builtin(|b| shown(b.engine.blind_after)),
        apply: |b, text| Ok(b.blind_after(duration(text)?)),
    },
    Setting {
        name: "close-idle-after",
        takes: One("DURATION"),
        help: "As a hub, ask to close payment channels that have been open for this long",
        default: Builtin(|_| "never".into()),
        apply: |b, text| Ok(b.close_idle_after(duration(text)?)),
    },
];

const FEES: &[Setting] = &[
    Setting {
        name: "channel-fee",
        takes: Amounts,
        help: "As a hub, what to charge for each payment channel, like 1000gwei or 0.01usdc",
        default: Builtin(|_| "0".into()),
        apply: |mut b, text| text.parse().map(|fee| b.channel_fee.push(fee)).map(|()| b),
    },
    Setting {
        name: "channel-fee-ppm",
        takes: One("PARTS"),
        help: "And this many millionths of the channel's size; 10000 is 1%",
        default: Builtin(|b| b.engine.channel_fee_ppm.to_string()),
        apply: |b, text| Ok(b.channel_fee_ppm(parts(text)?)),
    },
    Setting {
        name: "capacity-fee-ppm",
        takes: One("PARTS"),
        help: "What to charge for a deposit that a peer asks for, in millionths of it",
        default: Builtin(|b| b.engine.capacity_fee_ppm.to_string()),
        apply: |b, text| Ok(b.capacity_fee_ppm(parts(text)?)),
    },
];

const LIMITS: &[Setting] = &[
    Setting {
        name: "max-deposit",
        takes: Amounts,
        help: "The most to deposit into the ledgers that one peer proposes, like 1eth or 500usdc",
        default: Builtin(|_| "0".into()),
        apply: |mut b, text| text.parse().map(|limit| b.max_deposit.push(limit)).map(|()| b),
    },
    Setting {
        name: "max-total-deposit",
        takes: Amounts,
        help: "The most to deposit for all peers together",
        default: Builtin(|_| "10 times max-deposit".into()),
        apply: |mut b, text| text.parse().map(|limit| b.max_total_deposit.push(limit)).map(|()| b),
    },
    Setting {
        name: "max-locked",
        takes: Amounts,
        help: "The most of this node's funds that the channels from one peer may lock",
        default: Builtin(|_| "no limit".into()),
        apply: |mut b, text| text.parse().map(|limit| b.max_locked.push(limit)).map(|()| b),
    },
    Setting {
        name: "max-guarantees",
        takes: One("COUNT"),
        help: "Payment channels that one ledger funds, 256 at most",
        default: Builtin(|b| b.engine.max_guarantees.to_string()),
        apply: |b, text| Ok(b.max_guarantees(count(text)?)),
    },
    Setting {
        name: "max-ledgers-per-peer",
        takes: One("COUNT"),
        help: "Live ledgers with one peer",
        default: Builtin(|b| b.engine.max_ledgers_per_peer.to_string()),
        apply: |b, text| Ok(b.max_ledgers_per_peer(count(text)?)),
    },
    Setting {
        name: "max-objectives-per-peer",
        takes: One("COUNT"),
        help: "Channels that one peer has proposed and that are not yet open",
        default: Builtin(|b| b.engine.max_objectives_per_peer.to_string()),
        apply: |b, text| Ok(b.max_objectives_per_peer(count(text)?)),
    },
    Setting {
        name: "max-parked-per-peer",
        takes: One("COUNT"),
        help: "Early messages kept for one peer",
        default: Builtin(|b| b.engine.max_parked_per_peer.to_string()),
        apply: |b, text| Ok(b.max_parked_per_peer(count(text)?)),
    },
    Setting {
        name: "max-connections",
        takes: One("COUNT"),
        help: "RPC connections open at once",
        default: Builtin(|b| b.max_connections.to_string()),
        apply: |b, text| Ok(b.max_connections(count(text)?)),
    },
    Setting {
        name: "retention",
        takes: One("DURATION"),
        help: "Prune ended channels and old events after this long",
        default: Nothing,
        apply: |b, text| Ok(b.retention(duration(text)?)),
    },
    Setting {
        name: "retained-events",
        takes: One("COUNT"),
        help: "Events kept for subscribers who resume",
        default: Builtin(|b| b.engine.retained_events.to_string()),
        apply: |b, text| Ok(b.retained_events(count(text)?)),
    },
    Setting {
        name: "retained-idempotency-keys",
        takes: One("COUNT"),
        help: "Idempotency keys that one caller may use in a day",
        default: Builtin(|b| b.engine.retained_idempotency_keys.to_string()),
        apply: |b, text| Ok(b.retained_idempotency_keys(count(text)?)),
    },
];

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
