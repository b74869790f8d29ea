//! Owns a channel's phase, and the times at which it opened, was given up, began to close or was
//! disputed. It touches nothing else of the channel.

use serde::{Deserialize, Serialize};

use super::{Context, Stale, staleness::Freshness};
use crate::state::Millis;

const MAX_REASON_CHARS: usize = 600;

/// A channel's status, as of its last crank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Proposed,
    Open,
    Closing,
    Disputed,
    Complete,
    Failed,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Complete | Self::Failed)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cause {
    pub since: Millis,
    /// The text may come from a peer, so it is kept short and on one line.
    pub reason: String,
}

impl Cause {
    pub(crate) fn new(ctx: &Context, reason: &str) -> Self {
        let printable = reason.chars().map(|c| if c.is_control() { ' ' } else { c });
        Self { since: ctx.now, reason: printable.take(MAX_REASON_CHARS).collect() }
    }
}

/// How firmly a caller of this node has asked to close a channel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Insistence {
    #[default]
    Unasked,
    Asked,
    /// It goes to the chain whatever the gas.
    Forced,
}

impl Insistence {
    fn is_unasked(&self) -> bool {
        *self == Self::Unasked
    }
}

/// The milestones of a channel. Opening, giving up and disputing are never taken back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lifecycle {
    pub phase: Phase,
    pub created_at: Millis,
    pub opened_at: Option<Millis>,
    /// This node or another participant has given up opening the channel.
    pub aborted: Option<Cause>,
    /// A participant has asked to close it, perhaps before it was open here.
    pub close_wanted: bool,
    pub closing_since: Option<Millis>,
    /// The channel has been challenged on chain, or we have decided to challenge it.
    pub disputed: Option<Cause>,
    #[serde(default, skip_serializing_if = "Insistence::is_unasked")]
    pub(crate) insistence: Insistence,
    /// We have found the channel worth the gas of going to the chain. That is not weighed again,
    /// since dropping a transaction costs gas too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_worth_gas: bool,
    /// Present if the record came from an old copy of the store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stale: Option<Box<Stale>>,
}

impl Lifecycle {
    pub(crate) fn new(now: Millis) -> Self {
        Self {
            phase: Phase::Proposed,
            created_at: now,
            opened_at: None,
            aborted: None,
            close_wanted: false,
            closing_since: None,
            disputed: None,
            insistence: Insistence::Unasked,
            is_worth_gas: false,
            stale: None,
        }
    }

    pub fn has_opened(&self) -> bool {
        self.opened_at.is_some()
    }

    pub fn is_opening(&self) -> bool {
        !self.has_opened() && self.aborted.is_none()
    }

    /// Whether anyone has begun to end the channel, in any way.
    pub fn is_ending(&self) -> bool {
        self.close_wanted || self.aborted.is_some() || self.disputed.is_some()
    }

    pub(crate) fn open(&mut self, ctx: &Context) {
        self.opened_at = Some(ctx.now);
        self.phase = Phase::Open;
    }

    pub(crate) fn abort(&mut self, ctx: &Context, reason: &str) {
        if self.aborted.is_none() && !self.phase.has_ended() {
            self.aborted = Some(Cause::new(ctx, reason));
        }
    }

    pub(crate) fn want_close(&mut self) {
        self.close_wanted |= !self.phase.has_ended();
    }

    /// When closing began, if it has. A close that was asked early begins once the channel opens.
    pub(crate) fn closing(&mut self, ctx: &Context) -> Option<Millis> {
        if self.aborted.is_some() || (self.close_wanted && self.has_opened()) {
            self.closing_since.get_or_insert(ctx.now);
        }
        self.closing_since
    }

    pub(crate) fn dispute(&mut self, ctx: &Context, reason: &str) {
        if !self.has_opened() {
            self.abort(ctx, reason);
        }
        // An ended channel is still defended. It gets no reason, so that its reported result stays.
        let reason = if self.phase.has_ended() { "" } else { reason };
        self.disputed.get_or_insert_with(|| Cause::new(ctx, reason));
    }

    /// Whether we have decided to spend gas on the channel, or our operator has.
    pub(crate) fn spends_gas(&self) -> bool {
        self.is_worth_gas || self.insistence == Insistence::Forced
    }

    /// Moves on by at most one phase. `end` is the last phase, once the channel holds nothing of
    /// ours.
    pub(crate) fn advance(&mut self, end: Option<Phase>) {
        self.phase = match (self.phase, end) {
            (phase, _) if phase.has_ended() || self.is_opening() => phase,
            (Phase::Open, _) | (_, None) if self.disputed.is_some() => Phase::Disputed,
            (Phase::Open, Some(_)) => Phase::Closing,
            (_, Some(end)) => end,
            (_, None) if self.closing_since.is_some() => Phase::Closing,
            (phase, None) => phase,
        };
    }

    fn freshness(&self) -> Freshness {
        self.stale.as_ref().map_or(Freshness::Fresh, |stale| stale.freshness())
    }

    /// Whether a peer that has not answered may hold something newer.
    pub fn is_unsure(&self) -> bool {
        self.freshness() >= Freshness::Unsure
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.freshness() == Freshness::Behind
    }

    /// Whether its record came from an old copy of the store, so that it can only be closed.
    pub fn is_stale(&self) -> bool {
        self.stale.is_some()
    }

    pub(crate) fn is_forced(&self) -> bool {
        self.stale.as_ref().is_some_and(|stale| stale.is_forced)
    }
}
