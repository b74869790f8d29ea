//! The arguments that several commands take.

use clap::Args;

use super::{objectives::Waiting, session::Session};
use crate::cli::prelude::*;

#[derive(Args)]
pub(in crate::cli) struct Opening {
    /// A token's symbol or address [default: the one that the amount's unit names, else ETH]
    #[arg(long)]
    pub(super) asset: Option<String>,
    /// The time to answer a challenge on chain, like 24h [default: the node's]
    #[arg(long, value_name = "DURATION")]
    pub(super) challenge_duration: Option<Seconds>,
    #[command(flatten)]
    pub(super) once: Once,
    #[command(flatten)]
    pub(super) waiting: Waiting,
}

#[derive(Args)]
pub(in crate::cli) struct Once {
    /// Makes the command safe to repeat: with the same key it acts only once
    #[arg(long, value_name = "KEY")]
    pub(super) idempotency_key: Option<String>,
}

/// Another node, as the user names it. An address must be whole, as money goes to it.
#[derive(Clone)]
pub(in crate::cli) enum Party {
    Address(Address),
    Multiaddr(String),
}

impl std::str::FromStr for Party {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('/') {
            return Ok(Self::Multiaddr(text.trim().into()));
        }
        text.parse().map(Self::Address).map_err(|error| format!("{error}"))
    }
}

impl Party {
    pub(super) async fn address(self, session: &Session) -> Result<Address> {
        match self {
            Self::Address(address) => Ok(address),
            Self::Multiaddr(multiaddr) => session.connect_peer(&multiaddr).await,
        }
    }
}
