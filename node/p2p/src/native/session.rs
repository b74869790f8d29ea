//! One connection's stream: a hello, then length-prefixed frames both ways.

use std::sync::Arc;

use futures::{Sink, SinkExt, Stream};
use nitro_engine::wire::{Hello, MAX_FRAME_BYTES};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use crate::{connections::Reporter, prelude::*, swarm::HANDSHAKE_WITHIN};

/// Several times what the engine has in flight, so only a peer that does not read reaches it.
const MAX_QUEUED_BYTES: usize = 8 * 1024 * 1024;
/// What a queued frame costs besides its bytes.
const FRAME_OVERHEAD_BYTES: usize = 128;
const LINGER: Duration = Duration::from_secs(1);
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
/// How many empty frames an idle side sends within the silence that ends a connection.
const KEEP_ALIVES: u32 = 3;

type Queued = (Bytes, OwnedSemaphorePermit);

/// The frames that wait to be written. Dropping it ends the session at once.
pub(crate) struct Outlet {
    frames: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
    _open: oneshot::Sender<Infallible>,
}

pub(crate) struct Inlet {
    frames: mpsc::UnboundedReceiver<Queued>,
    closed: oneshot::Receiver<Infallible>,
}

pub(crate) fn queue() -> (Outlet, Inlet) {
    let (sender, frames) = mpsc::unbounded_channel();
    let (_open, closed) = oneshot::channel();
    let room = Arc::new(Semaphore::new(MAX_QUEUED_BYTES));
    (Outlet { frames: sender, room, _open }, Inlet { frames, closed })
}

impl Outlet {
    /// Returns whether there was room.
    pub(crate) fn push(&self, frame: Bytes) -> bool {
        let bytes = u32::try_from(frame.len() + FRAME_OVERHEAD_BYTES).unwrap_or(u32::MAX);
        let room = self.room.clone().try_acquire_many_owned(bytes);
        room.is_ok_and(|room| self.frames.send((frame, room)).is_ok())
    }
}

pub(crate) struct Session {
    pub(crate) reporter: Reporter,
    pub(crate) network: Network,
    pub(crate) silence: Duration,
}

impl Session {
    /// Returns why it ended. The engine hears of the connection only after a good hello.
    pub(crate) async fn run(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        inlet: Inlet,
    ) -> Error {
        let codec = LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_codec();
        let mut stream = Framed::new(stream, codec);
        let hello = timeout(HANDSHAKE_WITHIN, self.hello(&mut stream)).await;
        if let Err(error) = hello.unwrap_or_else(|_| Err(broken("it sent no hello"))) {
            return error;
        }
        let (sink, source) = stream.split();
        let exchange = async {
            let Err(error) = tokio::select! {
                end = self.read(source) => end,
                end = self.write(sink, inlet.frames) => end,
                _ = inlet.closed => Err(broken("we closed the connection")),
            };
            error
        };
        self.reporter.while_connected(exchange).await
    }

    async fn hello(
        &self,
        stream: &mut Framed<impl AsyncRead + AsyncWrite + Unpin, LengthDelimitedCodec>,
    ) -> Result<(), Error> {
        stream.send(Hello { network: self.network }.encode()).await.map_err(broken)?;
        let theirs = stream.next().await.ok_or_else(hung_up)?.map_err(broken)?;
        let theirs = Hello::decode(&theirs).map_err(|error| Error::Mismatch(error.to_string()))?;
        let Some((what, ours, theirs)) = self.network.peer_mismatch(&theirs.network) else {
            return Ok(());
        };
        // Leave the peer time to read our hello, so that it too can name the mismatch.
        SinkExt::<Bytes>::close(stream).await.ok();
        timeout(LINGER, stream.next()).await.ok();
        let peer = self.reporter.peer;
        Err(Error::Mismatch(format!("the {what} of {peer} is {theirs}, and ours is {ours}")))
    }

    /// Reads no further while the engine's lane is full, which slows the peer down.
    async fn read(
        &self,
        mut source: impl Stream<Item = std::io::Result<bytes::BytesMut>> + Unpin,
    ) -> Result<Infallible, Error> {
        loop {
            let next = timeout(self.silence, source.next()).await;
            let next = next.map_err(|_| broken(format_args!("silent for {:?}", self.silence)))?;
            let frame = next.ok_or_else(hung_up)?.map_err(broken)?.freeze();
            if !frame.is_empty() {
                self.reporter.deliver(frame).await?;
            }
        }
    }

    async fn write(
        &self,
        mut sink: impl Sink<Bytes, Error = std::io::Error> + Unpin,
        mut frames: mpsc::UnboundedReceiver<Queued>,
    ) -> Result<Infallible, Error> {
        loop {
            match timeout(self.silence / KEEP_ALIVES, frames.recv()).await {
                Ok(Some((frame, _room))) => sink.feed(frame).await.map_err(broken)?,
                Ok(None) => return Err(broken("we closed the connection")),
                Err(_) => sink.feed(Bytes::new()).await.map_err(broken)?,
            }
            if frames.is_empty() {
                sink.flush().await.map_err(broken)?;
            }
        }
    }
}

#[cfg(test)]
mod tests;
