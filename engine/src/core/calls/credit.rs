//! A channel's credit: what has been paid, less what requests have spent.
//!
//! The payee counts what it has charged. The payer keeps a count of its own, of what it has let
//! the payee charge, so that it never has to take the payee's word for what it owes.

use nitro_protocols::{Address, Amount, ChannelId, Hash, Signature, Voucher, VoucherError, keccak};
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::{
    Core, Fault, MAX_KEY_BYTES,
    payments::{Raise, above_zero, wrong_role, wrong_status},
    unknown_channel,
};
use crate::{
    Millis,
    api::{
        ChannelStatus, Charge, Credit, Error, ErrorKind, Proof, ReceiveVoucher, Refund,
        SignRequest, SignedRequest, SignedTotal,
    },
};

const PROOF_LIFETIME: Millis = 600_000;
/// How far the clock of whoever issues challenges may be ahead of ours.
const CLOCK_SKEW: Millis = 60_000;

/// What is stored under a request id.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::core) struct Charged {
    amount: Amount,
    refunded: Option<Amount>,
    /// The latest `issuedAt` of any proof up to this charge.
    latest_issue: Millis,
}

struct Account {
    payer: Address,
    paid: Amount,
    spent: Amount,
}

fn key(channel: ChannelId, request_id: &str) -> Result<Hash, Error> {
    match request_id.len() {
        1..=MAX_KEY_BYTES => Ok(keccak(&[&channel.0, request_id.as_bytes()].concat())),
        bytes => {
            Err(Error::invalid(format!("a requestId has 1 to {MAX_KEY_BYTES} bytes, not {bytes}")))
        }
    }
}

impl Account {
    fn report(&self, amount: Amount, repeated: bool) -> Credit {
        let Self { payer, paid: total, spent } = *self;
        Credit { payer, amount, total, spent, credit: total.saturating_sub(spent), repeated }
    }
}

impl Core {
    pub(super) fn charge(
        &mut self,
        params: &Charge,
        voucher_signer: Option<Address>,
        proof_signer: Option<Address>,
    ) -> Result<Credit, Fault> {
        let (id, amount) = (params.channel_id, above_zero(params.amount, "amount")?);
        let key = key(id, &params.request_id)?;
        let account = self.account(id)?;
        self.check_fresh(id)?;
        self.check_sale(params, voucher_signer)?;
        if let Some(proof) = &params.proof {
            self.check_proof(proof, amount, proof_signer == Some(account.payer))?;
        }
        if let Some(first) = self.charges.get(&*self.store, key)? {
            if params.proof.is_none() && first.amount == amount {
                return Ok(account.report(amount, true));
            }
            let message = "a request with this id has been charged already";
            let error = Error::new(ErrorKind::AlreadyCharged, message);
            return Err(error.with("amount", first.amount).into());
        }
        self.check_open(id)?;

        let total = account.paid.max(params.voucher.as_ref().map_or(Amount::ZERO, |v| v.total));
        let credit = total.saturating_sub(account.spent);
        if credit < amount {
            let message = format!("the channel has a credit of {credit}, less than {amount}");
            let error = Error::new(ErrorKind::InsufficientCredit, message).with("amount", amount);
            let error = error.with("total", total).with("spent", account.spent);
            return Err(error.with("credit", credit).into());
        }
        if let Some(SignedTotal { total, signature }) = params.voucher {
            self.receive_voucher(&ReceiveVoucher::new(id, total, signature), voucher_signer)?;
        }
        self.record_charge(key, amount, params.proof.as_ref().map_or(0, |p| p.issued_at.0))?;
        self.set_spent(id, account.spent.saturating_add(amount));
        Ok(self.account(id)?.report(amount, false))
    }

