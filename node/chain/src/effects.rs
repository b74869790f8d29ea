//! What a transfer or a `reclaim` does to an outcome.
