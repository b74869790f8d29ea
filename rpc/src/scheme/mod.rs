//! The `Payment` HTTP authentication scheme, with method `nitro` and intent `session`.
//!
//! All of this crate's part in a 402 is here: the headers, which the paywall shares, and the buyer.
//! `x402` has the same for that other scheme.

#[cfg(feature = "server")]
pub mod buyer;
mod challenge;
mod price;
pub mod x402;

use base64::{
    Engine,
    alphabet::URL_SAFE,
    engine::{DecodePaddingMode, GeneralPurpose, general_purpose::NO_PAD},
};
pub use challenge::{Challenge, LIFETIME_MS};
use nitro_engine::api::{
    Address, Amount, CallError, ChannelId, ErrorKind, Signature, SignedTotal, Timestamp,
};
pub use price::{Price, Unit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::text::clip;

pub const METHOD: &str = "nitro";
pub const INTENT: &str = "session";
pub const MAX_HUBS: usize = 16;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&URL_SAFE, NO_PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent));

/// A challenge's `request`. The fields are in alphabetical order, which makes the JSON canonical.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub amount: Amount,
    pub currency: Address,
    pub method_details: Details,
    pub recipient: Address,
    pub unit_type: Unit,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub adjudicator: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_amount: Option<Amount>,
    pub chain_id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel_id: Option<ChannelId>,
    /// The channel in `channel_id` takes no more payments.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    #[serde(default)]
    pub hubs: Vec<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Amount>,
    /// The amount is the most that the request can cost.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub up_to: bool,
}

/// The value of `Authorization`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Credential {
    pub challenge: Challenge,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub payload: Payload,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Payload {
    pub channel_id: ChannelId,
    pub voucher: SignedTotal,
    pub request_id: String,
    pub limit: Amount,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extends: Option<String>,
    /// The time that the payer signed, if the challenge named none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued_at: Option<Timestamp>,
    pub signature: Signature,
}

impl Terms {
    pub fn new(price: Price, recipient: Address, mut details: Details) -> Self {
        let (amount, unit_type) = if price.is_metered() {
            details.base_amount = Some(price.per_request).filter(|base| !base.is_zero());
            (price.per_unit, price.unit)
        } else {
            (price.per_request, Unit::Request)
        };
        details.up_to = price.is_ceiling;
        Self { amount, currency: price.asset, method_details: details, recipient, unit_type }
    }

    pub fn price(&self) -> Price {
        let (per_request, per_unit) = match self.unit_type {
            Unit::Request => (self.amount, Amount::ZERO),
            _ => (self.method_details.base_amount.unwrap_or_default(), self.amount),
        };
        let (asset, unit, is_ceiling) = (self.currency, self.unit_type, self.method_details.up_to);
        Price { asset, per_request, per_unit, unit, is_ceiling }
    }
}

/// What a seller tells a payer whose charge the node has refused, so that its next try succeeds.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub channel_id: ChannelId,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Amount>,
}

impl Standing {
    /// None unless the channel's credit is too low, or it takes no more payments.
    pub fn after(channel_id: ChannelId, refusal: &CallError) -> Option<Self> {
        let figure = |name: &str| refusal.data.get(name)?.as_str()?.parse().ok();
        let is_opening = refusal.data.get("status").is_some_and(|status| status == "Proposed");
        match refusal.kind {
            ErrorKind::InsufficientCredit => Some(Self {
                channel_id,
                closed: false,
                spent: figure("spent"),
                total: figure("total"),
            }),
            // A channel that ended long ago may have been pruned.
            ErrorKind::WrongStatus | ErrorKind::UnknownChannel if !is_opening => {
                Some(Self { channel_id, closed: true, ..Self::default() })
            }
            _ => None,
        }
    }
}

impl Credential {
    /// What follows the scheme's name, if the header is of this scheme.
    pub fn token(header: &[u8]) -> Option<&[u8]> {
        let header = header.trim_ascii();
        let end = header.iter().position(u8::is_ascii_whitespace).unwrap_or(header.len());
        let (scheme, token) = header.split_at(end);
        scheme.eq_ignore_ascii_case(b"payment").then(|| token.trim_ascii())
    }

    pub fn header(&self) -> String {
        format!("Payment {}", encode(self))
    }
}

/// The text that the payer signs. `target` is the path and query.
pub fn request_text(
    challenge_id: &str,
    method: &str,
    target: &str,
    digest: Option<&str>,
    extends: Option<&str>,
) -> String {
    serde_json::json!([challenge_id, method, target, digest, extends]).to_string()
}

pub fn encode(value: &impl Serialize) -> String {
    encode_bytes(&serde_json::to_vec(value).unwrap_or_default())
}

pub fn encode_bytes(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

pub fn decode<T: DeserializeOwned>(text: impl AsRef<[u8]>) -> Result<T, String> {
    let json = BASE64.decode(text).map_err(|_| "it is not base64url")?;
    serde_json::from_slice(&json).map_err(|error| clip(&error.to_string()).to_owned())
}

/// A SHA-256 hash as `Content-Digest` writes it.
pub fn digest(hash: &[u8]) -> String {
    format!("sha-256=:{}:", base64::engine::general_purpose::STANDARD.encode(hash))
}
