//! From an empty directory to a node that runs.

mod doctor;
mod init;
mod keys;
mod options;
mod service;
mod symbols;
mod upgrade;

use std::{fs, path::Path};

use crate::harness::*;

/// A node of which nothing is set but its data directory.
async fn bare(net: &Net, name: &str) -> Node {
    let mut node = net.prepare(name, &[]).await;
    node.env.clear();
    node
}

async fn init(node: &Node, net: &Net, hub: &Node, more: &[&str]) -> Ran {
    let (url, hub) = (net.anvil.ws_url(), hub.multiaddr());
    let args = ["init", "--chain-url", &url, "--hub", hub, "--rpc-addr", "127.0.0.1:0"];
    node.shell(&[&args, more].concat()).await
}

fn files(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
