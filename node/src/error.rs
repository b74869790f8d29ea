//! The library's error type. It imports no other module of this crate.

use std::{io, path::Path};

/// Why a node did not start, or stopped by itself. The text names the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is missing or malformed, or contradicts another.
    #[error("{0}")]
    Config(String),
    /// The key, the token or the directory that holds them cannot be read or written.
    #[error("{0}")]
    DataDir(String),
    /// The store is in use, damaged or failing, or belongs to another key, chain or adjudicator.
    #[error("{0}")]
    Store(String),
    /// The provider does not answer, or a contract is not what it should be.
    #[error("{0}")]
    Chain(String),
    /// An address cannot be listened on.
    #[error("{0}")]
    Listen(String),
}

impl Error {
    pub(crate) fn file(verb: &str, path: &Path, cause: io::Error) -> Self {
        Self::DataDir(format!("cannot {verb} {}: {cause}", path.display()))
    }
}

impl From<nitro_store::StoreError> for Error {
    fn from(error: nitro_store::StoreError) -> Self {
        Self::Store(error.to_string())
    }
}
