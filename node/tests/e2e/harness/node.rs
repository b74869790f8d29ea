//! One `nitro run` process.

use std::{collections::BTreeMap, fs, ops::Deref, path::PathBuf, process::ExitStatus};

use nitro_protocols::Signer;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    process::Child,
};

use super::*;

const LOG_LINES_SHOWN: usize = 80;

/// A node's settings, files and process. It derefs to a typed client of the running process, and
/// dropping it kills that process.
pub struct Node {
    pub name: String,
    pub key: Signer,
    pub address: Address,
    /// For the next start.
    pub subcommand: &'static str,
    /// For the next start.
    pub flags: Vec<String>,
    /// For the next start.
    pub env: BTreeMap<&'static str, String>,
    /// A program, with its arguments, that runs `nitro` as the same process, like `strace -D`.
    pub wrapper: Vec<String>,
    dir: TempDir,
    /// Never listens. It keeps the peers' port from being handed out while the node is down.
    _port: TcpSocket,
    multiaddr: Option<String>,
    process: Option<Child>,
    client: Option<Client>,
}

impl Node {
    pub(super) fn new(
        name: &str,
        key: Signer,
        flags: &[&str],
        mut env: BTreeMap<&'static str, String>,
    ) -> Self {
        let port = TcpSocket::new_v4().unwrap();
        port.set_reuseaddr(true).unwrap();
        port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let number = port.local_addr().unwrap().port();
        env.insert("NITRO_LISTEN", format!("/ip4/127.0.0.1/tcp/{number}"));
        Self {
            name: name.into(),
            address: key.address(),
            key,
            subcommand: "run",
            flags: flags.iter().map(|flag| (*flag).into()).collect(),
            env,
            wrapper: Vec::new(),
            dir: TempDir::with_prefix(format!("nitro-{name}-")).unwrap(),
            _port: port,
            multiaddr: None,
            process: None,
            client: None,
        }
    }

    /// `nitro run` as this node would start it.
    pub fn command(&self) -> Command {
        let mut command = match self.wrapper.split_first() {
            None => nitro(),
            Some((program, arguments)) => {
                let mut command = isolated(on_path(program));
                command.args(arguments).arg(env!("CARGO_BIN_EXE_nitro"));
                command
            }
        };
        command.arg(self.subcommand).arg("--data-dir").arg(self.data_dir());
        command.args(&self.flags).envs(&self.env);
        command
    }

    /// Starts the process, and waits until it is healthy. Peers find it where it was before.
    pub async fn start(&mut self) {
        self.spawn();
        self.attach().await;
        self.until_health(|status, _| status == 200).await;
    }

    /// Starts the process, and waits for nothing.
    pub fn spawn(&mut self) {
        assert!(self.process.is_none(), "{} is running already", self.name);
        // A killed node leaves the file behind.
        fs::remove_file(self.data_dir().join("rpc.url")).ok();
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let process = self.command().stdout(log.try_clone().unwrap()).stderr(log).spawn();
        self.process = Some(process.unwrap());
    }

    /// Waits until the spawned process serves RPC, healthy or not, and connects to it.
    pub async fn attach(&mut self) {
        let url_file = self.data_dir().join("rpc.url");
        let process = self.process.as_mut().expect("a spawned node");
        let look = || std::future::ready((url_file.exists(), process.try_wait().unwrap()));
        let (_, exit) = until("a node's start", look, |(up, exit)| *up || exit.is_some()).await;
        assert_eq!(exit, None, "{} ended while starting", self.name);

        let client = self.connect().await;
        self.multiaddr = client.get_info().await.unwrap().multiaddrs.into_iter().next();
        self.client = Some(client);
    }

    /// Sends SIGTERM, holds that the exit code is 0, and gives the time that it took.
    pub async fn stop(&mut self) -> Duration {
        let began = Instant::now();
        self.signal(Signal::TERM);
        assert_eq!(self.exit().await.code(), Some(0), "{}'s exit", self.name);
        began.elapsed()
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exit().await;
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), signal).unwrap();
    }

    /// Waits for the process to end.
    pub async fn exit(&mut self) -> ExitStatus {
        let mut process = self.process.take().expect("a spawned node");
        let status = within("a node's exit", process.wait()).await.unwrap();
        self.client = None;
        status
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().and_then(Child::id).expect("a running node")
    }

    /// A client on a websocket of its own.
    pub async fn connect(&self) -> Client {
        Client::connect(&self.rpc_url(), &self.token()).await.unwrap()
    }

    /// `ws://127.0.0.1:PORT`. Each start takes another port.
    pub fn rpc_url(&self) -> String {
        fs::read_to_string(self.data_dir().join("rpc.url")).unwrap().trim().into()
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.data_dir().join("admin.token")).unwrap().trim().into()
    }

    /// With its peer id, as `--peer` and `--mediator` take it.
    pub fn multiaddr(&self) -> &str {
        self.multiaddr.as_deref().expect("a node that has listened")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.path("data")
    }

    /// A place for a test's own file, beside the data directory.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Of every start so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into()
    }

    /// The status and the body of `GET /health`.
    pub async fn health(&self) -> (u16, Value) {
        let url = self.rpc_url();
        let mut socket = TcpStream::connect(url.trim_start_matches("ws://")).await.unwrap();
        let request = b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
        socket.write_all(request).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
    }

    pub async fn until_health(&self, wanted: impl Fn(u16, &Value) -> bool) -> Value {
        let what = format!("{}'s health", self.name);
        until(&what, || self.health(), |(status, body)| wanted(*status, body)).await.1
    }

    /// Runs a shell command against this node.
    pub async fn shell(&self, args: &[&str]) -> Ran {
        Ran::of(nitro().args(args).arg("--data-dir").arg(self.data_dir())).await
    }
}

fn on_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found =
        std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("this test needs {program} on the PATH"))
}

impl Deref for Node {
    type Target = Client;

    fn deref(&self) -> &Client {
        self.client.as_ref().unwrap_or_else(|| panic!("{} is not running", self.name))
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            // Until it is gone, it could write into the directory that is about to be removed.
            process.start_kill().ok();
            while matches!(process.try_wait(), Ok(None)) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        let log = self.log();
        let has_panicked = log.contains("panicked at");
        if std::thread::panicking() || has_panicked {
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- {} ({}) ----\n{tail}", self.name, self.address);
        }
        assert!(!has_panicked || std::thread::panicking(), "{} panicked", self.name);
    }
}
