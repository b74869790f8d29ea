//! Passes a websocket through. Once the upstream has accepted it, bytes are copied both ways unread.

use std::{
    io,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header, request::Parts};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
    time::timeout,
};

/// A websocket that carries nothing for this long is closed, since its client may have vanished.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// The upstream's end of a client's connection, if that has become a websocket.
#[derive(Clone, Default)]
pub(super) struct Tunnel(Arc<Mutex<Option<OnUpgrade>>>);

pub(super) fn is_asked(head: &Parts) -> bool {
    let upgrade = head.headers.get(header::UPGRADE);
    head.method == Method::GET
        && upgrade.is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Adds the hop-by-hop headers that both a websocket's request and its response need.
pub(super) fn name_upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

impl Tunnel {
    pub(super) fn lead_to<B>(&self, accepted: &mut http::Response<B>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(hyper::upgrade::on(accepted));
    }

    /// Runs until either side closes. `early` is what the client has sent after its request.
    pub(super) async fn run(
        &self,
        client: impl AsyncRead + AsyncWrite,
        early: Bytes,
    ) -> Option<()> {
        let upstream = self.0.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        let (from_upstream, to_upstream) = tokio::io::split(TokioIo::new(upstream.await.ok()?));
        let (from_client, to_client) = tokio::io::split(client);
        let traffic = Notify::new();
        tokio::select! {
            _ = copy(early.as_ref().chain(from_client), to_upstream, &traffic) => {}
            _ = copy(from_upstream, to_client, &traffic) => {}
            () = async { while timeout(LONGEST_SILENCE, traffic.notified()).await.is_ok() {} } => {}
        }
        Some(())
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    traffic: &Notify,
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let count = from.read(&mut buffer).await?;
        if count == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..count]).await?;
        to.flush().await?;
        traffic.notify_one();
    }
}
