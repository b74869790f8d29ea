//! Tokens, metrics and the history, on real nodes.

mod history;
mod limits;
mod metrics;
mod prometheus;
mod scopes;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::harness::*;

/// The secret of a new token, made by `nitro token create` with these words.
async fn token(node: &Node, words: &str) -> String {
    let args: Vec<_> = ["token", "create"].into_iter().chain(words.split(' ')).collect();
    node.shell(&args).await.ok().trim().into()
}

async fn holder(node: &Node, secret: &str) -> Client {
    Client::connect(&node.rpc_url(), secret).await.unwrap()
}

/// The whole response, with its headers.
pub async fn get(node: &Node, path: &str, secret: &str) -> String {
    let mut socket = TcpStream::connect(node.rpc_url().trim_start_matches("ws://")).await.unwrap();
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: node\r\nConnection: close\r\n\
         Authorization: Bearer {secret}\r\n\r\n"
    );
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = Vec::new();
    within("a response", socket.read_to_end(&mut response)).await.unwrap();
    String::from_utf8_lossy(&response).into()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(answer: Result<T, Error>, kind: ErrorKind) {
    assert_eq!(answer.as_ref().err().and_then(Error::kind), Some(kind), "{answer:?}");
}
