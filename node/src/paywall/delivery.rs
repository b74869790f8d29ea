//! Tells a buyer whether a body of unknown length was sent whole.
//!
//! A proxy that speaks HTTP/1.0 to the paywall, as nginx does by default, cannot tell a body that
//! was cut off from one that ended, and passes both on as whole. So the buyer asks afterwards.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use nitro_rpc::Amount;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep_until};

use super::{
    Response,
    offer::{no_content, set},
};
use crate::web;

/// How many lengths are remembered. A buyer asks as soon as its body ends; if the length has been
/// dropped by then, the buyer treats the body as cut off.
const REMEMBERED: usize = 100_000;
/// How long a paywall that is stopping waits for the last buyer to ask.
const ASKED_WITHIN: Duration = Duration::from_secs(2);

type Key = [u8; 32];

#[derive(Default)]
pub(super) struct Deliveries(Mutex<Whole>);

#[derive(Default)]
struct Whole {
    /// By the hash of the request's id: the length, and the cost if that was not known beforehand.
    lengths: HashMap<Key, (u64, Option<Amount>)>,
    oldest_first: VecDeque<Key>,
    latest: Option<Instant>,
}

impl Deliveries {
    fn lock(&self) -> MutexGuard<'_, Whole> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn record(&self, request_id: &str, length: u64, cost: Option<Amount>) {
        let (key, mut whole) = (Sha256::digest(request_id).into(), self.lock());
        if whole.oldest_first.len() == REMEMBERED
            && let Some(oldest) = whole.oldest_first.pop_front()
        {
            whole.lengths.remove(&oldest);
        }
        whole.lengths.insert(key, (length, cost));
        whole.oldest_first.push_back(key);
        whole.latest = Some(Instant::now());
    }

    /// None unless this paywall has sent that response whole.
    pub(super) fn answer(&self, request_id: &[u8]) -> Option<Response> {
        let key: Key = Sha256::digest(request_id).into();
        let (length, cost) = *self.lock().lengths.get(&key)?;
        let mut response = no_content();
        set(response.headers_mut(), web::LENGTH, length);
        cost.into_iter().for_each(|cost| set(response.headers_mut(), web::CHARGED, cost));
        Some(response)
    }

    pub(super) async fn wait_for_questions(&self) {
        let latest = self.lock().latest;
        if let Some(latest) = latest {
            sleep_until(latest + ASKED_WITHIN).await;
        }
    }
}
