//! The libp2p behaviour that both dialects use. It gives each connection the dialect's handler, and
//! passes on what that handler reports.

use std::collections::VecDeque;

use libp2p::{
    core::transport::PortUse,
    swarm::{ConnectionDenied, ConnectionId, FromSwarm, ToSwarm},
};

use crate::prelude::*;

pub(crate) trait StreamHandler: ConnectionHandler<FromBehaviour = Infallible> {
    /// The handler of a new connection, on which this node has the given role.
    fn new(role: Endpoint) -> Self;
}

/// Who is on a connection, and what its handler has reported.
type Report<H> = (PeerId, ConnectionId, <H as ConnectionHandler>::ToBehaviour);

pub(crate) struct Streams<H: StreamHandler>(VecDeque<Report<H>>);

impl<H: StreamHandler> Default for Streams<H> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<H: StreamHandler> NetworkBehaviour for Streams<H> {
    type ConnectionHandler = H;
    type ToSwarm = Report<H>;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<H, ConnectionDenied> {
        Ok(H::new(Endpoint::Listener))
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        _: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<H, ConnectionDenied> {
        Ok(H::new(Endpoint::Dialer))
    }

    fn on_connection_handler_event(&mut self, peer: PeerId, id: ConnectionId, it: H::ToBehaviour) {
        self.0.push_back((peer, id, it));
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Report<H>, Infallible>> {
        self.0.pop_front().map(ToSwarm::GenerateEvent).map_or(Poll::Pending, Poll::Ready)
    }
}
