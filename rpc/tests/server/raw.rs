//! Clients that send exactly what they are given, and read only when asked.

use std::net::SocketAddr;

use serde_json::{Value, json};
use soketto::handshake::{Client, ServerResponse, client::Header};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use crate::fixture::{TOKEN, in_time};

pub(crate) fn call(id: u64, method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string()
}

pub(crate) fn get_info() -> String {
    call(1, "nitro_getInfo", json!([]))
}

/// All that the server sends before it closes.
pub(crate) async fn exchange(addr: SocketAddr, request: &str) -> String {
    let mut socket = TcpStream::connect(addr).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    in_time(socket.read_to_string(&mut response)).await.unwrap();
    response
}

/// The response's status line and headers.
pub(crate) async fn head(addr: SocketAddr, request: &str) -> String {
    let mut socket = TcpStream::connect(addr).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(in_time(socket.read_u8()).await.unwrap().into());
    }
    head
}

/// The status, and the body or null.
pub(crate) async fn http(
    addr: SocketAddr,
    line: &str,
    headers: &[&str],
    body: &str,
) -> (u16, Value) {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let request = format!(
        "{line} HTTP/1.1\r\nHost: {addr}\r\nConnection: close\r\n{headers}\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let response = exchange(addr, &request).await;
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
}

pub(crate) fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

pub(crate) async fn post(addr: SocketAddr, body: &str) -> (u16, Value) {
    post_as(addr, TOKEN, body).await
}

pub(crate) async fn post_as(addr: SocketAddr, token: &str, body: &str) -> (u16, Value) {
    http(addr, "POST /", &[&bearer(token)], body).await
}

pub(crate) struct Socket {
    pub(crate) sender: soketto::Sender<Compat<TcpStream>>,
    receiver: soketto::Receiver<Compat<TcpStream>>,
}

impl Socket {
    pub(crate) async fn open(addr: SocketAddr) -> Self {
        Self::open_as(addr, TOKEN).await.unwrap()
    }

    pub(crate) async fn open_as(addr: SocketAddr, token: &str) -> Result<Self, u16> {
        Self::handshake(addr, "/", token, None).await
    }

    /// The error is the status of the refusal.
    pub(crate) async fn handshake(
        addr: SocketAddr,
        path: &str,
        token: &str,
        origin: Option<&str>,
    ) -> Result<Self, u16> {
        let (socket, host) = (TcpStream::connect(addr).await.unwrap(), addr.to_string());
        socket.set_nodelay(true).unwrap();
        let bearer = format!("Bearer {token}");
        let mut headers = vec![Header { name: "Authorization", value: bearer.as_bytes() }];
        headers.extend(origin.map(|origin| Header { name: "Origin", value: origin.as_bytes() }));
        let mut client = Client::new(socket.compat(), &host, path);
        client.set_headers(&headers);
        match in_time(client.handshake()).await.unwrap() {
            ServerResponse::Accepted { .. } => {
                let (sender, receiver) = client.into_builder().finish();
                Ok(Self { sender, receiver })
            }
            ServerResponse::Rejected { status_code }
            | ServerResponse::Redirect { status_code, .. } => Err(status_code),
        }
    }

    pub(crate) async fn send(&mut self, text: &str) {
        self.sender.send_text(text).await.unwrap();
        self.sender.flush().await.unwrap();
    }

    /// None once the connection has ended.
    pub(crate) async fn next(&mut self) -> Option<Value> {
        let mut bytes = Vec::new();
        in_time(self.receiver.receive_data(&mut bytes)).await.ok()?;
        Some(serde_json::from_slice(&bytes).unwrap())
    }

    pub(crate) async fn ask(&mut self, text: &str) -> Value {
        self.send(text).await;
        self.next().await.unwrap()
    }
}
