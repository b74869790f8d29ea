//! go-nitro's messages, and the courier that carries them in place of the native delivery.
//!
//! Between the courier and a transport, a frame is one line of JSON. An empty frame answers the
//! oldest unanswered line of its connection. On the wire it is the orderly close of that line's
//! stream: go-nitro closes once it has read a line, and we close once we have committed it.

mod courier;
mod inbox;
mod peer;
mod records;
pub mod wire;

pub(crate) use courier::{Courier, News};
pub(crate) use inbox::Held;
