//! A client for a real EVM chain.
