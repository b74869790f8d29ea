//! HTTP servers that keep what they are asked, and a client.

use std::{
    io,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{Stream, StreamExt, channel::mpsc, stream};
use http::{HeaderMap, Request, Response, request::Parts};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioIo},
};
use tokio::net::TcpListener;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn text(text: impl Into<Bytes>) -> Body {
    Full::new(text.into()).map_err(|never| match never {}).boxed_unsync()
}

pub fn chunked(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()
}

fn zeros(bytes: usize) -> Body {
    static BLOCK: [u8; 1 << 18] = [0; 1 << 18];
    let block = move |at| Ok(Bytes::from_static(&BLOCK[..BLOCK.len().min(bytes - at)]));
    chunked(stream::iter((0..bytes).step_by(BLOCK.len()).map(block)))
}

/// Writes a response's body. An error breaks it off, and dropping the sender ends it.
pub type Feed = mpsc::UnboundedSender<io::Result<Bytes>>;

pub struct Server {
    pub url: String,
    /// The requests that arrived whole.
    pub seen: Arc<Mutex<Vec<(Parts, Bytes)>>>,
}

impl Server {
    pub async fn start(answer: impl Fn(&Parts) -> Response<Body> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (server, answer) = (Self { url, seen: Arc::default() }, Arc::new(answer));
        let seen = server.seen.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let (seen, answer) = (seen.clone(), answer.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect().await?.to_bytes();
                let response = answer(&head);
                seen.lock().unwrap().push((head, body));
                Ok::<_, hyper::Error>(response)
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let socket = TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
            }
        });
        server
    }

    /// Answers by the end of the path: `sized/N`, `chunked/N`, `status/N`, or else `hello`.
    pub async fn upstream() -> Self {
        Self::start(|head| {
            let mut path = head.uri.path().rsplit('/');
            let (number, response) = (path.next().unwrap().parse::<usize>(), Response::builder());
            let response = match (path.next(), number) {
                (Some("sized"), Ok(n)) => response.header("content-length", n).body(zeros(n)),
                (Some("chunked"), Ok(n)) => response.body(zeros(n)),
                (Some("status"), Ok(n)) => response.status(n as u16).body(text("sorry")),
                _ => response.header("cache-control", "public, max-age=9").body(text("hello")),
            };
            response.unwrap()
        })
        .await
    }

    /// Answers each request with an event stream, and hands over the means to write it.
    pub async fn live() -> (Self, mpsc::UnboundedReceiver<Feed>) {
        let (hand_over, feeds) = mpsc::unbounded();
        let server = Self::start(move |_| {
            let (feed, events) = mpsc::unbounded();
            hand_over.unbounded_send(feed).unwrap();
            let response = Response::builder().header("content-type", "text/event-stream");
            response.body(chunked(events)).unwrap()
        });
        (server.await, feeds)
    }

    pub fn count(&self) -> usize {
        self.seen.lock().unwrap().len()
    }

    pub fn last(&self) -> (Parts, Bytes) {
        self.seen.lock().unwrap().last().unwrap().clone()
    }
}

#[derive(Clone)]
pub struct Browser(legacy::Client<HttpConnector, Body>);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Browser {
    pub fn new() -> Self {
        Self(legacy::Client::builder(TokioExecutor::new()).build_http())
    }

    pub async fn open(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: Body,
    ) -> anyhow::Result<Response<Incoming>> {
        let request = Request::builder().method(method).uri(url);
        let request = headers.iter().fold(request, |all, (name, value)| all.header(*name, *value));
        Ok(self.0.request(request.body(body)?).await?)
    }

    pub async fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        body: &'static str,
    ) -> anyhow::Result<Answer> {
        let (head, body) = self.open(method, url, headers, text(body)).await?.into_parts();
        let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub async fn get(&self, url: &str) -> Answer {
        self.send("GET", url, &[], "").await.unwrap()
    }

    pub async fn get_with(&self, url: &str, authorization: &str) -> Answer {
        self.send("GET", url, &[("authorization", authorization)], "").await.unwrap()
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name}: {self:?}")).to_str().unwrap()
    }

    pub fn challenge(&self) -> String {
        self.header("www-authenticate").into()
    }

    /// Holds that it is a 402 with a fresh challenge, and that its body says `why`.
    #[track_caller]
    pub fn refused(&self, why: &str) {
        assert!(self.status == 402 && self.body.contains(why), "{why:?} is not in {self:?}");
        assert!(self.challenge().starts_with("Payment id="));
        assert_eq!(self.header("cache-control"), "no-store");
    }
}
