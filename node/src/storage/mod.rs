//! Where a node keeps its store.
