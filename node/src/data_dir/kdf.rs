//! How a keystore turns a passphrase into a key, and how much work it may ask for.

use hmac::Hmac;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use zeroize::Zeroizing;

/// With this cost, which backups use too, opening the keystore takes 128 MiB.
const SCRYPT_N: u32 = 1 << 17;
/// scrypt's `n * r * p`: four times geth's, and so 1 GiB of memory at most.
const MAX_SCRYPT_WORK: u64 = 1 << 23;
/// scrypt also fills and hashes `128 * r * p` bytes, whatever `n` is.
const MAX_SCRYPT_BLOCKS: u64 = 1 << 10;
const MAX_PBKDF2_ROUNDS: u32 = 10_000_000;
/// The cipher's key and the MAC's. A longer `dklen` starts with the same bytes.
const KEY_BYTES: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(tag = "kdf", content = "kdfparams", rename_all = "lowercase")]
pub(super) enum Kdf {
    Scrypt { n: u32, r: u32, p: u32, dklen: usize, salt: Hex },
    Pbkdf2 { c: u32, prf: String, dklen: usize, salt: Hex },
}

/// Bytes that are written in hex without a prefix, and read with or without one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Hex(pub(super) Vec<u8>);

impl TryFrom<String> for Hex {
    type Error = const_hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const_hex::decode(text).map(Self)
    }
}

impl From<Hex> for String {
    fn from(hex: Hex) -> Self {
        const_hex::encode(hex.0)
    }
}

impl Kdf {
    /// For a keystore of our own, with a new salt.
    pub(super) fn fresh() -> Self {
        let salt = Hex(rand::random::<[u8; 32]>().into());
        Self::Scrypt { n: SCRYPT_N, r: 8, p: 1, dklen: KEY_BYTES, salt }
    }

    /// Refuses parameters that are invalid, or that would take minutes or all of the memory.
    pub(super) fn check(&self) -> Result<(), String> {
        let (Self::Pbkdf2 { dklen, .. } | Self::Scrypt { dklen, .. }) = self;
        let fault = match *self {
            _ if *dklen < KEY_BYTES => format!("dklen must be at least {KEY_BYTES}"),
            Self::Pbkdf2 { ref prf, .. } if prf != "hmac-sha256" => {
                "pbkdf2's prf must be hmac-sha256".into()
            }
            Self::Pbkdf2 { c, .. } if !(1..=MAX_PBKDF2_ROUNDS).contains(&c) => {
                format!("pbkdf2's c is {c}, and must be from 1 to {MAX_PBKDF2_ROUNDS}")
            }
            Self::Pbkdf2 { .. } => return Ok(()),
            Self::Scrypt { n, r, p, .. } => {
                let blocks = u64::from(r) * u64::from(p);
                if n < 2 || !n.is_power_of_two() {
                    format!("scrypt's n is {n}, and must be a power of two")
                } else if !(1..=MAX_SCRYPT_BLOCKS).contains(&blocks) {
                    format!("scrypt's r × p is {blocks}, and must be from 1 to {MAX_SCRYPT_BLOCKS}")
                } else if blocks * u64::from(n) > MAX_SCRYPT_WORK {
                    format!("scrypt's n × r × p must be at most {MAX_SCRYPT_WORK}")
                } else {
                    return Ok(());
                }
            }
        };
        Err(format!("the keystore's KDF parameters are refused: {fault}"))
    }

    /// The parameters must have passed [`Kdf::check`].
    pub(super) fn derive(&self, passphrase: &str) -> Result<Zeroizing<[u8; KEY_BYTES]>, String> {
        let (passphrase, mut key) = (passphrase.as_bytes(), Zeroizing::new([0; KEY_BYTES]));
        let failed = |cause: &dyn std::fmt::Display| format!("the keystore's KDF failed: {cause}");
        match self {
            Self::Scrypt { n, r, p, salt, .. } => {
                let params =
                    scrypt::Params::new(n.ilog2() as u8, *r, *p).map_err(|e| failed(&e))?;
                scrypt::scrypt(passphrase, &salt.0, &params, &mut *key).map_err(|e| failed(&e))?;
            }
            Self::Pbkdf2 { c, salt, .. } => {
                pbkdf2::pbkdf2::<Hmac<Sha256>>(passphrase, &salt.0, *c, &mut *key)
                    .map_err(|e| failed(&e))?;
            }
        }
        Ok(key)
    }
}
