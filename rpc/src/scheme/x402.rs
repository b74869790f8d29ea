//! The JSON of x402 version 2, which the paywall, the buyer and the node's facilitator share.

use base64::{Engine, engine::general_purpose::STANDARD};
use nitro_engine::api::{
    Address, Amount, Authorization, CallError, ErrorKind, Hash, Sale, Signature,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::text::clip;

pub const VERSION: u8 = 2;
pub const EXACT: &str = "exact";

/// One way to pay for a resource.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    pub scheme: String,
    pub network: String,
    pub amount: Amount,
    pub asset: Address,
    pub pay_to: Address,
    pub max_timeout_seconds: u64,
    #[serde(default)]
    pub extra: Value,
}

/// The part of a buyer's `PAYMENT-SIGNATURE` that the seller needs.
#[derive(Debug, Deserialize)]
pub struct Payment<P> {
    pub payload: P,
}

#[derive(Debug, Deserialize)]
pub struct ExactPayload {
    authorization: Transfer,
    signature: Signature,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transfer {
    from: Address,
    to: Address,
    value: Amount,
    valid_after: Amount,
    valid_before: Amount,
    nonce: Hash,
}

/// Why a payment is refused: a code for programs, and a sentence for people.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub reason: &'static str,
    pub message: String,
}

/// The name of a chain in CAIP-2.
pub fn network(chain_id: u64) -> String {
    format!("eip155:{chain_id}")
}

pub fn encode(value: &impl Serialize) -> String {
    STANDARD.encode(serde_json::to_vec(value).unwrap_or_default())
}

pub fn decode(header: &[u8]) -> Result<Value, Refusal> {
    let json = STANDARD.decode(header.trim_ascii()).map_err(Refusal::malformed)?;
    serde_json::from_slice(&json).map_err(Refusal::malformed)
}

/// The payload of a payment, in the form that its scheme gives it.
pub fn payload<P: DeserializeOwned>(payment: &Value) -> Result<P, Refusal> {
    Payment::deserialize(payment).map(|it| it.payload).map_err(Refusal::malformed)
}

/// The `exact` offers in a `PAYMENT-REQUIRED` that a signed transfer on this chain can pay, each with
/// its JSON, which a payment must repeat.
pub fn exact_offers(
    required: &Value,
    chain_id: u64,
) -> impl Iterator<Item = (Requirements, &Value)> {
    let offers = required["accepts"].as_array().filter(|_| required["x402Version"] == VERSION);
    offers.into_iter().flatten().filter_map(move |json| {
        let offer = Requirements::deserialize(json).ok()?;
        let is_transfer =
            offer.extra["assetTransferMethod"].as_str().is_none_or(|it| it == "eip3009");
        let is_usable = offer.scheme == EXACT && offer.network == network(chain_id) && is_transfer;
        is_usable.then_some((offer, json))
    })
}

impl ExactPayload {
    /// Compares what was signed with the seller's own requirements. The buyer's copy of those is ignored.
    pub fn meeting(self, required: &Requirements) -> Result<Authorization, Refusal> {
        let Transfer { from, to, value, valid_after, valid_before, nonce } = self.authorization;
        if to != required.pay_to {
            let message =
                format!("the authorization pays {to}, and the seller is {}", required.pay_to);
            return Err(Refusal { reason: "invalid_exact_evm_recipient_mismatch", message });
        }
        if value != required.amount || value.is_zero() {
            let reason = "invalid_exact_evm_payload_authorization_value_mismatch";
            let message = format!(
                "the authorization's value is {value}, and the offer's amount is {}",
                required.amount
            );
            return Err(Refusal { reason, message });
        }
        let [after, before] = [valid_after, valid_before].map(|it| it.to_u64().unwrap_or(u64::MAX));
        Ok(Authorization::new(required.asset, from, value, after, before, nonce, self.signature))
    }
}

impl Refusal {
    pub fn malformed(fault: impl ToString) -> Self {
        Self { reason: "invalid_payload", message: clip(&fault.to_string()).into() }
    }

    /// For a sale that ended `Unpaid`.
    pub fn unpaid() -> Self {
        let message = "the token would no longer honour the authorization".into();
        Self { reason: "invalid_exact_evm_transaction_failed", message }
    }

    /// None if the node could not judge the payment, so that the same one may be tried again.
    pub fn of(error: &CallError) -> Option<Self> {
        let reason = match error.kind {
            ErrorKind::AlreadyCharged => "invalid_exact_evm_nonce_already_used",
            ErrorKind::InvalidAuthorization => "invalid_exact_evm_transaction_simulation_failed",
            ErrorKind::NotWorthGas => "amount_below_gas",
            _ => return None,
        };
        Some(Self { reason, message: error.message.clone() })
    }
}

/// The settlement of an `exact` sale that is to be served. `transaction` is empty while it is in no
/// block. It is a success even then, since a buyer who is told otherwise would pay again.
pub fn settled(
    authorization: &Authorization,
    sale: Option<&Sale>,
    required: &Requirements,
) -> Value {
    let transaction = sale.and_then(|sale| sale.transaction);
    json!({
        "success": true,
        "transaction": transaction.map(|hash| hash.to_string()).unwrap_or_default(),
        "network": required.network,
        "payer": authorization.from,
        "amount": required.amount,
        "extra": {"requestId": authorization.request_id(), "pending": transaction.is_none()},
    })
}
