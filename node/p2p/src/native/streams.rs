//! Opens the one stream of each connection, and hands it over. The connection lives for as long as
//! that stream does.

use std::pin::Pin;

use libp2p::{
    Stream,
    core::upgrade::ReadyUpgrade,
    swarm::{
        ConnectionHandlerEvent, StreamUpgradeError, SubstreamProtocol, handler::ConnectionEvent,
    },
};
use tokio::time::{Sleep, sleep};

use crate::{prelude::*, streams::StreamHandler, swarm::HANDSHAKE_WITHIN};

const PROTOCOL: StreamProtocol = StreamProtocol::new("/nitro-rs/peer/1");

type Upgrade = ReadyUpgrade<StreamProtocol>;

/// The side that dialled opens the stream. Any other stream is dropped.
pub(crate) enum Handler {
    MustOpen,
    /// Waiting for the peer's stream. It needs a deadline of its own, since other streams would
    /// keep libp2p's idle timeout from firing.
    Accepting(Pin<Box<Sleep>>),
    Ready(Box<Result<Stream, Error>>),
    Quiet,
}

impl StreamHandler for Handler {
    fn new(role: Endpoint) -> Self {
        match role {
            Endpoint::Dialer => Self::MustOpen,
            Endpoint::Listener => Self::Accepting(Box::pin(sleep(HANDSHAKE_WITHIN))),
        }
    }
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = Result<Stream, Error>;
    type InboundProtocol = Upgrade;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = ();

    fn listen_protocol(&self) -> SubstreamProtocol<Upgrade> {
        SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), ())
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Upgrade, (), Self::ToBehaviour>> {
        if let Self::Accepting(deadline) = self
            && deadline.as_mut().poll(cx).is_ready()
        {
            *self = Self::Ready(Box::new(Err(other_dialect("opened no stream of"))));
        }
        match std::mem::replace(self, Self::Quiet) {
            Self::MustOpen => {
                let protocol = self.listen_protocol();
                Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
            }
            Self::Ready(stream) => Poll::Ready(ConnectionHandlerEvent::NotifyBehaviour(*stream)),
            waiting => {
                *self = waiting;
                Poll::Pending
            }
        }
    }

    fn on_behaviour_event(&mut self, never: Infallible) {
        match never {}
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Upgrade, Upgrade>) {
        let stream = match event {
            ConnectionEvent::FullyNegotiatedInbound(open) if matches!(self, Self::Accepting(_)) => {
                Ok(open.protocol)
            }
            ConnectionEvent::FullyNegotiatedOutbound(open) => Ok(open.protocol),
            ConnectionEvent::DialUpgradeError(failure) => Err(match failure.error {
                StreamUpgradeError::NegotiationFailed => other_dialect("does not speak"),
                other => Error::Unreachable(other.to_string()),
            }),
            _ => return,
        };
        *self = Self::Ready(Box::new(stream));
    }
}

fn other_dialect(fault: &str) -> Error {
    Error::Mismatch(format!(
        "the peer {fault} {PROTOCOL}: this node's dialect is native, and the peer's may be go-nitro"
    ))
}
