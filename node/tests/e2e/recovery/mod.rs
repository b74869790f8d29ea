//! Nodes that start from a backup or an old copy of their directory.
