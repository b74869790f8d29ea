//! The process's surroundings, for the `nitro` command and the benchmark: standard output and
//! error, signals and environment variables. The node library touches none of them.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

mod output;
mod signals;

pub use output::{ClosedPipe, escape, fields, note, quoted, say, say_json, short, table};
pub use signals::Signals;

/// An environment variable, trimmed. One that is empty counts as not set.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().into_owned();
    Some(nitro_protocols::text::trim(&value).to_owned()).filter(|text| !text.is_empty())
}
