use std::{fs, path::Path, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::process::Child;

use crate::harness::*;

#[path = "../../../examples/pay.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;

/// A `nitro devnet` that is ready.
pub struct Devnet {
    process: Child,
    pub manifest: Value,
}

impl Devnet {
    pub async fn start(chain: &str, dir: &Path) -> Self {
        let mut command = nitro();
        command.args(["devnet", "--chain", chain, "--data-dir"]).arg(dir).stdout(Stdio::null());
        let log = tempfile::NamedTempFile::new().unwrap();
        command.stderr(log.reopen().unwrap());
        if chain == "sim" {
            command.env("PATH", dir);
        }
        let mut process = command.spawn().unwrap();
        let file = dir.join("devnet.json");
        let look = || std::future::ready((file.exists(), process.try_wait().unwrap()));
        let (is_there, _) =
            until("devnet.json", look, |(is_there, exit)| *is_there || exit.is_some()).await;
        assert!(is_there, "{}", fs::read_to_string(log).unwrap());
        Self { process, manifest: serde_json::from_slice(&fs::read(file).unwrap()).unwrap() }
    }

    pub fn get(&self, node: &str, field: &str) -> &str {
        self.manifest["nodes"][node][field].as_str().unwrap()
    }

    /// `nitro` with the words of `line`, against one of the nodes.
    pub fn command(&self, node: &str, line: &str) -> tokio::process::Command {
        let mut command = nitro();
        command.args(line.split(' ')).env("NITRO_DATA_DIR", self.get(node, "dataDir"));
        command
    }

    pub async fn run(&self, node: &str, line: &str) -> Ran {
        Ran::of(&mut self.command(node, line)).await
    }

    pub async fn interrupt(mut self) {
        let pid = Pid::from_raw(self.process.id().unwrap() as i32).unwrap();
        kill_process(pid, Signal::INT).unwrap();
        assert_eq!(within("the devnet's end", self.process.wait()).await.unwrap().code(), Some(0));
    }
}

#[tokio::test]
async fn a_devnet_replaces_only_an_earlier_devnet() {
    let dir = tempfile::tempdir().unwrap();
    let another = async || Ran::of(nitro().args(["devnet", "--data-dir"]).arg(dir.path())).await;
    let first = Devnet::start("sim", dir.path()).await;
    another().await.fails_with("another devnet is running");
    let irene = Client::connect(first.get("irene", "rpc"), first.get("irene", "token")).await;
    let ledgers = irene.unwrap().list_ledger_channels(List::new()).await.unwrap().items;
    assert_eq!(ledgers.iter().filter(|ledger| ledger.status == ChannelStatus::Open).count(), 2);
    first.interrupt().await;
    assert!(!dir.path().join("devnet.json").exists());

    let second = Devnet::start("sim", dir.path()).await;
    assert_eq!(second.run("bob", "ledger list --json").await.json().as_array().unwrap().len(), 1);
    second.interrupt().await;

    fs::remove_file(dir.path().join("bob/made-by-devnet")).unwrap();
    another().await.fails_with("was not made by a devnet");
    assert!(dir.path().join("bob/node.key").exists());
}

#[tokio::test]
async fn the_embedding_example_pays_into_a_devnet_on_anvil() {
    let dir = tempfile::tempdir().unwrap();
    let devnet = Devnet::start("anvil", dir.path()).await;
    example::pay(&dir.path().join("devnet.json"), &dir.path().join("payer")).await.unwrap();
    let read = || async { devnet.run("bob", "channel list --json").await.json() };
    let channels = until("bob's channel", read, |list| list[0]["status"] == "Complete").await;
    assert_eq!(channels[0]["paid"], "42");
    devnet.interrupt().await;
}