    fn check_sale(&self, params: &Charge, voucher_signer: Option<Address>) -> Result<(), Error> {
        let slot = self.live.get(params.channel_id);
        let (asset, payment) = slot
            .and_then(|slot| Some((slot.channel().asset(), slot.channel().as_payment()?)))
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

    fn check_open(&self, id: ChannelId) -> Result<(), Fault> {
        let slot = self.live.get(id).ok_or_else(|| unknown_channel(id))?;
        let (life, status) = (slot.channel().life(), slot.status());
        if life.is_opening() {
            return Err(Fault::Early(id, wrong_status(status, VoucherError::NotYetOpen)));
        }
        if life.is_ending() || status != ChannelStatus::Open {
            return Err(wrong_status(status, VoucherError::Closed).into());
        }
        Ok(())
    }

    fn check_proof(&self, proof: &Proof, amount: Amount, is_payers: bool) -> Result<(), Fault> {
        if !is_payers {
            let message = "the request is not signed by the channel's payer";
            return Err(Error::new(ErrorKind::InvalidVoucher, message).into());
        }
        if amount > proof.limit {
            let message = format!("the payer signed for {}, less than {amount}", proof.limit);
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return Err(error.with("limit", proof.limit).with("amount", amount).into());
        }
        let (issued, now) = (proof.issued_at.0, self.ctx.now);
        let fresh = now.saturating_sub(PROOF_LIFETIME)..=now.saturating_add(CLOCK_SKEW);
        // A proof whose charge may have been forgotten could be a replay.
        let horizon = self.charges.oldest_after_loss(&*self.store)?;
        if !fresh.contains(&issued) || horizon.is_some_and(|oldest| issued <= oldest.latest_issue) {
            let message = format!("a proof issued at {} is not fresh", proof.issued_at);
            return Err(Error::new(ErrorKind::ProofExpired, message).into());
        }
        Ok(())
    }

    pub(super) fn refund(&mut self, params: &Refund) -> Result<Credit, Fault> {
        let (id, key) = (params.channel_id, key(params.channel_id, &params.request_id)?);
        let account = self.account(id)?;
        let charged = self.charges.get(&*self.store, key)?.ok_or_else(|| {
            let message = "no charge with this id is retained for the channel";
            Error::new(ErrorKind::UnknownCharge, message)
        })?;
        if let Some(refunded) = charged.refunded {
            return Ok(account.report(refunded, true));
        }
        let amount = above_zero(params.amount.unwrap_or(charged.amount), "amount")?;
        if amount > charged.amount {
            let message =
                format!("a refund of {amount} is more than the {} charged", charged.amount);
            return Err(Error::invalid(message).with("amount", charged.amount).into());
        }
        self.charges.set(key, Charged { refunded: Some(amount), ..charged });
        self.set_spent(id, account.spent.saturating_sub(amount));
        Ok(self.account(id)?.report(amount, false))
    }

    pub(super) fn sign_request(&mut self, params: &SignRequest) -> Result<SignedRequest, Fault> {
        let (id, amount) = (params.channel_id, above_zero(params.amount, "amount")?);
        let Account { paid, spent, .. } = self.account(id)?;
        let mut replaced = None;
        if let Some(request_id) = &params.replaces {
            let key = key(id, request_id)?;
            let charged = self.charges.get(&*self.store, key)?;
            replaced = charged.filter(|old| old.refunded.is_none()).map(|old| (key, old));
        }
        // The payee's claims can cancel our credit, but never put us in debt.
        let spent = spent
            .saturating_sub(replaced.map_or(Amount::ZERO, |(_, old)| old.amount))
            .saturating_add(params.shortfall.unwrap_or_default())
            .max(params.spent.unwrap_or_default())
            .min(paid);
        let added = amount.saturating_sub(paid.saturating_sub(spent));
        if let Some(limit) = params.max_pay.filter(|limit| added > *limit) {
            let message = format!("it takes a payment of {added}, and only {limit} is allowed");
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return Err(error.with("amount", added).with("limit", limit).into());
        }
        let total = self.issue(id, Raise::By(added))?.paid;

        if let Some((key, old)) = replaced {
            self.charges.set(key, Charged { refunded: Some(old.amount), ..old });
        }
        let request_id = format!("{:032x}", self.rng.random::<u128>());
        // Another seller's clock must not age the proofs of our own buyers.
        self.record_charge(key(id, &request_id)?, amount, 0)?;
        self.set_spent(id, spent.saturating_add(amount));
        let mut proof =
            Proof::new(params.request.clone(), amount, params.issued_at, Signature::ZERO);
        proof.signature = self.ctx.signer.sign(proof.hash(id, &request_id));
        let voucher = SignedTotal::new(total, Voucher::sign(id, total, &self.ctx.signer).signature);
        Ok(SignedRequest { channel_id: id, request_id, added, voucher, proof })
    }

    fn account(&mut self, id: ChannelId) -> Result<Account, Fault> {
        let slot = self.require(id, false)?;
        let payment = slot.channel().as_payment().ok_or_else(|| unknown_channel(id))?;
        Ok(Account { payer: payment.payer(), paid: payment.paid(), spent: slot.record.spent })
    }

    fn record_charge(&mut self, key: Hash, amount: Amount, issued: Millis) -> Result<(), Fault> {
        let before = self.charges.newest(&*self.store)?.map_or(0, |last| last.latest_issue);
        self.charges
            .insert(key, Charged { amount, refunded: None, latest_issue: before.max(issued) });
        Ok(())
    }

    fn set_spent(&mut self, id: ChannelId, spent: Amount) {
        if let Some(slot) = self.live.get_mut(id) {
            slot.record.spent = spent;
        }
        self.schedule(id);
    }
}
