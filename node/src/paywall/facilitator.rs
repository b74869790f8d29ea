//! The client for an outside x402 facilitator. Its word is never taken for what happened on chain:
//! the node looks for itself.

use std::time::Duration;

use anyhow::{Context, anyhow};
use http::{HeaderMap, HeaderValue, Method, header};
use http_body_util::{BodyExt, Limited};
use nitro_rpc::scheme::x402::{self, Requirements};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use crate::web;

const VERIFY_WITHIN: Duration = Duration::from_secs(10);
const SETTLE_WITHIN: Duration = Duration::from_secs(60);
const MOST_ANSWER_BYTES: usize = 64 << 10;

/// Either field may hold a secret.
pub(crate) struct Facilitator {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
}

pub(super) fn body(payment: &Value, required: &Requirements) -> String {
    json!({"x402Version": x402::VERSION, "paymentPayload": payment, "paymentRequirements": required}).to_string()
}

impl Facilitator {
    /// Its reason, if it refuses the payment.
    pub(super) async fn verify(
        &self,
        client: &web::Client,
        body: String,
    ) -> anyhow::Result<Option<String>> {
        let answer = self.post(client, "verify", body, VERIFY_WITHIN).await?;
        let is_valid = answer["isValid"].as_bool().context("its answer has no isValid")?;
        Ok((!is_valid).then(|| reason(&answer["invalidReason"])))
    }

    pub(super) async fn settle(&self, client: &web::Client, body: String) -> anyhow::Result<()> {
        let answer = self.post(client, "settle", body, SETTLE_WITHIN).await?;
        anyhow::ensure!(
            answer["success"] == true,
            "it answered {:?}",
            reason(&answer["errorReason"])
        );
        Ok(())
    }

    async fn post(
        &self,
        client: &web::Client,
        name: &str,
        body: String,
        patience: Duration,
    ) -> anyhow::Result<Value> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{name}", self.url.path().trim_end_matches('/')));
        let mut request = http::Request::new(web::full(body));
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, url.as_str().parse()?);
        request.headers_mut().clone_from(&self.headers);
        request
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let answer = async {
            let (head, body) = client.request(request).await?.into_parts();
            let body = Limited::new(body, MOST_ANSWER_BYTES)
                .collect()
                .await
                .map_err(|error| anyhow!(error))?;
            serde_json::from_slice(&body.to_bytes())
                .map_err(|_| anyhow!("it answered {} without JSON", head.status))
        };
        timeout(patience, answer).await.context("it did not answer in time")?
    }
}

fn reason(given: &Value) -> String {
    given.as_str().unwrap_or("no reason").chars().take(100).collect()
}
