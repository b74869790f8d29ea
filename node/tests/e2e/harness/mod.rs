//! A chain, node processes, and the steps that most tests share. Whatever fails here panics, and
//! a test that panics prints the end of each node's log.

mod guardian;
mod net;
mod node;
mod steps;

use std::{
    ffi::OsStr,
    fmt::Debug,
    process::{Output, Stdio},
    time::Duration,
};

pub use guardian::Guardian;
pub use net::{Line, Net};
pub use nitro_rpc::*;
pub use node::Node;
use tokio::{
    process::Command,
    time::{Instant, sleep, timeout},
};

/// The native asset.
pub const ETH: Address = Address::ZERO;
/// What each side deposits into each ledger of a [`Line`].
pub const DEPOSIT: u64 = 1_000_000;
/// How long any one condition may take.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The `nitro` binary, deaf to the caller's `NITRO_*` variables.
pub fn nitro() -> Command {
    isolated(env!("CARGO_BIN_EXE_nitro"))
}

pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        let is_kept = ["NITRO_CACHE_DIR", "NITRO_LOG"].contains(&&*text);
        if (text.starts_with("NITRO_") && !is_kept) || text == "RUST_LOG" {
            command.env_remove(&name);
        }
    }
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What a command that has ended left behind.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub async fn of(command: &mut Command) -> Self {
        within("a command's end", command.output()).await.unwrap().into()
    }

    /// Its standard output, given that it succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Holds that it failed by its own choice, and named `cause`.
    #[track_caller]
    pub fn fails_with(self, cause: &str) -> Self {
        assert!(matches!(self.code, Some(1 | 2)), "{self:?}");
        assert!(self.stderr.contains(cause), "{cause:?} is not in {:?}", self.stderr);
        self
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

/// What `work` gives, within [`PATIENCE`].
pub async fn within<T>(what: &str, work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("timed out waiting for {what}"))
}

/// Reads until the reading is `wanted`, and gives that reading. A timeout shows the last one.
pub async fn until<T: Debug, F: Future<Output = T>>(
    what: &str,
    mut read: impl FnMut() -> F,
    wanted: impl Fn(&T) -> bool,
) -> T {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(2));
    loop {
        let reading = within(what, read()).await;
        if wanted(&reading) {
            return reading;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}: {reading:#?}");
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(100));
    }
}

/// How often to repeat a long test: `full`, unless `NITRO_TEST_REPEATS` gives another number.
pub fn repeats(full: u64) -> u64 {
    std::env::var("NITRO_TEST_REPEATS").map_or(full, |count| count.parse().unwrap())
}

/// Holds that a message has no Rust debug text, and no number of 6 digits without a unit.
#[track_caller]
pub fn assert_readable(message: &str) {
    let debug = ["Some(", "None", "Ok(", "Err(", "Amount(", "Address(", " { ", "::", "[", "\\"];
    assert!(!debug.iter().any(|text| message.contains(text)), "debug text in {message:?}");
    let words =
        message.split_whitespace().map(|it| it.trim_matches(|c: char| !c.is_alphanumeric()));
    let words: Vec<_> = words.chain([""]).collect();
    let is_bare = |pair: &[&str]| {
        let is_long_number = pair[0].len() >= 6 && pair[0].chars().all(|c| c.is_ascii_digit());
        is_long_number && !["wei", "gwei", "ETH", "USDC"].contains(&pair[1])
    };
    assert!(!words.windows(2).any(is_bare), "a bare amount in {message:?}");
}

/// An amount as a number that can be subtracted from.
pub fn int(amount: Amount) -> i128 {
    amount.to_string().parse().unwrap()
}
