//! Seals what a guardian keeps, under keys that follow from the node's own.
//!
//! A sealed item is a nonce and then XChaCha20-Poly1305. The nonce is a keyed hash of the item, so
//! two copies of one node never use a nonce for different texts. A segment is bound to the nonce of
//! the one before it, so none can be dropped, repeated or moved.

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use nitro_protocols::{Network, Signer, keccak};

use super::{Epoch, Head};
use crate::{Identity, codec, identity::Header, prelude::*};

/// A segment's nonce.
pub(super) type Link = [u8; 24];

const HEAD: &[u8] = b"head";
const EPOCH: &[u8] = b"epoch";

pub struct Cipher {
    cipher: XChaCha20Poly1305,
    nonce_key: Zeroizing<[u8; 32]>,
    pub(super) identity: Identity,
}

impl Cipher {
    pub fn new(signer: &Signer, network: Network) -> Self {
        let (secret, chain_id) = (signer.secret(), network.chain_id.to_be_bytes());
        let derive = |purpose: &[u8]| {
            let parts = [&secret[..], &chain_id, &network.adjudicator.0, purpose];
            Zeroizing::new(keccak(&Zeroizing::new(parts.concat())).0)
        };
        Self {
            cipher: XChaCha20Poly1305::new(derive(b"nitro replica key 1").as_ref().into()),
            nonce_key: derive(b"nitro replica nonce 1"),
            identity: Identity { address: signer.address(), network },
        }
    }

    /// A guardian shows this to an old copy of the node, as proof that it has been replaced.
    pub fn seal_epoch(&self, epoch: Epoch) -> Result<Vec<u8>> {
        Ok(self.seal(EPOCH, &codec::encode(&epoch).map_err(failed)?)?.1)
    }

    pub fn open_epoch(&self, sealed: &[u8]) -> Option<Epoch> {
        codec::decode(&self.open(EPOCH, sealed)?.1).ok()
    }

    pub(super) fn seal_head(&self, head: &Head) -> Result<Vec<u8>> {
        Ok(self.seal(HEAD, &codec::encode(head).map_err(failed)?)?.1)
    }

    /// None unless this key sealed it. A head in a newer format is an error.
    pub fn open_head(&self, sealed: &[u8]) -> Result<Option<Head>> {
        let Some((_, plain)) = self.open(HEAD, sealed) else { return Ok(None) };
        Header::decode(&plain)?;
        codec::decode(&plain).map(Some).map_err(failed)
    }

    pub(super) fn seal_segment(&self, previous: Link, plain: &[u8]) -> Result<(Link, Vec<u8>)> {
        self.seal(&previous, plain)
    }

    pub(super) fn open_segment(&self, previous: Link, sealed: &[u8]) -> Option<(Link, Vec<u8>)> {
        self.open(&previous, sealed)
    }

    fn seal(&self, aad: &[u8], msg: &[u8]) -> Result<(Link, Vec<u8>)> {
        let keyed = Zeroizing::new([&self.nonce_key[..], &keccak(msg).0, aad].concat());
        let hash = keccak(&keyed).0;
        let nonce: Link = std::array::from_fn(|at| hash[at]);
        let sealed = self.cipher.encrypt(&nonce.into(), Payload { msg, aad }).map_err(failed)?;
        Ok((nonce, [&nonce[..], &sealed].concat()))
    }

    fn open(&self, aad: &[u8], sealed: &[u8]) -> Option<(Link, Vec<u8>)> {
        let (nonce, msg): (&Link, _) = sealed.split_first_chunk()?;
        Some((*nonce, self.cipher.decrypt(nonce.into(), Payload { msg, aad }).ok()?))
    }
}

fn failed(error: impl std::fmt::Display) -> StoreError {
    StoreError::Io(format!("the copy for a guardian: {error}"))
}
