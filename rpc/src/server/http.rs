//! One client's socket: its HTTP requests, and the websocket that it may become.

use std::{
    convert::Infallible,
    net::IpAddr,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use http::{
    HeaderValue, Method, StatusCode, Version,
    header::{ALLOW, CONNECTION, CONTENT_TYPE, WWW_AUTHENTICATE},
};
use http_body_util::{BodyExt, Either};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::{TokioIo, TokioTimer};
use jsonrpsee::types::Id;
use nitro_engine::Subscription;
use serde_json::value::RawValue;
use soketto::handshake::http::{Server as Handshake, is_upgrade_request};
use tokio::{net::TcpStream, time::timeout};

use super::{
    Shared, backup,
    fault::Fault,
    go_nitro::{self, Route},
    request::Request,
    tls::Socket,
    websocket,
};

/// Of a request's line and headers.
const HEAD_BYTES: usize = 64 << 10;
const SKIP_REFUSED_BODY: Duration = Duration::from_secs(5);

type HttpRequest = http::Request<Incoming>;
type Response = http::Response<String>;
type Body = Either<String, backup::Body>;

struct Connection {
    shared: Arc<Shared>,
    /// False beyond the limit on connections.
    has_place: bool,
    peer: Option<IpAddr>,
    /// With the events to push, if it is go-nitro's websocket.
    upgrade: Mutex<Option<(OnUpgrade, Option<Subscription>)>>,
}

pub(super) async fn serve(socket: TcpStream, shared: Arc<Shared>, has_place: bool) {
    socket.set_nodelay(true).ok();
    let peer = socket.peer_addr().ok().map(|peer| peer.ip());
    let socket = match &shared.tls {
        Some(tls) => shared.stopping.run_until_cancelled(tls.accept(socket)).await.flatten(),
        None => Some(Socket::Left(socket)),
    };
    let Some(socket) = socket else { return };
    let connection = Connection { shared, has_place, peer, upgrade: Mutex::default() };
    if let Err(error) = connection.serve_requests(socket).await {
        return tracing::debug!(%error, "an RPC connection failed");
    }
    if let Ok(Some((upgrade, events))) = connection.upgrade.into_inner()
        && let Ok(socket) = upgrade.await
    {
        let shared = &connection.shared;
        match shared.go_nitro.as_ref().zip(events) {
            Some((api, events)) => go_nitro::push(socket, api, events, shared.limits).await,
            None => websocket::serve(socket, shared).await,
        }
    }
}

impl Connection {
    async fn serve_requests(&self, socket: Socket) -> hyper::Result<()> {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(self.shared.limits.ping_interval)
            .max_buf_size(HEAD_BYTES);
        let serving =
            builder.serve_connection(TokioIo::new(socket), service_fn(|r| self.respond(r)));
        let mut serving = pin!(serving.with_upgrades());
        match self.shared.stopping.run_until_cancelled(serving.as_mut()).await {
            Some(result) => result,
            None => {
                serving.as_mut().graceful_shutdown();
                serving.await
            }
        }
    }

    async fn respond(&self, mut request: HttpRequest) -> Result<http::Response<Body>, Infallible> {
        let routed = match (request.method(), request.uri().path()) {
            (&Method::GET, "/backup") => self.backup(&request).await.map(|r| r.map(Either::Right)),
            _ => self.route(&mut request).await.map(|r| r.map(Either::Left)),
        };
        let fault = match routed {
            Ok(response) => return Ok(response),
            Err(fault) => fault,
        };
        // Closing on an unread body resets the connection, and its sender might miss the answer.
        let skip_body = async { while let Some(Ok(_)) = request.body_mut().frame().await {} };
        timeout(SKIP_REFUSED_BODY, skip_body).await.ok();
        Ok(refusal(fault).map(Either::Left))
    }

    async fn backup(&self, request: &HttpRequest) -> Result<http::Response<backup::Body>, Fault> {
        let Shared { access, backups, limits, .. } = &*self.shared;
        access.check(request)?;
        if request.version() < Version::HTTP_11 {
            let why = "a backup needs HTTP/1.1, which can tell a whole one from one cut short";
            return Err(Fault::Invalid(why.into()));
        }
        backup::respond(backups.as_deref().ok_or(Fault::NoPath)?, limits.silence()).await
    }

    async fn route(&self, request: &mut HttpRequest) -> Result<Response, Fault> {
        let Shared { host, access, limits, .. } = &*self.shared;
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if let Some(route) = Route::of(request.uri().path()) {
            return self.go_nitro(route, request).await;
        }
        let page = self.shared.pages.iter().find(|page| page.path == request.uri().path());
        if let Some(page) = page.filter(|_| is_read && !is_upgrade_request(request)) {
            return Ok(closing(super::pages::respond(page)));
        }
        match request.uri().path() {
            "/health" | "/health/" if is_read => {
                let health = host.health();
                let status =
                    if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
                return Ok(closing(json(status, health.body.to_string())));
            }
            "/" => access.check(request)?,
            _ => return Err(Fault::NoPath),
        }
        if !self.has_place {
            Err(Fault::TooMany { what: "connections", limit: limits.connections })
        } else if request.method() == Method::POST {
            self.call(request.body_mut()).await
        } else if is_upgrade_request(request) {
            self.accept_websocket(request, None)
        } else {
            Err(Fault::WrongVerb)
        }
    }

    async fn go_nitro(&self, route: Route, request: &mut HttpRequest) -> Result<Response, Fault> {
        let api = self.shared.go_nitro.as_ref().ok_or(Fault::GoNitroOff)?;
        go_nitro::admit(self.peer, request)?;
        match route {
            Route::Health if self.shared.host.health().ready => {
                Ok(closing(Response::new("OK".into())))
            }
            Route::Health => Ok(closing(json(StatusCode::SERVICE_UNAVAILABLE, String::new()))),
            _ if !self.has_place => {
                Err(Fault::TooMany { what: "connections", limit: self.shared.limits.connections })
            }
            Route::Call if request.method() == Method::POST => {
                Ok(json(StatusCode::OK, api.respond(&self.body(request.body_mut()).await?).await))
            }
            Route::Subscribe if is_upgrade_request(request) => {
                let events =
                    api.subscribe().await.map_err(|error| Fault::Invalid(error.message))?;
                self.accept_websocket(request, Some(events))
            }
            _ => Err(Fault::WrongVerb),
        }
    }

    async fn body(&self, body: &mut Incoming) -> Result<Vec<u8>, Fault> {
        let limits = self.shared.limits;
        let body = timeout(limits.silence(), read(body, limits.request_bytes)).await;
        body.map_err(|_| Fault::Invalid("the request's body never arrived".into()))?
    }

    async fn call(&self, body: &mut Incoming) -> Result<Response, Fault> {
        let Shared { dispatcher, limits, .. } = &*self.shared;
        let body = self.body(body).await?;
        let request = Request::read(&body, limits.calls_in_flight as usize);
        Ok(match dispatcher.answer(request, None).await {
            Some(answer) => json(StatusCode::OK, text(answer)),
            None => json(StatusCode::NO_CONTENT, String::new()),
        })
    }

    fn accept_websocket(
        &self,
        request: &mut HttpRequest,
        events: Option<Subscription>,
    ) -> Result<Response, Fault> {
        let response = Handshake::new().receive_request(request);
        let response = response.map_err(|error| Fault::Invalid(format!("websocket: {error}")))?;
        if let Ok(mut upgrade) = self.upgrade.lock() {
            *upgrade = Some((hyper::upgrade::on(request), events));
        }
        Ok(response.map(|()| String::new()))
    }
}

async fn read(body: &mut Incoming, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Fault::Invalid(error.to_string()))?;
        let data = frame.into_data().unwrap_or_default();
        if bytes.len() + data.len() > limit {
            return Err(Fault::TooLarge { limit });
        }
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}

fn refusal(fault: Fault) -> Response {
    let mut response = json(fault.status(), text(fault.answer(Id::Null)));
    let hint = match response.status() {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        _ => None,
    };
    if let Some((name, value)) = hint {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    closing(response)
}

/// Closes the connection, so that only a client with the token can hold a place for long.
fn closing(mut response: Response) -> Response {
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

fn json(status: StatusCode, body: String) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn text(json: Box<RawValue>) -> String {
    Box::<str>::from(json).into()
}
