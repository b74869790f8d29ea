//! The processes under measurement. Their CPU time and memory are known only on Linux.

use std::{
    fs::File,
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use crate::prelude::*;

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);
const LOG_LINES_SHOWN: usize = 5;

/// Dropping it kills the process.
pub(super) struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let errors = File::create(log).with_context(|| format!("cannot make {}", log.display()))?;
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors).spawn();
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, log: log.into() })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn check_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join(" | ");
        bail!("a process ended with {status}: {tail}")
    }

    pub(super) fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Different loopback ports that were free a moment ago.
pub(super) fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}

/// What these processes and this one have used, in user and kernel mode.
pub(super) fn cpu_time(pids: &[u32]) -> Option<Duration> {
    let of = |pid: &u32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        Some(TICK * times.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?)
    };
    pids.iter().chain(&[std::process::id()]).map(of).sum()
}

fn status_bytes(pid: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// The bytes that it has resident.
pub(super) fn memory(pid: u32) -> Option<u64> {
    status_bytes(pid, "VmRSS:")
}

/// The most bytes that any one of them has ever had resident.
pub(super) fn peak_memory(pids: &[u32]) -> Option<u64> {
    pids.iter().filter_map(|pid| status_bytes(*pid, "VmHWM:")).max()
}

/// The files in a folder and below it.
pub(super) fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let (mut files, mut unread) = (Vec::new(), vec![dir.to_owned()]);
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            for entry in fs::read_dir(&path)? {
                unread.push(entry?.path());
            }
        } else {
            files.push(path);
        }
    }
    Ok(files)
}
