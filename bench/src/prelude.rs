//! The names from outside the benchmark that its files use most. Imports within the benchmark stay
//! explicit, so that each file shows what it depends on.

pub(crate) use std::{
    cell::{Cell, RefCell},
    fs,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use anyhow::{Context, Result, bail, ensure};
pub(crate) use futures::future::try_join_all;
pub(crate) use nitro_chain::tools::{Anvil, Artifacts};
pub(crate) use nitro_protocols::{Network, Signer};
pub(crate) use nitro_rpc::*;
pub(crate) use nitro_terminal::*;
pub(crate) use serde_json::{Value, json};
pub(crate) use tempfile::TempDir;
pub(crate) use tokio::net::TcpStream;
