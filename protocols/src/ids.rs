//! Fixed-size byte strings: hex in text formats, raw bytes in binary ones.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text::trim;

/// Text that is not the hex form of the value asked for.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ParseHexError {
    #[error("{what} has {expected} hex digits, not {found}")]
    Length { what: &'static str, expected: usize, found: usize },
    #[error("{what} holds only hex digits, not {found:?}")]
    Digit { what: &'static str, found: char },
}

/// Reads hex in either case, with or without `0x`, surrounding space or a byte order mark.
pub(crate) fn parse_hex<const N: usize>(
    text: &str,
    what: &'static str,
) -> Result<[u8; N], ParseHexError> {
    let text = trim(text);
    let digits = strip_0x(text).unwrap_or(text);
    const_hex::decode_to_array(digits).ok().filter(|_| digits.len() == 2 * N).ok_or_else(|| {
        match digits.chars().find(|c| !c.is_ascii_hexdigit()) {
            Some(found) => ParseHexError::Digit { what, found },
            None => ParseHexError::Length { what, expected: 2 * N, found: digits.len() },
        }
    })
}

pub(crate) fn strip_0x(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

struct FixedBytes<const N: usize>(&'static str);

impl<const N: usize> de::Visitor<'_> for FixedBytes<N> {
    type Value = [u8; N];

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} hex digits", self.0, 2 * N)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<[u8; N], E> {
        parse_hex(text, self.0).map_err(E::custom)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<[u8; N], E> {
        bytes.try_into().map_err(|_| E::invalid_length(bytes.len(), &self))
    }
}

macro_rules! fixed_bytes {
    ($(#[$doc:meta])* $name:ident, $len:literal, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; $len]);

        impl $name {
            pub const ZERO: Self = Self([0; $len]);
        }

        impl Default for $name {
            fn default() -> Self {
                Self::ZERO
            }
        }

        impl FromStr for $name {
            type Err = ParseHexError;

            fn from_str(text: &str) -> Result<Self, ParseHexError> {
                parse_hex(text, $what).map(Self)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    serializer.serialize_bytes(&self.0)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(FixedBytes($what)).map(Self)
            }
        }
    };
}

macro_rules! display_as_hex {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(const_hex::const_encode::<_, true>(&self.0).as_str())
            }
        }
    )*};
}

fixed_bytes!(
    /// An account or contract. As an asset, zero is the chain's native one.
    Address, 20, "an address"
);
fixed_bytes!(
    /// The hash of a channel's fixed part.
    ChannelId, 32, "a channel id"
);
fixed_bytes!(
    /// A Keccak-256 hash, or any other 32-byte word.
    Hash, 32, "a hash"
);
fixed_bytes!(
    /// `r ‖ s ‖ v` over an EIP-191 personal message, with `v` 27 or 28.
    Signature, 65, "a signature"
);
display_as_hex!(ChannelId, Hash, Signature);

/// With the EIP-55 checksum.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = const_hex::encode_prefixed(self.0);
        let hash = keccak(&text.as_bytes()[2..]).0;
        for digit in (0..40).filter(|i| hash[i / 2] & (0x80 >> (4 * (i % 2))) != 0) {
            text[digit + 2..digit + 3].make_ascii_uppercase();
        }
        f.pad(&text)
    }
}

impl Address {
    /// This address as an allocation's destination, or as an ABI word.
    pub fn to_word(self) -> Hash {
        let mut word = [0; 32];
        word[12..].copy_from_slice(&self.0);
        Hash(word)
    }

    /// The low 20 bytes of a word.
    pub fn from_word(word: Hash) -> Self {
        let mut address = [0; 20];
        address.copy_from_slice(&word.0[12..]);
        Self(address)
    }
}

impl ChannelId {
    /// This channel as an allocation's destination, or as an ABI word.
    pub fn to_word(self) -> Hash {
        Hash(self.0)
    }
}

pub fn keccak(bytes: &[u8]) -> Hash {
    Hash(ethers_core::utils::keccak256(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHECKSUMMED: &str = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed";

    #[test]
    fn an_address_is_read_as_people_type_it() {
        let bare = &CHECKSUMMED[2..];
        for text in
            [CHECKSUMMED.to_uppercase(), bare.to_lowercase(), format!("\u{feff} {CHECKSUMMED}\r\n")]
        {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), CHECKSUMMED);
        }
    }

    #[test]
    fn a_bad_address_names_its_fault() {
        let fault = |text: &str| text.parse::<Address>().unwrap_err().to_string();
        assert_eq!(fault("0x12"), "an address has 40 hex digits, not 2");
        assert_eq!(fault("bob"), "an address holds only hex digits, not 'o'");
        assert!(fault(&format!("0x{CHECKSUMMED}")).contains("'x'"));
    }
}
