//! Hands each connection's message streams to its session.

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use libp2p::{
    Multiaddr, PeerId, Stream, StreamProtocol,
    core::{Endpoint, transport::PortUse, upgrade::ReadyUpgrade},
    swarm::{
        ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm,
        NetworkBehaviour, StreamUpgradeError, SubstreamProtocol, ToSwarm, handler::ConnectionEvent,
    },
};
use tokio::sync::{mpsc, oneshot};

use crate::{Error, error::hung_up};

const PROTOCOL: StreamProtocol = StreamProtocol::new("/nitro/msg/1.0.0");

type Upgrade = ReadyUpgrade<StreamProtocol>;
type Reply = oneshot::Sender<Result<Stream, Error>>;

/// Opens streams on one connection.
#[derive(Debug)]
pub(super) struct Opener(mpsc::UnboundedSender<Reply>);

impl Opener {
    pub(super) async fn open(&self) -> Result<Stream, Error> {
        let (reply, stream) = oneshot::channel();
        self.0.send(reply).map_err(|_| hung_up())?;
        stream.await.map_err(|_| hung_up())?
    }
}

#[derive(Debug)]
pub(crate) struct Established {
    pub(super) peer_id: PeerId,
    pub(super) connection: ConnectionId,
    pub(super) opener: Opener,
    /// It ends with the connection. The multiplexer's limit on streams bounds it.
    pub(super) inbound: mpsc::UnboundedReceiver<Stream>,
}

#[derive(Default)]
pub(crate) struct Streams {
    established: Vec<Established>,
}

impl NetworkBehaviour for Streams {
    type ConnectionHandler = Handler;
    type ToSwarm = Established;

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer_id: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::new(peer_id, connection))
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer_id: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::new(peer_id, connection))
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Established) {
        self.established.push(event);
    }

    fn on_swarm_event(&mut self, _: FromSwarm) {}

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Established, Infallible>> {
        self.established.pop().map(ToSwarm::GenerateEvent).map_or(Poll::Pending, Poll::Ready)
    }
}

pub(crate) struct Handler {
    unannounced: Option<Established>,
    requests: mpsc::UnboundedReceiver<Reply>,
    inbound: mpsc::UnboundedSender<Stream>,
}

impl Handler {
    fn new(peer_id: PeerId, connection: ConnectionId) -> Self {
        let (opener, requests) = mpsc::unbounded_channel();
        let (sender, inbound) = mpsc::unbounded_channel();
        let established = Established { peer_id, connection, opener: Opener(opener), inbound };
        Self { unannounced: Some(established), requests, inbound: sender }
    }
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = Established;
    type InboundProtocol = Upgrade;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Reply;

    fn listen_protocol(&self) -> SubstreamProtocol<Upgrade> {
        SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), ())
    }

    fn connection_keep_alive(&self) -> bool {
        !self.inbound.is_closed()
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Upgrade, Reply, Established>> {
        if let Some(established) = self.unannounced.take() {
            return Poll::Ready(ConnectionHandlerEvent::NotifyBehaviour(established));
        }
        let Poll::Ready(Some(reply)) = self.requests.poll_recv(cx) else { return Poll::Pending };
        let protocol = SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), reply);
        Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
    }

    fn on_behaviour_event(&mut self, never: Infallible) {
        match never {}
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Upgrade, Upgrade, (), Reply>) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(open) => drop(self.inbound.send(open.protocol)),
            ConnectionEvent::FullyNegotiatedOutbound(open) => {
                drop(open.info.send(Ok(open.protocol)))
            }
            ConnectionEvent::DialUpgradeError(failure) => {
                drop(failure.info.send(Err(match failure.error {
                    StreamUpgradeError::NegotiationFailed => Error::Mismatch(format!(
                        "the peer does not speak {PROTOCOL}: this node's dialect is go-nitro, and \
                         the peer's may be native"
                    )),
                    other => Error::Unreachable(other.to_string()),
                })));
            }
            _ => {}
        }
    }
}
