//! A request as go-nitro reads it, and the answer with its error codes.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::Api;
use crate::server::prelude::*;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("Parse error")]
    NotJson,
    #[error("Could not unmarshal request object")]
    NotAnObject,
    #[error("Invalid Request")]
    InvalidRequest,
    #[error("Method not found")]
    NoMethod,
    #[error("Could not unmarshal params object: {0}")]
    Unreadable(String),
    #[error("Invalid auth token")]
    WrongToken,
    #[error("Invalid params: {0}")]
    InvalidParams(String),
    #[error("{0}")]
    Refused(String),
}

impl Failure {
    fn code(&self) -> i32 {
        match self {
            Self::NotJson => -32700,
            Self::InvalidRequest => -32600,
            Self::NoMethod => -32601,
            Self::InvalidParams(_) => -32602,
            Self::Refused(_) => -32603,
            Self::WrongToken => -32008,
            Self::Unreadable(_) => -32009,
            Self::NotAnObject => -32010,
        }
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error.kind {
            ErrorKind::InvalidParams => Self::InvalidParams(error.message),
            _ => Self::Refused(error.message),
        }
    }
}

/// A JSON object as Go reads one: names in any case, and `null` as good as absent.
#[derive(Debug, Default)]
pub(super) struct Object(BTreeMap<String, Box<RawValue>>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = BTreeMap::<String, Option<Box<RawValue>>>::deserialize(deserializer)?;
        let fields = fields.into_iter().filter_map(|(name, raw)| Some((name.to_lowercase(), raw?)));
        Ok(Self(fields.collect()))
    }
}

impl Object {
    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Failure> {
        let raw = self.0.get(&name.to_lowercase());
        let read = raw.map(|raw| serde_json::from_str(raw.get())).transpose();
        read.map_err(|error| Failure::Unreadable(format!("{name}: {}", clip(&error.to_string()))))
    }

    pub(super) fn need<T: DeserializeOwned>(&self, name: &str) -> Result<T, Failure> {
        self.get(name)?.ok_or_else(|| Failure::InvalidParams(format!("{name} is missing")))
    }
}

pub(super) type Answer = Result<Box<RawValue>, Failure>;

pub(super) fn answer(result: impl Serialize) -> Answer {
    to_raw_value(&result).map_err(|error| Failure::Refused(error.to_string()))
}

impl Api {
    /// The response to a request's body. Its HTTP status is always 200.
    pub(in crate::server) async fn respond(&self, body: &[u8]) -> String {
        let mut id = 0;
        match self.run(body, &mut id).await {
            Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
            Err(failure) => {
                let (code, message) = (failure.code(), failure.to_string());
                let error = json!({ "code": code, "message": message, "data": null });
                format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
            }
        }
    }

    async fn run(&self, body: &[u8], id: &mut u64) -> Answer {
        let body = nitro_protocols::text::without_bom(body);
        let json: &RawValue = serde_json::from_slice(body).map_err(|_| Failure::NotJson)?;
        let request: Object = serde_json::from_str(json.get()).map_err(|_| Failure::NotAnObject)?;
        *id = request.need("id").map_err(|_| Failure::InvalidRequest)?;
        let text = |name| request.need::<String>(name).map_err(|_| Failure::InvalidRequest);
        if text("jsonrpc")? != "2.0" {
            return Err(Failure::InvalidRequest);
        }
        let method = text("method")?;
        let params: Object = request.get("params")?.unwrap_or_default();
        let token: String = params.get("authtoken")?.unwrap_or_default();
        self.call(&method, &token, &params.get("payload")?.unwrap_or_default()).await
    }
}
