//! Calls that are answered later: when their channel changes, or when their time is up.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::ChannelId;
use nitro_store::StoreError;

use super::{CallId, Core, live::Slot};
use crate::{
    Millis,
    api::{Error, ErrorKind, GetObjective, ObjectiveId, ObjectiveStatus, Paid, Reply, Request},
};

const MAX_WAITERS: usize = 65_536;

pub(super) enum Wait {
    /// For an objective to end.
    Objective(ObjectiveId),
    /// For the payee to store a payment that is already stored here.
    Payee(Paid),
    /// For the channel to open here, as it has at the payer. The call is then made again.
    Opening(Box<Request>),
}

#[derive(Default)]
pub(super) struct Waiters {
    by_channel: BTreeMap<ChannelId, BTreeMap<CallId, (Millis, Wait)>>,
    by_time: BTreeSet<(Millis, CallId, ChannelId)>,
}

impl Waiters {
    pub(super) fn check_room(&self) -> Result<(), Error> {
        if self.by_time.len() >= MAX_WAITERS {
            let error = Error::new(ErrorKind::Busy, "too many calls are waiting");
            return Err(error.with("limit", MAX_WAITERS));
        }
        Ok(())
    }

    pub(super) fn add(&mut self, call: CallId, channel: ChannelId, expires: Millis, wait: Wait) {
        self.by_channel.entry(channel).or_default().insert(call, (expires, wait));
        self.by_time.insert((expires, call, channel));
    }

    fn take(&mut self, call: CallId, channel: ChannelId) -> Option<(Millis, Wait)> {
        let calls = self.by_channel.get_mut(&channel)?;
        let (expires, wait) = calls.remove(&call)?;
        if calls.is_empty() {
            self.by_channel.remove(&channel);
        }
        self.by_time.remove(&(expires, call, channel));
        Some((expires, wait))
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.by_time.first().map(|(at, ..)| *at)
    }
}

impl Slot {
    /// Whether the payee holds `paid` or more, by a voucher or by a final state.
    fn payee_holds(&self, paid: &Paid) -> bool {
        let Some(payment) = self.channel().as_payment() else { return false };
        let is_settled = self.phase().has_ended() || payment.agreed().is_some();
        let settled = is_settled.then(|| payment.paid());
        let lacks_reference = (self.unconfirmed.get(&paid.paid))
            .is_some_and(|refusal| refusal.is_some() || !self.phase().has_ended());
        settled.unwrap_or(self.acknowledged) >= paid.paid && !lacks_reference
    }

    fn refusal_of(&self, paid: &Paid) -> Option<&String> {
        self.unconfirmed.get(&paid.paid).unwrap_or(&self.voucher_refusal).as_ref()
    }

    fn ends(&self, wait: &Wait) -> bool {
        match wait {
            Wait::Objective(id) => self.objective_status(*id) != Some(ObjectiveStatus::Running),
            Wait::Payee(paid) => {
                self.payee_holds(paid)
                    || self.refusal_of(paid).is_some()
                    || self.phase().has_ended()
            }
            Wait::Opening(_) => !self.channel().life().is_opening(),
        }
    }
}

fn not_confirmed(paid: Paid, why: &str) -> Error {
    let message = format!("the payment is stored here, but {why}");
    let error = Error::new(ErrorKind::NotConfirmed, message);
    error.with("paid", paid.paid).with("remaining", paid.remaining)
}

impl Core {
    pub(super) fn review_waiters(&mut self, id: ChannelId) -> Result<(), StoreError> {
        let (Some(calls), Some(slot)) = (self.waiters.by_channel.get(&id), self.live.get(id))
        else {
            return Ok(());
        };
        // After a start, a call that is held on a ledger also waits for the peer's first answer.
        let awaits_peer =
            slot.channel().as_ledger().is_some() && self.ctx.doubts.unchecked.contains(&id);
        let is_held = |wait: &Wait| awaits_peer && matches!(wait, Wait::Opening(_));
        let over = calls.iter().filter(|(_, (_, wait))| slot.ends(wait) && !is_held(wait));
        let over: Vec<CallId> = over.map(|(call, _)| *call).collect();
        over.into_iter().try_for_each(|call| self.end_wait(call, id))
    }

    pub(super) fn expire_waiters(&mut self) -> Result<(), StoreError> {
        while let Some(&(expires, call, channel)) = self.waiters.by_time.first()
            && expires <= self.ctx.now
        {
            self.end_wait(call, channel)?;
        }
        Ok(())
    }

    fn end_wait(&mut self, call: CallId, channel: ChannelId) -> Result<(), StoreError> {
        match self.waiters.take(call, channel) {
            Some((_, Wait::Objective(id))) => {
                self.queries.push((call, Request::GetObjective(GetObjective::new(id))));
            }
            Some((_, Wait::Payee(paid))) => {
                let answer = self.payee_answer(channel, paid);
                self.effects.replies.push((call, answer));
            }
            Some((expires, Wait::Opening(request))) => self.call(call, *request, Some(expires))?,
            None => {}
        }
        Ok(())
    }

    fn payee_answer(&self, channel: ChannelId, paid: Paid) -> Result<Reply, Error> {
        let slot = self.live.get(channel);
        if slot.is_some_and(|slot| slot.payee_holds(&paid)) {
            return Ok(Reply::Paid(paid));
        }
        Err(match slot.and_then(|slot| slot.refusal_of(&paid)) {
            Some(reason) => not_confirmed(paid, &format!("the payee refused it: {reason}")),
            None if slot.is_none_or(|slot| slot.phase().has_ended()) => {
                not_confirmed(paid, "the channel ended without it")
            }
            None => {
                not_confirmed(paid, "the payee has not confirmed it yet; it is still being sent")
            }
        })
    }

    /// Frees the places of waits whose callers have gone, and gives those calls.
    pub(crate) fn abandon_waits(&mut self, has_gone: impl Fn(CallId) -> bool) -> Vec<CallId> {
        let mut waits = Vec::new();
        for (channel, calls) in &self.waiters.by_channel {
            // A call that is held has yet to take effect, and may bring a voucher.
            let idle = calls.iter().filter(|(_, (_, wait))| !matches!(wait, Wait::Opening(_)));
            waits.extend(
                idle.filter(|(call, _)| has_gone(**call)).map(|(call, _)| (*call, *channel)),
            );
        }
        let take = |(call, channel)| self.waiters.take(call, channel).map(|_| call);
        waits.into_iter().filter_map(take).collect()
    }

    /// Answers every call that is still waiting, as the node stops.
    pub fn dismiss_waiters(&mut self) -> Vec<(CallId, Result<Reply, Error>)> {
        let waiters = std::mem::take(&mut self.waiters).by_channel.into_values().flatten();
        let answer = |wait| match wait {
            Wait::Payee(paid) => {
                not_confirmed(paid, "the node stopped before the payee confirmed it")
            }
            Wait::Objective(_) | Wait::Opening(_) => Error::shutting_down(),
        };
        waiters
            .map(|(call, (_, wait))| (call, Err(answer(wait))))
            .chain(self.dismiss_errands())
            .collect()
    }
}
