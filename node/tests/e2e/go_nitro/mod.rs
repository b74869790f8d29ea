//! The node in go-nitro's place, with nothing of go-nitro's. `tests/interop` has the real thing.

mod api;
mod client;
mod dialect;
mod import;
