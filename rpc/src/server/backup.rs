//! `GET /backup`: a copy of the store, as the node makes it.

use std::io;

use futures::stream;
use http::{
    Response,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame};

use super::{Backups, fault::Fault, prelude::*};

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;

/// A copy that fails part way ends without its last chunk, which every HTTP/1.1 client reports.
pub(super) async fn respond(
    backups: &dyn Backups,
    caller: Handle,
    patience: Duration,
) -> Result<Response<Body>, Fault> {
    let mut source = backups.snapshot();
    let first = source.recv().await.transpose().map_err(Fault::BackupFailed)?;
    let (sender, pieces) = mpsc::channel(1);
    let copy = async move {
        let mut next = first;
        while let Some(piece) = next {
            sender.send_timeout(piece, patience).await.map_err(|_| "its client stopped reading")?;
            next = source.recv().await.transpose()?;
        }
        Ok::<(), String>(())
    };
    // A task of its own, so that a client that stops reading cannot hold the snapshot for long.
    let copying = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! {
            biased;
            error = caller.lapsed() => Err(error.message),
            end = copy => end,
        }
    }));
    let pieces = stream::unfold(pieces, async |mut pieces| {
        Some((Ok(Frame::data(pieces.recv().await?.into())), pieces))
    });
    let failure = stream::once(copying).filter_map(async |end| {
        let cause = end.unwrap_or_else(|error| Err(error.to_string())).err()?;
        tracing::error!(cause, "a backup was cut short");
        Some(Err(io::Error::other(cause)))
    });
    let mut response = Response::new(StreamBody::new(pieces.chain(failure)).boxed_unsync());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
