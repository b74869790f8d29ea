//! A bare websocket, for the trials that flood a node or stop reading, which the typed client never
//! does.

use soketto::handshake::{Client, ServerResponse, client::Header};
use tokio::io::{AsyncRead, AsyncWrite, BufStream};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use crate::prelude::*;

pub(super) type Sender<S> = soketto::Sender<Compat<BufStream<S>>>;
pub(super) type Receiver<S> = soketto::Receiver<Compat<BufStream<S>>>;

pub(super) async fn open<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    path: &str,
    token: Option<&str>,
) -> Result<(Sender<S>, Receiver<S>)> {
    let bearer = token.map(|token| format!("Bearer {token}"));
    let header = bearer.as_ref().map(|it| Header { name: "Authorization", value: it.as_bytes() });
    let mut client = Client::new(BufStream::new(stream).compat(), "127.0.0.1", path);
    client.set_headers(header.as_slice());
    match client.handshake().await? {
        ServerResponse::Accepted { .. } => Ok(client.into_builder().finish()),
        refusal => bail!("a node refused a websocket: {refusal:?}"),
    }
}
