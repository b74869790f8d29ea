//! Why a request never reached a method, and how that or a method's refusal is reported.

use jsonrpsee::{
    MethodResponse,
    types::{ErrorObject, ErrorObjectOwned, error},
};

use super::prelude::*;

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
    #[error(
        "the token is missing: send it as `Authorization: Bearer TOKEN`, or on a browser's \
         websocket as the subprotocols `nitro` and `bearer.HEX`. A token in the URL is not read"
    )]
    NoToken,
    #[error("the token is wrong, or has been revoked")]
    WrongToken,
    #[error(transparent)]
    Refused(#[from] CallError),
    #[error("a page from another origin may not call this node, unless --allow-origin names it")]
    ForeignOrigin,
    #[error("a browser may not reach this node as {0:?}, unless --allow-host names it")]
    ForeignHost(String),
    #[error("this node has scoped tokens, so go-nitro's API needs one with the scope admin")]
    GoNitroGuarded,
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
            Self::NoToken | Self::WrongToken | Self::GoNitroGuarded => StatusCode::UNAUTHORIZED,
            Self::Refused(error) => match error.kind {
                ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
                ErrorKind::Forbidden => StatusCode::FORBIDDEN,
                _ => StatusCode::SERVICE_UNAVAILABLE,
            },
            Self::ForeignOrigin | Self::ForeignHost(_) | Self::NotLoopback => StatusCode::FORBIDDEN,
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
            Self::Refused(error) => error.kind.code(),
            Self::NoToken
            | Self::WrongToken
            | Self::GoNitroGuarded
            | Self::ForeignOrigin
            | Self::ForeignHost(_)
            | Self::NotLoopback => ErrorKind::Unauthorized.code(),
        }
    }

    /// The JSON-RPC response that reports it.
    pub(super) fn answer(&self, id: Id<'_>) -> Box<RawValue> {
        let data = match self {
            Self::TooLarge { limit } | Self::TooMany { limit, .. } => json!({ "limit": limit }),
            Self::Refused(error) => json!(error.data),
            _ => json!({}),
        };
        let error = ErrorObject::owned(self.code(), self.to_string(), Some(data));
        MethodResponse::error(id, error).into_json()
    }
}

pub(super) fn error_object(error: CallError) -> ErrorObjectOwned {
    ErrorObject::owned(error.kind.code(), error.message, Some(error.data))
}
