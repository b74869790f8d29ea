//! This crate's error type, and the names from other crates that its files use most. Other imports
//! within the crate stay explicit, so that each file shows what it depends on.

pub(crate) use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub(crate) use rustls::crypto::CryptoProvider;
pub(crate) use serde::Serialize;
pub(crate) use zeroize::Zeroizing;

pub(crate) use crate::error::StoreError;

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;
