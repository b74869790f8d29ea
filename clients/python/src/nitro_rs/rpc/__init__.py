"""The node's JSON-RPC API, over HTTP POST."""
