//! The names from outside the server that its files use most. Imports within the server stay
//! explicit, so that each file shows what it depends on.

pub(super) use std::{
    collections::BTreeMap,
    net::IpAddr,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

pub(super) use futures::StreamExt;
pub(super) use http::{HeaderValue, StatusCode};
pub(super) use jsonrpsee::types::Id;
pub(super) use nitro_engine::{Handle, api::types::*};
pub(super) use nitro_protocols::text::trim;
pub(super) use serde::Serialize;
pub(super) use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
pub(super) use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::timeout,
};
pub(super) use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub(super) use crate::text::clip;
