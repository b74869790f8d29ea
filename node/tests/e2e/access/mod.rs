//! Tokens, metrics and the history, on real nodes.

mod history;
mod limits;
mod metrics;
mod scopes;

use crate::harness::*;

/// The secret of a new token, made by `nitro token create` with these words.
async fn token(node: &Node, words: &str) -> String {
    let args: Vec<_> = ["token", "create"].into_iter().chain(words.split(' ')).collect();
    node.shell(&args).await.ok().trim().into()
}

async fn holder(node: &Node, secret: &str) -> Client {
    Client::connect(&node.rpc_url(), secret).await.unwrap()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(answer: Result<T, Error>, kind: ErrorKind) {
    assert_eq!(answer.as_ref().err().and_then(Error::kind), Some(kind), "{answer:?}");
}
