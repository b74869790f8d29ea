//! The ways in which a request reaches a provider.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use jsonrpsee::{
    core::{ClientError, client::ClientT},
    http_client::{HeaderMap, HeaderValue, HttpClient},
    ws_client::{WsClient, WsClientBuilder},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::secrets::SecretUrl;

const LARGEST_RESPONSE_BYTES: u32 = 32 << 20;

/// A provider in this process, for tests and the benchmark.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn request(&self, method: &str, params: &[Value]) -> Result<Value, ClientError>;
}

pub(super) enum Connection {
    Http(Box<HttpClient>),
    Ws(WsClient),
    InProcess(Arc<dyn Transport>),
}

impl Connection {
    pub(super) async fn open(url: &SecretUrl, timeout: Duration) -> Result<Self, ClientError> {
        let mut headers = HeaderMap::new();
        if let Some(Ok(mut value)) = url.authorization().map(HeaderValue::try_from) {
            value.set_sensitive(true);
            headers.insert("authorization", value);
        }
        Ok(if url.is_websocket() {
            let builder = WsClientBuilder::new().max_response_size(LARGEST_RESPONSE_BYTES);
            let builder = builder.set_headers(headers).request_timeout(timeout);
            Self::Ws(builder.build(url.target()).await?)
        } else {
            let builder = HttpClient::builder().max_response_size(LARGEST_RESPONSE_BYTES);
            let builder = builder.set_headers(headers).request_timeout(timeout);
            Self::Http(builder.build(url.target())?.into())
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self, Self::Ws(client) if !client.is_connected())
    }

    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: &[Value],
    ) -> Result<T, ClientError> {
        match self {
            Self::Http(client) => client.request(method, params).await,
            Self::Ws(client) => client.request(method, params).await,
            Self::InProcess(transport) => {
                Ok(serde_json::from_value(transport.request(method, params).await?)?)
            }
        }
    }
}
