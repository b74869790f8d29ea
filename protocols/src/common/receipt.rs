//! A channel's answer to a peer's message.

use crate::ids::ChannelId;

/// What became of a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Receipt {
    /// The message is recorded, or adds nothing.
    Taken,
    /// The message came too early. Offer it again when this channel has changed, or when the node
    /// has read the chain.
    Early(ChannelId),
    /// The message is wrong, and always will be. The text is for people: nothing decides by it.
    Refused(String),
    /// The message is refused because we have no such channel. The sender's recovery acts on this.
    UnknownChannel,
}

impl Receipt {
    pub(crate) fn refused(reason: &str) -> Self {
        Self::Refused(reason.into())
    }
}

impl From<Result<(), String>> for Receipt {
    fn from(result: Result<(), String>) -> Self {
        result.map_or_else(Self::Refused, |()| Self::Taken)
    }
}
