//! The payer's calls that prepay and sign requests.
//!
//! The payer keeps its own count of its credit, to know how much to prepay. A count that is too
//! high is corrected by the payee's next refusal, and one that is too low by the payee's messages.

use nitro_protocols::{Address, Amount, Billing, ChannelId, Signature, Voucher};
use rand::Rng;

use super::{
    Payments, Raise, above_zero,
    billing::{charge_id, send_billing},
    issue,
};
use crate::{
    api::{Error, ErrorKind, Proof, SignRequest, SignedRequest, SignedTotal},
    core::{
        access::{Caller, Spend},
        channels::Use,
        dedup::Charged,
        env::Env,
        reply::Fault,
    },
};

impl Payments {
    pub(crate) fn sign_request(
        &mut self,
        env: &mut Env,
        caller: Caller,
        params: &SignRequest,
    ) -> Result<SignedRequest, Fault> {
        let (id, amount) = (params.channel_id, above_zero(params.amount, "amount")?);
        let loaded = env.require(id, false)?;
        let (requests, asset) = (loaded.record.requests, loaded.channel().asset());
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
        let fee = if requests.is_unused() { payment.fee() } else { Amount::ZERO };
        let mut spend = Spend::of_request(payment.payee(), asset, params)?;
        let whole = replaced.and_then(|(_, old)| old.purchase).or(params.part_of);
        let whole = self.purchases.continued(env, caller, whole, &spend)?;
        if let Some(whole) = &whole {
            spend.add_earlier(
                whole.total(replaced.map(|(_, old)| old), amount, added),
                whole.approved,
            );
        }
        let change = Use::Request { amount, added };
        env.tokens.check_rules(caller, &spend)?;
        env.tokens.check_use(&env.ctx, &env.channels, caller, id, change)?;
        if let Some(limit) = params.max_pay.filter(|limit| added > *limit) {
            let [asked, most] = env.show_in(id, [added, limit]);
            let message = format!("it takes a payment of {asked}, and only {most} is allowed");
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return Err(error.with("amount", added).with("limit", limit).into());
        }
        let approval = env.tokens.find_approval(caller, &spend, &mut env.rng, env.ctx.now)?;
        let total = issue(env, id, Raise::By(added))?.paid;

        let request_id = requests.next_id(env.rng.random());
        let request = (Some(id), params.method.as_deref());
        let mut whole = whole.unwrap_or_else(|| self.purchases.begin(env, caller, request, &spend));
        whole.add((id, &request_id), replaced.map(|(_, old)| old), added, fee);
        whole.approved = whole.approved.max(env.tokens.use_approval(caller, approval, env.ctx.now));
        let purchase_id = Some(whole.purchase.purchase_id);
        self.purchases.save(whole);

        if let Some((request_id, old)) = replaced {
            self.release_request(env, id, request_id, old.amount)?;
        }
        let payment = env.channels.payment_mut(id)?;
        payment.prepay(added);
        payment.note_request(&env.ctx);
        payment.set_credit(&env.ctx, credit.saturating_add(added));
        let mut charged = Charged::new(amount);
        (charged.token, charged.purchase) = (env.tokens.limited(caller), purchase_id);
        self.put_charge(env, charge_id(env, id, &request_id)?, Amount::ZERO, charged)?;
        env.note_use(charged.token, id, change);

        let mut proof =
            Proof::new(params.request.clone(), amount, params.issued_at, Signature::ZERO);
        proof.signature = env.ctx.signer.sign(proof.hash(id, &request_id));
        let voucher = SignedTotal::new(total, Voucher::sign(id, total, &env.ctx.signer).signature);
        Ok(SignedRequest { channel_id: id, request_id, added, voucher, proof, purchase_id })
    }

    /// Makes the checks of [`Self::sign_request`] that need no channel, and gives what the caller's
    /// limit leaves.
    pub(crate) fn check_purchase(
        &self,
        env: &mut Env,
        caller: Caller,
        (payee, asset): (Address, Address),
        params: &SignRequest,
    ) -> Result<Option<Amount>, Fault> {
        let (amount, now) = (params.amount, env.ctx.now);
        let mut spend = Spend::of_request(payee, asset, params)?;
        if let Some(whole) = self.purchases.continued(env, caller, params.part_of, &spend)? {
            spend.add_earlier(whole.total(None, amount, amount), whole.approved);
        }
        env.tokens.check_rules(caller, &spend)?;
        env.tokens.check(caller, asset, amount, now)?;
        env.tokens.find_approval(caller, &spend, &mut env.rng, now)?;
        Ok(env.tokens.left(caller, asset, now)?)
    }

    /// Assumes that `amount` of a request will come back as credit, and asks the payee for its real
    /// cost. Once the channel has ended nobody can be asked, so no more is assumed than it returned.
    pub(super) fn release_request(
        &mut self,
        env: &mut Env,
        id: ChannelId,
        request_id: &str,
        mut amount: Amount,
    ) -> Result<(), Fault> {
        let at = charge_id(env, id, request_id)?;
        let Some(mut charged) = self.charged(env, at)? else { return Ok(()) };
        let payment = env.channels.payment(id)?;
        let returned = payment.life().phase.has_ended().then(|| payment.returned());
        if let (Some(returned), Some(loaded)) = (returned, env.channels.get_mut(id)) {
            let assigned = &mut loaded.record.requests.returned;
            amount = amount.min(returned.saturating_sub(*assigned));
            *assigned = assigned.saturating_add(amount);
            self.purchases.change(&*env.storage.store, &mut env.books, charged.purchase, |it| {
                it.take_back(amount)
            })?;
        }
        let old_cost = charged.cost();
        charged.refunded = Some(amount);
        self.put_charge(env, at, old_cost, charged)?;
        send_billing(env, id, Billing::AskCost { request_id: request_id.into() });
        Ok(())
    }
}
