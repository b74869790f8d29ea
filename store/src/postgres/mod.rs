//! The PostgreSQL back end: two tables, which one node at a time may use.
//!
//! Safety rests on the epoch alone. Taking the store raises it, and every statement that reads or
//! writes records succeeds only under the epoch that its node was given. Two other mechanisms
//! decide when to take over: an advisory lock is released as soon as its holder's process dies, and
//! a lease, timed by the database's clock, expires if the holder's machine dies or its process is
//! paused.

mod database;
mod durability;
mod lease;
mod records;
mod session;
mod tables;
mod takeover;
mod tls;

pub use database::Database;
pub use lease::Loss;
pub(crate) use session::Session;
pub(crate) use takeover::Purpose;
