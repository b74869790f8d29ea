//! What a crank returns: the transaction, timer and chain query that a channel wants, and what it
//! is waiting for. A plan is never stored.

use std::fmt;

use super::Context;
use crate::{
    adjudicator::Call,
    ids::{Address, ChannelId},
    state::Millis,
};

/// What a channel wants, as of its last crank.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    pub call: Option<Call>,
    /// The block time after which the call is too late.
    pub call_deadline: Option<u64>,
    pub question: Option<Question>,
    /// When to crank again, if nothing happens before.
    pub wake_at: Option<Millis>,
    pub waiting: Option<Waiting>,
    /// The channel has ended and nothing depends on it, so it need not stay in memory.
    pub dormant: bool,
}

/// A query to the chain client, for something that no log would tell the channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// Read the channel's holdings and status.
    Reading,
    /// Cancel our deposit transaction, and report once it has landed or never can.
    Recall,
}

impl Plan {
    pub(crate) fn want(&mut self, call: Call, deadline: u64) {
        self.waiting = Some(Waiting::Transaction(call.name()));
        self.call = Some(call);
        self.call_deadline = Some(deadline).filter(|time| *time != 0);
    }

    /// Whether `time` has come. If not, the channel is cranked again when it does.
    pub(crate) fn is_due(&mut self, ctx: &Context, time: Millis) -> bool {
        if ctx.now < time {
            self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
        ctx.now >= time
    }

    /// The reason to give when the wait is over.
    pub(crate) fn timed_out(&self, ctx: &Context) -> String {
        match &self.waiting {
            Some(waiting) => format!("{} timed out waiting for {waiting}", ctx.me()),
            None => format!("{} timed out", ctx.me()),
        }
    }
}

/// What is missing, and from whom.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Waiting {
    Signatures {
        state: &'static str,
        from: Vec<Address>,
    },
    Deposit {
        from: Address,
    },
    Guarantee {
        ledger: ChannelId,
        from: Address,
    },
    Removal {
        ledger: ChannelId,
        from: Address,
    },
    /// A ledger's payment channels must close first.
    Channels {
        count: usize,
    },
    Payout {
        from: Address,
    },
    TopUp {
        from: Address,
    },
    Recall,
    Drain {
        ledger: ChannelId,
    },
    /// The ledger that is to conclude into this one.
    Predecessor {
        ledger: ChannelId,
    },
    Transaction(&'static str),
    Confirmations,
    ChallengePeriod,
    Finalization {
        channel: ChannelId,
    },
    Reclaim {
        ledger: ChannelId,
    },
    /// The chain's status rests on a state that this node has not been shown.
    Evidence,
    /// A stale channel has asked what these peers hold.
    Answer {
        from: Vec<Address>,
        /// One of them cannot tell.
        is_declined: bool,
    },
    /// A stale channel is challenged only if the operator closes it with force.
    Force,
    /// The payee has yet to say how much of the payer's credit goes back.
    Statement {
        from: Address,
    },
    /// The others have not helped to close, and neither a limited token nor a withdrawal may
    /// cause a dispute's gas.
    Operator,
    Chain,
}

impl Waiting {
    /// The peers whose messages would end the wait.
    pub fn peers(&self) -> &[Address] {
        match self {
            Self::Signatures { from, .. } | Self::Answer { from, .. } => from,
            Self::Guarantee { from, .. }
            | Self::Removal { from, .. }
            | Self::TopUp { from }
            | Self::Statement { from } => std::slice::from_ref(from),
            _ => &[],
        }
    }
}

impl fmt::Display for Waiting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signatures { state, from } => {
                let from: Vec<String> = from.iter().map(Address::to_string).collect();
                write!(f, "signatures on {state} from {}", from.join(", "))
            }
            Self::Deposit { from } => write!(f, "the deposit from {from}"),
            Self::Guarantee { ledger, from } => {
                write!(f, "{from} to sign the guarantee in ledger {ledger}")
            }
            Self::Removal { ledger, from } => {
                write!(f, "{from} to sign the guarantee's removal from ledger {ledger}")
            }
            Self::Channels { count } => write!(f, "{count} of its payment channels to close"),
            Self::Payout { from } => write!(f, "{from} to submit the final state on chain"),
            Self::TopUp { from } => write!(f, "{from} to take the top-up's next step"),
            Self::Recall => f.write_str("this node's `deposit` transaction to land or be replaced"),
            Self::Drain { ledger } => write!(f, "the payment channels of ledger {ledger} to close"),
            Self::Predecessor { ledger } => write!(f, "ledger {ledger} to be paid out into it"),
            Self::Transaction(call) => write!(f, "this node's `{call}` transaction to land"),
            Self::Confirmations => f.write_str("confirmations from the chain"),
            Self::ChallengePeriod => f.write_str("the challenge period to end"),
            Self::Finalization { channel } => {
                write!(f, "payment channel {channel} to finalise on chain")
            }
            Self::Reclaim { ledger } => {
                write!(f, "the guarantee to be reclaimed on chain from ledger {ledger}")
            }
            Self::Evidence => f.write_str(
                "the state behind the chain's status, which needs a provider with traces",
            ),
            Self::Answer { from, is_declined } => {
                let from: Vec<String> = from.iter().map(Address::to_string).collect();
                write!(f, "{} to show what this restored node has missed", from.join(", "))?;
                let advice = "; a peer cannot, so have it close the channel, or use force";
                f.write_str(if *is_declined { advice } else { "" })
            }
            Self::Force => f.write_str(
                "another participant's challenge, or a close with force: a restored channel is \
                 never challenged automatically",
            ),
            Self::Statement { from } => write!(f, "{from} to say how much credit goes back"),
            Self::Operator => f.write_str(
                "the other participants, or a close by a caller without a spending limit: a \
                 dispute costs gas, so neither a limited token nor a withdrawal starts one",
            ),
            Self::Chain => f.write_str("this node to catch up with the chain"),
        }
    }
}
