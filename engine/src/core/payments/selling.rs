//! The payee's calls that spend a channel's credit on requests, and state their final cost.

use nitro_protocols::{
    Address, Amount, ChannelId, Hash, Millis, PaymentChannel, Voucher, VoucherError, VoucherSource,
    keccak,
};
use nitro_store::StoreError;

use super::{
    Payments, above_zero,
    billing::{charge_id, note_first_charge, tell_cost},
    count_voucher, wrong_role, wrong_status,
};
use crate::{
    api::{ChannelStatus, Charge, Credit, Error, ErrorKind, FinishCharge, Proof, SignedTotal},
    core::{
        dedup::{ChargeId, Charged},
        env::Env,
        reply::{Fault, busy, check_length, unknown_channel},
        sales::Ceiling,
    },
};

const PROOF_LIFETIME: Millis = 600_000;
/// How far the clock of whoever issues challenges may be ahead of ours.
const CLOCK_SKEW: Millis = 60_000;
/// The most held charges of one channel. A caller that never finishes its charges must not fill the
/// memory.
const MAX_HELD: usize = 16_384;
const MAX_CEILINGS: usize = 65_536;

pub(super) fn report(payment: &PaymentChannel, amount: Amount, repeated: bool) -> Credit {
    let (payer, total, credit) = (payment.payer(), payment.paid(), payment.credit());
    Credit {
        payer,
        amount,
        total,
        spent: total.saturating_sub(credit),
        credit,
        repeated,
        sale_id: None,
    }
}

impl Payments {
    pub(crate) fn charge(
        &mut self,
        env: &mut Env,
        params: &Charge,
        voucher_signer: Option<Address>,
        proof_signer: Option<Address>,
    ) -> Result<Credit, Fault> {
        let (id, amount) = (params.channel_id, above_zero(params.amount, "amount")?);
        params.hold.as_deref().map(|hold| check_length("a hold", hold)).transpose()?;
        self.check_ceiling(params)?;
        env.require(id, false)?;
        let at = charge_id(env, id, &params.request_id)?;
        env.channels.check_fresh(id)?;
        check_sale(env, params, voucher_signer)?;
        let payment = env.channels.payment(id)?;
        if let Some(proof) = &params.proof {
            self.check_proof(env, id, proof, amount, proof_signer == Some(payment.payer()))?;
        }
        if let Some(first) = self.charged(env, at)? {
            if params.proof.is_none() && first.amount == amount {
                return Ok(report(payment, amount, true));
            }
            let message = match first.amount.is_zero() {
                true => "this request was given up: sign a new one",
                false => "a request with this id has been charged already",
            };
            let error = Error::new(ErrorKind::AlreadyCharged, message);
            return Err(error.with("amount", first.amount).into());
        }
        check_open(env, id)?;
        self.check_room_for(env, at, amount)??;

        let total = payment.paid().max(params.voucher.as_ref().map_or(Amount::ZERO, |v| v.total));
        let credit = payment.credit().saturating_add(total.saturating_sub(payment.paid()));
        if credit < amount {
            let [left, asked] = env.show_in(id, [credit, amount]);
            let message = format!("the channel has a credit of {left}, less than {asked}");
            let error = Error::new(ErrorKind::InsufficientCredit, message).with("amount", amount);
            let error = error.with("total", total).with("spent", total.saturating_sub(credit));
            return Err(error.with("credit", credit).into());
        }
        if let Some(SignedTotal { total, signature }) = params.voucher {
            let source = VoucherSource::Request { limit: params.proof.as_ref().map(|it| it.limit) };
            count_voucher(env, &Voucher::new(id, total, signature), voucher_signer, source)?;
        }
        let mut charged = Charged::new(amount);
        charged.hold = params.hold.as_ref().map(|hold| keccak(hold.as_bytes()));
        let payer = env.channels.payment(id)?.payer();
        charged.sale = Some(self.sales.note_charge(env, params, payer, at.key)?);
        self.put_charge(env, at, Amount::ZERO, charged)?;
        note_first_charge(env);
        if charged.hold.is_some() {
            hold_charge(env, at);
        }
        if params.proof.as_ref().is_some_and(|proof| amount < proof.limit) {
            tell_cost(env, id, &params.request_id, amount);
        }
        Ok(Credit { sale_id: charged.sale, ..report(env.channels.payment(id)?, amount, false) })
    }

