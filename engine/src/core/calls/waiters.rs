//! Owns the calls that are answered later: when their channel changes, when their time is up, or
//! after the commit. It only reads channels, and stores nothing.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{ChannelId, Context, Millis};

use crate::{
    api::{Error, ErrorKind, GetObjective, ObjectiveId, ObjectiveStatus, Paid, Reply, Request},
    core::{
        channels::{Channels, LoadedChannel},
        reply::{CallId, Replies},
    },
};

const MAX_WAITERS: usize = 65_536;

pub(crate) enum Wait {
    /// For an objective to end.
    Objective(ObjectiveId),
    /// For the payee to store a payment that is already stored here.
    Payee(Paid),
    /// For the channel to finish opening at this node, which may be a moment after the payer's.
    /// The request has not run yet, and runs then.
    Opening(Box<Request>),
}

#[derive(Default)]
pub(crate) struct Waiters {
    by_channel: BTreeMap<ChannelId, BTreeMap<CallId, (Millis, Wait)>>,
    by_time: BTreeSet<(Millis, CallId, ChannelId)>,
    /// The calls that only read, which wait for this step's commit.
    queries: Vec<(CallId, Request)>,
}

impl Waiters {
    pub(crate) fn check_room(&self) -> Result<(), Error> {
        if self.by_time.len() >= MAX_WAITERS {
            let error = Error::new(ErrorKind::Busy, "too many calls are waiting");
            return Err(error.with("limit", MAX_WAITERS));
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, call: CallId, channel: ChannelId, expires: Millis, wait: Wait) {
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

    pub(super) fn defer_query(&mut self, call: CallId, query: Request) {
        self.queries.push((call, query));
    }

    pub(crate) fn take_queries(&mut self) -> Vec<(CallId, Request)> {
        std::mem::take(&mut self.queries)
    }

    pub(crate) fn next_expired(&self, now: Millis) -> Option<(CallId, ChannelId)> {
        self.by_time.first().filter(|(at, ..)| *at <= now).map(|(_, call, id)| (*call, *id))
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.by_time.first().map(|(at, ..)| *at)
    }

    /// The calls on this channel that need wait no longer.
    pub(crate) fn ready(&self, ctx: &Context, channels: &Channels, id: ChannelId) -> Vec<CallId> {
        let (Some(calls), Some(loaded)) = (self.by_channel.get(&id), channels.get(id)) else {
            return Vec::new();
        };
        // After a start or a restore, a call that is held also waits for the peer's first answer.
        let awaits_peer = match loaded.channel().as_payment() {
            Some(payment) => payment.awaits_total_from().is_some(),
            None => ctx.recovery.unchecked.contains(&id),
        };
        let is_held = |wait: &Wait| awaits_peer && matches!(wait, Wait::Opening(_));
        let over = calls.iter().filter(|(_, (_, wait))| loaded.ends(wait) && !is_held(wait));
        over.map(|(call, _)| *call).collect()
    }

    /// Answers a waiting call. A request that waited for its channel to open is returned instead,
    /// with its time limit, for the core to run.
    pub(crate) fn end_wait(
        &mut self,
        channels: &Channels,
        replies: &mut Replies,
        call: CallId,
        channel: ChannelId,
    ) -> Option<(Request, Millis)> {
        match self.take(call, channel)? {
            (_, Wait::Objective(id)) => {
                self.defer_query(call, Request::GetObjective(GetObjective::new(id)))
            }
            (_, Wait::Payee(paid)) => replies.push((call, payee_answer(channels, channel, paid))),
            (expires, Wait::Opening(request)) => return Some((*request, expires)),
        }
        None
    }

    /// Drops the waits whose callers have gone, and returns those calls.
    pub(crate) fn abandon_waits(&mut self, has_gone: impl Fn(CallId) -> bool) -> Vec<CallId> {
        let mut waits = Vec::new();
        for (channel, calls) in &self.by_channel {
            // A request that waits for its channel to open may carry a voucher, so it must still run.
            let idle = calls.iter().filter(|(_, (_, wait))| !matches!(wait, Wait::Opening(_)));
            waits.extend(
                idle.filter(|(call, _)| has_gone(**call)).map(|(call, _)| (*call, *channel)),
            );
        }
        let take = |(call, channel)| self.take(call, channel).map(|_| call);
        waits.into_iter().filter_map(take).collect()
    }

    pub(crate) fn dismiss_waiters(&mut self) -> Replies {
        let waiters = std::mem::take(self).by_channel.into_values().flatten();
        let answer = |wait| match wait {
            Wait::Payee(paid) => {
                not_confirmed(paid, "the node stopped before the payee confirmed it")
            }
            Wait::Objective(_) | Wait::Opening(_) => Error::shutting_down(),
        };
        waiters.map(|(call, (_, wait))| (call, Err(answer(wait)))).collect()
    }
}

impl LoadedChannel {
    /// Whether the payee holds `paid` or more, by a voucher or by the close.
    fn payee_holds(&self, paid: &Paid) -> bool {
        let Some(payment) = self.channel().as_payment() else { return false };
        let lacks_reference = (self.unconfirmed.get(&paid.paid))
            .is_some_and(|refusal| refusal.is_some() || !self.phase().has_ended());
        let held = match payment.delivered() {
            Some(delivered) => delivered.max(self.acknowledged.min(payment.paid())),
            None => self.acknowledged,
        };
        held >= paid.paid && !lacks_reference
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

fn payee_answer(channels: &Channels, channel: ChannelId, paid: Paid) -> Result<Reply, Error> {
    let loaded = channels.get(channel);
    if loaded.is_some_and(|loaded| loaded.payee_holds(&paid)) {
        return Ok(Reply::Paid(paid));
    }
    Err(match loaded.and_then(|loaded| loaded.refusal_of(&paid)) {
        Some(reason) => not_confirmed(paid, &format!("the payee refused it: {reason}")),
        None if loaded.is_none_or(|loaded| loaded.phase().has_ended()) => {
            not_confirmed(paid, "the channel ended without it")
        }
        None => not_confirmed(paid, "the payee has not confirmed it yet; it is still being sent"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANNEL: ChannelId = ChannelId([1; 32]);

    /// Call 1 waits for the payee until 30, call 2 for an objective until 10, and call 3 for the
    /// channel to open until 20.
    fn waiters() -> Waiters {
        let mut waiters = Waiters::default();
        let paid = Paid { paid: 5.into(), remaining: 95.into() };
        let objective = format!("VirtualFund-{CHANNEL}").parse().unwrap();
        waiters.add(CallId(1), CHANNEL, 30, Wait::Payee(paid));
        waiters.add(CallId(2), CHANNEL, 10, Wait::Objective(objective));
        waiters.add(CallId(3), CHANNEL, 20, Wait::Opening(Request::ListPeers.into()));
        waiters
    }

    #[test]
    fn calls_expire_in_the_order_of_their_deadlines_and_leave_nothing_behind() {
        let mut waiters = waiters();
        for (call, at) in [(2, 10), (3, 20), (1, 30)] {
            assert_eq!((waiters.deadline(), waiters.next_expired(at - 1)), (Some(at), None));
            assert_eq!(waiters.next_expired(at), Some((CallId(call), CHANNEL)));
            assert!(waiters.take(CallId(call), CHANNEL).is_some());
        }
        assert!(waiters.deadline().is_none() && waiters.by_channel.is_empty());
    }

    #[test]
    fn a_request_that_has_not_run_outlives_its_caller() {
        let mut waiters = waiters();
        assert_eq!(waiters.abandon_waits(|_| true), [CallId(1), CallId(2)]);
        assert_eq!(waiters.next_expired(Millis::MAX), Some((CallId(3), CHANNEL)));
    }

    #[test]
    fn a_payer_is_told_at_shutdown_that_its_payment_is_stored() {
        let replies = waiters().dismiss_waiters();
        let errors: Vec<_> = replies.into_iter().map(|(_, reply)| reply.unwrap_err()).collect();
        let kinds: Vec<_> = errors.iter().map(|error| error.kind).collect();
        assert_eq!(
            kinds,
            [ErrorKind::NotConfirmed, ErrorKind::ShuttingDown, ErrorKind::ShuttingDown]
        );
        assert_eq!(errors[0].data["paid"], "5");
    }

    #[test]
    fn there_is_room_again_once_a_call_has_left() {
        let mut waiters = Waiters::default();
        for call in 0..MAX_WAITERS as u64 {
            waiters.check_room().unwrap();
            let paid = Paid { paid: 1.into(), remaining: 0.into() };
            waiters.add(CallId(call), CHANNEL, 1, Wait::Payee(paid));
        }
        assert_eq!(waiters.check_room().unwrap_err().kind, ErrorKind::Busy);
        waiters.take(CallId(0), CHANNEL);
        waiters.check_room().unwrap();
    }
}
