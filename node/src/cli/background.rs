//! Runs a data directory's node in the background for as long as commands and clients need it:
//! `nitro start` and `nitro stop`. It owns that node's log and process id in the directory.

use std::process::Stdio;

use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy, rt::TokioExecutor};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::{Instant, sleep, timeout},
};

use super::{prelude::*, settings::Settings};
use crate::data_dir::{Passphrase, publish_and_hold, read_if_held};

const LOG: &str = "node.log";
const OLD_LOG: &str = "node.log.old";
const PID: &str = "node.pid";
const STOP_WHEN_IDLE: &str = "2m";
/// For the provider and the hub to answer.
const START_WITHIN: Duration = Duration::from_secs(120);
const STOP_WITHIN: Duration = Duration::from_secs(15);

pub(super) const HELP: &str = "\
The node only pays, and stops by itself when nothing has used it for a while. To sell or to run a \
hub, use `nitro run`. `nitro fetch` and `nitro mcp` do this by themselves, and so does every \
command on a wallet.";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print the node's URL as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn start(args: Args, settings: &Settings) -> Result<()> {
    let url = ensure_running(settings, settings.passphrase()?).await?;
    if args.json { say_json(&json!({"url": url})) } else { say(format_args!("Running at {url}")) }
}

pub(super) async fn stop(settings: &Settings) -> Result<()> {
    let dir = DataDir::new(settings.data_dir()?);
    let file = dir.path().join(PID);
    let Some(pid) = read_if_held(&file)? else {
        ensure!(
            dir.live_rpc_url()?.is_none(),
            "this node is not in the background: stop it where it was started"
        );
        return Ok(());
    };
    let process = pid.parse().ok().and_then(Pid::from_raw);
    kill_process(process.with_context(|| format!("{} is damaged", file.display()))?, Signal::TERM)?;
    let mut pauses = Pauses::new();
    while read_if_held(&file)?.as_ref() == Some(&pid) {
        ensure!(pauses.next().await < STOP_WITHIN, "the node, process {pid}, has not stopped");
    }
    Ok(())
}

/// Stops a node that was started on demand, so that `nitro run` can have its store. No command
/// starts another while the result is held. Otherwise any client of a service could take its place
/// during a restart, with a node that refuses every buyer.
pub(super) async fn take_over(settings: &Settings) -> Result<Option<File>> {
    let dir = DataDir::new(settings.data_dir()?);
    let Ok(lock) = File::open(dir.path()) else { return Ok(None) };
    let mut pauses = Pauses::new();
    // A node that takes longer than this to start is left to the store's own lock.
    while can_start(settings) && lock.try_lock().is_err() && pauses.next().await < STOP_WITHIN {}
    if read_if_held(&dir.path().join(PID))?.is_some() {
        tracing::info!("stopping the node that was started on demand");
        stop(settings).await?;
    }
    Ok(Some(lock))
}

/// Lets `nitro stop` find this process, for as long as the file stays open.
pub(super) fn record_pid(dir: &DataDir) -> Result<File> {
    Ok(publish_and_hold(&dir.path().join(PID), &std::process::id().to_string())?)
}

/// Whether the settings describe a node that can be started here. One with a store in PostgreSQL
/// may be running on another machine.
pub(super) fn can_start(settings: &Settings) -> bool {
    settings.file().is_some() && !settings.has("store")
}

