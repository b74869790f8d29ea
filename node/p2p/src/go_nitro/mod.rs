//! go-nitro's peer protocol: each message is one line on a stream of its own, and a DHT finds a
//! peer by its address.

mod directory;
mod record;
mod session;
mod streams;

use std::time::{SystemTime, UNIX_EPOCH};

use libp2p::{identify, swarm};

use self::{
    directory::{Dht, Directory},
    session::{Outlet, Session},
    streams::Established,
};
use crate::{
    address::{self, Target},
    driver::Dialect,
    prelude::*,
    streams::Streams,
    swarm::HANDSHAKE_WITHIN,
};

/// How many of the multiaddrs that a peer claims to listen at are stored.
const MAX_PLACES: usize = 3;
/// go-nitro opens a stream for each payment, and waits for none of them.
const MAX_STREAMS: usize = 1024;

#[derive(NetworkBehaviour)]
#[behaviour(prelude = "libp2p::swarm::derive_prelude")]
pub(crate) struct Behaviour {
    limits: connection_limits::Behaviour,
    /// go-nitro lists a peer in its DHT only if this says that the peer serves one.
    identify: identify::Behaviour,
    dht: Dht,
    streams: Streams<streams::Handler>,
}

type Connections = crate::connections::Connections<Behaviour, Outlet>;

pub(crate) struct GoNitro(Directory);

pub(crate) fn build(signer: &Signer) -> Result<(GoNitro, Swarm<Behaviour>), Error> {
    let key = address::keypair(signer);
    let peer_id = key.public().to_peer_id();
    let identity = identify::Config::new("ipfs/0.1.0".into(), key.public())
        .with_agent_version(concat!("nitro-rs/", env!("CARGO_PKG_VERSION")).into());
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let own = record::sign(signer, seconds as i64);
    let own = own.ok_or_else(|| Error::Listen("cannot sign this node's DHT record".into()))?;
    let mut dht = directory::dht(peer_id);
    let dialect = GoNitro(Directory::new(&mut dht, own));
    let behaviour = Behaviour {
        limits: crate::swarm::limits(),
        identify: identify::Behaviour::new(identity),
        dht,
        streams: Streams::default(),
    };
    let config = swarm::Config::with_tokio_executor()
        .with_idle_connection_timeout(HANDSHAKE_WITHIN)
        .with_max_negotiating_inbound_streams(MAX_STREAMS);
    let transport = crate::swarm::transport(&key, MAX_STREAMS)?;
    Ok((dialect, Swarm::new(transport, behaviour, peer_id, config)))
}

impl Dialect for GoNitro {
    type Behaviour = Behaviour;
    type Outlet = Outlet;

    fn push(outlet: &Outlet, frame: Bytes) -> bool {
        outlet.push(frame);
        true
    }

    async fn on_event(&mut self, all: &mut Connections, event: BehaviourEvent) {
        match event {
            BehaviourEvent::Streams((peer_id, id, Established { opener, inbound })) => {
                let (outlet, inlet) = session::queue();
                let Some(reporter) = all.begin_session(id, peer_id, outlet) else { return };
                let (done, published) = oneshot::channel();
                self.0.greet(&mut all.swarm.behaviour_mut().dht, (peer_id, reporter.peer), done);
                let session = Session { reporter, opener }.run(inbound, inlet, published);
                all.sessions.spawn(async move { (id, session.await) });
            }
            BehaviourEvent::Identify(identify::Event::Received { peer_id, info, .. }) => {
                remember(all, peer_id, info).await;
            }
            BehaviourEvent::Identify(_) => {}
            BehaviourEvent::Dht(event) => {
                let found = self.0.handle(&mut all.swarm.behaviour_mut().dht, event);
                if let Some((peer_id, places)) = found {
                    all.dial(peer_id, places, PeerCondition::DisconnectedAndNotDialing);
                }
            }
        }
    }

    fn search(&mut self, behaviour: &mut Behaviour, peer: Address) {
        self.0.search(&mut behaviour.dht, peer);
    }
}

/// Stores the multiaddrs at which a peer says that it listens. For a peer that dialled us, they are
/// the only way to list it in the DHT and to find it after a restart.
async fn remember(all: &mut Connections, peer_id: PeerId, info: identify::Info) {
    let serves_dht = info.protocols.contains(&directory::PROTOCOL);
    let Some(peer) = address::address_of_peer(peer_id).filter(|_| serves_dht) else { return };
    let places = info.listen_addrs.into_iter().filter_map(|at| at.with_p2p(peer_id).ok());
    let mut targets: Vec<Target> = places.filter_map(|at| at.to_string().parse().ok()).collect();
    targets.sort_by_key(|target| address::preference(&target.multiaddr));
    targets.dedup_by(|one, other| one.multiaddr == other.multiaddr);
    for Target { multiaddr, .. } in targets.into_iter().take(MAX_PLACES) {
        let event = LinkEvent::Remember { peer, multiaddr: multiaddr.to_string() };
        all.swarm.behaviour_mut().dht.add_address(&peer_id, multiaddr);
        all.events.send(event).await.ok();
    }
}
