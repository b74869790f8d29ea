//! Keys, logs, `init` and `doctor`.
