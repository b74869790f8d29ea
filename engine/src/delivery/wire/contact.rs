//! A contact: a node's signed record of how to reach it.

use secp256k1::PublicKey;

use super::{WireError, at_most, decode, digest, encode};
use crate::prelude::*;

const MAX_RECORD_BYTES: usize = 4096;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    pub address: Address,
    /// A contact replaces any with a lower sequence number.
    pub sequence: u64,
    pub multiaddrs: Vec<String>,
    /// Naming a mediator is what registers a node with it.
    pub mediator: Option<Mediator>,
    /// The payment app in the digests of this contact and of mail to its owner. An older release
    /// names none, and connects only to nodes whose digests have the same app as its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest_app: Option<Address>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mediator {
    pub address: Address,
    pub multiaddr: String,
}

/// A contact as its owner encoded it, so that it can be passed on with fields that we do not know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedContact {
    pub record: Bytes,
    pub signature: Signature,
}

impl Contact {
    pub const MAX_MULTIADDRS: usize = 8;
    pub const MAX_MULTIADDR_BYTES: usize = 384;

    /// Whether a contact may hold this text. Only the transport knows what it means.
    pub fn allows(multiaddr: &str) -> bool {
        multiaddr.len() <= Self::MAX_MULTIADDR_BYTES
            && multiaddr.bytes().all(|byte| byte.is_ascii_graphic())
    }

    /// The network in its owner's digests, given the one in ours.
    pub fn network(&self, ours: &Network) -> Network {
        Network { payment_app: self.digest_app.unwrap_or(ours.payment_app), ..*ours }
    }

    pub fn sign(&self, signer: &Signer, network: &Network) -> SignedContact {
        let record = encode(self);
        SignedContact { signature: signer.sign(hash(network, &record)), record }
    }
}

impl SignedContact {
    /// Decodes the contact without checking its signature, which [`SignedContact::key`] does.
    pub fn read(&self) -> Result<Contact, WireError> {
        at_most("bytes in a contact", self.record.len(), MAX_RECORD_BYTES)?;
        let contact: Contact = decode("contact", &self.record)?;
        at_most("multiaddrs in a contact", contact.multiaddrs.len(), Contact::MAX_MULTIADDRS)?;
        let mediator = contact.mediator.iter().map(|mediator| &mediator.multiaddr);
        if !contact.multiaddrs.iter().chain(mediator).all(|text| Contact::allows(text)) {
            return Err(WireError("a multiaddr is too long, or not printable ASCII".into()));
        }
        Ok(contact)
    }

    /// The public key of `owner`, if it signed this record.
    pub fn key(&self, owner: Address, network: &Network) -> Result<PublicKey, WireError> {
        let key = self.signature.recover_key(hash(network, &self.record));
        let key = key.filter(|key| Address::from(key) == owner);
        key.ok_or_else(|| WireError(format!("the contact is not signed by {owner}")))
    }
}

fn hash(network: &Network, record: &[u8]) -> Hash {
    digest("nitro contact 1", network, &[record])
}
