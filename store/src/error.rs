//! The error type of every back end.

use std::path::PathBuf;

/// A store that cannot be opened, read or written. It is the one fault that stops a node.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Io(String),
    #[error("the store is damaged: {0}")]
    Damaged(String),
    #[error("another node is using the store in {}", .0.display())]
    Locked(PathBuf),
    #[error("the store has format {found}, and this version reads up to {known}: upgrade nitro")]
    NewerFormat { found: u32, known: u32 },
    #[error("the store belongs to {what} {stored}, but this node was started with {what} {given}")]
    Mismatch { what: &'static str, stored: String, given: String },
    /// The store is not where it is wanted, or not in a state for what is asked of it.
    #[error("{0}")]
    Refused(String),
    #[error("another node is using the store at {0}")]
    InUse(String),
    #[error("another node has taken over the store at {0}, so this one can commit nothing more")]
    Fenced(String),
    /// A guardian has shown that the key's store has gone on elsewhere.
    #[error("{0}")]
    Superseded(String),
    /// A backup cannot be read or written.
    #[error("{0}")]
    Backup(String),
}
