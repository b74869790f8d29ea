//! Why a multiaddr, a listener or a connection cannot be used, and the conversions from libp2p.

use std::{error::Error as StdError, fmt::Display};

use libp2p::swarm::DialError;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Text that is not a multiaddr that can be used here.
    #[error("{0}")]
    Multiaddr(String),
    #[error("{0}")]
    Listen(String),
    #[error("{0}")]
    Unreachable(String),
    /// The node that answered has another key, network or protocol.
    #[error("{0}")]
    Mismatch(String),
    #[error("the node is stopping")]
    Stopped,
}

pub(crate) fn broken(cause: impl Display) -> Error {
    Error::Unreachable(cause.to_string())
}

pub(crate) fn hung_up() -> Error {
    broken("it closed the connection")
}

pub(crate) fn dial_fault(error: &DialError) -> Error {
    match error {
        DialError::WrongPeerId { obtained, address } => {
            Error::Mismatch(format!("the node at {address} has another peer id: {obtained}"))
        }
        DialError::Transport(attempts) => {
            let causes: Vec<_> = attempts.iter().map(|(_, error)| cause(error)).collect();
            Error::Unreachable(causes.join("; "))
        }
        other => Error::Unreachable(cause(other)),
    }
}

/// The innermost cause, since libp2p's outer errors say little or nothing.
pub(crate) fn cause(error: &dyn StdError) -> String {
    let mut text = error.to_string();
    let mut inner = error.source();
    while let Some(error) = inner {
        text = Some(error.to_string()).filter(|said| !said.is_empty()).unwrap_or(text);
        inner = error.source();
    }
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
