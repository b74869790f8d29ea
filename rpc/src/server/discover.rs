//! `rpc.discover`, which serves the API's OpenRPC document.

use jsonrpsee::core::async_trait;
use serde_json::value::RawValue;

use crate::{
    api::{DiscoveryServer, Refusal},
    params::{NoParams, Params},
};

pub(super) struct Document;

#[async_trait]
impl DiscoveryServer for Document {
    async fn discover(&self, params: Params<NoParams>) -> Result<&'static RawValue, Refusal> {
        params.0?;
        Ok(serde_json::from_str(include_str!("../../openrpc.json")).unwrap_or(RawValue::NULL))
    }
}
