//! One `nitro run` process, with the default configuration wherever a local chain allows it.

use std::{net::SocketAddr, ops::Deref, process::Command};

use super::{FUNDS, Testbed, relay::Relay};
use crate::{
    load::{PATIENCE, until},
    prelude::*,
    process::{Process, free_ports},
    socket::{self, Receiver, Sender},
    web,
    work::{CAPACITY, DEPOSIT},
};

/// A node's process. It derefs to an RPC client of that node.
pub(crate) struct Node {
    pub(crate) address: Address,
    running: Running,
    command: Command,
    _relay: Option<Relay>,
    /// Dropped after the process, which writes to it.
    dir: TempDir,
}

struct Running {
    process: Process,
    client: Client,
    rpc: SocketAddr,
    token: String,
}

impl Node {
    /// With a `delay`, peers reach it through a relay that holds back each byte for so long.
    pub(crate) async fn start(testbed: &Testbed, delay: Option<Duration>) -> Result<Self> {
        let dir = TempDir::new_in(testbed.dir())?;
        let key = Signer::from_bytes(&rand::random())?;
        let mut command = testbed.command("run", &key, &data_dir(dir.path())).await?;
        command.args(["--max-deposit", &FUNDS.to_string(), "--rpc-addr", "127.0.0.1:0"]);
        let multiaddr = |port: u16| format!("/ip4/127.0.0.1/tcp/{port}");
        let relay = match delay {
            Some(delay) => {
                let [port] = free_ports()?;
                let relay = Relay::start((Ipv4Addr::LOCALHOST, port).into(), delay).await?;
                command.args(["--listen", &multiaddr(port), "--announce", &multiaddr(relay.port)]);
                Some(relay)
            }
            None => {
                command.args(["--listen", &multiaddr(0)]);
                None
            }
        };
        let running = Running::start(&mut command, dir.path()).await?;
        Ok(Self { address: key.address(), running, command, _relay: relay, dir })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.running.process.pid()
    }

    pub(crate) fn data_dir(&self) -> PathBuf {
        data_dir(self.dir.path())
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.data_dir().join("store")
    }

    pub(crate) fn kill(&mut self) {
        self.running.process.kill();
    }

    /// Kills it, and returns once it is healthy again, on another port.
    pub(crate) async fn restart(&mut self) -> Result<()> {
        self.kill();
        self.running = Running::start(&mut self.command, self.dir.path()).await?;
        Ok(())
    }

    /// From its next start on.
    pub(crate) fn add_guardian(&mut self, multiaddr: &str) {
        self.command.args(["--guardian", multiaddr]);
    }

    pub(crate) async fn health(&self) -> Result<Value> {
        web::health(self.running.rpc).await
    }

    pub(crate) fn rpc_url(&self) -> String {
        format!("ws://{}", self.running.rpc)
    }

    pub(crate) fn token(&self) -> &str {
        &self.running.token
    }

    /// A client on a websocket of its own.
    pub(crate) async fn client(&self) -> Result<Client> {
        Ok(Client::connect(&self.running.rpc.to_string(), &self.running.token).await?)
    }

    pub(crate) async fn socket(&self) -> Result<(Sender<TcpStream>, Receiver<TcpStream>)> {
        let Running { rpc, token, .. } = &self.running;
        socket::open(TcpStream::connect(rpc).await?, "/", Some(token)).await
    }

    pub(crate) async fn connect(&self, peer: &Self) -> Result<()> {
        let multiaddr = peer.get_info().await?.multiaddrs.pop().context("a node has no port")?;
        Ok(self.connect_peer(ConnectPeer::new(multiaddr)).await.map(drop)?)
    }

    pub(crate) async fn open_ledger(&self, peer: &Self) -> Result<ChannelId> {
        let params = CreateLedgerChannel::new(peer.address, DEPOSIT.into()).their_amount(DEPOSIT);
        let started = self.create_ledger_channel(params).await?;
        self.finish(started).await?;
        peer.finish(started).await
    }

    pub(crate) async fn open_channel(&self, hubs: &[Address], payee: &Self) -> Result<ChannelId> {
        let params = CreatePaymentChannel::new(payee.address, CAPACITY.into()).intermediaries(hubs);
        self.finish(self.create_payment_channel(params).await?).await
    }

    /// Waits until an objective that this node knows of has completed here.
    pub(crate) async fn finish(&self, started: Started) -> Result<ChannelId> {
        let params = WaitObjective::new(started.objective_id);
        let ended = self.wait_objective(params.timeout_ms(PATIENCE.as_millis() as u64)).await?;
        let why = ended.reason.or(ended.waiting_for).unwrap_or_default();
        let (kind, status) = (ended.kind, ended.status);
        ensure!(status == ObjectiveStatus::Completed, "a {kind} is {status}: {why}");
        Ok(started.channel_id)
    }
}

fn data_dir(dir: &Path) -> PathBuf {
    dir.join("data")
}

impl Running {
    async fn start(command: &mut Command, dir: &Path) -> Result<Self> {
        let url_file = data_dir(dir).join("rpc.url");
        // A node that was killed leaves its old URL behind.
        fs::remove_file(&url_file).ok();
        let mut process = Process::spawn(command, &dir.join("log"))?;
        let healthy = async || {
            process.check_running()?;
            let Ok(url) = fs::read_to_string(&url_file) else { return Ok(None) };
            let rpc: SocketAddr = url.trim().trim_start_matches("ws://").parse()?;
            Ok(web::health(rpc).await.ok().map(|_| rpc))
        };
        let rpc = until("a node to start", healthy).await?;
        let token = fs::read_to_string(data_dir(dir).join("admin.token"))?.trim().to_owned();
        let client = Client::connect(&rpc.to_string(), &token).await?;
        Ok(Self { process, client, rpc, token })
    }
}

impl Deref for Node {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.running.client
    }
}
