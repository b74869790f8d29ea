//! A client of go-nitro's API that sends what go-nitro's own do, over TLS.

use std::{fs, sync::Arc};

use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use serde_json::{Value, json};
use soketto::handshake::{self, ServerResponse};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::{compat::TokioAsyncReadCompatExt, task::AbortOnDropHandle};

use crate::harness::*;

/// Trusts one node's certificate.
#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Trust {
    /// Writes `cert.pem` and `key.pem` beside the node's data directory, and has it use them.
    pub fn install(node: &mut Node) -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        for (variable, file, pem) in [
            ("NITRO_TLS_CERT", "cert.pem", made.cert.pem()),
            ("NITRO_TLS_KEY", "key.pem", made.signing_key.serialize_pem()),
        ] {
            fs::write(node.path(file), pem).unwrap();
            node.env.insert(variable, node.path(file).display().to_string());
        }
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        Self(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
    }

    pub async fn connect(&self, host: &str) -> std::io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from("127.0.0.1").unwrap();
        self.0.connect(name, TcpStream::connect(host).await?).await
    }

    /// The status and the body. Each of `headers` ends its line.
    pub async fn http(&self, host: &str, line: &str, headers: &str, body: &str) -> (u16, String) {
        let length = body.len();
        let request = format!(
            "{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{headers}\
             Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        let mut socket = self.connect(host).await.unwrap();
        socket.write_all(request.as_bytes()).await.unwrap();
        socket.flush().await.unwrap();
        let mut response = String::new();
        within("an HTTP response", socket.read_to_string(&mut response)).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), body.into())
    }
}

pub fn rpc_host(node: &Node) -> String {
    node.rpc_url().trim_start_matches("ws://").into()
}

pub struct V1 {
    pub host: String,
    pub token: String,
    trust: Trust,
    heard: watch::Receiver<Vec<Value>>,
    _listener: AbortOnDropHandle<()>,
}

impl V1 {
    pub async fn connect(host: String, trust: &Trust) -> Self {
        let socket = trust.connect(&host).await.unwrap().compat();
        let mut client = handshake::Client::new(socket, &host, "/api/v1/subscribe");
        let response = within("a websocket", client.handshake()).await.unwrap();
        assert!(matches!(response, ServerResponse::Accepted { .. }), "{response:?}");
        let (sender, mut receiver) = client.into_builder().finish();
        let (tell, heard) = watch::channel(Vec::new());
        let _listener = AbortOnDropHandle::new(tokio::spawn(async move {
            let (_open, mut bytes) = (sender, Vec::new());
            while receiver.receive_data(&mut bytes).await.is_ok() {
                tell.send_modify(|all| all.push(serde_json::from_slice(&bytes).unwrap()));
                bytes.clear();
            }
        }));
        let mut api = Self { host, token: String::new(), trust: trust.clone(), heard, _listener };
        api.token = text(&api.call("get_auth_token", json!({})).await);
        api
    }

    /// The response as it was written.
    pub async fn post(&self, body: &str) -> String {
        let (status, body) = self.trust.http(&self.host, "POST /api/v1", "", body).await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub fn request(&self, method: &str, payload: Value) -> String {
        let params = json!({ "authtoken": self.token, "payload": payload });
        json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }).to_string()
    }

    pub async fn ask(&self, method: &str, payload: Value) -> Value {
        serde_json::from_str(&self.post(&self.request(method, payload)).await).unwrap()
    }

    /// The result of a call that must succeed.
    pub async fn call(&self, method: &str, payload: Value) -> Value {
        let mut response = self.ask(method, payload).await;
        assert!(response.get("error").is_none(), "{method}: {response}");
        response["result"].take()
    }

    /// Waits for a notification with a payload that is `wanted`, and gives all of it.
    pub async fn hears(&self, method: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let is_it = |call: &Value| call["method"] == method && wanted(&call["params"]["payload"]);
        let mut heard = self.heard.clone();
        let all = within(method, heard.wait_for(|all| all.iter().any(is_it))).await;
        all.expect("the node has closed its websocket").iter().find(|c| is_it(c)).unwrap().clone()
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

/// The payload that opens a channel of either kind.
pub fn opening(me: Address, peer: Address, amounts: [u64; 2], challenge_seconds: u64) -> Value {
    let allocation = |to: Address, amount| json!({ "Destination": to, "Amount": amount, "AllocationType": 0, "Metadata": null });
    let outcome = json!([{
        "Asset": ETH,
        "AssetMetadata": { "AssetType": 0, "Metadata": null },
        "Allocations": [allocation(me, amounts[0]), allocation(peer, amounts[1])],
    }]);
    json!({
        "CounterParty": peer,
        "ChallengeDuration": challenge_seconds,
        "Outcome": outcome,
        "AppDefinition": ETH,
        "Nonce": 1,
    })
}
