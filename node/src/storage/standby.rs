//! Waits to take over a PostgreSQL store from the node that has it. Meanwhile it answers health
//! probes on the RPC socket.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nitro_store::{Held, Home, Identity};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::Error;

const HEALTH: &str = r#"{"status":"standby","problems":[]}"#;
const CALLERS_AT_ONCE: usize = 256;
const CALLER_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Dropping the future ends the wait.
pub(super) async fn wait(
    home: Home,
    identity: Identity,
    rpc: Option<&TcpListener>,
) -> Result<Held, Error> {
    let abandoned = CancellationToken::new();
    let _guard = abandoned.clone().drop_guard();
    let taken = super::blocking(move || {
        let taken = home.stand_by(identity, || !abandoned.is_cancelled())?;
        taken.ok_or_else(|| Error::Store("the wait was abandoned".into()))
    });
    let Some(rpc) = rpc else { return taken.await };
    tokio::select! {
        taken = taken => taken,
        never = answer_callers(rpc) => match never {},
    }
}

/// At the limit, the oldest connection is dropped for a new one, so that idle connections cannot
/// block a health probe.
async fn answer_callers(listener: &TcpListener) -> Infallible {
    let mut callers = VecDeque::<AbortOnDropHandle<()>>::new();
    loop {
        let socket = accept(listener).await;
        callers.retain(|caller| !caller.is_finished());
        if callers.len() == CALLERS_AT_ONCE {
            callers.pop_front();
        }
        callers.push_back(AbortOnDropHandle::new(tokio::spawn(answer_unavailable(socket))));
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(_) => sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
        }
    }
}

async fn answer_unavailable(socket: TcpStream) {
    let unavailable = service_fn(|_| async {
        let mut response = Response::new(HEALTH.to_owned());
        *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok::<_, Infallible>(response)
    });
    let serving =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), unavailable);
    timeout(CALLER_PATIENCE, serving).await.ok();
}
