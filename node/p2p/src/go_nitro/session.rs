//! One connection in go-nitro's dialect. Each stream carries one line, and its orderly close is the
//! only acknowledgement. To and from the engine, an empty frame stands for that acknowledgement.

use std::collections::VecDeque;

use futures::{
    AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, io::BufReader, stream::FuturesUnordered,
};
use libp2p::Stream;
use nitro_engine::go_nitro::wire::MAX_LINE_BYTES;
use tokio::time::{sleep, timeout};

use super::streams::Opener;
use crate::{connections::Reporter, prelude::*, swarm::HANDSHAKE_WITHIN};

const LINGER: Duration = Duration::from_secs(1);
/// Lines being read at once. Further streams wait their turn.
const MAX_READS: usize = 16;

/// The engine's end of a session. Dropping it ends the session. The engine has one line on its
/// way at a time, and sends one answer for each line that it was given, so neither queue can grow.
pub(crate) struct Outlet {
    lines: mpsc::UnboundedSender<Bytes>,
    answers: mpsc::UnboundedSender<()>,
}

pub(super) struct Inlet {
    lines: mpsc::UnboundedReceiver<Bytes>,
    answers: mpsc::UnboundedReceiver<()>,
}

pub(super) fn queue() -> (Outlet, Inlet) {
    let (lines, answers) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    (Outlet { lines: lines.0, answers: answers.0 }, Inlet { lines: lines.1, answers: answers.1 })
}

impl Outlet {
    pub(super) fn push(&self, frame: Bytes) {
        if frame.is_empty() {
            self.answers.send(()).ok()
        } else {
            self.lines.send(frame).ok()
        };
    }
}

pub(super) struct Session {
    pub(super) reporter: Reporter,
    pub(super) opener: Opener,
}

impl Session {
    /// Returns why it ended. The engine hears of the connection only once the peer is known to
    /// speak the dialect, and has been offered our record.
    pub(super) async fn run(
        self,
        inbound: mpsc::UnboundedReceiver<Stream>,
        inlet: Inlet,
        published: oneshot::Receiver<()>,
    ) -> Error {
        match self.opener.open().await {
            // go-nitro ignores a stream without a line.
            Ok(mut probe) => drop(probe.close().await),
            Err(error) => {
                // Leave the peer time to find the mismatch too.
                sleep(LINGER).await;
                return error;
            }
        }
        published.await.ok();
        let exchange = async {
            let Err(error) = tokio::select! {
                end = self.read(inbound, inlet.answers) => end,
                end = self.write(inlet.lines) => end,
            };
            error
        };
        self.reporter.while_connected(exchange).await
    }

    /// Reads no further while the engine's lane is full.
    async fn read(
        &self,
        mut inbound: mpsc::UnboundedReceiver<Stream>,
        mut answers: mpsc::UnboundedReceiver<()>,
    ) -> Result<Infallible, Error> {
        let (mut reads, mut unanswered) = (FuturesUnordered::new(), VecDeque::<Stream>::new());
        loop {
            tokio::select! {
                biased;
                answer = answers.recv() => {
                    answer.ok_or_else(closed)?;
                    if let Some(mut stream) = unanswered.pop_front() {
                        stream.close().await.ok();
                    }
                }
                Some(read) = reads.next() => if let Ok(Some((line, stream))) = read {
                    unanswered.push_back(stream);
                    self.reporter.deliver(line).await?;
                },
                stream = inbound.recv(), if reads.len() < MAX_READS => match stream {
                    Some(stream) => reads.push(timeout(HANDSHAKE_WITHIN, read_line(stream))),
                    None => return Err(hung_up()),
                },
            }
        }
    }

    async fn write(&self, mut lines: mpsc::UnboundedReceiver<Bytes>) -> Result<Infallible, Error> {
        loop {
            let line = lines.recv().await.ok_or_else(closed)?;
            let mut stream = self.opener.open().await?;
            stream.write_all(&[&line[..], b"\n"].concat()).await.map_err(broken)?;
            stream.flush().await.map_err(broken)?;
            if stream.read(&mut [0]).await.map_err(broken)? > 0 {
                return Err(broken("it wrote on a stream that takes no reply"));
            }
            // A reset, or the connection's end, also reads as the end of the stream. Only after
            // an orderly close is our half still open.
            stream.write(&[]).await.map_err(|_| hung_up())?;
            stream.close().await.ok();
            self.reporter.deliver(Bytes::new()).await?;
        }
    }
}

/// None for a line that is empty, unfinished or too long.
async fn read_line(mut stream: Stream) -> Option<(Bytes, Stream)> {
    let mut line = Vec::new();
    let mut reader = BufReader::new((&mut stream).take(MAX_LINE_BYTES as u64));
    reader.read_until(b'\n', &mut line).await.ok()?;
    (line.pop() == Some(b'\n') && !line.is_empty()).then(|| (line.into(), stream))
}

fn closed() -> Error {
    broken("we closed the connection")
}
