//! The payer's calls that prepay and sign requests.
//!
//! The payer keeps its own count of its credit, to know how much to prepay. A count that is too
//! high is corrected by the payee's next refusal, and one that is too low by the payee's messages.

use nitro_protocols::{Amount, Billing, ChannelId, Signature, Voucher};
use rand::Rng;

use super::{
    Payments, Raise, above_zero,
    billing::{charge_id, send_billing},
    issue,
};
use crate::{
    api::{Error, ErrorKind, Proof, SignRequest, SignedRequest, SignedTotal},
    core::{access::Caller, channels::Use, dedup::Charged, env::Env, reply::Fault},
};

impl Payments {
    pub(crate) fn sign_request(
        &mut self,
        env: &mut Env,
        caller: Caller,
        params: &SignRequest,
    ) -> Result<SignedRequest, Fault> {
        let (id, amount) = (params.channel_id, above_zero(params.amount, "amount")?);
        let requests = env.require(id, false)?.record.requests;
        let mut replaced = None;
        if let Some(request_id) = &params.replaces {
            let charged = self.charged(env, charge_id(env, id, request_id)?)?;
            replaced = charged.filter(|old| old.refunded.is_none()).map(|old| (request_id, old));
        }
        // The payee's claims can cancel our credit, but never put us in debt.
        let payment = env.channels.payment(id)?;
        let credit = (payment.credit())
            .saturating_add(replaced.map_or(Amount::ZERO, |(_, old)| old.amount))
            .min(payment.most_credit())
            .saturating_sub(params.shortfall.unwrap_or_default())
            .min(payment.paid().saturating_sub(params.spent.unwrap_or_default()));
        let added = amount.saturating_sub(credit);
        let change = Use::Request { amount, added };
        env.tokens.check_use(&env.ctx, &env.channels, caller, id, change)?;
        if let Some(limit) = params.max_pay.filter(|limit| added > *limit) {
            let message = format!("it takes a payment of {added}, and only {limit} is allowed");
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return Err(error.with("amount", added).with("limit", limit).into());
        }
        let total = issue(env, id, Raise::By(added))?.paid;

        if let Some((request_id, old)) = replaced {
            self.release_request(env, id, request_id, old.amount)?;
        }
        let payment = env.channels.payment_mut(id)?;
        payment.prepay(added);
        payment.set_credit(&env.ctx, credit.saturating_add(added));
        let (request_id, mut charged) = (requests.next_id(env.rng.random()), Charged::new(amount));
        charged.token = env.tokens.limited(caller);
        self.put_charge(env, charge_id(env, id, &request_id)?, Amount::ZERO, charged)?;
        env.note_use(charged.token, id, change);

        let mut proof =
            Proof::new(params.request.clone(), amount, params.issued_at, Signature::ZERO);
        proof.signature = env.ctx.signer.sign(proof.hash(id, &request_id));
        let voucher = SignedTotal::new(total, Voucher::sign(id, total, &env.ctx.signer).signature);
        Ok(SignedRequest { channel_id: id, request_id, added, voucher, proof })
    }

    /// Assumes that `amount` of a request will come back as credit, and asks the payee for its real
    /// cost.
    pub(super) fn release_request(
        &mut self,
        env: &mut Env,
        id: ChannelId,
        request_id: &str,
        amount: Amount,
    ) -> Result<(), Fault> {
        let at = charge_id(env, id, request_id)?;
        if let Some(mut charged) = self.charged(env, at)? {
            let old_cost = charged.cost();
            charged.refunded = Some(amount);
            self.put_charge(env, at, old_cost, charged)?;
            send_billing(env, id, Billing::AskCost { request_id: request_id.into() });
        }
        Ok(())
    }
}
