//! Passes a request's body to the upstream, checks it against the signed digest, and measures how
//! long the client delayed it.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures::stream;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use nitro_rpc::scheme;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{BLAMELESS_DELAY, forward::Failure};
use crate::web::{self, Body};

/// Tracks whether the client sent its body promptly. A client that holds back the end of its body
/// can make the upstream fail after it has done the work, so such a failure is not refunded.
#[derive(Clone, Default)]
pub(super) struct Upload {
    finished: CancellationToken,
    client: Arc<Mutex<Client>>,
}

#[derive(Default)]
struct Client {
    /// The wait for all earlier chunks together. A limit for each chunk would let a client send
    /// them slowly without ever being late.
    waited: Duration,
    awaited_since: Option<Instant>,
    has_failed: bool,
}

impl Client {
    fn delay(&self) -> Duration {
        self.waited + self.awaited_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

impl Upload {
    fn client(&self) -> MutexGuard<'_, Client> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn finish(&self) {
        self.finished.cancel();
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finished.is_cancelled()
    }

    /// Whether a failure of the upstream, just now, is none of the client's doing.
    pub(super) fn is_blameless(&self) -> bool {
        let client = self.client();
        self.is_finished() || (!client.has_failed && client.delay() <= BLAMELESS_DELAY)
    }

    /// Returns when the upstream has taken too long. Its time starts again when the upload ends, so
    /// that a slow client cannot use it up and be refunded.
    pub(super) async fn overdue(&self, patience: Duration) {
        if timeout(patience, self.finished.cancelled()).await.is_ok() {
            sleep(patience).await;
        }
    }

    /// The next chunk. Trailers end the body.
    async fn read(&self, body: &mut Incoming) -> io::Result<Option<Bytes>> {
        self.client().awaited_since = Some(Instant::now());
        let frame = body.frame().await.transpose();
        let waited = self.client().delay();
        *self.client() = Client { waited, awaited_since: None, has_failed: frame.is_err() };
        Ok(frame.map_err(io::Error::other)?.and_then(|frame| frame.into_data().ok()))
    }

    /// The body to send on, which must have the `digest` that the payer signed for, if any.
    pub(super) fn pass(self, body: Incoming, digest: Option<String>) -> Body {
        if body.is_end_stream() {
            self.finish();
            return web::full("");
        }
        if let Some(digest) = digest {
            return self.pass_checked(body, digest);
        }
        let frames = stream::try_unfold((body, self), |(mut body, upload)| async move {
            let data = upload.read(&mut body).await?;
            if data.is_none() || body.is_end_stream() {
                upload.finish();
            }
            Ok(data.map(|data| (Frame::data(data), (body, upload))))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    /// Each chunk waits for the next, so that the last can be withheld if the whole does not match.
    fn pass_checked(self, body: Incoming, digest: String) -> Body {
        let start = Some((body, Sha256::new(), None, digest, self));
        let frames = stream::try_unfold(start, |state| async move {
            let Some((mut body, mut hash, mut held, digest, upload)) = state else {
                return Ok(None);
            };
            while let Some(chunk) = upload.read(&mut body).await? {
                hash.update(&chunk);
                if let Some(earlier) = held.replace(chunk) {
                    let state = Some((body, hash, held, digest, upload));
                    return Ok(Some((Frame::data(earlier), state)));
                }
            }
            if scheme::digest(&hash.finalize()) != digest {
                upload.client().has_failed = true;
                return Err(io::Error::other(Failure::FalseBody));
            }
            upload.finish();
            Ok(held.map(|last| (Frame::data(last), None)))
        });
        StreamBody::new(frames).boxed_unsync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_upload_takes_none_of_the_upstreams_time() {
        let (upload, start, patience) =
            (Upload::default(), Instant::now(), Duration::from_secs(60));
        upload.overdue(patience).await;
        assert_eq!(start.elapsed().as_secs(), 60);

        let late = async {
            tokio::time::advance(Duration::from_secs(59)).await;
            upload.finish();
        };
        tokio::join!(biased; upload.overdue(patience), late);
        assert_eq!(start.elapsed().as_secs(), 60 + 59 + 60);
    }
}
