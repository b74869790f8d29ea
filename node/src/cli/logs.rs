//! Writes logs to standard error from a thread of its own.
//!
//! If the reader of the logs stalls, lines are dropped. Blocking instead could keep the node from
//! defending a channel.

use std::{
    io::Write,
    sync::mpsc::{self, SyncSender},
    thread,
};

use tracing::{Level, Metadata};
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use super::prelude::*;

const QUEUED_LINES: usize = 8192;
const FLUSH_DEADLINE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("it takes text or json"),
        }
    }
}

enum Entry {
    Line(Vec<u8>),
    Flush(SyncSender<()>),
}

/// Dropping it waits a moment for the queued lines to be written.
pub(super) struct Logs(Queue);

#[derive(Clone)]
struct Queue(SyncSender<Entry>);

/// Starts logging what `NITRO_LOG` or `RUST_LOG` asks for, or else `default`.
pub(super) fn start(default: &str, format: Format) -> Result<Logs> {
    let asked = ["NITRO_LOG", "RUST_LOG"].into_iter().find_map(|name| {
        let filter = nitro_terminal::variable(name)?;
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
    let lines = tracing_subscriber::fmt::layer().with_writer(move || writer.clone());
    let has_colour = io::stderr().is_terminal() && nitro_terminal::variable("NO_COLOR").is_none();
    let lines = match format {
        Format::Text => lines.with_ansi(has_colour).with_target(false).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .with(filter_fn(|line| !may_hold_secrets(line)))
        .try_init()?;
    Ok(Logs(queue))
}

/// The error that ends a node, as a line of its JSON log. No filter or full queue can drop it.
pub(super) fn last_line(error: &anyhow::Error) -> serde_json::Value {
    let timestamp = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
    let message = format!("{error:#}");
    serde_json::json!({"timestamp": timestamp, "level": "ERROR", "message": message, "target": "nitro"})
}

/// These libraries log whole URLs and headers, with the provider's credentials and our token.
fn may_hold_secrets(line: &Metadata<'_>) -> bool {
    let libraries = ["jsonrpsee", "soketto", "hyper", "h2", "rustls", "log", "tokio_postgres"];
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
