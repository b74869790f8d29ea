//! anvil and the published contracts, from their pinned npm packages, and our own contracts.

mod anvil;
mod artifacts;
mod bytecode;
mod npm;
mod process;

use std::{io, path::PathBuf};

pub use anvil::{Anvil, Receipt};
pub use artifacts::Artifacts;
pub use bytecode::{BATCH_READER, Bytecode, FIRST_PAYMENT_APP, PAYMENT_APP, fixtures};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{package} is fetched with npm, which is not on the PATH: install Node.js")]
    NoNpm { package: String },
    #[error("`npm pack {package}` failed: {reason}")]
    Npm { package: String, reason: String },
    #[error("{package} is not the pinned package: its sha512 is {found}")]
    Integrity { package: String, found: String },
    #[error("there is no cache directory: set NITRO_CACHE_DIR or HOME")]
    NoCacheDir,
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {reason}", path.display())]
    Artifact { path: PathBuf, reason: String },
    #[error("anvil is packaged for Linux and macOS on x86-64 and ARM64, not for this machine")]
    Platform,
    #[error("anvil did not start: {0}")]
    Start(String),
    #[error("anvil refused {method}: {reason}")]
    Request { method: String, reason: String },
    #[error("the call reverted: {0}")]
    Reverted(String),
}

impl Error {
    fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }
}
