//! The parts of the libp2p stack that both dialects use: the transport, the connection limits and
//! the listeners.

use std::{error::Error as StdError, net::TcpListener};

use libp2p::{
    Transport,
    connection_limits::ConnectionLimits,
    core::{
        muxing::StreamMuxerBox,
        transport::{Boxed, ListenerId},
        upgrade::Version,
    },
    dns,
    identity::Keypair,
    noise, tcp, yamux,
};

use crate::{address, prelude::*};

/// How long an operator waits for a peer, from the dial to the answer.
pub(crate) const CONNECT_WITHIN: Duration = Duration::from_secs(15);
/// The time allowed for each of three steps: encryption, opening the stream, and the hello.
pub(crate) const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);
/// Inbound and outbound are counted apart, so that strangers cannot keep us from our peers.
const MAX_CONNECTIONS_EACH_WAY: u32 = 4096;
const MAX_INBOUND_HANDSHAKES: u32 = 256;
/// A dial that gets no answer holds its place until the deadline, and a hub has many such peers.
const MAX_DIALS: u32 = 1024;
const MAX_CONNECTIONS_PER_PEER: u32 = 8;

pub(crate) fn transport(
    key: &Keypair,
    max_streams: usize,
) -> Result<Boxed<(PeerId, StreamMuxerBox)>, Error> {
    let noise = noise::Config::new(key).map_err(|error| Error::Listen(error.to_string()))?;
    let mut yamux = yamux::Config::default();
    yamux.set_max_num_streams(max_streams);
    let tcp = || tcp::tokio::Transport::new(tcp::Config::new().nodelay(true));
    let sockets = dns::tokio::Transport::system(tcp()).unwrap_or_else(|error| {
        tracing::warn!(%error, "no name server is configured, so only local host names resolve");
        dns::tokio::Transport::custom(tcp(), Default::default(), Default::default())
    });
    let transport = sockets.upgrade(Version::V1).authenticate(noise).multiplex(yamux);
    Ok(transport.timeout(HANDSHAKE_WITHIN).boxed())
}

pub(crate) fn limits() -> connection_limits::Behaviour {
    let limits = ConnectionLimits::default()
        .with_max_pending_incoming(Some(MAX_INBOUND_HANDSHAKES))
        .with_max_pending_outgoing(Some(MAX_DIALS))
        .with_max_established_incoming(Some(MAX_CONNECTIONS_EACH_WAY))
        .with_max_established_outgoing(Some(MAX_CONNECTIONS_EACH_WAY))
        .with_max_established_per_peer(Some(MAX_CONNECTIONS_PER_PEER));
    connection_limits::Behaviour::new(limits)
}

pub(crate) fn listen(
    swarm: &mut libp2p::Swarm<impl NetworkBehaviour>,
    multiaddrs: &[String],
) -> Result<Vec<ListenerId>, Error> {
    let mut listeners = Vec::new();
    for text in multiaddrs {
        let (place, socket) = address::to_listen(text, Some(*swarm.local_peer_id()))?;
        let fault = |error: &dyn StdError| {
            Error::Listen(format!("cannot listen on {place}: {}", cause(error)))
        };
        // libp2p binds with SO_REUSEPORT, so two nodes would share a port and each get half of its
        // connections. Binding a plain socket first shows whether the port is taken. For `::` the
        // probe uses `::1`, since a plain socket on `::` also claims IPv4, where we may be
        // listening already.
        let mut probe = socket;
        if probe.is_ipv6() && probe.ip().is_unspecified() {
            probe.set_ip(std::net::Ipv6Addr::LOCALHOST.into());
        }
        if probe.port() != 0 {
            TcpListener::bind(probe).map_err(|error| fault(&error))?;
        }
        listeners.push(swarm.listen_on(place.clone()).map_err(|error| fault(&error))?);
    }
    Ok(listeners)
}
