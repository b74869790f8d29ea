//! Hashing, signing and recovery, exactly as the adjudicator does them.

use std::{fmt, str::FromStr};

use secp256k1::{
    Message, PublicKey, SECP256K1, SecretKey,
    ecdsa::{RecoverableSignature, RecoveryId},
};
use zeroize::Zeroizing;

use crate::ids::{Address, Hash, Signature, keccak, parse_hex};

fn personal_message(hash: Hash) -> Message {
    let mut message = [0; 60];
    message[..28].copy_from_slice(b"\x19Ethereum Signed Message:\n32");
    message[28..].copy_from_slice(&hash.0);
    Message::from_digest(keccak(&message).0)
}

/// Bytes or text that are not a private key. The error never includes them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a private key is 64 hex digits, above zero and below the order of secp256k1")]
pub struct InvalidKey;

/// A private key.
#[derive(Clone)]
pub struct Signer {
    key: SecretKey,
    address: Address,
}

impl Signer {
    pub fn from_bytes(bytes: &[u8; 32]) -> Result<Self, InvalidKey> {
        let key = SecretKey::from_byte_array(*bytes).map_err(|_| InvalidKey)?;
        Ok(Self { key, address: Address::from(&key.public_key(SECP256K1)) })
    }

    pub fn address(&self) -> Address {
        self.address
    }

    /// The key itself, for the parts of the node that sign other things with it.
    pub fn secret(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.key.secret_bytes())
    }

    /// Signs `hash` as an EIP-191 personal message. The same hash gives the same signature.
    pub fn sign(&self, hash: Hash) -> Signature {
        self.sign_digest(personal_message(hash))
    }

    /// Signs EIP-712 typed data, given the hashes of its domain and its message.
    pub(crate) fn sign_typed(&self, domain: Hash, message: Hash) -> Signature {
        let digest = keccak(&[&b"\x19\x01"[..], &domain.0, &message.0].concat());
        self.sign_digest(Message::from_digest(digest.0))
    }

    fn sign_digest(&self, digest: Message) -> Signature {
        let (id, rs) = SECP256K1.sign_ecdsa_recoverable(digest, &self.key).serialize_compact();
        let mut signature = [0; 65];
        signature[..64].copy_from_slice(&rs);
        signature[64] = if id == RecoveryId::Zero { 27 } else { 28 };
        Signature(signature)
    }
}

impl FromStr for Signer {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        Self::from_bytes(&Zeroizing::new(parse_hex(text, "a key").map_err(|_| InvalidKey)?))
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Signer({})", self.address)
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        self.key.non_secure_erase();
    }
}

impl Signature {
    /// The key that signed `hash`, if `ecrecover` would find one.
    pub fn recover_key(&self, hash: Hash) -> Option<PublicKey> {
        let id = match self.0[64] {
            27 => RecoveryId::Zero,
            28 => RecoveryId::One,
            _ => return None,
        };
        let signature = RecoverableSignature::from_compact(&self.0[..64], id).ok()?;
        SECP256K1.recover_ecdsa(personal_message(hash), &signature).ok()
    }

    /// The address that signed `hash`, if `ecrecover` would find one.
    pub fn recover(&self, hash: Hash) -> Option<Address> {
        self.recover_key(hash).as_ref().map(Address::from)
    }
}

impl From<&PublicKey> for Address {
    fn from(key: &PublicKey) -> Self {
        Self::from_word(keccak(&key.serialize_uncompressed()[1..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_counts_only_with_the_v_that_ecrecover_takes() {
        let signer = Signer::from_bytes(&[7; 32]).unwrap();
        let hash = keccak(b"state");
        let good = signer.sign(hash);
        for v in 0..=255 {
            let mut signature = good;
            signature.0[64] = v;
            assert_eq!(signature.recover(hash) == Some(signer.address()), v == good.0[64]);
        }
    }

    #[test]
    fn a_key_is_never_shown() {
        let signer = Signer::from_bytes(&[0xab; 32]).unwrap();
        assert!(!format!("{signer:?}").contains("abab"));
        assert!(!"ababab".parse::<Signer>().unwrap_err().to_string().contains("abab"));
    }
}
