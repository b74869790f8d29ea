//! One client's socket: its HTTP requests, and the websocket that it may become.

use std::{convert::Infallible, sync::OnceLock};

use http::{
    Method, Version,
    header::{CONTENT_TYPE, ORIGIN, SEC_WEBSOCKET_PROTOCOL},
};
use http_body_util::{BodyExt, Either};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::{TokioIo, TokioTimer};
use nitro_engine::Subscription;
use soketto::handshake::http::{Server as Handshake, is_upgrade_request};
use tokio::net::TcpStream;

use super::{
    STOP_DEADLINE, Shared, access,
    answers::ListRoom,
    backup, browsers,
    dispatch::Dispatcher,
    facilitator::Facilitator,
    fault::Fault,
    go_nitro::{self, Route},
    lobby::Seat,
    metrics,
    places::Place,
    prelude::*,
    request::Request,
    response::{Response, closing, json, refusal, text},
    tls::Socket,
    websocket,
};

/// The most bytes in a request's line and headers.
const HEAD_BYTES: usize = 64 << 10;
const SKIP_REFUSED_BODY: Duration = Duration::from_secs(5);

type HttpRequest = http::Request<Incoming>;
type Body = Either<String, backup::Body>;

struct Connection {
    shared: Arc<Shared>,
    seat: Seat,
    /// Its share of the limit on connections. The first request with a token takes it, and gives up
    /// the seat in the lobby.
    place: OnceLock<Place>,
    peer: Option<IpAddr>,
    upgrade: Mutex<Option<(OnUpgrade, Websocket)>>,
}

/// What a websocket is for.
enum Websocket {
    Calls(Arc<Dispatcher>),
    /// go-nitro's notifications, and who asked for them.
    GoNitro(Box<Subscription>, Option<Handle>),
}

pub(super) async fn serve(socket: TcpStream, shared: Arc<Shared>, seat: Seat) {
    socket.set_nodelay(true).ok();
    let peer = socket.peer_addr().ok().map(|peer| peer.ip());
    let (place, upgrade) = Default::default();
    let connection = Connection { shared, seat, place, peer, upgrade };
    let serving = connection.serve_requests(socket);
    match connection.seat.evicted.run_until_cancelled(serving).await {
        Some(Ok(())) => {}
        Some(Err(error)) => return tracing::debug!(%error, "an RPC connection failed"),
        None => return tracing::debug!("closed an RPC connection without a token, to make room"),
    }
    if let Ok(Some((upgrade, purpose))) = connection.upgrade.into_inner()
        && let Ok(socket) = upgrade.await
    {
        let shared = &connection.shared;
        match (purpose, &shared.go_nitro) {
            (Websocket::Calls(dispatcher), _) => {
                websocket::serve(socket, shared, &dispatcher).await
            }
            (Websocket::GoNitro(events, caller), Some(api)) => {
                go_nitro::push(socket, api, *events, caller, shared.limits).await;
            }
            (Websocket::GoNitro(..), None) => {}
        }
    }
}

impl Connection {
    async fn serve_requests(&self, socket: TcpStream) -> hyper::Result<()> {
        let socket = match &self.shared.tls {
            Some(tls) => {
                self.shared.stopping.run_until_cancelled(tls.accept(socket)).await.flatten()
            }
            None => Some(Socket::Left(socket)),
        };
        let Some(socket) = socket else { return Ok(()) };
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(self.shared.limits.ping_interval)
            .max_header_size(HEAD_BYTES)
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
        let mut response = match routed {
            Ok(response) => response,
            Err(fault) => {
                // Closing on an unread body resets the connection, which could lose the answer.
                let skip = async { while let Some(Ok(_)) = request.body_mut().frame().await {} };
                timeout(SKIP_REFUSED_BODY, skip).await.ok();
                refusal(fault).map(Either::Left)
            }
        };
        if let Some(origin) = self.shared.browsers.allowed_origin(&request) {
            browsers::share(response.headers_mut(), origin.clone());
        }
        Ok(response)
    }

