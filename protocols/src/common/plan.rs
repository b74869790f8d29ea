//! What a crank returns: the transaction, timer and chain query that a channel wants, and what it
//! is waiting for. A plan is never stored.

use std::fmt;

use super::Context;
use crate::{
    adjudicator::Call,
    amount::Amount,
    ids::{Address, ChannelId},
    state::Millis,
};

/// What a channel wants, as of its last crank.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    pub call: Option<Call>,
    /// The block time after which the call is too late.
    pub call_deadline: Option<u64>,
    /// What the call saves for this node, in wei. None if that is unknown.
    pub worth: Option<Amount>,
    pub question: Option<Question>,
    /// When to crank again, if nothing happens before.
    pub wake_at: Option<Millis>,
    pub waiting: Option<Waiting>,
    /// What to withdraw from this ledger, because we have lent it and it is idle.
    pub idle_capacity: Option<Amount>,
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

/// Why we have stopped waiting for a peer's signature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Silence {
    /// It has been connected for the whole timeout.
    Refusing,
    Absent,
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

    /// Cranks the channel again after the timeout. No input tells it that a peer has connected or
    /// that gas has become cheaper.
    pub(crate) fn look_again(&mut self, ctx: &Context) {
        self.is_due(ctx, ctx.now.saturating_add(ctx.timeout.max(1)));
    }

    /// Whether a wait for a peer's signature that began at `since` is over. `connected_at` is when
    /// the peer connected. A peer that is not connected is waited for until `absent_until`.
    pub(crate) fn silence(
        &mut self,
        ctx: &Context,
        since: Millis,
        connected_at: Option<Millis>,
        absent_until: Millis,
    ) -> Option<Silence> {
        let Some(at) = connected_at else {
            self.look_again(ctx);
            return self.is_due(ctx, absent_until).then_some(Silence::Absent);
        };
        if self.is_due(ctx, ctx.expiry(since.max(at), ctx.timeout)) {
            return Some(Silence::Refusing);
        }
        // A peer that keeps reconnecting must not put the dispute off for ever.
        let longest = ctx.expiry(since, ctx.wait_for_absent.max(ctx.timeout));
        self.is_due(ctx, longest.max(at.saturating_add(ctx.grace()))).then_some(Silence::Absent)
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
    CashOut {
        from: Address,
    },
    /// A withdrawal needs a moment in which the ledger takes no update.
    Pause {
        from: Address,
    },
    /// This peer does not help, and what is at stake is not worth the gas.
    NotWorthGas {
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
            | Self::CashOut { from }
            | Self::Pause { from }
            | Self::NotWorthGas { from }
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
            Self::CashOut { from } => write!(f, "{from} to cash out"),
            Self::Pause { from } => write!(f, "{from} to pause the ledger for the withdrawal"),
            Self::NotWorthGas { from } => write!(
                f,
                "{from}, or a close with force: too little is at stake to spend gas on it"
            ),
            Self::Channels { count } => write!(f, "{count} of its payment channels to close"),
            Self::Payout { from } => write!(f, "{from} to submit the final state on chain"),
            Self::TopUp { from } => write!(f, "{from} to take the top-up's next step"),
            Self::Recall => f.write_str("this node's `deposit` transaction to land or be replaced"),
            Self::Drain { ledger } => write!(f, "payment channels of ledger {ledger} to close"),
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
