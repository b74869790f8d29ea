//! What an operator sees of the paywall: the access log, `/metrics` and `/health`.

use std::{
    fs::File,
    io::{self, Write},
    net::IpAddr,
    pin::Pin,
    sync::{Arc, Mutex, Once, PoisonError},
    task::{Context, Poll, ready},
    time::Instant,
};

use bytes::Bytes;
use http::{Method, StatusCode, header};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use nitro_rpc::Timestamp;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use serde_json::json;

use super::{
    Caller, Paywall, Request, Response, Shared,
    forward::Paid,
    offer::{problem, set},
};
use crate::web::{self, Body};

/// One line of JSON for each request. It has no query and no header, since those may hold secrets.
pub(crate) struct AccessLog {
    /// None for standard output.
    file: Option<Mutex<File>>,
    warned: Once,
}

impl AccessLog {
    pub(crate) fn new(file: Option<File>) -> Self {
        Self { file: file.map(Mutex::new), warned: Once::new() }
    }

    fn write(&self, line: &str) {
        let written = match &self.file {
            Some(file) => {
                file.lock().unwrap_or_else(PoisonError::into_inner).write_all(line.as_bytes())
            }
            None => io::stdout().write_all(line.as_bytes()),
        };
        if let Err(error) = written {
            self.warned.call_once(|| tracing::warn!(%error, "cannot write the access log"));
        }
    }
}

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Histogram,
    sent_bytes: Counter,
    in_flight: Gauge,
    node_up: Gauge,
    pub(super) over_ceiling: Counter,
    pub(super) reload_failed: Gauge,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (requests, sent_bytes, in_flight, node_up, over_ceiling, reload_failed) =
            Default::default();
        let (registry, seconds) = (
            Registry::with_prefix("nitro_paywall"),
            Histogram::new(exponential_buckets(0.001, 4.0, 10)),
        );
        let mut all = Self {
            registry,
            requests,
            seconds,
            sent_bytes,
            in_flight,
            node_up,
            over_ceiling,
            reload_failed,
        };
        let registry = &mut all.registry;
        registry.register(
            "requests",
            "Requests that have ended, by status and by how they paid",
            all.requests.clone(),
        );
        registry.register(
            "request_seconds",
            "From a request's headers to the end of its response",
            all.seconds.clone(),
        );
        registry.register("sent_bytes", "The bytes of responses' bodies", all.sent_bytes.clone());
        registry.register("in_flight", "Requests that are under way", all.in_flight.clone());
        registry.register("node_up", "1 while the node answers", all.node_up.clone());
        registry.register(
            "over_ceiling",
            "Requests that cost more than their upto price",
            all.over_ceiling.clone(),
        );
        registry.register(
            "reload_failed",
            "1 if the last reload was refused",
            all.reload_failed.clone(),
        );
        all
    }
}

/// One request, which is counted and logged when it is dropped.
pub(super) struct Visit {
    shared: Arc<Shared>,
    log: Option<Arc<AccessLog>>,
    began: Instant,
    ip: IpAddr,
    method: Method,
    path: String,
    status: StatusCode,
    paid: Option<Paid>,
    bytes: u64,
}

impl Paywall {
    pub(super) fn visit(&self, request: &Request, caller: &Caller) -> Visit {
        self.shared.metrics.in_flight.inc();
        Visit {
            shared: self.shared.clone(),
            log: self.options.access_log.clone(),
            began: Instant::now(),
            ip: caller.ip,
            method: request.method().clone(),
            path: request.uri().path().into(),
            status: StatusCode::INTERNAL_SERVER_ERROR,
            paid: None,
            bytes: 0,
        }
    }
}

impl Visit {
    /// The response, with a body that ends the visit when it has been sent or given up.
    pub(super) fn follow(mut self, mut response: Response) -> Response {
        (self.status, self.paid) = (response.status(), response.extensions_mut().remove());
        response.map(|body| Followed { body, visit: self }.boxed_unsync())
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let (metrics, seconds) = (&self.shared.metrics, self.began.elapsed().as_secs_f64());
        let paid = self.paid.as_ref();
        let payment =
            paid.map_or("none", |paid| if paid.channel.is_some() { "channel" } else { "exact" });
        metrics
            .requests
            .get_or_create(&[("status", self.status.as_str().into()), ("payment", payment.into())])
            .inc();
        metrics.seconds.observe(seconds);
        metrics.sent_bytes.inc_by(self.bytes);
        metrics.in_flight.dec();
        let Some(log) = &self.log else { return };
        let line = json!({
            "time": Timestamp::now(),
            "client": self.ip,
            "method": self.method.as_str(),
            "path": self.path,
            "status": self.status.as_u16(),
            "bytes": self.bytes,
            "seconds": seconds,
            "payment": payment,
            "payer": paid.map(|paid| paid.payer),
            "requestId": paid.map(|paid| &paid.request_id),
        });
        log.write(&format!("{line}\n"));
    }
}

struct Followed {
    body: Body,
    visit: Visit,
}

impl http_body::Body for Followed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.visit.bytes += frame
            .iter()
            .flatten()
            .filter_map(Frame::data_ref)
            .map(|data| data.len() as u64)
            .sum::<u64>();
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Shared {
    /// Answers a request on the status port.
    pub(super) fn status(&self, path: &str) -> Response {
        let mut status = StatusCode::OK;
        let (kind, body) = match path.trim_end_matches('/') {
            "/health" => {
                let word = match (self.tasks.is_closed(), self.node.is_up()) {
                    (true, _) => "stopping",
                    (false, false) => "nodeAway",
                    (false, true) => "ok",
                };
                if word != "ok" {
                    status = StatusCode::SERVICE_UNAVAILABLE;
                }
                ("application/json", json!({"status": word}).to_string())
            }
            "/metrics" => {
                self.metrics.node_up.set(self.node.is_up().into());
                let mut body = String::new();
                // Writing to a string cannot fail.
                text::encode(&mut body, &self.metrics.registry).ok();
                ("application/openmetrics-text; version=1.0.0; charset=utf-8", body)
            }
            _ => return problem(StatusCode::NOT_FOUND, "this port serves /health and /metrics"),
        };
        let mut response = Response::new(web::full(body));
        *response.status_mut() = status;
        set(response.headers_mut(), header::CONTENT_TYPE, kind);
        response
    }
}