    fn check_ceiling(&self, params: &Charge) -> Result<(), Error> {
        if params.up_to != Some(true) {
            Ok(())
        } else if params.hold.is_none() || params.part_of.is_some() {
            Err(Error::invalid("upTo needs a hold, and cannot go with partOf"))
        } else if self.sales.ceiling_count() >= MAX_CEILINGS {
            Err(busy("too many requests have yet to state their cost", MAX_CEILINGS))
        } else {
            Ok(())
        }
    }

    fn check_proof(
        &self,
        env: &Env,
        id: ChannelId,
        proof: &Proof,
        amount: Amount,
        is_payers: bool,
    ) -> Result<(), Error> {
        if !is_payers {
            let message = "the request is not signed by the channel's payer";
            return Err(Error::new(ErrorKind::InvalidVoucher, message));
        }
        if amount > proof.limit {
            let [signed, asked] = env.show_in(id, [proof.limit, amount]);
            let message = format!("the payer signed for {signed}, less than {asked}");
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return Err(error.with("limit", proof.limit).with("amount", amount));
        }
        let (issued, now) = (proof.issued_at.0, env.ctx.now);
        let fresh = now.saturating_sub(PROOF_LIFETIME)..=now.saturating_add(CLOCK_SKEW);
        let is_before_restore = Some(issued) <= env.channels.payment(id)?.restored_at();
        if !fresh.contains(&issued) || self.charges.may_have_forgotten(issued) || is_before_restore
        {
            let message = format!("a proof issued at {} is not fresh", proof.issued_at);
            return Err(Error::new(ErrorKind::ProofExpired, message));
        }
        Ok(())
    }

    /// States the final cost of a charge that was held, or whose answer its caller never got.
    pub(crate) fn finish_charge(
        &mut self,
        env: &mut Env,
        params: &FinishCharge,
    ) -> Result<Credit, Fault> {
        let id = params.channel_id;
        check_length("a hold", &params.hold)?;
        env.require(id, false)?;
        let (at, payment) = (charge_id(env, id, &params.request_id)?, env.channels.payment(id)?);
        if !payment.is_payee() {
            return Err(wrong_role("payee", payment.payee()).into());
        }
        let Some(old) = self.charged(env, at)? else {
            // The charge may still be on its way, and nobody would finish it. So void its id.
            if !payment.life().is_ending() && self.check_room_for(env, at, Amount::ZERO)?.is_ok() {
                self.put_charge(env, at, Amount::ZERO, Charged::new(Amount::ZERO))?;
            }
            return Ok(report(env.channels.payment(id)?, Amount::ZERO, false));
        };
        // Under another hold, this attempt was a replay of a request that may have been served.
        if old.hold != Some(keccak(params.hold.as_bytes())) {
            return Ok(report(payment, Amount::ZERO, true));
        }
        if params.amount > old.amount {
            return Err(
                more_than_charged(env, id, "a final cost", params.amount, old.amount).into()
            );
        }
        let mut new = old;
        new.amount = params.amount;
        let saved = old.cost().saturating_sub(new.cost());
        let lowered = if saved.is_zero() {
            Ok(())
        } else {
            self.lower_cost(env, id, &params.request_id, old, new)
        };
        // If a close has fixed the charge, the sale is over all the same, and can be refunded.
        if let Some(sale) = old.sale {
            let saved = if lowered.is_ok() { saved } else { Amount::ZERO };
            self.sales.note_cost(env, sale, &params.request_id, saved)?;
        }
        let repeated = !release_hold(env, id, at.key) && saved.is_zero();
        lowered?;
        Ok(report(env.channels.payment(id)?, new.cost(), repeated))
    }

    /// Charges nothing for the requests whose cost has not come in time, since the most that they
    /// could cost may be far above what was served. That fails only if the channel has closed.
    pub(super) fn lapse_ceilings(&mut self, env: &mut Env) -> Result<(), StoreError> {
        while let Some((sale, ceiling)) = self.sales.lapsed_ceiling(env.ctx.now) {
            let Ceiling { channel, request_id, key, .. } = ceiling;
            let saved = match self.waive(env, channel, &request_id) {
                Err(Fault::Store(error)) => return Err(error),
                waived => waived.unwrap_or_default(),
            };
            self.sales.note_cost(env, sale, &request_id, saved)?;
            release_hold(env, channel, key);
        }
        Ok(())
    }

