//! The chain's JSON-RPC providers, used as one.
//!
//! A request goes to the first [`Endpoint`] that works. One that fails is passed over for a while,
//! and a request that one refuses is put to the others, which may have the traces or the old state.

mod connection;
mod download;
mod endpoint;
mod pacer;
mod secrets;

use std::{
    fmt,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use ethers_core::types::U64;
use futures::future::join_all;
use jsonrpsee::core::client::Subscription;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

pub use self::connection::Transport;
use self::endpoint::Endpoint;
use super::Error;

/// Why a request has no result. The text is printable and holds no part of a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    /// Says nothing about the request itself.
    #[error("{0}")]
    Unavailable(String),
    #[error("the provider limits the rate of requests")]
    Throttled,
    #[error("{0}")]
    Refused(String),
    #[error("the call reverted: {0}")]
    Reverted(String),
}

impl Fault {
    /// Whether any other request would have failed too.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Throttled)
    }
}

pub(crate) struct Provider {
    /// In order of preference, and never empty.
    endpoints: Mutex<Vec<Arc<Endpoint>>>,
    timeout: Duration,
}

/// The endpoint in use, without the credentials, path and query, where providers put their keys.
impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_order()[0].fmt(f)
    }
}

impl Provider {
    pub(crate) fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        Self::over(url, None, timeout)
    }

    /// With a `transport`, the URL only names the provider.
    pub(crate) fn over(
        url: &str,
        transport: Option<Arc<dyn Transport>>,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let endpoint = Endpoint::new(url, transport, timeout)?;
        Ok(Self { endpoints: vec![endpoint.into()].into(), timeout })
    }

    /// Adds the providers to fall back on.
    pub(crate) fn or(self, urls: &[String]) -> Result<Self, Error> {
        for url in urls {
            let endpoint = Endpoint::new(url, None, self.timeout)?;
            self.endpoints().push(endpoint.into());
        }
        Ok(self)
    }

    fn endpoints(&self) -> std::sync::MutexGuard<'_, Vec<Arc<Endpoint>>> {
        self.endpoints.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that have failed lately come last.
    fn in_order(&self) -> Vec<Arc<Endpoint>> {
        let mut endpoints = self.endpoints().clone();
        endpoints.sort_by_cached_key(|endpoint| endpoint.is_resting());
        endpoints
    }

    fn working(&self) -> Vec<Arc<Endpoint>> {
        let mut endpoints = self.in_order();
        endpoints.truncate(endpoints.iter().filter(|it| !it.is_resting()).count().max(1));
        endpoints
    }

    /// Each working provider by itself, starting with the one in use.
    pub(crate) fn each(&self) -> Vec<Self> {
        let alone = |endpoint| Self { endpoints: vec![endpoint].into(), timeout: self.timeout };
        self.working().into_iter().map(alone).collect()
    }

    /// For a second opinion.
    pub(crate) fn others(&self) -> Vec<Self> {
        self.each().split_off(1)
    }

    /// Puts one of [`Provider::others`] first, for as long as it works. Those that it passes go
    /// last, so that two false providers cannot keep a third from its turn.
    pub(crate) fn prefer(&self, other: &Self) {
        let (other, mut endpoints) = (other.in_order().remove(0), self.endpoints());
        let place = endpoints.iter().position(|endpoint| Arc::ptr_eq(endpoint, &other));
        endpoints.rotate_left(place.unwrap_or_default());
    }

    pub(crate) fn has_several(&self) -> bool {
        self.endpoints().len() > 1
    }

    /// Whether any of them keeps limiting requests.
    pub(crate) fn is_rationed(&self) -> bool {
        self.endpoints().iter().any(|endpoint| endpoint.is_rationed())
    }

    /// The providers that keep limiting requests, and those that fail if there are several.
    pub(crate) fn problems(&self) -> Vec<String> {
        let endpoints = self.endpoints();
        let failing = endpoints.iter().filter(|_| endpoints.len() > 1).filter_map(|endpoint| {
            Some(format!("the chain provider at {endpoint} fails: {}", endpoint.outage()?))
        });
        let rationed = endpoints.iter().filter(|it| it.is_rationed()).map(|endpoint| {
            format!(
                "the chain provider at {endpoint} has refused some requests for over 10 minutes, \
                 as at the limit of its plan: raise the plan, or add a second --chain-url"
            )
        });
        failing.chain(rationed).collect()
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A fault, for whoever starts or deploys.
    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error::Provider { provider: self.to_string(), reason: fault.to_string() }
    }

    /// The chain that all providers that answer are on. From now on no provider is used until it
    /// has named this chain.
    pub(crate) async fn agree_on_chain(&self) -> Result<u64, Error> {
        let endpoints = self.endpoints().clone();
        let ids = join_all(endpoints.iter().map(|it| it.request::<U64>("eth_chainId", &[]))).await;
        let (mut agreed, mut failures) = (None, Vec::new());
        for (endpoint, id) in endpoints.iter().zip(ids) {
            let (provider, id) = (endpoint.to_string(), id.map(|id| id.as_u64()));
            match (id, &agreed) {
                (Ok(id), None) => agreed = Some((provider, id)),
                (Ok(id), Some((_, first_id))) if id == *first_id => {}
                (Ok(id), Some((first, first_id))) => {
                    let reason = format!("it is on chain {id}, and {first} on chain {first_id}");
                    return Err(Error::Provider { provider, reason });
                }
                (Err(fault), _) => failures.push((provider, fault.to_string())),
            }
        }
        let Some((_, id)) = agreed else {
            let (providers, reasons): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
            let (provider, reason) = (providers.join(" and at "), reasons.join("; "));
            return Err(Error::Provider { provider, reason });
        };
        endpoints.iter().for_each(|endpoint| endpoint.hold_to(id));
        Ok(id)
    }

    /// Has each provider name its chain again, since another may answer at its URL by now.
    pub(crate) fn doubt(&self) {
        self.endpoints().iter().for_each(|endpoint| endpoint.doubt());
    }

    pub(crate) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, Fault> {
        let (mut refusal, mut outage) = (None, None);
        for endpoint in self.in_order() {
            if refusal.is_some() && endpoint.is_resting() {
                break;
            }
            // Boxed, or the callers that join several requests would overflow a debug build's stack.
            match Box::pin(endpoint.request(method, params)).await {
                Err(fault @ Fault::Refused(_)) => refusal = refusal.or(Some(fault)),
                Err(fault) if fault.is_outage() => outage = outage.or(Some(fault)),
                answer => return answer,
            }
        }
        Err(refusal.or(outage).unwrap_or(Fault::Throttled))
    }

    /// Hands the JSON of the answer to `sink` as it arrives, and says whether all of it did. Over
    /// HTTP it may be of any size.
    pub(crate) async fn stream(
        &self,
        method: &str,
        params: &[Value],
        sink: &mut (dyn FnMut(&[u8]) + Send),
    ) -> bool {
        self.in_order()[0].stream(method, params, sink).await
    }

    /// The first provider's newest block, asked for once and at once, to measure its limits.
    pub(crate) async fn block_number_once(&self) -> Option<u64> {
        self.in_order()[0].block_number_once().await
    }

    /// A signal for each new block, if the provider gives one. It ends with its connection.
    pub(crate) async fn new_heads(&self) -> Option<Subscription<IgnoredAny>> {
        self.in_order()[0].new_heads().await
    }
}
