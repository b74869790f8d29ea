//! Logs on standard error, written by a thread of their own.
//!
//! A reader that stalls must cost log lines, and never keep the node from defending a channel.

use std::{
    io::{self, IsTerminal, Write},
    sync::mpsc::{self, SyncSender},
    thread,
    time::Duration,
};

use anyhow::Context;
use tracing::{Level, Metadata};
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

const QUEUED_LINES: usize = 8192;
const FLUSH_DEADLINE: Duration = Duration::from_millis(500);

enum Entry {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

/// Dropping it waits a moment for the queued lines to be written.
pub(super) struct Logs(Queue);

#[derive(Clone)]
struct Queue(SyncSender<Entry>);

/// Starts logging what `NITRO_LOG` or `RUST_LOG` asks for, or else `default`.
pub(super) fn start(default: &str) -> anyhow::Result<Logs> {
    let asked = ["NITRO_LOG", "RUST_LOG"].into_iter().find_map(|name| {
        let filter = super::variable(name)?;
        Some(EnvFilter::try_new(filter).with_context(|| format!("{name} is not a log filter")))
    });
    let filter = asked.unwrap_or_else(|| Ok(EnvFilter::new(default)))?;

    let (entries, queued) = mpsc::sync_channel(QUEUED_LINES);
    thread::Builder::new().name("logs".into()).spawn(move || {
        for entry in queued {
            match entry {
                Entry::Line(line) => io::stderr().write_all(&line).ok(),
                Entry::Flush(done) => done.send(()).ok(),
            };
        }
    })?;
    let queue = Queue(entries);
    let writer = queue.clone();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(io::stderr().is_terminal() && super::variable("NO_COLOR").is_none())
        .with_target(false)
        .with_writer(move || writer.clone())
        .finish()
        .with(filter_fn(|line| !may_hold_secrets(line)))
        .try_init()?;
    Ok(Logs(queue))
}

/// These libraries log whole URLs and headers, with the provider's credentials and our token.
fn may_hold_secrets(line: &Metadata<'_>) -> bool {
    let libraries = ["jsonrpsee", "soketto", "hyper", "h2", "rustls", "log"];
    *line.level() > Level::INFO && libraries.iter().any(|name| line.target().starts_with(name))
}

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.try_send(Entry::Line(line.to_vec())).ok();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let (done, flushed) = mpsc::sync_channel(1);
        if self.0.try_send(Entry::Flush(done)).is_ok() {
            flushed.recv_timeout(FLUSH_DEADLINE).ok();
        }
        Ok(())
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.0.flush().ok();
    }
}