    /// Lowers a charge to zero, and gives what it was.
    fn waive(&mut self, env: &mut Env, id: ChannelId, request_id: &str) -> Result<Amount, Fault> {
        env.require(id, false)?;
        let old = self.charged(env, charge_id(env, id, request_id)?)?.unwrap_or_default();
        let mut new = old;
        new.amount = Amount::ZERO;
        self.lower_cost(env, id, request_id, old, new)?;
        Ok(old.cost())
    }

    pub(super) fn lower_cost(
        &mut self,
        env: &mut Env,
        id: ChannelId,
        request_id: &str,
        old: Charged,
        new: Charged,
    ) -> Result<(), Fault> {
        let status = env.require(id, false)?.status();
        if !env.channels.payment(id)?.takes_vouchers() {
            let message = format!(
                "the channel is {status}, and what it pays is fixed: nitro_refundSale can refund from the wallet"
            );
            return Err(Error::new(ErrorKind::WrongStatus, message).with("status", status).into());
        }
        let kept = old.sale.map(|sale| self.sales.kept(env, sale)).transpose()?.flatten();
        if let Some(kept) = kept.filter(|kept| *kept < old.cost().saturating_sub(new.cost())) {
            let [rest] = env.show_in(id, [kept]);
            let message = format!("the sale has been refunded already, all but {rest}");
            return Err(Error::invalid(message).with("amount", kept).into());
        }
        self.put_charge(env, charge_id(env, id, request_id)?, old.cost(), new)?;
        tell_cost(env, id, request_id, new.cost());
        Ok(())
    }
}

fn hold_charge(env: &mut Env, at: ChargeId) {
    let held = env.ctx.sales.held.entry(at.channel).or_default();
    if held.len() < MAX_HELD {
        held.insert(at.key);
    }
    env.channels.payment_mut(at.channel).into_iter().for_each(PaymentChannel::note_hold);
}

/// Says whether the charge was held.
fn release_hold(env: &mut Env, id: ChannelId, key: Hash) -> bool {
    let was_held = env.ctx.sales.held.get_mut(&id).is_some_and(|held| held.remove(&key));
    if env.ctx.sales.held.get(&id).is_some_and(|held| held.is_empty()) {
        env.ctx.sales.held.remove(&id);
        env.channels.schedule(id);
    }
    was_held
}

fn check_sale(env: &Env, params: &Charge, voucher_signer: Option<Address>) -> Result<(), Error> {
    let loaded = env.channels.get(params.channel_id);
    let (asset, payment) = loaded
        .and_then(|loaded| Some((loaded.channel().asset(), loaded.channel().as_payment()?)))
        .ok_or_else(|| unknown_channel(params.channel_id))?;
    if !payment.is_payee() {
        return Err(wrong_role("payee", payment.payee()));
    }
    if asset != params.asset.unwrap_or_default() {
        let message = format!("the channel holds {asset}, which is not the price's asset");
        return Err(Error::invalid(message).with("asset", asset));
    }
    if params.voucher.is_some() && voucher_signer != Some(payment.payer()) {
        let message = VoucherError::WrongSigner.to_string();
        return Err(Error::new(ErrorKind::InvalidVoucher, message));
    }
    Ok(())
}

fn check_open(env: &Env, id: ChannelId) -> Result<(), Fault> {
    let loaded = env.channels.get(id).ok_or_else(|| unknown_channel(id))?;
    let (life, status) = (loaded.channel().life(), loaded.status());
    if life.is_opening() {
        return Err(Fault::Early(id, wrong_status(status, VoucherError::NotYetOpen)));
    }
    if life.is_ending() || status != ChannelStatus::Open {
        return Err(wrong_status(status, VoucherError::Closed).into());
    }
    Ok(())
}

pub(super) fn more_than_charged(
    env: &Env,
    id: ChannelId,
    what: &str,
    amount: Amount,
    charged: Amount,
) -> Error {
    let [asked, most] = env.show_in(id, [amount, charged]);
    Error::invalid(format!("{what} of {asked} is more than the {most} charged"))
        .with("amount", charged)
}
