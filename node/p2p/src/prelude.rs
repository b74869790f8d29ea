//! This crate's errors, and the names from other crates that its files use most. Other imports
//! within the crate stay explicit, so that each file shows what it depends on.

pub(crate) use std::{
    convert::Infallible,
    task::{Context, Poll},
    time::Duration,
};

pub(crate) use bytes::Bytes;
pub(crate) use futures::StreamExt;
pub(crate) use libp2p::{
    Multiaddr, PeerId, StreamProtocol, Swarm, connection_limits,
    core::Endpoint,
    swarm::{ConnectionHandler, NetworkBehaviour, dial_opts::PeerCondition},
};
pub(crate) use nitro_engine::link::LinkEvent;
pub(crate) use nitro_protocols::{Address, Network, Signer};
pub(crate) use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use crate::error::*;