    /// Counts this connection against the limit. The last 5% are kept for `admin.token`, so that the
    /// operator can always connect to revoke another token.
    fn take_place(&self, caller: Option<&Handle>) -> Result<(), Fault> {
        let limit = self.shared.limits.connections;
        let kept = caller.and_then(Handle::pass).map_or(0, |_| limit / 20);
        let places = &self.shared.places;
        let new = self.place.get().is_none().then(|| places.take()).transpose()?;
        if places.taken() > limit - kept {
            let what = "connections for any token but admin.token";
            return Err(Fault::TooMany { what, limit: limit - kept });
        }
        if let Some(place) = new {
            self.place.get_or_init(|| place);
            self.seat.leave();
        }
        Ok(())
    }

    async fn backup(&self, request: &HttpRequest) -> Result<http::Response<backup::Body>, Fault> {
        let Shared { access, browsers, backups, limits, .. } = &*self.shared;
        browsers.check(self.peer, request)?;
        let caller = access.require(request, Scope::Admin)?.into_owned();
        self.take_place(Some(&caller))?;
        if request.version() < Version::HTTP_11 {
            let why = "a backup needs HTTP/1.1, which can tell a whole one from one cut short";
            return Err(Fault::Invalid(why.into()));
        }
        backup::respond(backups.as_deref().ok_or(Fault::NoPath)?, caller, limits.silence()).await
    }

    async fn route(&self, request: &mut HttpRequest) -> Result<Response, Fault> {
        let Shared { access, browsers, dispatcher, .. } = &*self.shared;
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if let Some(route) = Route::of(request.uri().path()) {
            return self.go_nitro(route, request).await;
        }
        let page = self.shared.pages.iter().find(|page| page.path == request.uri().path());
        if let Some(page) = page.filter(|_| is_read && !is_upgrade_request(request)) {
            browsers.check_host(request)?;
            return Ok(closing(super::pages::respond(page)));
        }
        match request.uri().path() {
            "/health" | "/health/" if is_read => return Ok(self.health(request)),
            "/metrics" | "/metrics/" if is_read => return self.metrics(request).await,
            path if path.starts_with("/x402/") => return self.facilitate(request).await,
            "/" | "/health" | "/metrics" | "/backup" if is_preflight(request) => {
                browsers.check(self.peer, request)?;
                let mut response = json(StatusCode::NO_CONTENT, String::new());
                browsers::preflight(response.headers_mut());
                return Ok(closing(response));
            }
            "/" => browsers.check(self.peer, request)?,
            _ => return Err(Fault::NoPath),
        }
        let dispatcher = dispatcher.for_caller(&*access.caller(request)?);
        self.take_place(Some(&dispatcher.engine))?;
        if request.method() == Method::POST {
            self.call(&dispatcher, request.body_mut()).await
        } else if is_upgrade_request(request) {
            self.accept_websocket(request, Websocket::Calls(dispatcher))
        } else {
            Err(Fault::WrongVerb)
        }
    }

    /// Health checks may use any host name. A request that might come from a foreign web page, by
    /// DNS rebinding, gets only the status.
    fn health(&self, request: &HttpRequest) -> Response {
        let mut health = self.shared.host.health();
        if self.shared.browsers.may_be_rebound(request) {
            health.body = serde_json::json!({ "status": health.body["status"] });
        }
        let status = if health.ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        closing(json(status, health.body.to_string()))
    }

    /// Metrics are exempt from the limit on connections, since they matter most under overload.
    async fn metrics(&self, request: &HttpRequest) -> Result<Response, Fault> {
        let Shared { access, browsers, host, places, .. } = &*self.shared;
        browsers.check(self.peer, request)?;
        let reading = metrics::Reading {
            engine: access.require(request, Scope::Read)?.figures().await?,
            chain: host.chain(),
            is_ready: host.health().ready,
            connections: places.taken(),
        };
        let mut response = Response::new(reading.text());
        let kind = HeaderValue::from_static(metrics::CONTENT_TYPE);
        response.headers_mut().insert(CONTENT_TYPE, kind);
        Ok(closing(response))
    }

