//! Our own peer protocol: each connection has one stream, which carries length-prefixed frames.

mod direct;
mod probe;
mod session;
mod streams;

use libp2p::swarm::Config;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use self::session::{Outlet, SILENCE, Session};
use crate::{
    address,
    connections::Connections,
    driver::Dialect,
    prelude::*,
    streams::Streams,
    swarm::{HANDSHAKE_WITHIN, limits, transport},
};

pub use self::{
    direct::Direct,
    probe::{Probed, probe, probe_hub},
};

const MAX_STREAMS: usize = 4;

#[derive(NetworkBehaviour)]
#[behaviour(prelude = "libp2p::swarm::derive_prelude")]
pub(crate) struct Behaviour {
    limits: connection_limits::Behaviour,
    streams: Streams<streams::Handler>,
}

/// A peer must be on this network.
pub(crate) struct Native(pub(crate) Network);

pub(crate) fn swarm(signer: &Signer) -> Result<Swarm<Behaviour>, Error> {
    let key = address::keypair(signer);
    let behaviour = Behaviour { limits: limits(), streams: Streams::default() };
    let config = Config::with_tokio_executor().with_idle_connection_timeout(HANDSHAKE_WITHIN);
    Ok(Swarm::new(transport(&key, MAX_STREAMS)?, behaviour, key.public().to_peer_id(), config))
}

impl Dialect for Native {
    type Behaviour = Behaviour;
    type Outlet = Outlet;

    fn push(outlet: &Outlet, frame: Bytes) -> bool {
        outlet.push(frame)
    }

    async fn on_event(&mut self, all: &mut Connections<Behaviour, Outlet>, event: BehaviourEvent) {
        let BehaviourEvent::Streams((peer_id, id, stream)) = event;
        let stream = match stream {
            Ok(stream) => stream.compat(),
            Err(error) => return all.refuse(id, peer_id, error),
        };
        let (outlet, inlet) = session::queue();
        let Some(reporter) = all.begin_session(id, peer_id, outlet) else { return };
        let session = Session { reporter, network: self.0, silence: SILENCE };
        all.sessions.spawn(async move { (id, session.run(stream, inlet).await) });
    }
}
