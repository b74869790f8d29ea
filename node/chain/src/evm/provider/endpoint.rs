//! One provider: reconnected whenever it fails, and asked no faster than it allows.

use std::{
    fmt,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ethers_core::types::{Bytes, U64};
use jsonrpsee::{
    core::{
        ClientError,
        client::{Subscription, SubscriptionClientT},
    },
    http_client::transport,
    types::{ErrorObjectOwned, error::METHOD_NOT_FOUND_CODE},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, value::RawValue};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Fault,
    connection::{Connection, Transport},
    download::download,
    pacer::Pacer,
    secrets::SecretUrl,
};
use crate::evm::{Error, abi};

/// The pauses before a request that may have hit a limit is tried again.
const PAUSES_MS: [u64; 4] = [250, 500, 1000, 2000];
/// Their callers answer a refusal with a different request, so it is not repeated here.
const UNREPEATED: [&str; 2] = ["eth_sendRawTransaction", "eth_getLogs"];
/// How long a provider that has failed is passed over. It doubles with each failure.
const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(600);

/// Why one try of a request failed.
enum Failure {
    Certain(Fault),
    RateLimit,
    /// A refusal of this request, or a rate limit in the provider's own words.
    Ambiguous(Fault),
}

struct Outage {
    fault: Fault,
    rest: Duration,
    since: Instant,
}

