//! One go-nitro process: calls go by HTTPS, and notifications come on a websocket.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use jsonrpsee::{
    core::{client::ClientT, params::ObjectParams},
    http_client::HttpClient,
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::task::AbortOnDropHandle;

use super::GoNitro;
use crate::{
    load::until,
    nodes::FUNDS,
    prelude::*,
    process::{Process, free_ports},
    socket::{self, Receiver},
};

/// go-nitro does not recover from a lost or early message, so there is no use in waiting long.
const NOTIFIED_WITHIN: Duration = Duration::from_secs(20);

/// By objective, 1 once it has completed. By payment channel, what has been paid.
#[derive(Default)]
struct Notifications(Mutex<HashMap<String, watch::Sender<Amount>>>);

impl Notifications {
    fn of(&self, id: &str) -> watch::Sender<Amount> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry(id.into()).or_default().clone()
    }

    async fn follow(self: Arc<Self>, mut socket: Receiver<TlsStream<TcpStream>>) {
        let mut bytes = Vec::new();
        while socket.receive_data(&mut bytes).await.is_ok() {
            self.note(&serde_json::from_slice(&bytes).unwrap_or_default());
            bytes.clear();
        }
    }

    fn note(&self, notification: &Value) -> Option<()> {
        let payload = &notification["params"]["payload"];
        let (id, reached): (_, Amount) = match notification["method"].as_str()? {
            "objective_completed" => (payload.as_str()?, 1.into()),
            "payment_channel_updated" => {
                (payload["ID"].as_str()?, payload["Balance"]["PaidSoFar"].as_str()?.parse().ok()?)
            }
            _ => return None,
        };
        self.of(id).send_modify(|known| *known = reached.max(*known));
        Some(())
    }
}

pub(super) struct Node {
    pub(super) address: Address,
    pub(super) multiaddr: String,
    pub(super) process: Process,
    client: HttpClient,
    token: String,
    notifications: Arc<Notifications>,
    _follower: AbortOnDropHandle<()>,
    _dir: TempDir,
}

impl Node {
    pub(super) async fn start(go: &GoNitro, boot_peer: Option<&Self>) -> Result<Self> {
        let (dir, key) = (TempDir::new_in(&go.dir)?, Signer::from_bytes(&rand::random())?);
        go.anvil.set_balance(key.address(), FUNDS.into()).await?;
        let [peers, rpc] = free_ports()?;
        let secret = const_hex::encode(*key.secret());
        let mut command = go.binary.command();
        command.env_clear().current_dir(&dir).args(&go.flags);
        command.args(["-pk", &secret, "-chainpk", &secret, "-usedurablestore"]);
        command.args(["-msgport", &peers.to_string(), "-rpcport", &rpc.to_string()]);
        command.args(boot_peer.map(|peer| format!("-bootpeers={}", peer.multiaddr)));
        let mut process = Process::spawn(&mut command, &dir.path().join("log"))?;

        let client = HttpClient::builder()
            .with_custom_cert_store((*go.tls).clone())
            .build(format!("https://127.0.0.1:{rpc}/api/v1"))?;
        let token = until("go-nitro to start", async || {
            process.check_running()?;
            Ok(call(&client, "", "get_auth_token", json!({ "Id": "bench" })).await.ok())
        });
        let token = token.await?;

        let tcp = TcpStream::connect((Ipv4Addr::LOCALHOST, rpc)).await?;
        let tls = TlsConnector::from(go.tls.clone()).connect(Ipv4Addr::LOCALHOST.into(), tcp);
        let (_, socket) = socket::open(tls.await?, "/api/v1/subscribe", None).await?;
        let notifications = Arc::<Notifications>::default();
        Ok(Self {
            address: key.address(),
            multiaddr: format!("/ip4/127.0.0.1/tcp/{peers}/p2p/{}", nitro_p2p::peer_id_of(&key)),
            process,
            client,
            token,
            _follower: AbortOnDropHandle::new(tokio::spawn(notifications.clone().follow(socket))),
            notifications,
            _dir: dir,
        })
    }

    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        payload: impl serde::Serialize,
    ) -> Result<T> {
        call(&self.client, &self.token, method, payload).await
    }

    pub(super) async fn completed(&self, kind: &str, channel: ChannelId) -> Result<()> {
        self.reached(&format!("{kind}-{channel}"), 1).await
    }

    pub(super) async fn reached(&self, id: &str, wanted: u64) -> Result<()> {
        let mut notifications = self.notifications.of(id).subscribe();
        let reached = notifications.wait_for(|known| *known >= wanted.into());
        let reached = tokio::time::timeout(NOTIFIED_WITHIN, reached).await;
        Ok(reached.with_context(|| format!("go-nitro is silent about {id}"))?.map(drop)?)
    }
}

async fn call<T: DeserializeOwned>(
    client: &HttpClient,
    token: &str,
    method: &str,
    payload: impl serde::Serialize,
) -> Result<T> {
    let mut params = ObjectParams::new();
    params.insert("authtoken", token)?;
    params.insert("payload", payload)?;
    client.request(method, params).await.with_context(|| format!("go-nitro's {method}"))
}
