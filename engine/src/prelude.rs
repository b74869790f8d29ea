//! The API's types, and the names from other crates that the engine's files use most. Other imports
//! within the engine stay explicit, so that each file shows what it depends on.

pub(crate) use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

pub(crate) use bytes::Bytes;
pub(crate) use nitro_protocols::{Hash, Millis, Network, Signed, Signer, keccak};
pub(crate) use nitro_store::{Batch, Store, StoreError, Table};
pub(crate) use serde::{Deserialize, Serialize, de::DeserializeOwned};
pub(crate) use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use crate::api::*;
