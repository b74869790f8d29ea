//! Tests of go-nitro's API, dialect and configuration that need no go-nitro binary. Those that run
//! one are in `tests/interop`.

mod api;
mod client;
mod dialect;
mod import;
