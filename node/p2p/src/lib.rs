//! The libp2p edge of a Nitro node.
