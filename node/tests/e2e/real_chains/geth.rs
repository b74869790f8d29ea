//! go-ethereum's development chain.

use std::{fs, net::SocketAddr};

use jsonrpsee::{core::client::ClientT, http_client::HttpClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::harness::*;

/// What [`Geth::fund`] gives: 100 ETH.
const FUNDS: i128 = 100 * 10i128.pow(18);

/// It makes a block each second, and serves HTTP and websockets on one loopback port.
pub(super) struct Geth {
    pub address: SocketAddr,
    client: HttpClient,
    _process: Child,
    _dir: TempDir,
}

impl Geth {
    pub(super) async fn start() -> Self {
        // The first build takes longer than any wait of a test may.
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/geth");
        let program = Ran::from(Command::new(script).output().await.unwrap()).ok();
        let dir = TempDir::with_prefix("nitro-geth-").unwrap();
        let log = dir.path().join("log");
        let process = isolated(program.trim())
            .args(["--dev", "--dev.period=1", "--ipcdisable", "--cache=64", "--log.format=json"])
            .args(["--http", "--http.addr=127.0.0.1", "--http.port=0", "--http.api=eth,debug"])
            .args(["--ws", "--ws.addr=127.0.0.1", "--ws.port=0", "--ws.api=eth,debug"])
            .args(["--txpool.pricelimit=25000000000"])
            .env("HOME", dir.path())
            .stderr(fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let endpoint = |log: &String| {
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find(|line| line["msg"] == "HTTP server started")?["endpoint"]
                .as_str()?
                .parse()
                .ok()
        };
        let read = || std::future::ready(fs::read_to_string(&log).unwrap());
        let said = until("geth's start", read, |log| endpoint(log).is_some()).await;
        let address: SocketAddr = endpoint(&said).unwrap();
        let client = HttpClient::builder().build(format!("http://{address}")).unwrap();
        Self { address, client, _process: process, _dir: dir }
    }

    pub(super) async fn fund(&self, to: Address) {
        let accounts: Vec<Address> = self.ask("eth_accounts", &[]).await;
        let (value, fee) = (format!("{FUNDS:#x}"), format!("{:#x}", 50_000_000_000u64));
        let payment = json!({"from": accounts[0], "to": to, "value": value, "gasPrice": fee});
        self.ask::<Value>("eth_sendTransaction", &[payment]).await;
        until("the funds", || self.gain(to), |gain| *gain == 0).await;
    }

    /// What an account has gained since it was funded.
    pub(super) async fn gain(&self, of: Address) -> i128 {
        self.balance(of).await - FUNDS
    }

    pub(super) async fn balance(&self, of: Address) -> i128 {
        int(self.ask("eth_getBalance", &[json!(of), json!("latest")]).await)
    }

    async fn ask<T: DeserializeOwned>(&self, method: &str, params: &[Value]) -> T {
        self.client.request(method, params).await.unwrap()
    }
}
