//! One connection for a command that runs no engine. It joins whatever network the other side is on.

use bytes::BytesMut;
use futures::SinkExt;
use libp2p::swarm::{SwarmEvent, dial_opts::DialOpts};
use nitro_engine::wire::{Hello, MAX_FRAME_BYTES};
use tokio::time::timeout;
use tokio_util::{
    codec::{Framed, LengthDelimitedCodec},
    compat::{Compat, FuturesAsyncReadCompatExt},
};

use super::{Behaviour, BehaviourEvent, session::SILENCE};
use crate::{address::Target, prelude::*, swarm::CONNECT_WITHIN};

/// The other side closes it after 30 s without a frame.
pub struct Direct {
    pub network: Network,
    stream: Framed<Compat<libp2p::Stream>, LengthDelimitedCodec>,
    /// Dropping it ends the connection.
    _swarm: Swarm<Behaviour>,
}

impl Direct {
    pub async fn connect(multiaddr: &str, key: &Signer) -> Result<Self, Error> {
        let target: Target = multiaddr.parse()?;
        let opened = timeout(CONNECT_WITHIN, Self::open(&target, key)).await;
        let late = || broken(format_args!("no answer within {CONNECT_WITHIN:?}"));
        match opened.unwrap_or_else(|_| Err(late())) {
            Err(Error::Unreachable(cause)) => Err(target.unreachable(cause)),
            opened => opened,
        }
    }

    pub(super) async fn open(target: &Target, key: &Signer) -> Result<Self, Error> {
        let mut swarm = super::swarm(key)?;
        let dial = DialOpts::peer_id(target.peer_id).addresses(vec![target.multiaddr.clone()]);
        swarm.dial(dial.build()).map_err(|error| dial_fault(&error))?;
        let stream = loop {
            match swarm.select_next_some().await {
                SwarmEvent::Behaviour(BehaviourEvent::Streams((.., stream))) => break stream?,
                SwarmEvent::OutgoingConnectionError { error, .. } => {
                    return Err(dial_fault(&error));
                }
                SwarmEvent::ConnectionClosed { .. } => return Err(hung_up()),
                _ => {}
            }
        };
        let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
        let mut stream = Framed::new(stream.compat(), codec);
        let hello = stream.next().await.ok_or_else(hung_up)?.map_err(broken)?;
        let hello = Hello::decode(&hello).map_err(|error| Error::Mismatch(error.to_string()))?;
        // The other side talks only to peers on its own network, so claim that network.
        stream.send(hello.encode()).await.map_err(broken)?;
        Ok(Self { network: hello.network, stream, _swarm: swarm })
    }

    pub async fn send(&mut self, frame: Bytes) -> Result<(), Error> {
        self.stream.send(frame).await.map_err(broken)
    }

    /// The next frame that is not a keep-alive.
    pub async fn receive(&mut self) -> Result<BytesMut, Error> {
        let next = async {
            loop {
                let frame = self.stream.next().await.ok_or_else(hung_up)?.map_err(broken)?;
                if !frame.is_empty() {
                    return Ok(frame);
                }
            }
        };
        let late = || broken(format_args!("no answer within {SILENCE:?}"));
        timeout(SILENCE, next).await.unwrap_or_else(|_| Err(late()))
    }
}
