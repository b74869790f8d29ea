//! Owns what the chain last showed of one channel, and works out which outcome the adjudicator's
//! fingerprint stands for. It changes nothing else, and makes no call.

use serde::{Deserialize, Serialize};

use crate::{
    adjudicator::{BlockTimes, Evidence, OnChain, Recorded, Report, Status, Window},
    amount::Amount,
    ids::{ChannelId, Hash},
    outcome::Allocation,
    state::VariablePart,
};

/// How many outcomes are kept as origins: enough for those that we knew or signed, and the newest
/// of those that the chain has shown.
const MOST_ORIGINS: usize = 6;

/// A channel at one block.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub(crate) holdings: Amount,
    pub(crate) status: Status,
    #[serde(default, skip_serializing_if = "has_not_begun")]
    pub(crate) window: Window,
    pub(crate) payout_seen: bool,
    pub(crate) finalized: bool,
    /// What the status's fingerprint commits to, if we know.
    pub(crate) recorded: Option<Recorded>,
}

fn has_not_begun(window: &Window) -> bool {
    !window.has_begun()
}

impl Reading {
    pub(crate) fn on_chain(&self) -> OnChain {
        OnChain {
            holdings: self.holdings,
            status: self.status,
            window: self.window,
            payout_seen: self.payout_seen,
        }
    }

    /// The status commits to an outcome, and we do not know which.
    pub(crate) fn is_unexplained(&self) -> bool {
        self.status.finalizes_at != 0 && self.recorded.is_none()
    }

    pub(crate) fn final_record(&self) -> Option<&Recorded> {
        self.recorded.as_ref().filter(|_| self.finalized)
    }

    /// Whether `challenge` would take a state of this turn.
    pub(crate) fn yields_to(&self, turn: u64) -> bool {
        turn > self.status.turn || (turn == self.status.turn && self.status.finalizes_at == 0)
    }
}

/// What the chain last showed of a channel. Defence acts on the latest reading, since a wasted
/// call costs only gas; money is counted by the confirmed one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Watch {
    pub(crate) latest: Reading,
    pub(crate) confirmed: Reading,
    /// The last report lacked the confirmed block, so a status there may have been replaced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_confirmed_old: bool,
    /// The confirmed block was read after the claim window had ended, so its total is final.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_final_total: bool,
    /// An open ledger holds less than its balances.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_short: bool,
    /// While we do not know the outcome behind a fingerprint: the known outcomes from which a
    /// `reclaim` that was hidden inside another contract's call may have produced it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) origins: Vec<Recorded>,
    /// How many payment channels' outcomes were known at the last failed search from `origins`. The
    /// search is repeated only when more are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) searched_with: Option<usize>,
}

impl Watch {
    pub(crate) fn is_untouched(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        self.latest == self.confirmed
    }

    /// Whether time or a reorganisation could change the reading. A checkpoint sets no deadline.
    pub(crate) fn is_active(&self) -> bool {
        !self.is_confirmed()
            || self.latest.status.finalizes_at != 0
            || self.latest.window.has_begun()
    }

