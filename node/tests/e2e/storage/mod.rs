//! Backups, PostgreSQL and its standby, moves, and disks that fail.

mod backups;
mod disks;
mod moves;
#[allow(dead_code, reason = "the store's own tests use the rest")]
#[path = "../../../../store/tests/store/server.rs"]
pub mod server;
mod standby;
mod tls;

use crate::harness::*;

/// `nitro run` as the node would start, when it is to be refused.
async fn refused(node: &Node, flags: &[&str], cause: &str) {
    let ran = Ran::of(node.command().args(flags)).await.fails_with(cause);
    assert!(!format!("{ran:?}").contains(server::PASSWORD), "{ran:?}");
}
