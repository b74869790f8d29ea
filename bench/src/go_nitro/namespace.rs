//! go-nitro binds every interface and asks routers to forward its ports, and its RPC gives full
//! rights to anyone. So it runs only where there is no network but loopback.

use std::{env, os::unix::process::CommandExt, process::Command};

use crate::prelude::*;

/// Set in the process that `unshare` starts, so that it does not try again.
const ENTERED: &str = "NITRO_BENCH_UNSHARED";
const REFUSAL: &str = "go-nitro runs only in a network namespace that has nothing but loopback";
const SCRIPT: &str = r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@""#;

/// A go-nitro binary, and proof that it may be run.
pub(crate) struct Isolated(PathBuf);

impl Isolated {
    pub(super) fn command(&self) -> Command {
        Command::new(&self.0)
    }
}

/// Returns only inside a network namespace that has nothing but loopback. Outside one, it replaces
/// this process with the same command in a new namespace.
pub(crate) async fn isolate(binary: &Path) -> Result<Isolated> {
    let found = binary.canonicalize().ok().filter(|path| path.is_file());
    let found = found.with_context(|| format!("GO_NITRO names no file: {}", binary.display()))?;
    let devices = std::fs::read_to_string("/proc/self/net/dev");
    if has_only_loopback(&devices.context(format!("{REFUSAL}, which takes Linux"))?) {
        return Ok(Isolated(found));
    }
    ensure!(env::var_os(ENTERED).is_none(), "{REFUSAL}, and this one has other interfaces");
    // Download anvil and the contracts now, since the namespace has no network.
    drop((Anvil::start(&[]).await?, Artifacts::fetch().await?));
    let mut unshare = Command::new("unshare");
    unshare.args(["-rn", "/bin/sh", "-c", SCRIPT, "sh"]).arg(env::current_exe()?);
    let error = unshare.args(env::args_os().skip(1)).env(ENTERED, "1").exec();
    bail!("{REFUSAL}, and `unshare` cannot be run: {error}")
}

fn has_only_loopback(devices: &str) -> bool {
    let names = devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    names.eq(["lo"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_interface_besides_loopback_counts() {
        let head = "Inter-|   Receive\n face |bytes\n";
        assert!(has_only_loopback(&format!("{head}    lo: 0 0\n")));
        assert!(!has_only_loopback(&format!("{head}    lo: 0 0\n  eth0: 0 0\n")));
        assert!(!has_only_loopback(""));
    }
}
