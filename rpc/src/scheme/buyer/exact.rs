//! `nitro_authorizeExact`, which answers an x402 offer with a transfer from the wallet.

use nitro_engine::api::{SignTransfer, types::*};
use serde_json::json;

use super::{Buyer, unacceptable};
use crate::scheme::x402;

/// A longer one is not a token's name.
const MAX_DOMAIN_BYTES: usize = 256;

impl Buyer {
    pub async fn authorize_exact(
        &self,
        me: &Info,
        params: AuthorizeExact,
    ) -> Result<ExactPayment, CallError> {
        let AuthorizeExact { asset, max_price, method, url, .. } = params;
        let required = x402::decode(params.required.as_bytes()).map_err(|fault| {
            unacceptable(format!("the x402 offer cannot be read: {}", fault.message))
        })?;
        let mut domain = self.engine.domain_of(asset).ok_or_else(|| {
            unacceptable(format!("x402 needs an allowed token with EIP-3009, and {asset} is none"))
        })?;
        let offers = x402::exact_offers(&required, me.chain_id).filter(|(offer, _)| {
            offer.asset == asset && params.payee.is_none_or(|payee| payee == offer.pay_to)
        });
        let (offer, accepted) = offers.min_by_key(|(offer, _)| offer.amount).ok_or_else(|| {
            let to = params.payee.map(|payee| format!(" to {payee}")).unwrap_or_default();
            let chain = me.chain_id;
            unacceptable(format!(
                "the server takes no x402 `exact` payment{to} in {asset} on chain {chain}"
            ))
        })?;
        self.check_price(asset, offer.amount, max_price)?;
        if offer.amount.is_zero() {
            return Err(unacceptable("the price is zero"));
        }
        // Not every token tells its version. A false one only makes the signature worthless.
        for (text, field) in domain.iter_mut().zip(["name", "version"]) {
            if let Some(given) =
                offer.extra[field].as_str().filter(|it| it.len() <= MAX_DOMAIN_BYTES)
            {
                *text = given.into();
            }
        }
        let (payee, amount, seconds_valid) =
            (offer.pay_to, offer.amount, offer.max_timeout_seconds);
        let method = method.trim().to_ascii_uppercase();
        let transfer = SignTransfer { asset, domain, payee, amount, seconds_valid, method, url };
        let signed = self.engine.sign_transfer(transfer).await?;
        let authorization = json!({
            "from": signed.from,
            "to": payee,
            "value": signed.value,
            "validAfter": signed.valid_after.to_string(),
            "validBefore": signed.valid_before.to_string(),
            "nonce": signed.nonce,
        });
        let mut payment = json!({
            "x402Version": x402::VERSION,
            "accepted": accepted,
            "payload": {"authorization": authorization, "signature": signed.signature},
        });
        for echoed in ["resource", "extensions"].into_iter().filter(|it| !required[it].is_null()) {
            payment[echoed] = required[echoed].clone();
        }
        Ok(ExactPayment::new(x402::encode(&payment), &signed, payee))
    }
}
