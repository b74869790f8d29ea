//! A request over HTTP whose answer is handed on as it arrives, which jsonrpsee cannot do.

use std::{error::Error, time::Duration};

use http::{Request, header};
use http_body_util::BodyExt;
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustls::{ClientConfig, crypto::ring};
use rustls_platform_verifier::BuilderVerifierExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::secrets::SecretUrl;

/// Gives up if the provider is silent for `patience`.
pub(super) async fn download(
    url: &SecretUrl,
    (method, params): (&str, &[Value]),
    patience: Duration,
    sink: &mut (dyn FnMut(&[u8]) + Send),
) -> Result<(), Box<dyn Error + Send + Sync>> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let tls = ClientConfig::builder_with_provider(ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions()?.with_platform_verifier();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
    let client = Client::builder(TokioExecutor::new())
        .build(connector.https_or_http().enable_http1().build());

    let mut request =
        Request::post(url.target().as_str()).header(header::CONTENT_TYPE, "application/json");
    if let Some(credentials) = url.authorization() {
        request = request.header(header::AUTHORIZATION, credentials);
    }
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let mut body =
        timeout(patience, client.request(request.body(call.to_string())?)).await??.into_body();
    while let Some(frame) = timeout(patience, body.frame()).await? {
        frame?.data_ref().into_iter().for_each(|bytes| sink(bytes));
    }
    Ok(())
}
