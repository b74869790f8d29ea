//! A Nitro state-channel payment node.
