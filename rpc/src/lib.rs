//! The JSON-RPC API of a Nitro node: server and typed client.