    /// Takes new readings. `signed` holds the states that we have signed ourselves, in case the
    /// call that recorded one was hidden from us.
    pub(crate) fn observe(&mut self, report: &Report, signed: Vec<VariablePart>) {
        let before = std::mem::take(self);
        let confirmed =
            if report.is_latest_only { before.confirmed.on_chain() } else { report.confirmed };
        let mut known: Vec<Recorded> = Vec::new();
        known.extend(before.latest.recorded);
        known.extend(before.confirmed.recorded);
        known.extend(signed.into_iter().flat_map(|state| records(report.channel, state)));
        for evidence in report.evidence.iter().rev() {
            match evidence {
                Evidence::State(support) => {
                    known.extend(records(report.channel, support.candidate.state.clone()));
                }
                Evidence::Remainder(recorded) => known.push(recorded.clone()),
            }
        }
        // Earlier origins go first, so that a flood of new evidence cannot push them out.
        known.splice(..0, before.origins.iter().take(MOST_ORIGINS / 2).cloned());

        let withdrawn: Vec<Recorded> = known.iter().flat_map(after_withdrawals).collect();
        let read = |OnChain { holdings, status, window, payout_seen }| {
            let mut known = known.iter().chain(&withdrawn).filter(|_| status.finalizes_at != 0);
            let recorded = known.find(|known| known.fingerprint() == status.fingerprint).cloned();
            Reading { holdings, status, window, payout_seen, finalized: false, recorded }
        };
        (self.latest, self.confirmed) = (read(report.latest), read(confirmed));
        self.confirmed.finalized =
            before.confirmed.finalized && before.confirmed.status == confirmed.status;
        (self.is_short, self.is_confirmed_old) = (before.is_short, report.is_latest_only);
        self.has_final_total =
            before.has_final_total && before.confirmed.window == confirmed.window;

        if self.latest.is_unexplained() || self.confirmed.is_unexplained() {
            for recorded in known.into_iter().filter(may_be_reclaimed_from) {
                if self.origins.len() < MOST_ORIGINS && !self.origins.contains(&recorded) {
                    self.origins.push(recorded);
                }
            }
            let is_same = self.origins == before.origins
                && (before.latest.status, before.confirmed.status)
                    == (self.latest.status, self.confirmed.status);
            self.searched_with = before.searched_with.filter(|_| is_same);
        }
    }

    /// Notes the passing of block time, and says whether that changed anything.
    pub(crate) fn advance(&mut self, times: Option<BlockTimes>) -> bool {
        let Some(times) = times else { return false };
        let before = (self.latest.finalized, self.confirmed.finalized);
        self.latest.finalized = self.latest.status.is_finalized(times.latest);
        // After a start, the confirmed block's time may be unknown for a while.
        self.confirmed.finalized |=
            !self.is_confirmed_old && self.confirmed.status.is_finalized(times.confirmed);
        before != (self.latest.finalized, self.confirmed.finalized)
    }
}

/// Whether this is a challenged ledger's outcome with a guarantee. Only a challenge records
/// guarantees, and the length rules out a payment channel's outcome, which has two entries.
fn may_be_reclaimed_from(recorded: &Recorded) -> bool {
    let allocations = recorded.outcome.allocations();
    recorded.state_hash != Hash::ZERO
        && allocations.len() > 2
        && allocations.iter().any(|allocation| allocation.kind == Allocation::GUARANTEE)
}

/// What `challenge` records of a state, and what `conclude` does.
fn records(channel: ChannelId, state: VariablePart) -> [Recorded; 2] {
    [state.hash(channel), Hash::ZERO]
        .map(|state_hash| Recorded { state_hash, outcome: state.outcome.clone() })
}

/// What is left of a ledger without guarantees once any of its allocations have been paid.
pub(crate) fn after_withdrawals(recorded: &Recorded) -> impl Iterator<Item = Recorded> {
    let allocations = recorded.outcome.allocations();
    // This also rules out a payment channel's outcome, whose first entry has the guarantee type.
    let is_unlocked =
        allocations.len() <= 3 && allocations.iter().all(|a| a.kind == Allocation::SIMPLE);
    let sets = if is_unlocked { 1 << allocations.len() } else { 0 };
    (1..sets).map(|paid: u8| {
        let mut rest = recorded.clone();
        let shares = rest.outcome.0[0].allocations.iter_mut().zip(0..);
        shares
            .filter(|(_, index)| paid >> index & 1 == 1)
            .for_each(|(share, _)| share.amount = Amount::ZERO);
        rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_does_not_finalise_a_status_while_the_confirmed_block_is_unread() {
        let status = Status { turn: 1, finalizes_at: 100, ..Status::default() };
        let reading = OnChain { status, ..OnChain::default() };
        let mut watch = Watch::default();
        for (is_latest_only, time, is_finalized) in
            [(false, 50, false), (true, 200, false), (false, 200, true)]
        {
            let (latest, confirmed, channel) = (reading, reading, ChannelId::ZERO);
            let report = Report {
                channel,
                latest,
                confirmed,
                is_latest_only,
                challenged: false,
                evidence: Vec::new(),
                logged: Default::default(),
            };
            watch.observe(&report, Vec::new());
            watch.advance(Some(BlockTimes { latest: time, confirmed: time }));
            assert_eq!(watch.confirmed.finalized, is_finalized);
        }
    }
}
