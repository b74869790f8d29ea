//! Parses multiaddrs as people type them, and derives a node's address from its peer id. It does no
//! I/O.

use std::{fmt::Display, net::SocketAddr, str::FromStr};

use libp2p::{
    identity::{Keypair, PublicKey, secp256k1},
    multiaddr::Protocol,
};
use nitro_engine::wire::Contact;
use nitro_protocols::keccak;

use crate::prelude::*;

/// The address of the node that a multiaddr names.
pub fn address_of(multiaddr: &str) -> Result<Address, Error> {
    multiaddr.parse().map(|target: Target| target.address)
}

/// The peer id of the node that has this key.
pub fn peer_id_of(signer: &Signer) -> String {
    keypair(signer).public().to_peer_id().to_string()
}

#[expect(clippy::expect_used, reason = "a signer holds a valid key of the same curve")]
pub(crate) fn keypair(signer: &Signer) -> Keypair {
    let secret = secp256k1::SecretKey::try_from_bytes(&mut signer.secret()[..]);
    secp256k1::Keypair::from(secret.expect("a valid key")).into()
}

/// The address of a peer. A secp256k1 peer id contains the whole public key, so nothing has to be
/// looked up.
pub(crate) fn address_of_peer(peer_id: PeerId) -> Option<Address> {
    let key = PublicKey::try_decode_protobuf(peer_id.as_ref().digest()).ok()?;
    let key = Some(key).filter(|key| key.to_peer_id() == peer_id)?.try_into_secp256k1().ok()?;
    Some(Address::from_word(keccak(&key.to_bytes_uncompressed()[1..])))
}

/// A node to dial.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) multiaddr: Multiaddr,
    pub(crate) peer_id: PeerId,
    pub(crate) address: Address,
}

impl Target {
    pub(crate) fn unreachable(&self, cause: impl Display) -> Error {
        Error::Unreachable(format!("cannot reach {}: {cause}", self.multiaddr))
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (place, peer_id) = parse(text)?;
        let peer_id = peer_id.ok_or_else(|| {
            fault(text, "does not end in /p2p/ and a peer id; `nitro info` shows a node's")
        })?;
        let address = address_of_peer(peer_id)
            .ok_or_else(|| fault(text, "names no Nitro node: its key is not secp256k1"))?;
        Ok(Self {
            multiaddr: dialable(text, place)?.with(Protocol::P2p(peer_id)),
            peer_id,
            address,
        })
    }
}

/// Those of `multiaddrs` that name `peer`, and its peer id.
pub(crate) fn places_of(peer: Address, multiaddrs: &[String]) -> Option<(PeerId, Vec<Multiaddr>)> {
    let targets = multiaddrs.iter().filter_map(|text| text.parse::<Target>().ok());
    let targets: Vec<_> = targets.filter(|target| target.address == peer).collect();
    Some((targets.first()?.peer_id, targets.into_iter().map(|target| target.multiaddr).collect()))
}

/// The sort key that puts loopback multiaddrs last. Only a few multiaddrs of a node are stored, and
/// those that other machines can use matter most.
pub(crate) fn preference(place: &Multiaddr) -> impl Ord + use<> {
    (socket(place).map(|at| at.ip().is_loopback()), place.to_vec())
}

pub(crate) fn to_announce(text: &str, ours: Option<PeerId>) -> Result<Multiaddr, Error> {
    dialable(text, own(text, ours)?)
}

pub(crate) fn to_listen(
    text: &str,
    ours: Option<PeerId>,
) -> Result<(Multiaddr, SocketAddr), Error> {
    let place = own(text, ours)?;
    let socket = socket(&place).ok_or_else(|| fault(text, "must start with /ip4 or /ip6"))?;
    Ok((place, socket))
}

