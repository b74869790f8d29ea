//! One JSON-RPC endpoint, reconnected whenever it fails.

use std::{fmt, sync::Arc, time::Duration};

use ethers_core::types::Bytes;
use jsonrpsee::{
    core::{
        ClientError,
        client::{ClientT, Subscription, SubscriptionClientT},
    },
    http_client::{HttpClient, transport},
    ws_client::{WsClient, WsClientBuilder},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use url::Url;

use super::{Error, abi};

const LARGEST_RESPONSE_BYTES: u32 = 32 << 20;
const LONGEST_MESSAGE_CHARS: usize = 200;
/// The pauses before a request that hit a rate limit is tried again.
const THROTTLED_PAUSES_MS: [u64; 4] = [250, 500, 1000, 2000];
/// A part of the URL this long may be a key.
const SHORTEST_SECRET: usize = 8;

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

enum Connection {
    Http(Box<HttpClient>),
    Ws(WsClient),
}

pub(crate) struct Provider {
    url: Url,
    timeout: Duration,
    connection: Mutex<Option<Arc<Connection>>>,
}

/// Without the credentials, path and query, where providers put their keys.
impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url.origin().ascii_serialization())
    }
}

impl Provider {
    pub(crate) fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        let url = url.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        let url = Url::parse(url).map_err(|error| Error::Url(error.to_string()))?;
        if !matches!(url.scheme(), "ws" | "wss" | "http" | "https") {
            return Err(Error::Url("it has another scheme".into()));
        }
        Ok(Self { url, timeout, connection: Mutex::new(None) })
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A fault, for whoever starts or deploys.
    pub(crate) fn error(&self, fault: Fault) -> Error {
        Error::Provider { provider: self.to_string(), reason: fault.to_string() }
    }

    pub(crate) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, Fault> {
        for pause in THROTTLED_PAUSES_MS {
            match self.request_once(method, params).await {
                Err(Fault::Throttled) => sleep(Duration::from_millis(pause)).await,
                result => return result,
            }
        }
        self.request_once(method, params).await
    }

    async fn request_once<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, Fault> {
        let connection = self.in_time(self.connect()).await?;
        let request = async {
            match &*connection {
                Connection::Http(client) => client.request(method, params).await,
                Connection::Ws(client) => client.request(method, params).await,
            }
        };
        let result = self.in_time(request).await;
        if let Err(Fault::Unavailable(_)) = result {
            // A connection that hangs looks open for ever.
            self.connection.lock().await.take_if(|held| Arc::ptr_eq(held, &connection));
        }
        result
    }

    /// A signal for each new block, if the provider gives one. It ends with its connection.
    pub(crate) async fn new_heads(&self) -> Option<Subscription<IgnoredAny>> {
        let connection = self.in_time(self.connect()).await.ok()?;
        let Connection::Ws(client) = &*connection else { return None };
        self.in_time(client.subscribe("eth_subscribe", ["newHeads"], "eth_unsubscribe")).await.ok()
    }

    async fn connect(&self) -> Result<Arc<Connection>, ClientError> {
        let mut held = self.connection.lock().await;
        held.take_if(|held| matches!(&**held, Connection::Ws(client) if !client.is_connected()));
        if let Some(connection) = &*held {
            return Ok(connection.clone());
        }
        let connection = if self.url.scheme().starts_with("ws") {
            let builder = WsClientBuilder::new().max_response_size(LARGEST_RESPONSE_BYTES);
            Connection::Ws(builder.request_timeout(self.timeout).build(&self.url).await?)
        } else {
            let builder = HttpClient::builder().max_response_size(LARGEST_RESPONSE_BYTES);
            Connection::Http(builder.request_timeout(self.timeout).build(&self.url)?.into())
        };
        Ok(held.insert(Arc::new(connection)).clone())
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, ClientError>>,
    ) -> Result<T, Fault> {
        let result = timeout(self.timeout, work).await;
        result.unwrap_or(Err(ClientError::RequestTimeout)).map_err(|error| self.fault(error))
    }

    fn fault(&self, error: ClientError) -> Fault {
        match error {
            ClientError::Call(error) => {
                let data = error.data().and_then(|data| serde_json::from_str(data.get()).ok());
                self.refusal(error.code(), error.message(), data)
            }
            ClientError::RequestTimeout => {
                Fault::Unavailable(format!("no answer within {:?}", self.timeout))
            }
            ClientError::ParseError(error) => {
                Fault::Refused(self.printable(&format!("its answer cannot be read: {error}")))
            }
            error => match http_status(&error) {
                Some(429) => Fault::Throttled,
                Some(status @ (400 | 413 | 422)) => Fault::Refused(format!("HTTP status {status}")),
                _ => Fault::Unavailable(self.printable(&root_cause(&error))),
            },
        }
    }

    /// Providers agree on no codes, so this goes by their words.
    fn refusal(&self, code: i32, message: &str, data: Option<Bytes>) -> Fault {
        let words = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        if code == 3 || says(&["revert"]) {
            let stated = message.split_once("reverted: ").map_or("", |(_, reason)| reason);
            let reason = data.and_then(|data| revert_reason(&data));
            Fault::Reverted(self.printable(reason.as_deref().unwrap_or(stated)))
        } else if code == 429 || says(&["rate limit", "request rate", "too many requests"]) {
            Fault::Throttled
        } else {
            Fault::Refused(self.printable(message))
        }
    }

    /// Text from the provider, or from a contract, made fit for a log.
    fn printable(&self, text: &str) -> String {
        let url = &self.url;
        let parts = url.path().split('/').chain(url.query().unwrap_or("").split(['&', '=']));
        let secrets = parts.filter(|part| part.len() >= SHORTEST_SECRET);
        let secrets = secrets.chain([url.username(), url.password().unwrap_or("")]);
        let hidden = secrets
            .filter(|secret| !secret.is_empty())
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        let shown = |c: char| if c.is_ascii_graphic() { c } else { ' ' };
        hidden.chars().take(LONGEST_MESSAGE_CHARS).map(shown).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_shows_no_key_and_no_control_character() {
        let url = " WSS://ann:hunter2@127.0.0.1:9/v3/0123456789abcdef?key=fedcba9876543210\r\n";
        let provider = Provider::new(url, Duration::ZERO).unwrap();
        assert_eq!(provider.to_string(), "wss://127.0.0.1:9");
        let fault = provider.refusal(-1, &format!("\u{1b}[2J bad: {}", url.trim()), None);
        assert_eq!(fault.to_string(), " [2J bad: WSS://***:***@127.0.0.1:9/v3/***?key=***");
    }
}
