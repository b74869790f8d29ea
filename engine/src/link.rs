//! What the engine and a transport say to each other.

use crate::{lane::LaneSender, prelude::*};

/// One connection. A transport never uses a number twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// From the transport to the engine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkEvent {
    /// The multiaddrs at which others can reach this node.
    Listening {
        multiaddrs: Vec<String>,
    },
    /// The peer has proved that it holds the key of `peer`, and is on our network.
    Connected {
        peer: Address,
        connection: ConnectionId,
    },
    Frame {
        connection: ConnectionId,
        frame: Bytes,
    },
    Disconnected {
        connection: ConnectionId,
    },
    /// The operator has reached `peer` at `multiaddr`. [`LinkCommand::Remembered`] answers it.
    Remember {
        peer: Address,
        multiaddr: String,
    },
}

/// From the engine to the transport.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LinkCommand {
    /// A failure needs no answer: the engine asks again until it is connected.
    Dial {
        peer: Address,
        multiaddrs: Vec<String>,
    },
    Send {
        connection: ConnectionId,
        frame: Bytes,
    },
    /// The engine has already forgotten the connection.
    Close {
        connection: ConnectionId,
    },
    /// The peer of a [`LinkEvent::Remember`] is in the store.
    Remembered {
        peer: Address,
    },
}

/// A transport's end of the engine. `commands` closes when the engine stops.
#[derive(Debug)]
pub struct LinkPort {
    pub events: LaneSender<LinkEvent>,
    pub commands: mpsc::UnboundedReceiver<LinkCommand>,
}
