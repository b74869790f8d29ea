//! go-nitro's network: a stream for each line, and a DHT that finds a peer by its address.

mod directory;
mod driver;
mod record;
mod session;
mod streams;

use libp2p::{
    connection_limits, identify,
    swarm::{self, NetworkBehaviour},
};
use nitro_protocols::Signer;

pub(crate) use self::driver::Driver;
use self::{directory::Dht, streams::Streams};
use crate::{Error, address, swarm::HANDSHAKE_WITHIN};

/// go-nitro opens a stream for each payment, and waits for none of them.
const MAX_STREAMS: usize = 1024;

#[derive(NetworkBehaviour)]
#[behaviour(prelude = "libp2p::swarm::derive_prelude")]
pub(crate) struct Behaviour {
    limits: connection_limits::Behaviour,
    /// go-nitro lists a peer in its DHT only if this says that the peer serves one.
    identify: identify::Behaviour,
    dht: Dht,
    streams: Streams,
}

type Swarm = libp2p::Swarm<Behaviour>;

pub(crate) fn build(signer: &Signer) -> Result<Swarm, Error> {
    let key = address::keypair(signer);
    let peer_id = key.public().to_peer_id();
    let identity = identify::Config::new("ipfs/0.1.0".into(), key.public())
        .with_agent_version(concat!("nitro-rs/", env!("CARGO_PKG_VERSION")).into());
    let behaviour = Behaviour {
        limits: crate::swarm::limits(),
        identify: identify::Behaviour::new(identity),
        dht: directory::dht(peer_id),
        streams: Streams::default(),
    };
    let config = swarm::Config::with_tokio_executor()
        .with_idle_connection_timeout(HANDSHAKE_WITHIN)
        .with_max_negotiating_inbound_streams(MAX_STREAMS);
    Ok(Swarm::new(crate::swarm::transport(&key, MAX_STREAMS)?, behaviour, peer_id, config))
}
