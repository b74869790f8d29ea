//! `nitro info` and `nitro peer`.

use super::{
    session::Session,
    views::{self, each},
};
use crate::cli::prelude::*;

#[derive(Subcommand)]
pub(in crate::cli) enum PeerCommand {
    /// Connect to a node, and remember where it is
    #[command(alias = "add")]
    Connect {
        /// As its `nitro info` shows it, like /ip4/127.0.0.1/tcp/3005/p2p/16Uiu2…
        multiaddr: String,
    },
    /// List the nodes that this one knows
    List,
}

pub(super) fn show(session: &Session) -> Result<()> {
    let info = &session.info;
    let mut rows = vec![("Address", info.address.to_string()), ("Peer id", info.peer_id.clone())];
    rows.extend(each("Multiaddrs", &info.multiaddrs));
    rows.extend([
        ("Chain id", info.chain_id.to_string()),
        ("Adjudicator", info.contracts.adjudicator.to_string()),
        ("Consensus app", info.contracts.consensus_app.to_string()),
        ("Payment app", info.contracts.payment_app.to_string()),
    ]);
    let units = &session.units;
    rows.extend(each("Assets", units.assets().map(|asset| views::asset(asset, units))));
    rows.push(("Version", info.version.clone()));
    rows.extend(each("Problems", &info.problems));
    session.print(info, || fields(rows))
}

pub(super) async fn peer(session: &Session, command: PeerCommand) -> Result<()> {
    match command {
        PeerCommand::Connect { multiaddr } => {
            let address = session.connect_peer(&multiaddr).await?;
            session.print(&json!({"address": address}), || format!("Connected to {address}"))
        }
        PeerCommand::List => {
            let peers = session.client.list_peers().await?;
            session.print(&peers, || list(&peers))
        }
    }
}

fn list(peers: &[Peer]) -> String {
    if peers.is_empty() {
        return "No peers.".into();
    }
    let row = |peer: &Peer| {
        let mediator = peer.mediator.map(|mediator| format!("through {mediator}"));
        let routes: Vec<_> = peer.multiaddrs.iter().cloned().chain(mediator).collect();
        let connected = if peer.connected { "yes" } else { "no" };
        [peer.address.to_string(), connected.into(), peer.queued.to_string(), routes.join(", ")]
    };
    let header = ["PEER", "CONNECTED", "QUEUED", "REACHED AT"].map(String::from);
    table([header].into_iter().chain(peers.iter().map(row)))
}
