//! Why a request never reached a method.

use http::StatusCode;
use jsonrpsee::{
    MethodResponse,
    types::{ErrorObject, Id, error},
};
use serde_json::{json, value::RawValue};

use crate::ErrorKind;

const UNAUTHORIZED_CODE: i32 = -32001;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the request is not JSON: {0}")]
    NotJson(String),
    #[error("{0}")]
    Invalid(String),
    #[error("there is no method `{0}`")]
    NoMethod(String),
    #[error("a request may be {limit} bytes at most")]
    TooLarge { limit: usize },
    #[error("too many {what}: the limit is {limit}")]
    TooMany { what: &'static str, limit: usize },
    #[error("the token is missing: send it as `Authorization: Bearer TOKEN` or `?token=TOKEN`")]
    NoToken,
    #[error("the token is wrong")]
    WrongToken,
    #[error("a page from another origin may not call this node")]
    ForeignOrigin,
    #[error("go-nitro's API is served only to programs on this machine, at localhost or 127.0.0.1")]
    NotLoopback,
    #[error("go-nitro's API is off: start the node with --go-nitro-rpc")]
    GoNitroOff,
    #[error("there is no such path: the API is at / and the node's health at /health")]
    NoPath,
    #[error("send calls by POST or over a websocket")]
    WrongVerb,
    #[error("the store cannot be copied: {0}")]
    BackupFailed(String),
}

impl Fault {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::NotJson(_) | Self::Invalid(_) | Self::NoMethod(_) => StatusCode::BAD_REQUEST,
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooMany { .. } => StatusCode::SERVICE_UNAVAILABLE,
            Self::NoToken | Self::WrongToken => StatusCode::UNAUTHORIZED,
            Self::ForeignOrigin | Self::NotLoopback => StatusCode::FORBIDDEN,
            Self::NoPath | Self::GoNitroOff => StatusCode::NOT_FOUND,
            Self::WrongVerb => StatusCode::METHOD_NOT_ALLOWED,
            Self::BackupFailed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn code(&self) -> i32 {
        match self {
            Self::NotJson(_) => error::PARSE_ERROR_CODE,
            Self::Invalid(_) | Self::NoPath | Self::GoNitroOff | Self::WrongVerb => {
                error::INVALID_REQUEST_CODE
            }
            Self::BackupFailed(_) => error::INTERNAL_ERROR_CODE,
            Self::NoMethod(_) => error::METHOD_NOT_FOUND_CODE,
            Self::TooLarge { .. } => error::OVERSIZED_REQUEST_CODE,
            Self::TooMany { .. } => ErrorKind::Busy.code(),
            Self::NoToken | Self::WrongToken | Self::ForeignOrigin | Self::NotLoopback => {
                UNAUTHORIZED_CODE
            }
        }
    }

    /// The JSON-RPC response that reports it.
    pub(super) fn answer(&self, id: Id<'_>) -> Box<RawValue> {
        let data = match self {
            Self::TooLarge { limit } | Self::TooMany { limit, .. } => json!({ "limit": limit }),
            _ => json!({}),
        };
        let error = ErrorObject::owned(self.code(), self.to_string(), Some(data));
        MethodResponse::error(id, error).into_json()
    }
}
