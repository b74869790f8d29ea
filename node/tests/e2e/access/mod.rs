//! Tokens, metrics and history, on real nodes.
