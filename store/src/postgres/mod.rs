//! The back end for hubs: two tables in PostgreSQL, which one node at a time may use.
//!
//! Safety rests on the epoch alone. Taking the store raises it, and every statement that reads or
//! writes records holds only under the epoch that its node was given. The rest is for speed: an
//! advisory lock is free the moment its holder's process dies, and a lease, judged by the
//! database's clock, runs out when its machine dies or it is paused.

mod database;
mod durability;
mod lease;
mod records;
mod session;
mod tables;
mod takeover;
mod tls;
mod verifier;

pub use database::Database;
pub use lease::Loss;
pub(crate) use session::Session;
pub(crate) use takeover::Purpose;
