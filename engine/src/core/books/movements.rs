//! Works out the movements that a change to a channel, a sale or a purchase stands for.

use std::collections::BTreeSet;

use nitro_protocols::{
    Address, Amount, Channel, Ledger, Millis, PaymentChannel, adjudicator::Logged,
};
use nitro_store::StoreError;

use super::{Books, worth::worth};
use crate::{
    api::{Entry, EntryKind, Purchase, Sale, SaleKind, SignedAmount},
    core::{
        channels::{Channels, earned},
        storage::{Storage, clipped},
    },
};

const MAX_PATH_BYTES: usize = 128;

/// A channel's total of one kind of movement, over its life.
type Figure = (EntryKind, Amount, Option<Address>);

fn figures(channel: &Channel) -> [Figure; 4] {
    match channel {
        Channel::Ledger(ledger) => ledger_figures(ledger),
        Channel::Payment(payment) => payment_figures(payment, earned(channel)),
    }
}

fn ledger_figures(ledger: &Ledger) -> [Figure; 4] {
    let (turnover, peer) = (ledger.turnover(), Some(ledger.counterparty()));
    [
        (EntryKind::Deposit, turnover.deposited, peer),
        (EntryKind::CapacityFeePaid, turnover.fees_paid, peer),
        (EntryKind::CapacityFeeEarned, ledger.earned(), peer),
        (EntryKind::Payout, turnover.paid_out, peer),
    ]
}

fn payment_figures(payment: &PaymentChannel, earned: Amount) -> [Figure; 4] {
    let only_if = |is_ours: bool, amount: Amount| if is_ours { amount } else { Amount::ZERO };
    let (payer, payee, paid) = (Some(payment.payer()), Some(payment.payee()), payment.payout());
    let first_hub = payment.intermediaries().first().copied();
    [
        (EntryKind::ChannelFeePaid, only_if(payment.is_payer(), payment.fee()), first_hub),
        (EntryKind::Sent, only_if(payment.is_payer(), paid), payee),
        (EntryKind::Received, only_if(payment.is_payee(), paid), payer),
        (EntryKind::ChannelFeeEarned, earned, payer),
    ]
}

/// A deposit or a payout with the transaction that made it, if the logs have named one.
fn with_transaction(movement: Entry, ledger: &Ledger, logged: &Logged) -> Entry {
    let transaction = match movement.kind {
        _ if movement.amount.is_negative() => None,
        // The follower's deposit may be in the same reading as the leader's.
        EntryKind::Deposit if ledger.leads() && movement.amount == ledger.my_share().into() => {
            logged.deposits.first().copied()
        }
        EntryKind::Deposit => logged.deposits.last().copied(),
        // After a dispute, each party takes its own share by a transaction of its own.
        EntryKind::Payout => {
            let ours = logged.payouts.iter().rfind(|(_, paid)| movement.amount == (*paid).into());
            ours.or(logged.payouts.last()).map(|(transaction, _)| *transaction)
        }
        _ => None,
    };
    Entry { transaction, ..movement }
}

/// The movement of a sale or a purchase whose cost has changed. One that costs nothing does not count.
fn repriced(kind: EntryKind, asset: Address, old: Amount, new: Amount) -> Entry {
    let count = i64::from(old.is_zero()) - i64::from(new.is_zero());
    Entry { count, ..Entry::new(kind, asset, SignedAmount::between(old, new)) }
}

fn of_sale(movement: Entry, sale: &Sale) -> Entry {
    let path = sale.path.as_deref().map(|path| clipped(path, MAX_PATH_BYTES));
    Entry { counterparty: Some(sale.payer), path, ..movement }
}

impl Books {
    /// Takes what the channels hold as the opening balance, unless the books have begun.
    pub(crate) fn open(
        &mut self,
        channels: &Channels,
        storage: &Storage,
    ) -> Result<(), StoreError> {
        if self.minutes.is_none() {
            for (asset, held) in worth(channels, storage)? {
                self.running.entry(asset).or_default().opening = held;
            }
        }
        Ok(())
    }

    /// Adds this step's movements to the batch. Call it before the channels are saved.
    pub(crate) fn flush(
        &mut self,
        channels: &Channels,
        storage: &mut Storage,
        now: Millis,
    ) -> Result<(), StoreError> {
        let mut paid_out = BTreeSet::new();
        for loaded in channels.touched() {
            let (old, new) = (loaded.saved.as_ref().map(|it| &it.channel), loaded.channel());
            let noted = self.noted.len();
            self.note_channel(old, new, &loaded.logged);
            let has_paid = |it: &Channel| it.as_ledger().is_some_and(Ledger::has_paid_us);
            // A restored node can learn of a payment after its ledger has been paid out.
            let mut ledgers = new.as_payment().into_iter().flat_map(PaymentChannel::ledgers);
            let is_late = self.noted.len() > noted
                && ledgers.any(|id| channels.as_ledger(id).is_none_or(Ledger::has_paid_us));
            let is_payout = has_paid(new) && !old.is_some_and(has_paid);
            paid_out.extend((is_payout || is_late).then(|| new.asset()));
        }
        if !paid_out.is_empty() {
            let held = worth(channels, storage)?;
            for asset in paid_out {
                self.reconcile(asset, held.get(&asset).copied().unwrap_or_default());
            }
        }
        self.enter(storage, now)
    }

    fn note_channel(&mut self, old: Option<&Channel>, new: &Channel, logged: &Logged) {
        let before = old.map(|old| figures(old).map(|(_, total, _)| total)).unwrap_or_default();
        for ((kind, total, counterparty), before) in figures(new).into_iter().zip(before) {
            let movement = Entry::new(kind, new.asset(), SignedAmount::between(before, total));
            let movement = Entry { channel_id: Some(new.id()), counterparty, ..movement };
            self.note(match new.as_ledger() {
                Some(ledger) => with_transaction(movement, ledger, logged),
                None => movement,
            });
        }
    }

    /// Notes the difference between what the channels hold and what the journal says that they do.
    fn reconcile(&mut self, asset: Address, held: SignedAmount) {
        let mut running = self.running.get(&asset).copied().unwrap_or_default();
        self.noted.iter().filter(|it| it.asset == asset).for_each(|it| running.flows.count(it));
        self.note(Entry::new(EntryKind::Adjustment, asset, held - running.balance()));
    }

    /// What a sale has brought in, before refunds, has changed from `old` to `new`.
    pub(crate) fn note_sale(&mut self, sale: &Sale, old: Amount, new: Amount) {
        let kind =
            if sale.kind == SaleKind::Exact { EntryKind::ExactSale } else { EntryKind::Sale };
        let movement = of_sale(repriced(kind, sale.asset, old, new), sale);
        self.note(Entry { transaction: sale.transaction, ..movement });
    }

    pub(crate) fn note_refund(&mut self, sale: &Sale, kind: EntryKind, amount: SignedAmount) {
        self.note(of_sale(Entry::new(kind, sale.asset, amount), sale));
    }

    /// A purchase's cost has changed from `old`.
    pub(crate) fn note_purchase(&mut self, purchase: &Purchase, old: Amount) {
        let is_exact = purchase.kind == SaleKind::Exact;
        let kind = if is_exact { EntryKind::ExactPurchase } else { EntryKind::Purchase };
        let movement = repriced(kind, purchase.asset, old, purchase.amount);
        self.note(Entry { counterparty: Some(purchase.payee), ..movement });
    }
}
