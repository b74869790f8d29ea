//! RPC clients that send exactly what they are given, and read only when asked.

use serde_json::{Value, json};
use soketto::handshake::{self, ServerResponse};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use crate::harness::*;

pub fn call(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

fn host(node: &Node) -> String {
    node.rpc_url().trim_start_matches("ws://").into()
}

/// The answer to a POST with the token.
pub async fn post(node: &Node, body: &str) -> Value {
    post_with(node, &format!("Authorization: Bearer {}\r\n", node.token()), body).await.1
}

/// The status and the answer. Each of `headers` ends its line.
pub async fn post_with(node: &Node, headers: &str, body: &str) -> (u16, Value) {
    let (host, length) = (host(node), body.len());
    let request = format!(
        "POST / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\
         Content-Length: {length}\r\n\r\n{body}"
    );
    let mut socket = TcpStream::connect(host).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    within("an HTTP response", socket.read_to_string(&mut response)).await.unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

/// A websocket that holds little unread data, so that not reading soon stalls it.
pub struct Socket {
    sender: soketto::Sender<Compat<TcpStream>>,
    receiver: soketto::Receiver<Compat<TcpStream>>,
}

impl Socket {
    pub async fn open(node: &Node) -> Self {
        let (host, bearer) = (host(node), format!("Bearer {}", node.token()));
        let headers =
            [handshake::client::Header { name: "Authorization", value: bearer.as_bytes() }];
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(128 << 10).unwrap();
        let socket = socket.connect(host.parse().unwrap()).await.unwrap();
        let mut client = handshake::Client::new(socket.compat(), &host, "/");
        client.set_headers(&headers);
        let response = within("a websocket", client.handshake()).await.unwrap();
        assert!(matches!(response, ServerResponse::Accepted { .. }), "{response:?}");
        let (sender, receiver) = client.into_builder().finish();
        Self { sender, receiver }
    }

    pub async fn send(&mut self, text: &str) {
        self.sender.send_text(text).await.unwrap();
        self.sender.flush().await.unwrap();
    }

    pub async fn next(&mut self) -> Value {
        let mut bytes = Vec::new();
        within("a message", self.receiver.receive_data(&mut bytes)).await.unwrap();
        serde_json::from_slice(&bytes).unwrap()
    }

    /// The answer, skipping the events before it.
    pub async fn ask(&mut self, text: &str) -> Value {
        self.send(text).await;
        loop {
            let message = self.next().await;
            if message.get("id").is_some() {
                return message;
            }
        }
    }

    /// Asks for more than the buffers between the two ends hold, until the node stops reading.
    pub async fn jam(&mut self) {
        let id = "x".repeat(64 << 10);
        let echo = json!({ "jsonrpc": "2.0", "id": id, "method": "nitro_getInfo" }).to_string();
        // The node's own queue takes this many, so a pause before them is only a busy machine.
        for _ in 0..256 {
            within("room to send", self.send(&echo)).await;
        }
        let patience = std::time::Duration::from_millis(300);
        for _ in 0..2000 {
            if tokio::time::timeout(patience, self.send(&echo)).await.is_err() {
                return;
            }
        }
        panic!("the node reads without limit from a client that does not");
    }
}
