//! Buyers sign requests, and sellers charge, finish and refund them: late, twice or never.

use nitro_engine::api::{
    Charge, FinishCharge, Refund, Reply, Request, SignRequest, SignedRequest, Timestamp,
};

use super::Simulation;
use crate::NodeId;

const HOLD: &str = "the paywall's";

impl Simulation {
    /// Most requests reach the seller, and some of those then cost less.
    pub(super) fn buy(&mut self) {
        let Some((payer, view)) = self.payable() else { return };
        let (price, now) = ((1 + self.below(5)).into(), Timestamp(self.world.now()));
        let params = SignRequest::new(view.channel_id, price, "GET /".into(), now);
        self.ask(payer, Request::sign(params.idempotency_key(self.key())));
        if self.chance(80) {
            self.pass_messages();
            let Some(signed) = self.signed_requests().pop() else { return };
            self.charge(&signed);
            if self.chance(50) {
                self.pause();
                self.revisit(&signed);
            }
        }
    }

    pub(super) fn revisit_request(&mut self) {
        let Some(signed) = self.pick(self.signed_requests()) else { return self.buy() };
        self.revisit(&signed);
    }

    fn revisit(&mut self, signed: &SignedRequest) {
        let (id, request_id) = (signed.channel_id, signed.request_id.clone());
        let [payer, payee] = self.ends_of(signed);
        let part = self.below(1 + signed.proof.limit.to_u64().unwrap()).into();
        match self.below(10) {
            0..2 => self.charge(signed),
            2..5 => {
                let params = FinishCharge::new(id, request_id, HOLD.into(), part);
                self.ask(payee, Request::FinishCharge(params));
            }
            5..8 => {
                let mut params = Refund::new(id, request_id);
                params.amount = self.chance(40).then_some(part);
                self.ask(payee, Request::Refund(params));
            }
            _ => self.ask(payer, Request::Refund(Refund::new(id, request_id))),
        }
    }

    fn charge(&mut self, signed: &SignedRequest) {
        let [_, payee] = self.ends_of(signed);
        let mut params =
            Charge::new(signed.channel_id, signed.request_id.clone(), signed.proof.limit)
                .asset(self.world.channel(signed.channel_id).asset())
                .voucher(signed.voucher.clone())
                .proof(signed.proof.clone());
        params.hold = self.chance(50).then(|| HOLD.into());
        self.ask(payee, Request::charge(params));
    }

    fn signed_requests(&self) -> Vec<SignedRequest> {
        let answers = self.keyed.iter().map(|(_, _, call)| self.world.answer_to(*call));
        let signed = answers.filter_map(|answer| match answer {
            Some(Ok(Reply::SignedRequest(signed))) => Some((**signed).clone()),
            _ => None,
        });
        signed.collect()
    }

    fn ends_of(&self, signed: &SignedRequest) -> [NodeId; 2] {
        let parties = &self.world.channel(signed.channel_id).fixed.participants;
        [parties[0], parties[parties.len() - 1]].map(|end| self.world.judge.node_of(end).unwrap())
    }
}