    async fn facilitate(&self, request: &mut HttpRequest) -> Result<Response, Fault> {
        let Shared { access, browsers, host, .. } = &*self.shared;
        browsers.check(self.peer, request)?;
        let engine = access.require(request, Scope::Receive)?.into_owned();
        self.take_place(Some(&engine))?;
        let facilitator = Facilitator { engine: &engine, info: host.info() };
        let answer = match (request.method(), request.uri().path()) {
            (&Method::GET, "/x402/supported") => facilitator.supported().await?,
            (&Method::POST, "/x402/verify") => {
                facilitator.verify(&self.body(request.body_mut()).await?).await?
            }
            (&Method::POST, "/x402/settle") => {
                facilitator.settle(&self.body(request.body_mut()).await?).await?
            }
            _ => return Err(Fault::NoPath),
        };
        Ok(json(StatusCode::OK, answer.to_string()))
    }

    async fn go_nitro(&self, route: Route, request: &mut HttpRequest) -> Result<Response, Fault> {
        let api = self.shared.go_nitro.as_ref().ok_or(Fault::GoNitroOff)?;
        go_nitro::admit(self.peer, request)?;
        if matches!(route, Route::Health) {
            return Ok(closing(match self.shared.host.health().ready {
                true => Response::new("OK".into()),
                false => json(StatusCode::SERVICE_UNAVAILABLE, String::new()),
            }));
        }
        let caller = api.caller(&self.shared.access, request)?;
        self.take_place(caller.as_ref())?;
        match route {
            Route::Call if request.method() == Method::POST => {
                let body = self.body(request.body_mut()).await?;
                // Access may have ended while the body was on its way.
                api.caller(&self.shared.access, request)?;
                Ok(json(StatusCode::OK, api.respond(&body).await))
            }
            Route::Subscribe if is_upgrade_request(request) => {
                let events =
                    api.subscribe().await.map_err(|error| Fault::Invalid(error.message))?;
                self.accept_websocket(request, Websocket::GoNitro(events.into(), caller))
            }
            _ => Err(Fault::WrongVerb),
        }
    }

    async fn body(&self, body: &mut Incoming) -> Result<Vec<u8>, Fault> {
        let limits = self.shared.limits;
        let body = timeout(limits.silence(), read(body, limits.request_bytes)).await;
        body.map_err(|_| Fault::Invalid("the request's body never arrived".into()))?
    }

    async fn call(&self, dispatcher: &Dispatcher, body: &mut Incoming) -> Result<Response, Fault> {
        let limits = self.shared.limits;
        let body = self.body(body).await?;
        let request = Request::read(&body, limits.calls_in_flight as usize);
        let lapse = async {
            let cause = dispatcher.engine.lapsed().await;
            tokio::time::sleep(STOP_DEADLINE).await;
            cause
        };
        let answer = tokio::select! {
            biased;
            answer = dispatcher.answer(request, None, &ListRoom::new(limits.list_bytes)) => answer,
            cause = lapse => return Err(cause.into()),
        };
        Ok(match answer {
            Some(answer) => json(StatusCode::OK, text(answer.json)),
            None => json(StatusCode::NO_CONTENT, String::new()),
        })
    }

    fn accept_websocket(
        &self,
        request: &mut HttpRequest,
        purpose: Websocket,
    ) -> Result<Response, Fault> {
        let response = Handshake::new().receive_request(request);
        let mut response =
            response.map_err(|error| Fault::Invalid(format!("websocket: {error}")))?;
        if access::protocols(request).any(|protocol| protocol == access::PROTOCOL) {
            let protocol = HeaderValue::from_static(access::PROTOCOL);
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, protocol);
        }
        if let Ok(mut upgrade) = self.upgrade.lock() {
            *upgrade = Some((hyper::upgrade::on(request), purpose));
        }
        Ok(response.map(|()| String::new()))
    }
}

fn is_preflight(request: &HttpRequest) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(ORIGIN)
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