pub(crate) fn socket(place: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = place.iter();
    match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        (Protocol::Ip6(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        _ => None,
    }
}

fn own(text: &str, ours: Option<PeerId>) -> Result<Multiaddr, Error> {
    let (place, named) = parse(text)?;
    match named.zip(ours) {
        Some((named, ours)) if named != ours => Err(fault(text, format!("does not name {ours}"))),
        _ => Ok(place),
    }
}

fn dialable(text: &str, place: Multiaddr) -> Result<Multiaddr, Error> {
    let is_any_host = socket(&place).is_some_and(|socket| socket.ip().is_unspecified());
    if is_any_host || place.iter().any(|part| part == Protocol::Tcp(0)) {
        return Err(fault(text, "cannot be dialled: it needs one host and a port other than 0"));
    }
    Ok(place)
}

/// Splits a multiaddr into its host with its port, and its peer id.
fn parse(text: &str) -> Result<(Multiaddr, Option<PeerId>), Error> {
    const FORM: &str = "is not a multiaddr like /ip4/127.0.0.1/tcp/3005 or /dns/HOST/tcp/3005";
    let trimmed = nitro_protocols::text::trim(text);
    if !Contact::allows(trimmed) {
        return Err(fault(text, FORM));
    }
    // Only the peer id, which is the sixth part, is case-sensitive.
    let parts = trimmed.trim_matches('/').split('/').enumerate();
    let clean = parts.map(|(at, part)| if at == 5 { part.into() } else { part.to_lowercase() });
    let clean = format!("/{}", clean.collect::<Vec<String>>().join("/"));
    let multiaddr: Multiaddr =
        clean.parse().map_err(|error| fault(text, format!("{FORM} ({error})")))?;

    use Protocol::{Dns, Dns4, Dns6, Ip4, Ip6, P2p, Tcp};
    let parts: Vec<_> = multiaddr.iter().collect();
    let [Ip4(_) | Ip6(_) | Dns(_) | Dns4(_) | Dns6(_), Tcp(_), rest @ ..] = &parts[..] else {
        return Err(fault(text, FORM));
    };
    let peer_id = match rest {
        [] => None,
        [P2p(peer_id)] => Some(*peer_id),
        _ => return Err(fault(text, FORM)),
    };
    Ok((multiaddr.iter().take(2).collect(), peer_id))
}

fn fault(text: &str, what: impl Display) -> Error {
    let shown: String = text.chars().take(Contact::MAX_MULTIADDR_BYTES).collect();
    Error::Multiaddr(format!("{shown:?} {what}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signer() -> Signer {
        Signer::from_bytes(&[7; 32]).unwrap()
    }

    #[test]
    fn a_multiaddr_is_read_as_people_type_it() {
        let id = peer_id_of(&signer());
        for text in [
            format!("/dns/hub.example/tcp/3005/p2p/{id}"),
            format!("\u{feff} /DNS/Hub.Example/TCP/3005/P2P/{id}/\r\n"),
            format!("dns/hub.example/tcp/3005/p2p/{id}"),
        ] {
            let target: Target = text.parse().unwrap();
            assert_eq!(target.multiaddr.to_string(), format!("/dns/hub.example/tcp/3005/p2p/{id}"));
            assert_eq!(target.address, signer().address());
        }
    }

    #[test]
    fn a_bad_multiaddr_names_its_fault() {
        let (id, foreign) = (peer_id_of(&signer()), PeerId::random());
        for (text, cause) in [
            (String::new(), "is not a multiaddr"),
            ("127.0.0.1:3005".into(), "is not a multiaddr"),
            (format!("/ip4/127.0.0.1/udp/1/p2p/{id}"), "is not a multiaddr"),
            (format!("/ip4/127.0.0.1/tcp/1/p2p/{id}/p2p-circuit"), "is not a multiaddr"),
            (format!("/dns/\u{1b}[2J/tcp/1/p2p/{id}"), "\\u{1b}"),
            ("/ip4/127.0.0.1/tcp/1".into(), "does not end in /p2p/"),
            (format!("/ip4/127.0.0.1/tcp/0/p2p/{id}"), "cannot be dialled"),
            (format!("/ip4/0.0.0.0/tcp/1/p2p/{id}"), "cannot be dialled"),
            (format!("/ip4/127.0.0.1/tcp/1/p2p/{foreign}"), "not secp256k1"),
        ] {
            let error = address_of(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
