//! Just enough HTTP/1.1 for the benchmark: a client that keeps its connection, and an upstream that
//! costs next to nothing. Every body has a `Content-Length`.

use std::net::SocketAddr;

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::prelude::*;

pub(crate) const GOODS: &str = "sunny";

pub(crate) struct Connection {
    host: SocketAddr,
    stream: BufReader<TcpStream>,
}

pub(crate) struct Response {
    head: String,
    pub(crate) body: Vec<u8>,
}

impl Response {
    pub(crate) fn status(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

/// The lines up to the first empty one. It is empty at the end of the connection.
async fn read_head(stream: &mut BufReader<TcpStream>) -> Result<String> {
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}

impl Connection {
    pub(crate) async fn open(host: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(host).await?;
        stream.set_nodelay(true)?;
        Ok(Self { host, stream: BufReader::new(stream) })
    }

    pub(crate) async fn get(&mut self, path: &str, payment: Option<&str>) -> Result<Response> {
        let payment = payment.map(|it| format!("Authorization: {it}\r\n")).unwrap_or_default();
        let request = format!("GET {path} HTTP/1.1\r\nHost: {}\r\n{payment}\r\n", self.host);
        self.stream.write_all(request.as_bytes()).await?;
        let mut response = Response { head: read_head(&mut self.stream).await?, body: Vec::new() };
        let length = response.header("content-length").context("a response has no length")?;
        response.body.resize(length.parse()?, 0);
        self.stream.read_exact(&mut response.body).await?;
        Ok(response)
    }
}

/// The body of `GET /health`, if its status is 200.
pub(crate) async fn health(host: SocketAddr) -> Result<Value> {
    let response = Connection::open(host).await?.get("/health", None).await?;
    ensure!(response.status() == "200", "{host} is not healthy");
    Ok(serde_json::from_slice(&response.body)?)
}

/// Answers every request with [`GOODS`], until it is dropped.
pub(crate) struct Upstream {
    pub(crate) address: SocketAddr,
    _task: AbortOnDropHandle<()>,
}

impl Upstream {
    pub(crate) async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream));
            }
        });
        Ok(Self { address, _task: AbortOnDropHandle::new(task) })
    }
}

async fn serve(stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let answer = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{GOODS}", GOODS.len());
    let mut stream = BufReader::new(stream);
    while !read_head(&mut stream).await?.is_empty() {
        stream.write_all(answer.as_bytes()).await?;
    }
    Ok(())
}
