//! The names from outside the commands that their files use most. Imports within the commands stay
//! explicit, so that each file shows what it depends on.

pub(super) use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{self, File},
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

pub(super) use anyhow::{Context, Result, anyhow, bail, ensure};
pub(super) use bytes::Bytes;
pub(super) use clap::{Arg, ArgMatches, Subcommand, ValueEnum};
pub(super) use futures::future::join_all;
pub(super) use nitro_chain::evm;
pub(super) use nitro_protocols::{Network, Signer, text::trim};
pub(super) use nitro_rpc::Client;
pub(super) use nitro_terminal::*;
pub(super) use serde::Serialize;
pub(super) use serde_json::json;
pub(super) use zeroize::Zeroizing;

pub(super) use crate::{
    Builder,
    api::*,
    data_dir::DataDir,
    units::{Quantity, Units},
    web,
};
