//! Single values as Go's JSON library writes them.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserializer, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::prelude::*;

/// An amount as a bare number of any size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bare(pub Amount);

impl Serialize for Bare {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RawValue::from_string(self.0.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Bare {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        raw.get().parse().map(Self).map_err(de::Error::custom)
    }
}

/// An address without its checksum.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Lower(pub Address);

impl Serialize for Lower {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_string().to_lowercase())
    }
}

/// Bytes in base64, and `null` for none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Base64(pub Bytes);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (!self.0.is_empty()).then(|| BASE64_STANDARD.encode(&self.0)).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        BASE64_STANDARD.decode(text).map(|bytes| Self(bytes.into())).map_err(de::Error::custom)
    }
}

/// The four kinds of objective. An objective's id is its prefix and its channel's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Objective {
    DirectFund,
    DirectDefund,
    VirtualFund,
    VirtualDefund,
}

impl Objective {
    pub(super) const ALL: [Self; 4] =
        [Self::DirectFund, Self::DirectDefund, Self::VirtualFund, Self::VirtualDefund];
}

/// The prefix.
impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DirectFund => "DirectFunding-",
            Self::DirectDefund => "DirectDefunding-",
            Self::VirtualFund => "VirtualFund-",
            Self::VirtualDefund => "VirtualDefund-",
        })
    }
}
