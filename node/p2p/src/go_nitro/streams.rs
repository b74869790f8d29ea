//! Hands each connection's message streams to its session.

use libp2p::{
    Stream,
    core::upgrade::ReadyUpgrade,
    swarm::{
        ConnectionHandlerEvent, StreamUpgradeError, SubstreamProtocol, handler::ConnectionEvent,
    },
};

use crate::{prelude::*, streams::StreamHandler};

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
    pub(super) opener: Opener,
    /// It ends with the connection. The multiplexer's limit on streams bounds it.
    pub(super) inbound: mpsc::UnboundedReceiver<Stream>,
}

pub(crate) struct Handler {
    unannounced: Option<Established>,
    requests: mpsc::UnboundedReceiver<Reply>,
    inbound: mpsc::UnboundedSender<Stream>,
}

impl StreamHandler for Handler {
    fn new(_: Endpoint) -> Self {
        let (opener, requests) = mpsc::unbounded_channel();
        let (sender, inbound) = mpsc::unbounded_channel();
        let established = Established { opener: Opener(opener), inbound };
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
