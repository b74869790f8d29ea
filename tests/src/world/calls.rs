//! The nodes' callers.

use std::collections::BTreeMap;

use nitro_engine::{
    CallId, Input,
    api::{
        CloseChannel, CreateLedgerChannel, CreatePaymentChannel, Error, Paid, Pay, Reply, Request,
        Started,
    },
};
use nitro_protocols::{Address, ChannelId};

use super::World;
use crate::{NodeId, judge::idempotency_key, trace};

#[derive(Default)]
pub(super) struct Calls {
    made: u64,
    waiting: BTreeMap<CallId, (NodeId, Request)>,
    answers: BTreeMap<CallId, Result<Reply, Error>>,
}

impl World {
    /// Makes a call without waiting. One with an idempotency key is made again after a crash.
    pub fn submit(&mut self, node: NodeId, request: Request) -> CallId {
        self.calls.made += 1;
        let call = CallId(self.calls.made);
        log!(self, "n{node} is asked ({}) to {}", call.0, trace::request(&request));
        self.judge.asked(node, &request);
        // A restored payer holds calls back, and a total that overtakes them is added to.
        if let Request::Pay(pay) = &request
            && let Some(total) = pay.total.filter(|_| !self.nodes[node].restores.is_empty())
        {
            let held = self.unanswered(node).filter_map(|call| match call {
                Request::Pay(held) if held.channel_id == pay.channel_id => held.amount,
                _ => None,
            });
            let overtaken = held.fold(total, |sum, amount| sum.saturating_add(amount));
            let most = self.judge.nodes[node].authorised.entry(pay.channel_id).or_default();
            *most = overtaken.max(*most);
        }
        self.input(node, Input::Call(call, request.clone()));
        self.calls.waiting.insert(call, (node, request));
        call
    }

    pub fn answer_to(&self, call: CallId) -> Option<&Result<Reply, Error>> {
        self.calls.answers.get(&call)
    }

    /// Makes a call that must be answered in its own step. No time passes.
    #[track_caller]
    pub fn call<T: TryFrom<Reply>>(&mut self, node: NodeId, request: Request) -> Result<T, Error> {
        let call = self.submit(node, request);
        self.step(node);
        let reply = self.calls.answers.remove(&call).expect("the call was not answered at once")?;
        Ok(reply.try_into().ok().expect("the reply is of another type"))
    }

    /// A request for a ledger with `peer`, with these deposits.
    pub fn ledger_with(&self, peer: NodeId, ours: u64, theirs: u64) -> CreateLedgerChannel {
        CreateLedgerChannel::new(self.address(peer), ours.into()).their_amount(theirs)
    }

    /// A request for a payment channel from the first node of `path` to the last.
    pub fn channel_along(&self, path: &[NodeId], amount: u64) -> CreatePaymentChannel {
        let mut rest: Vec<Address> = path[1..].iter().map(|node| self.address(*node)).collect();
        CreatePaymentChannel::new(rest.pop().unwrap(), amount.into()).intermediaries(rest)
    }

    pub fn pay(&mut self, payer: NodeId, channel: ChannelId, amount: u64) -> Result<Paid, Error> {
        self.call(payer, Request::Pay(Pay::new(channel).amount(amount)))
    }

    /// Asks to close a channel of either kind.
    pub fn close(&mut self, node: NodeId, channel: ChannelId) -> Result<Started, Error> {
        self.call(node, self.closing(node, CloseChannel::new(channel)))
    }

    pub fn force(&mut self, node: NodeId, channel: ChannelId) -> Result<Started, Error> {
        self.call(node, self.closing(node, CloseChannel::new(channel).force(true)))
    }

    pub(crate) fn closing(&self, node: NodeId, params: CloseChannel) -> Request {
        match self.nodes[node].ledgers.contains_key(&params.channel_id) {
            true => Request::CloseLedger(params),
            false => Request::ClosePaymentChannel(params),
        }
    }

    pub(crate) fn unanswered(&self, node: NodeId) -> impl Iterator<Item = &Request> {
        self.calls.waiting.values().filter(move |(at, _)| *at == node).map(|(_, request)| request)
    }

    /// Tells the judge that the calls which will be retried may act a second time.
    pub(super) fn ask_again(&mut self, node: NodeId) {
        for (_, request) in self.calls.waiting.values().filter(|(at, _)| *at == node) {
            self.judge.asked(node, request);
        }
    }

    pub(super) fn retry_calls(&mut self, node: NodeId) {
        self.calls.waiting.retain(|_, (at, call)| *at != node || idempotency_key(call).is_some());
        let waiting = self.calls.waiting.iter().filter(|(_, (at, _))| *at == node);
        let retries: Vec<_> =
            waiting.map(|(id, (_, call))| Input::Call(*id, call.clone())).collect();
        retries.into_iter().for_each(|retry| self.input(node, retry));
    }

    pub(super) fn answer(&mut self, node: NodeId, call: CallId, answer: Result<Reply, Error>) {
        log!(self, "n{node} answers ({}) {}", call.0, trace::answer(&answer));
        let (_, request) = self.calls.waiting.remove(&call).expect("a call was answered twice");
        match &answer {
            Ok(reply) => self.judge.answered(node, &request, reply),
            Err(error) => self.judge.refused(node, &request, error),
        }
        self.calls.answers.insert(call, answer);
    }
}
