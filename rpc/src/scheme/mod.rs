//! The `Payment` HTTP authentication scheme, with method `nitro` and intent `session`.
//!
//! All of this crate's part in a 402 is here: the headers, which the paywall shares, and the buyer.

#[cfg(feature = "server")]
pub mod buyer;
mod challenge;

use base64::{
    Engine,
    alphabet::URL_SAFE,
    engine::{DecodePaddingMode, GeneralPurpose, general_purpose::NO_PAD},
};
pub use challenge::Challenge;
use nitro_engine::api::{Address, Amount, ChannelId, Signature, SignedTotal};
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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Request,
    Byte,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Price {
    pub asset: Address,
    pub per_request: Amount,
    pub per_byte: Amount,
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
    pub signature: Signature,
}

impl Terms {
    pub fn new(price: Price, recipient: Address, mut details: Details) -> Self {
        let (amount, unit_type) = if price.per_byte.is_zero() {
            (price.per_request, Unit::Request)
        } else {
            details.base_amount = Some(price.per_request).filter(|base| !base.is_zero());
            (price.per_byte, Unit::Byte)
        };
        Self { amount, currency: price.asset, method_details: details, recipient, unit_type }
    }

    pub fn price(&self) -> Price {
        let (per_request, per_byte) = match self.unit_type {
            Unit::Request => (self.amount, Amount::ZERO),
            Unit::Byte => (self.method_details.base_amount.unwrap_or_default(), self.amount),
        };
        Price { asset: self.currency, per_request, per_byte }
    }
}

impl Price {
    /// The cost of so many bytes, without the price per request.
    pub fn of_bytes(self, bytes: u64) -> Amount {
        self.per_byte.checked_mul(bytes.into()).unwrap_or(Amount::MAX)
    }

    /// The cost of a request whose response has so many bytes.
    pub fn of(self, bytes: u64) -> Amount {
        self.per_request.saturating_add(self.of_bytes(bytes))
    }

    /// How many bytes `amount` buys.
    pub fn bytes_for(self, amount: Amount) -> u64 {
        amount.checked_div(self.per_byte).and_then(Amount::to_u64).unwrap_or(u64::MAX)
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
    challenge: &Challenge,
    method: &str,
    target: &str,
    digest: Option<&str>,
    extends: Option<&str>,
) -> String {
    serde_json::json!([challenge.id, method, target, digest, extends]).to_string()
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
