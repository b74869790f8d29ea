//! An anvil process that cannot outlive this one.

use std::{
    env::consts::{ARCH, OS},
    io::{self, BufRead, BufReader, PipeReader, Read},
    net::SocketAddr,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    time::Duration,
};

use tempfile::TempDir;
use tokio::sync::oneshot;

use super::{Error, npm::Package};

const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Runs its arguments until its standard input closes. The kernel closes that pipe however we
/// end, `kill -9` included.
const WATCHDOG: &str = r#"scratch=$1; shift
"$@" </dev/null 2>&1 &
exec >/dev/null
read -r _
kill -9 $!; wait; rm -rf "$scratch""#;

fn package() -> Result<Package, Error> {
    let (spec, sha512) = match (OS, ARCH) {
        ("linux", "x86_64") => (
            "@foundry-rs/anvil-linux-amd64@1.7.1",
            "+XmShybEaxfCrr0OUUZwYEy2OnYZt5pHH9TzBtLv3+VrK0O/ANuNSVEahqNhKHlgX7GRJ59383ofNhxkRWIYTg==",
        ),
        ("linux", "aarch64") => (
            "@foundry-rs/anvil-linux-arm64@1.7.1",
            "ykHJmFOGdBR8+9smOKBm9ZZDCCCkLQctiHOAddLvmYx9mPeBDMfq6jP51hKYsO5MG8ClPLSlWe+JpiXPjoXgBQ==",
        ),
        ("macos", "x86_64") => (
            "@foundry-rs/anvil-darwin-amd64@1.7.1",
            "OgwzwY+FsGrsPyDv4mmbhOwARO8s37YHrm2qaNzgSH4VlKnXgJCrnoT7bpgOhLyBPtxXjBT8L2E3b79deesXRg==",
        ),
        ("macos", "aarch64") => (
            "@foundry-rs/anvil-darwin-arm64@1.7.1",
            "JNeu3+A3f/npXLn8SR8EahVcqE7BpO9VQZMcPvSIy27/RNc1GsoEBvSLR99aSvt8sGKWAgNg/EzrtjAPq6mxcA==",
        ),
        _ => return Err(Error::Platform),
    };
    Ok(Package { spec, sha512, folder: "package/bin" })
}

#[derive(Debug)]
pub(super) struct Process {
    watchdog: Child,
    _scratch: TempDir,
}

impl Process {
    /// Starts anvil on a free loopback port, and waits until it listens there.
    pub(super) async fn start(flags: &[&str]) -> Result<(Self, SocketAddr), Error> {
        let anvil = package()?.fetch().await?.join("anvil");
        let failed = |error: io::Error| Error::Start(error.to_string());
        let scratch = TempDir::with_prefix("nitro-anvil-").map_err(failed)?;
        let (output, writer) = io::pipe().map_err(failed)?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "anvil-watchdog"])
            .args([scratch.path(), &anvil])
            .args(["--host", "127.0.0.1", "--port", "0", "--color", "never", "--cache-path"])
            .arg(scratch.path())
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(writer)
            .stderr(Stdio::null())
            // Ctrl-C must stop the nodes before their chain.
            .process_group(0)
            .spawn()
            .map_err(failed)?;
        let process = Self { watchdog, _scratch: scratch };

        let (tell, told) = oneshot::channel();
        let reader = std::thread::Builder::new().name("anvil-output".into());
        reader.spawn(move || watch_output(output, tell)).map_err(failed)?;
        match tokio::time::timeout(START_TIMEOUT, told).await {
            Ok(Ok(address)) => Ok((process, address.map_err(Error::Start)?)),
            _ => Err(Error::Start(format!("it named no port within {START_TIMEOUT:?}"))),
        }
    }
}

/// Tells the address that anvil announces, or all that it said before it ended.
fn watch_output(output: PipeReader, tell: oneshot::Sender<Result<SocketAddr, String>>) {
    let mut output = BufReader::new(output);
    let mut said = Vec::new();
    let address = output.by_ref().lines().map_while(Result::ok).find_map(|line| {
        let address = line.strip_prefix("Listening on ").and_then(|rest| rest.trim().parse().ok());
        said.push(line);
        address
    });
    tell.send(address.ok_or_else(|| said.join("\n"))).ok();
    // anvil would stall on a full pipe.
    io::copy(&mut output, &mut io::sink()).ok();
}

impl Drop for Process {
    fn drop(&mut self) {
        // This closes the watchdog's standard input first.
        self.watchdog.wait().ok();
    }
}
