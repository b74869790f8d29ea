//! Answers health probes for a process that serves no RPC: a standby, or a guardian.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

const CALLERS_AT_ONCE: usize = 256;
const CALLER_PATIENCE: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Gives the status and the JSON for a path.
pub(crate) trait Answer: Fn(&str) -> (StatusCode, String) + Clone + Send + 'static {}

impl<T: Fn(&str) -> (StatusCode, String) + Clone + Send + 'static> Answer for T {}

/// At the limit, the oldest connection is dropped for a new one, so that idle connections cannot
/// block a health probe.
pub(crate) async fn serve(listener: &TcpListener, answer: impl Answer) -> Infallible {
    let mut callers = VecDeque::<AbortOnDropHandle<()>>::new();
    loop {
        let socket = accept(listener).await;
        callers.retain(|caller| !caller.is_finished());
        if callers.len() == CALLERS_AT_ONCE {
            callers.pop_front();
        }
        callers
            .push_back(AbortOnDropHandle::new(tokio::spawn(answer_caller(socket, answer.clone()))));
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

async fn answer_caller(socket: TcpStream, answer: impl Answer) {
    let service = service_fn(move |request| {
        let (status, body) = answer(request.uri().path());
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let serving =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(socket), service);
    timeout(CALLER_PATIENCE, serving).await.ok();
}