/// Gives the URL of the directory's node once it is ready, and starts it if need be.
pub(super) async fn ensure_running(settings: &Settings, passphrase: Passphrase) -> Result<String> {
    let (dir, mut pauses) = (DataDir::new(settings.data_dir()?), Pauses::new());
    let log = dir.path().join(LOG);
    // Whoever has locked the directory starts the node, and the other commands wait for that.
    let mut started: Option<(Child, File)> = None;
    loop {
        if let Some(url) = dir.live_rpc_url()? {
            if is_ready(&url).await {
                return Ok(url);
            }
        } else if started.is_none() {
            check_startable(settings, &dir)?;
            let lock = File::open(dir.path())
                .with_context(|| format!("cannot open {}", dir.path().display()))?;
            if lock.try_lock().is_ok() && dir.live_rpc_url()?.is_none() {
                started = Some((spawn(settings, &dir, &passphrase).await?, lock));
                pauses = Pauses::new();
            }
        }
        if let Some((child, _)) = &mut started
            && child.try_wait()?.is_some()
        {
            let text = fs::read_to_string(&log).unwrap_or_default();
            let cause = text.lines().last().unwrap_or("it gave no reason");
            bail!(
                "the node in {} did not start: {}",
                dir.path().display(),
                cause.trim_start_matches("error: ")
            );
        }
        if pauses.next().await > START_WITHIN {
            bail!("the node is not ready after {START_WITHIN:?}: {} may say why", log.display());
        }
    }
}

fn check_startable(settings: &Settings, dir: &DataDir) -> Result<()> {
    settings.check_read()?;
    let shown = dir.path().display();
    ensure!(
        settings.file().is_some(),
        "{shown} has no nitro.toml: make one with `nitro wallet create`"
    );
    ensure!(can_start(settings), "a node with a store in PostgreSQL needs `nitro run`");
    Ok(())
}

async fn spawn(settings: &Settings, dir: &DataDir, passphrase: &Passphrase) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    // Nobody keeps this node online, so it must take on nothing that it would have to defend.
    command
        .args(["run", "--background", "--wallet", "--log-format", "text", "--data-dir"])
        .arg(dir.path());
    command.args(settings.file().into_iter().flat_map(|file| ["--config".as_ref(), file]));
    for (name, default) in [("stop-when-idle", STOP_WHEN_IDLE), ("rpc-addr", "127.0.0.1:0")] {
        if !settings.has(name) {
            command.arg(format!("--{name}={default}"));
        }
    }
    // The node has no terminal, and other processes could read its arguments.
    let keystore = dir.keystore_file();
    let is_locked = keystore.exists() && std::env::var_os("NITRO_KEY").is_none();
    let secret = is_locked.then(|| passphrase.of(&keystore)).transpose()?;
    if secret.is_some() {
        command.arg("--key-passphrase-file=/dev/stdin");
    }
    let log = dir.path().join(LOG);
    fs::rename(&log, dir.path().join(OLD_LOG)).ok();
    let log = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log);
    // In a group of its own, Ctrl-C at one command does not stop the node under the others.
    let mut child = command.process_group(0).spawn().context("cannot start the node")?;
    if let Some((mut input, secret)) = child.stdin.take().zip(secret) {
        // If the node has ended already, its log has the reason.
        input.write_all(secret.as_bytes()).await.ok();
    }
    Ok(child)
}

/// A node that cannot read the chain counts as ready: its open channels may still pay, and its
/// refusals name the cause.
async fn is_ready(url: &str) -> bool {
    let ask = async {
        let request =
            Request::get(nitro_rpc::http_url(url, "health")?).body(Empty::<Bytes>::new())?;
        let answer =
            legacy::Client::builder(TokioExecutor::new()).build_http().request(request).await?;
        if answer.status() == StatusCode::OK {
            return Ok(true);
        }
        let health: serde_json::Value =
            serde_json::from_slice(&answer.collect().await?.to_bytes())?;
        anyhow::Ok(health["status"] == "behind")
    };
    matches!(timeout(STOP_WITHIN, ask).await, Ok(Ok(true)))
}

/// Pauses that grow with the wait, so that a short one ends promptly and a long one costs little.
struct Pauses(Instant);

impl Pauses {
    fn new() -> Self {
        Self(Instant::now())
    }

    /// Gives the time waited in all.
    async fn next(&mut self) -> Duration {
        sleep((self.0.elapsed() / 32).min(Duration::from_millis(100))).await;
        self.0.elapsed()
    }
}
