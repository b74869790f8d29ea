//! Accepts the clients' connections, with or without TLS, reloads the options, and stops the paywall gracefully.

use std::{
    convert::Infallible,
    future::{pending, ready},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use nitro_protocols::text::without_bom;
use nitro_rpc::Client;
use rustls::{
    ServerConfig,
    pki_types::{PrivateKeyDer, pem::PemObject},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken, task::TaskTracker};

use super::{
    Caller, Options, Paywall, Request, SellerNode, Shared, ceiling::BODY_ROOM, observe::Metrics,
    siblings::MAX_QUESTIONS, socket::Socket,
};
use crate::web;

const MAX_CONNECTIONS: usize = 4096;
const MAX_STATUS_CONNECTIONS: usize = 64;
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

/// A running paywall, whose options can be replaced without dropping a request.
#[derive(Clone)]
pub(crate) struct Service {
    current: watch::Sender<Arc<Paywall>>,
    shared: Arc<Shared>,
}

impl Service {
    pub(crate) fn new(options: Options, node: SellerNode) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared {
            node,
            client: web::client(None)?,
            streams: Default::default(),
            deliveries: Default::default(),
            metrics: Metrics::new(),
            body_room: Semaphore::new(BODY_ROOM).into(),
            question_room: Semaphore::new(MAX_QUESTIONS),
            tasks: TaskTracker::new(),
            halt: CancellationToken::new(),
        });
        Ok(Self { current: watch::Sender::new(Paywall::new(options, shared.clone())), shared })
    }

    fn paywall(&self) -> Arc<Paywall> {
        self.current.borrow().clone()
    }

    /// Serves new requests under `options`. After an error the old ones stay.
    pub(crate) fn reload(&self, options: anyhow::Result<Options>) {
        self.shared.metrics.reload_failed.set(options.is_err().into());
        match options {
            Ok(options) => {
                self.current.send_replace(Paywall::new(options, self.shared.clone()));
                tracing::info!("reloaded");
            }
            Err(error) => tracing::error!(
                error = format!("{error:#}"),
                "not reloaded, so the old settings stay"
            ),
        }
    }

    /// Serves until `stop`, and then lets the requests under way finish or be credited back.
    pub(crate) async fn serve(
        &self,
        listener: TcpListener,
        status_listener: Option<TcpListener>,
        connect: impl AsyncFn() -> anyhow::Result<Client>,
        stop: impl Future,
    ) {
        let status = async {
            let Some(listener) = status_listener else { return pending().await };
            let serve = |stream, _| self.clone().status_connection(stream);
            accept(listener, MAX_STATUS_CONNECTIONS, &TaskTracker::new(), serve).await;
        };
        let answer_siblings = async {
            loop {
                for question in self.shared.node.questions().await {
                    tokio::spawn(self.paywall().answer_sibling(question));
                }
            }
        };
        // In this order, so that the node knows of this paywall before it sells anything.
        tokio::select! {
            biased;
            () = answer_siblings => {}
            () = self.sell_until(listener, stop) => {}
            () = status => {}
            never = self.shared.node.stay_connected(connect) => match never {},
        }
    }

    async fn sell_until(&self, listener: TcpListener, stop: impl Future) {
        let (Shared { node, deliveries, tasks, halt, .. }, connections) =
            (&*self.shared, TaskTracker::new());
        // Buyers still connect to top up the responses under way, and to confirm them.
        let wind_down = async {
            stop.await;
            tasks.close();
            timeout(FINISH_WITHIN, tasks.wait()).await.ok();
            deliveries.wait_for_questions().await;
        };
        let serve = |stream, peer| self.clone().connection(stream, peer);
        tokio::select! {
            () = wind_down => {}
            () = accept(listener, MAX_CONNECTIONS, &connections, serve) => {}
        }
        halt.cancel();
        connections.close();
        timeout(CUT_WITHIN, async { tokio::join!(tasks.wait(), connections.wait()) }).await.ok();
        node.close(FINISH_WITHIN).await;
    }

    async fn connection(self, stream: TcpStream, peer: SocketAddr) -> Option<()> {
        stream.set_nodelay(true).ok()?;
        let caller = Caller::new(peer.ip().to_canonical(), stream.local_addr().ok()?);
        let tls = self.paywall().options.tls.clone();
        let stream = match tls {
            Some(tls) => Either::Left(timeout(HEAD_WITHIN, tls.accept(stream)).await.ok()?.ok()?),
            None => Either::Right(stream),
        };
        let Shared { tasks, halt, .. } = &*self.shared;
        let mut socket = Socket { stream, cut_when_sent: caller.cut_when_sent.clone() };
        // Each request gets its own task, so that its charge is finished even if the client leaves.
        let service =
            service_fn(|request| tasks.spawn(self.paywall().answer(request, caller.clone())));
        let mut connection = http1_server().serve_connection(TokioIo::new(&mut socket), service);
        let serving = async {
            if halt.run_until_cancelled(&mut connection).await.is_none() {
                Pin::new(&mut connection).graceful_shutdown();
                (&mut connection).await.ok();
            }
        };
        caller.gone.run_until_cancelled(serving).await?;
        caller.gone.cancel();
        let unread = connection.into_parts().read_buf;
        halt.run_until_cancelled(caller.tunnel.run(&mut socket, unread)).await?;
        halt.run_until_cancelled(socket.linger()).await
    }

    async fn status_connection(self, stream: TcpStream) -> Option<()> {
        let service = service_fn(|request: Request| {
            ready(Ok::<_, Infallible>(self.shared.status(request.uri().path())))
        });
        http1_server().keep_alive(false).serve_connection(TokioIo::new(stream), service).await.ok()
    }
}

fn http1_server() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_WITHIN)
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_HEAD_BYTES);
    builder
}

async fn accept<F: Future<Output: Send> + Send + 'static>(
    listener: TcpListener,
    most: usize,
    connections: &TaskTracker,
    serve: impl Fn(TcpStream, SocketAddr) -> F,
) {
    let room = Arc::new(Semaphore::new(most));
    while let Ok(place) = room.clone().acquire_owned().await {
        let connection = match listener.accept().await {
            Ok((stream, peer)) => serve(stream, peer),
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        connections.spawn(async move {
            connection.await;
            drop(place);
        });
    }
}
