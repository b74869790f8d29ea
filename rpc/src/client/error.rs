//! The client's errors, and how jsonrpsee's become them.

use jsonrpsee::{client_transport::ws::WsHandshakeError, types::ErrorObject};
use nitro_engine::api::{CallError, ErrorKind};
use url::Url;

pub(super) const ENDED: &str = "the connection to the node ended";

/// Why a [`Client`](crate::Client) has no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The node refused the call, or ended the subscription.
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("the node refused the token: it is wrong, revoked, expired or another node's")]
    Unauthorized,
    /// The node could not be reached, or the connection ended before its answer.
    #[error("{0}")]
    Connection(String),
    /// An answer or an error code that this version does not know.
    #[error("{0}")]
    Unexpected(String),
}

impl Error {
    /// The kind of refusal, if the node answered with one.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Call(error) => Some(error.kind),
            _ => None,
        }
    }

    pub(super) fn of_object(object: &ErrorObject<'_>) -> Self {
        let Some(kind) = ErrorKind::from_code(object.code()) else {
            return Self::Unexpected(format!("{} (code {})", object.message(), object.code()));
        };
        let mut error = CallError::new(kind, object.message());
        let data = object.data().and_then(|data| serde_json::from_str(data.get()).ok());
        error.data = data.unwrap_or_default();
        Self::Call(error)
    }

    pub(super) fn of_handshake(url: &Url, error: &WsHandshakeError) -> Self {
        match error {
            WsHandshakeError::Rejected { status_code: 401 } => Self::Unauthorized,
            WsHandshakeError::Rejected { status_code: 503 } => {
                Self::Call(CallError::new(ErrorKind::Busy, "the node has too many connections"))
            }
            _ => Self::Connection(format!("cannot connect to {url}: {error}")),
        }
    }

    pub(super) fn unreadable(error: &serde_json::Error) -> Self {
        Self::Unexpected(format!("cannot read the node's answer: {error}"))
    }
}
