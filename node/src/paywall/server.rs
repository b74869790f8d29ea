//! Accepting connections, and stopping.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::{
    ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken};

use super::{Caller, Paywall};
use crate::web;

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_WITHIN: Duration = Duration::from_secs(30);
const FINISH_WITHIN: Duration = Duration::from_secs(10);

/// From the contents of two PEM files.
pub(crate) fn tls(certificates: &[u8], key: &[u8]) -> anyhow::Result<TlsAcceptor> {
    let chain = web::certificates(certificates).context("--tls-cert")?;
    let key = PrivateKeyDer::from_pem_slice(web::without_bom(key)).ok();
    let key = key.context("--tls-key holds no unencrypted private key in PEM")?;
    let config = ServerConfig::builder_with_provider(web::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("--tls-cert and --tls-key do not go together")?;
    Ok(Arc::new(config).into())
}

impl Paywall {
    /// Serves until `stop`, and then lets the requests under way finish or be credited back.
    pub(crate) async fn serve(self: &Arc<Self>, listener: TcpListener, stop: impl Future) {
        let (closing, cut) = (CancellationToken::new(), CancellationToken::new());
        tokio::select! {
            _ = stop => {}
            () = self.accept(listener, &closing, &cut) => {}
        }
        closing.cancel();
        self.tasks.close();
        timeout(FINISH_WITHIN, self.tasks.wait()).await.ok();
        cut.cancel();
        timeout(FINISH_WITHIN, self.tasks.wait()).await.ok();
    }

    async fn accept(
        self: &Arc<Self>,
        listener: TcpListener,
        closing: &CancellationToken,
        cut: &CancellationToken,
    ) {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            let (socket, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let cut = cut.child_token();
            let caller = Caller { ip: peer.ip().to_canonical(), cut: cut.clone() };
            let connection = self.clone().connection(socket, caller, closing.clone());
            self.tasks.spawn(async move {
                // A body that is cut off must not get to end as if it were whole.
                tokio::select! {
                    biased;
                    () = cut.cancelled() => {}
                    _ = connection => {}
                }
                drop(place);
            });
        }
    }

    async fn connection(
        self: Arc<Self>,
        socket: TcpStream,
        caller: Caller,
        closing: CancellationToken,
    ) -> Option<()> {
        socket.set_nodelay(true).ok()?;
        let socket = match &self.options.tls {
            Some(tls) => Either::Left(timeout(HEAD_WITHIN, tls.accept(socket)).await.ok()?.ok()?),
            None => Either::Right(socket),
        };
        // In a task of its own, a sale is settled even if its client leaves.
        let service =
            service_fn(|request| self.tasks.spawn(self.clone().answer(request, caller.clone())));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_WITHIN)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        tokio::pin!(connection);
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok()?;
        }
        Some(())
    }
}
