//! The DHT record that ties an address to a peer id.

use libp2p::{
    identity::PublicKey,
    kad::{Record, RecordKey},
};
use nitro_engine::go_nitro::wire::Base64;
use secp256k1::{
    Message, SECP256K1, SecretKey,
    ecdsa::{RecoverableSignature, RecoveryId},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    address::{address_of_peer, keypair},
    prelude::*,
};

/// Both signatures cover the SHA-256 of this as compact JSON.
#[derive(Serialize, Deserialize)]
struct Data {
    #[serde(rename = "SCAddr")]
    address: String,
    #[serde(rename = "PeerID")]
    peer_id: String,
    #[serde(rename = "Timestamp")]
    seconds: i64,
}

#[derive(Serialize, Deserialize)]
struct Value {
    #[serde(rename = "Data")]
    data: Data,
    /// DER.
    #[serde(rename = "PeerIdSig")]
    by_peer_id: Base64,
    /// `r ‖ s ‖ v`, with `v` 0 or 1.
    #[serde(rename = "SCAddrSig")]
    by_address: Base64,
}

/// What a good record says.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) peer_id: PeerId,
    pub(super) seconds: i64,
}

pub(super) fn key(address: Address) -> RecordKey {
    RecordKey::new(&format!("/scaddr/{address}"))
}

fn digest(data: &[u8]) -> Message {
    Message::from_digest(Sha256::digest(data).into())
}

pub(super) fn sign(signer: &Signer, seconds: i64) -> Option<Record> {
    let identity = keypair(signer);
    let peer_id = identity.public().to_peer_id();
    let data =
        Data { address: signer.address().to_string(), peer_id: peer_id.to_string(), seconds };
    let json = serde_json::to_vec(&data).ok()?;
    let mut secret = SecretKey::from_byte_array(*signer.secret()).ok()?;
    let (id, rs) = SECP256K1.sign_ecdsa_recoverable(digest(&json), &secret).serialize_compact();
    secret.non_secure_erase();
    let value = Value {
        data,
        by_peer_id: Base64(identity.sign(&json).ok()?.into()),
        by_address: Base64([&rs[..], &[i32::from(id) as u8]].concat().into()),
    };
    let record = Record::new(key(signer.address()), serde_json::to_vec(&value).ok()?);
    Some(Record { publisher: Some(peer_id), ..record })
}

/// Verifies a record. go-nitro does not check who made the address signature, so its DHT may hold
/// false claims.
pub(super) fn read(record: &Record) -> Option<Entry> {
    let Value { data, by_peer_id, by_address } = serde_json::from_slice(&record.value).ok()?;
    let json = serde_json::to_vec(&data).ok()?;
    let (address, peer_id): (Address, PeerId) =
        (data.address.parse().ok()?, data.peer_id.parse().ok()?);
    let (v, rs) = by_address.0.split_last()?;
    let signature =
        RecoverableSignature::from_compact(rs, RecoveryId::try_from(i32::from(*v)).ok()?).ok()?;
    let signer = Address::from(&SECP256K1.recover_ecdsa(digest(&json), &signature).ok()?);
    let identity = PublicKey::try_decode_protobuf(peer_id.as_ref().digest()).ok()?;
    let is_good = record.key == key(address)
        && signer == address
        && address_of_peer(peer_id) == Some(address)
        && identity.verify(&json, &by_peer_id.0);
    is_good.then_some(Entry { peer_id, seconds: data.seconds })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(key: u8) -> (Record, Value) {
        let record = sign(&Signer::from_bytes(&[key; 32]).unwrap(), 17).unwrap();
        let value = serde_json::from_slice(&record.value).unwrap();
        (record, value)
    }

    #[test]
    fn a_record_counts_only_with_both_of_its_owners_signatures() {
        let (good, _) = record(1);
        assert_eq!(read(&good), Some(Entry { peer_id: good.publisher.unwrap(), seconds: 17 }));
        assert_eq!(read(&Record { key: record(2).0.key, ..good.clone() }), None);
        for end in 0..good.value.len() {
            let (mut changed, cut) = (good.value.clone(), good.value[..end].to_vec());
            changed[end] ^= 0x80;
            assert_eq!(
                [cut, changed].map(|value| read(&Record { value, ..good.clone() })),
                [None, None]
            );
        }
        let forgeries: [fn(&mut Value, Value); 4] = [
            |value, other| value.by_address = other.by_address,
            |value, other| value.by_peer_id = other.by_peer_id,
            |value, other| value.data.peer_id = other.data.peer_id,
            |value, _| value.data.seconds += 1,
        ];
        for forge in forgeries {
            let (_, mut value) = record(1);
            forge(&mut value, record(2).1);
            let value = serde_json::to_vec(&value).unwrap();
            assert_eq!(read(&Record { value, ..good.clone() }), None);
        }
    }
}
