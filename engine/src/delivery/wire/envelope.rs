//! What a mediator holds: a parcel signed by its sender and encrypted to its recipient.
//!
//! `sealed` is a one-time public key, then ChaCha20-Poly1305 of the signature and the parcel. The
//! cipher's key comes from ECDH between the one-time key and the recipient's, through HKDF-SHA256.
//! That key and the signature both cover the label and the network.

use chacha20poly1305::{ChaCha20Poly1305, Key, KeyInit, Nonce, aead::Aead};
use hkdf::Hkdf;
use secp256k1::{PublicKey, SECP256K1, SecretKey, constants::PUBLIC_KEY_SIZE, ecdh::SharedSecret};
use sha2::Sha256;

use super::{Ack, Letter, MAX_MESSAGE_BYTES, SignedContact, WireError, decode, digest, encode};
use crate::prelude::*;

/// The only part of an envelope that the mediator can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub from: Address,
    pub to: Address,
    /// A mailbox keeps one envelope for each sender and slot: the one with the highest number.
    pub slot: Hash,
    pub number: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub label: Label,
    pub sealed: Bytes,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parcel {
    /// The sender's contact, so that the recipient can answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contact: Option<SignedContact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub letter: Option<Letter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ack: Option<Ack>,
}

impl Envelope {
    /// The largest message, with a contact and the seal.
    pub const MAX_BYTES: usize = MAX_MESSAGE_BYTES + 8 * 1024;

    pub fn seal(
        label: Label,
        parcel: &Parcel,
        sender: &Signer,
        recipient: &PublicKey,
        network: &Network,
        entropy: [u8; 32],
    ) -> Result<Self, WireError> {
        let parcel = encode(parcel);
        let signature = sender.sign(label.digest(SIGNATURE, network, &parcel));
        // The nonce is fixed, so two parcels must never share a key, even if the entropy repeats.
        let once = secret_key(keccak(&[&entropy[..], &signature.0].concat()).0)?;
        let public = once.public_key(SECP256K1).serialize();
        let text = label
            .cipher(network, &public, SharedSecret::new(recipient, &once))?
            .encrypt(&Nonce::default(), &[&signature.0[..], &parcel].concat()[..])
            .map_err(|_| fault("cannot be encrypted"))?;
        Ok(Self { label, sealed: [&public[..], &text].concat().into() })
    }

    /// The parcel, if `label.from` sealed it for this recipient under this label and network.
    pub fn open(&self, recipient: &Signer, network: &Network) -> Result<Parcel, WireError> {
        let label = &self.label;
        if label.to != recipient.address() {
            return Err(fault("is for another node"));
        }
        let (public, text) =
            self.sealed.split_first_chunk().ok_or_else(|| fault("is cut short"))?;
        let once = PublicKey::from_byte_array_compressed(*public);
        let once = once.map_err(|_| fault("starts with no public key"))?;
        let mut secret = secret_key(*recipient.secret())?;
        let shared = SharedSecret::new(&once, &secret);
        secret.non_secure_erase();
        let plain = label.cipher(network, public, shared)?.decrypt(&Nonce::default(), text);
        let plain = plain.map_err(|_| fault("cannot be decrypted"))?;
        let (signature, parcel) =
            plain.split_first_chunk().ok_or_else(|| fault("is not signed"))?;
        if Signature(*signature).recover(label.digest(SIGNATURE, network, parcel))
            != Some(label.from)
        {
            return Err(fault("is not signed by its sender"));
        }
        decode("parcel", parcel)
    }
}

const SIGNATURE: &str = "nitro envelope signature 1";
const KEY: &str = "nitro envelope key 1";

impl Label {
    fn digest(&self, purpose: &str, network: &Network, rest: &[u8]) -> Hash {
        let number = self.number.to_be_bytes();
        digest(purpose, network, &[&self.from.0, &self.to.0, &self.slot.0, &number, rest])
    }

    fn cipher(
        &self,
        network: &Network,
        once: &[u8; PUBLIC_KEY_SIZE],
        shared: SharedSecret,
    ) -> Result<ChaCha20Poly1305, WireError> {
        let mut key = Key::default();
        Hkdf::<Sha256>::new(None, &shared.secret_bytes())
            .expand(&self.digest(KEY, network, once).0, &mut key)
            .map_err(|_| fault("has no key"))?;
        Ok(ChaCha20Poly1305::new(&key))
    }
}

fn secret_key(bytes: [u8; 32]) -> Result<SecretKey, WireError> {
    SecretKey::from_byte_array(bytes).map_err(|_| fault("has no key"))
}

fn fault(what: &str) -> WireError {
    WireError(format!("the envelope {what}"))
}
