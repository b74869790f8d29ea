//! A node of either make, behind go-nitro's API.

use std::{fs, net::TcpListener, process::Stdio};

use tokio::process::{Child, Command};

use crate::{client::*, harness::*};

const LOG_LINES_SHOWN: usize = 25;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Go,
    Ours,
}

pub struct Party {
    /// For go-nitro, only its key, funds and directory.
    pub node: Node,
    pub api: V1,
    pub multiaddr: String,
    go: Option<Child>,
    trust: Trust,
}

/// go-nitro listens on every interface and asks routers to forward its port.
fn binary() -> String {
    let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
    let is_alone = interfaces.lines().skip(2).all(|line| line.trim().starts_with("lo:"));
    assert!(is_alone, "go-nitro may run only where loopback is all: use scripts/test-go-nitro");
    std::env::var("GO_NITRO").expect("GO_NITRO names a go-nitro binary")
}

impl Party {
    pub async fn start(net: &Net, name: &str, kind: Kind, boot: Option<&str>) -> Self {
        let mut node = net.prepare(name, &["--dialect", "go-nitro", "--go-nitro-rpc"]).await;
        let trust = Trust::install(&mut node);
        if kind == Kind::Ours {
            node.env.extend(boot.map(|boot| ("NITRO_PEER", boot.to_owned())));
            node.start().await;
            let api = V1::connect(rpc_host(&node), &trust).await;
            return Self { multiaddr: node.multiaddr().into(), node, api, go: None, trust };
        }
        let sockets = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [peers, rpc] = sockets.map(|socket| socket.local_addr().unwrap().port());
        let (key, log) = (const_hex::encode(*node.key.secret()), fs::File::create(node.path("go")));
        let mut command = Command::new(binary());
        for (flag, value) in [
            ("-pk", key.clone()),
            ("-chainpk", key),
            ("-chainurl", net.anvil.ws_url()),
            ("-naaddress", net.network.adjudicator.to_string()),
            ("-caaddress", net.network.consensus_app.to_string()),
            ("-vpaaddress", net.network.payment_app.to_string()),
            ("-msgport", peers.to_string()),
            ("-rpcport", rpc.to_string()),
            ("-bootpeers", boot.unwrap_or_default().into()),
            ("-tlscertfilepath", node.env["NITRO_TLS_CERT"].clone()),
            ("-tlskeyfilepath", node.env["NITRO_TLS_KEY"].clone()),
        ] {
            command.arg(flag).arg(value);
        }
        let log = log.unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let go = Some(command.kill_on_drop(true).spawn().unwrap());
        let host = format!("127.0.0.1:{rpc}");
        until("go-nitro's start", async || trust.connect(&host).await.is_ok(), |is_up| *is_up)
            .await;
        let multiaddr =
            format!("/ip4/127.0.0.1/tcp/{peers}/p2p/{}", nitro_p2p::peer_id_of(&node.key));
        Self { api: V1::connect(host, &trust).await, node, multiaddr, go, trust }
    }

    pub fn is_ours(&self) -> bool {
        self.go.is_none()
    }

    fn go_log(&self) -> String {
        fs::read_to_string(self.node.path("go")).unwrap_or_default()
    }

    pub async fn until_published(&self) {
        let has_published =
            async || self.is_ours() || self.go_log().contains("Added state channel");
        until("go-nitro's DHT record", has_published, |has| *has).await;
    }

    pub async fn revive(&mut self) {
        self.node.start().await;
        self.api = V1::connect(rpc_host(&self.node), &self.trust).await;
    }

    /// Our node is asked, as it may have completed the objective before its websocket was back.
    pub async fn completes(&self, objective: &str) {
        if !self.is_ours() {
            return drop(self.api.hears("objective_completed", |id| id == objective).await);
        }
        let params = GetObjective::new(objective.replace("ing-", "-").parse().unwrap());
        let is_done = |read: &Result<Objective, _>| {
            read.as_ref().is_ok_and(|it| it.status == ObjectiveStatus::Completed)
        };
        until(objective, || self.node.get_objective(params.clone()), is_done).await.unwrap();
    }

    pub fn check_alive(&mut self) {
        assert!(!self.go_log().contains("panic"), "{} panicked", self.node.name);
        assert!(self.go.as_mut().is_none_or(|go| go.try_wait().unwrap().is_none()));
    }
}

impl Drop for Party {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.is_ours() {
            let log = self.go_log();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("block")).collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- go-nitro as {} ----\n{tail}", self.node.name);
        }
    }
}
