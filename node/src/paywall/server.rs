//! Accepts the clients' connections, with or without TLS, and stops the paywall gracefully.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use nitro_protocols::text::without_bom;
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
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};

use super::{Caller, Paywall, socket::Socket};
use crate::web;

const MAX_CONNECTIONS: usize = 4096;
const MAX_HEAD_BYTES: usize = 64 * 1024;
const HEAD_WITHIN: Duration = Duration::from_secs(30);
const FINISH_WITHIN: Duration = Duration::from_secs(10);
const CUT_WITHIN: Duration = Duration::from_secs(2);

/// Builds the TLS acceptor from the contents of a certificate file and a key file, both in PEM.
pub(crate) fn tls(certificates: &[u8], key: &[u8]) -> anyhow::Result<TlsAcceptor> {
    let chain = web::certificates(certificates).context("--tls-cert")?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(key)).ok();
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
        let connections = TaskTracker::new();
        // Buyers still connect to top up the responses under way, and to confirm them.
        let wind_down = async {
            stop.await;
            self.tasks.close();
            timeout(FINISH_WITHIN, self.tasks.wait()).await.ok();
            self.deliveries.wait_for_questions().await;
        };
        tokio::select! {
            () = wind_down => {}
            () = self.accept(listener, &connections) => {}
        }
        self.halt.cancel();
        connections.close();
        timeout(CUT_WITHIN, async { tokio::join!(self.tasks.wait(), connections.wait()) })
            .await
            .ok();
        self.node.close(FINISH_WITHIN).await;
    }

    async fn accept(self: &Arc<Self>, listener: TcpListener, connections: &TaskTracker) {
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
            let connection = self.clone().connection(socket, peer);
            connections.spawn(async move {
                connection.await;
                drop(place);
            });
        }
    }

    async fn connection(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let (ip, local) = (peer.ip().to_canonical(), stream.local_addr().ok()?);
        let stream = match &self.options.tls {
            Some(tls) => Either::Left(timeout(HEAD_WITHIN, tls.accept(stream)).await.ok()?.ok()?),
            None => Either::Right(stream),
        };
        let (gone, cut_when_sent) = (CancellationToken::new(), CancellationToken::new());
        let mut socket = Socket { stream, cut_when_sent: cut_when_sent.clone() };
        let caller = Caller { ip, local, gone: gone.clone(), cut_when_sent };
        // Each request gets its own task, so that its charge is finished even if the client leaves.
        let service =
            service_fn(|request| self.tasks.spawn(self.clone().answer(request, caller.clone())));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_WITHIN)
            .max_header_size(MAX_HEAD_BYTES)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(&mut socket), service);
        let serving = async {
            tokio::pin!(connection);
            if self.halt.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
            }
        };
        gone.run_until_cancelled(serving).await?;
        gone.cancel();
        self.halt.run_until_cancelled(socket.linger()).await
    }
}
