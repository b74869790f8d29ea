//! Streams a snapshot of the running node's store to `GET /backup`. It only reads the store.

use std::io::Read;

use nitro_rpc::server::Backups;
use nitro_store::backup::Snapshots;
use tokio::sync::mpsc;

const PIECE_BYTES: u64 = 64 << 10;
const PIECES_AHEAD: usize = 4;

#[derive(Debug)]
pub(super) struct SnapshotStreams(pub(super) Snapshots);

impl Backups for SnapshotStreams {
    fn snapshot(&self) -> mpsc::Receiver<Result<Vec<u8>, String>> {
        let (snapshots, (sender, pieces)) = (self.0.clone(), mpsc::channel(PIECES_AHEAD));
        tokio::task::spawn_blocking(move || {
            if let Err(error) = send(&snapshots, |piece| sender.blocking_send(Ok(piece)).is_ok()) {
                sender.blocking_send(Err(error.to_string())).ok();
            }
        });
        pieces
    }
}

/// Passes a snapshot to `deliver` in pieces, and stops early if that returns false.
fn send(
    snapshots: &Snapshots,
    deliver: impl Fn(Vec<u8>) -> bool,
) -> Result<(), Box<dyn std::error::Error>> {
    let mut snapshot = snapshots.begin()?;
    loop {
        let mut piece = Vec::new();
        if snapshot.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? == 0 || !deliver(piece) {
            return Ok(());
        }
    }
}