pub(super) struct Endpoint {
    url: SecretUrl,
    transport: Option<Arc<dyn Transport>>,
    timeout: Duration,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    pacer: Pacer,
    chain_id: OnceLock<u64>,
    /// It has named that chain since it last failed.
    is_verified: AtomicBool,
    outage: Mutex<Option<Outage>>,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Endpoint {
    pub(super) fn new(
        url: &str,
        transport: Option<Arc<dyn Transport>>,
        timeout: Duration,
    ) -> Result<Self, Error> {
        Ok(Self {
            url: SecretUrl::parse(url)?,
            transport,
            timeout,
            connection: None.into(),
            pacer: Pacer::new(),
            chain_id: OnceLock::new(),
            is_verified: false.into(),
            outage: None.into(),
        })
    }

    pub(super) fn hold_to(&self, chain_id: u64) {
        self.chain_id.get_or_init(|| chain_id);
    }

    pub(super) fn doubt(&self) {
        self.is_verified.store(false, Relaxed);
    }

    fn last_outage(&self) -> MutexGuard<'_, Option<Outage>> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why its last request failed, if any other would have too.
    pub(super) fn outage(&self) -> Option<Fault> {
        self.last_outage().as_ref().map(|outage| outage.fault.clone())
    }

    pub(super) fn is_rationed(&self) -> bool {
        self.pacer.is_rationed()
    }

    pub(super) fn is_resting(&self) -> bool {
        self.last_outage().as_ref().is_some_and(|outage| outage.since.elapsed() < outage.rest)
    }

    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, Fault> {
        let result = match self.verify().await {
            Ok(()) => self.persist(method, params).await,
            Err(fault) => Err(fault),
        };
        self.note(result.as_ref().err());
        result
    }

    fn note(&self, fault: Option<&Fault>) {
        let mut outage = self.last_outage();
        let Some(fault) = fault.filter(|fault| fault.is_outage()).cloned() else {
            return *outage = None;
        };
        self.doubt();
        let rest = match outage.take() {
            Some(last) if last.since.elapsed() < last.rest => last.rest,
            Some(last) => (2 * last.rest).min(LONGEST_REST),
            None => FIRST_REST,
        };
        *outage = Some(Outage { fault, rest, since: Instant::now() });
    }

    async fn verify(&self) -> Result<(), Fault> {
        let Some(&ours) = self.chain_id.get().filter(|_| !self.is_verified.load(Relaxed)) else {
            return Ok(());
        };
        let found = self.persist::<U64>("eth_chainId", &[]).await.map_err(|fault| match fault {
            Fault::Throttled => fault,
            fault => Fault::Unavailable(fault.to_string()),
        })?;
        if found != ours.into() {
            return Err(Fault::Unavailable(format!("it is on chain {found}, not {ours}")));
        }
        self.is_verified.store(true, Relaxed);
        Ok(())
    }

    /// Providers agree on no code or wording for a rate limit. So after a refusal this asks for
    /// something that no provider refuses: if that fails too, the refusal was a limit. If not, the
    /// limit may just have lifted, and the request gets one more try.
    async fn persist<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, Fault> {
        let (mut pauses, mut may_repeat) = (PAUSES_MS.into_iter(), !UNREPEATED.contains(&method));
        let queued_at = Instant::now();
        loop {
            self.pacer.turn().await;
            let failure = match self.try_once(method, params).await {
                Ok(answer) => {
                    self.pacer.speed_up();
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            let fault = match failure {
                Failure::Certain(fault) => return Err(fault),
                Failure::RateLimit => Fault::Throttled,
                Failure::Ambiguous(fault) if self.refuses_everything().await => {
                    Fault::Unavailable(fault.to_string())
                }
                Failure::Ambiguous(fault) if !std::mem::take(&mut may_repeat) => return Err(fault),
                Failure::Ambiguous(fault) => fault,
            };
            if fault.is_outage() {
                self.pacer.slow_down(queued_at);
            }
            sleep(Duration::from_millis(pauses.next().ok_or(fault)?)).await;
        }
    }

    pub(super) async fn block_number_once(&self) -> Option<u64> {
        self.try_once::<U64>("eth_blockNumber", &[]).await.ok().map(|number| number.as_u64())
    }

    async fn refuses_everything(&self) -> bool {
        let answer = self.try_once::<IgnoredAny>("eth_blockNumber", &[]).await;
        matches!(answer, Err(Failure::RateLimit | Failure::Ambiguous(_)))
    }

    async fn try_once<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, Failure> {
        let connection = self.in_time(self.connect()).await?;
        let result = self.in_time(connection.request(method, params)).await;
        if let Err(Failure::Certain(Fault::Unavailable(_))) = result {
            // A connection that hangs looks open for ever.
            self.connection.lock().await.take_if(|held| Arc::ptr_eq(held, &connection));
        }
        result
    }

    /// Its failure says nothing about the provider, since the answer may just be too much for it.
    pub(super) async fn stream(
        &self,
        method: &str,
        params: &[Value],
        sink: &mut (dyn FnMut(&[u8]) + Send),
    ) -> bool {
        if self.url.is_websocket() || self.transport.is_some() {
            let answer = self.persist::<Box<RawValue>>(method, params).await;
            return answer.map(|answer| sink(answer.get().as_bytes())).is_ok();
        }
        self.pacer.turn().await;
        download(&self.url, (method, params), 4 * self.timeout, sink).await.is_ok()
    }

    pub(super) async fn new_heads(&self) -> Option<Subscription<IgnoredAny>> {
        let connection = self.in_time(self.connect()).await.ok()?;
        let Connection::Ws(client) = &*connection else { return None };
        self.in_time(client.subscribe("eth_subscribe", ["newHeads"], "eth_unsubscribe")).await.ok()
    }

    async fn connect(&self) -> Result<Arc<Connection>, ClientError> {
        let mut held = self.connection.lock().await;
        let connection = match (held.take().filter(|held| !held.is_closed()), &self.transport) {
            (Some(connection), _) => connection,
            (None, Some(transport)) => Connection::InProcess(transport.clone()).into(),
            (None, None) => Connection::open(&self.url, self.timeout).await?.into(),
        };
        Ok(held.insert(connection).clone())
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, Failure> {
        let result = timeout(self.timeout, work).await;
        result.unwrap_or(Err(ClientError::RequestTimeout)).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: ClientError) -> Failure {
        let printable = |text: &str| self.url.printable(text);
        match error {
            ClientError::Call(error) => self.refusal(&error),
            ClientError::RequestTimeout => {
                Failure::Certain(Fault::Unavailable(format!("no answer within {:?}", self.timeout)))
            }
            ClientError::ParseError(error) => {
                let reason = printable(&format!("its answer cannot be read: {error}"));
                Failure::Ambiguous(Fault::Refused(reason))
            }
            error => match http_status(&error) {
                Some(429) => Failure::RateLimit,
                Some(status @ 400..500) => {
                    Failure::Ambiguous(Fault::Refused(format!("HTTP status {status}")))
                }
                // A gateway may have passed the request on before it failed.
                Some(status) => {
                    Failure::Ambiguous(Fault::Unavailable(format!("HTTP status {status}")))
                }
                None => Failure::Certain(Fault::Unavailable(printable(&root_cause(&error)))),
            },
        }
    }

    fn refusal(&self, error: &ErrorObjectOwned) -> Failure {
        let (code, message) = (error.code(), error.message());
        let words = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        if code == 3 || says(&["revert"]) {
            let data = error.data().and_then(|data| serde_json::from_str::<Bytes>(data.get()).ok());
            let stated = message.split_once("reverted: ").map_or("", |(_, reason)| reason);
            let reason = data.and_then(|data| revert_reason(&data));
            let reason = self.url.printable(reason.as_deref().unwrap_or(stated));
            Failure::Certain(Fault::Reverted(reason))
        } else if code == 429 || says(&["rate limit", "request rate", "too many requests"]) {
            Failure::RateLimit
        } else if code == METHOD_NOT_FOUND_CODE {
            Failure::Certain(Fault::Refused(self.url.printable(message)))
        } else {
            Failure::Ambiguous(Fault::Refused(self.url.printable(message)))
        }
    }
}

fn http_status(error: &ClientError) -> Option<u16> {
    let ClientError::Transport(error) = error else { return None };
    match error.downcast_ref()? {
        transport::Error::Rejected { status_code } => Some(*status_code),
        _ => None,
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// The text of an `Error(string)`, or the code of a `Panic(uint256)`.
fn revert_reason(data: &[u8]) -> Option<String> {
    match data.split_first_chunk()? {
        ([0x08, 0xc3, 0x79, 0xa0], text) => abi::text(text),
        ([0x4e, 0x48, 0x7b, 0x71], [.., code]) => Some(format!("panic {code:#04x}")),
        _ => None,
    }
}
