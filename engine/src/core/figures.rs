//! What the core counts for metrics.
