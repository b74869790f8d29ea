//! Reads a seller's x402 offer, and sends a signed transfer until the seller has answered.

use std::time::Duration;

use anyhow::Context;
use http::StatusCode;
use nitro_rpc::{
    Address, ExactPayment,
    scheme::{Price, x402},
};

use super::{Fetcher, Request, Response, refusal, request::Payment};
use crate::web;

const RESENDS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Offer {
    /// The value of `PAYMENT-REQUIRED`.
    pub(super) required: String,
    pub(super) price: Price,
    pub(super) payee: Address,
}

impl Fetcher {
    /// The lowest `exact` offer on our chain: in the asset of the limits, or else in any that the node has.
    pub(super) fn exact_offer(&self, response: &Response) -> Option<Offer> {
        let required = response.headers().get(web::PAYMENT_REQUIRED)?.to_str().ok()?;
        let offers = x402::decode(required.as_bytes()).ok()?;
        let is_unknown = |asset| !self.units.assets().any(|allowed| allowed == asset);
        let (offer, _) = x402::exact_offers(&offers, self.chain_id)
            .min_by_key(|(it, _)| (it.asset != self.asset, is_unknown(it.asset), it.amount))?;
        let price = Price { asset: offer.asset, per_request: offer.amount, ..Price::default() };
        Some(Offer { required: required.into(), price, payee: offer.pay_to })
    }

    /// A token honours a transfer once, so the same one is sent again after an unclear answer. No
    /// answer makes us sign another.
    pub(super) async fn send_exact(
        &self,
        request: &Request,
        payment: &ExactPayment,
    ) -> anyhow::Result<Response> {
        let send = || self.send(request, Some(Payment::Exact(&payment.payment)));
        let is_clear = |response: &Response| !matches!(response.status().as_u16(), 502..=504);
        let (mut answer, mut resends) = (send().await, 0);
        while resends < RESENDS && !answer.as_ref().is_ok_and(is_clear) {
            resends += 1;
            tokio::time::sleep(PAUSE * resends).await;
            answer = send().await;
        }
        let unsure = || {
            format!(
                "the x402 payment {} may have been taken, and was not made again. If the seller has \
                 not taken it by {}, it costs nothing",
                payment.request_id, payment.expires_at
            )
        };
        let response = answer.with_context(unsure)?;
        let status = response.status();
        if status.is_client_error() && (resends > 0 || status == StatusCode::PAYMENT_REQUIRED)
            || status.is_server_error()
        {
            return Err(refusal(response).await).with_context(unsure);
        }
        Ok(response)
    }
}
