//! The libp2p edge of a Nitro node: TCP, Noise and Yamux. It owns the sockets to peers and only
//! moves frames over them: the engine decides whom to dial and what to send again.
//!
//! [`Transport`] starts one `driver` task. What happens on a connection depends on the dialect, and
//! is in `native` or `go_nitro`.
//!
//! Internal to the node: programs use `nitro-node` and `nitro-rpc`.

mod address;
mod connections;
mod driver;
mod error;
mod go_nitro;
mod native;
mod prelude;
mod streams;
mod swarm;
mod transport;

pub use address::{address_of, peer_id_of};
pub use error::Error;
pub use native::{Direct, Probed, probe, probe_hub};
pub use transport::{Options, Transport};
