//! Closes a ledger's payment channels, for a withdrawal or a close. That cannot be undone, and on a
//! hub they are its users' channels, so every check that could fail later is made first.

use std::{cmp::Reverse, collections::BTreeSet};

use nitro_protocols::{Amount, Balances, ChannelId, Ledger, PaymentChannel};

use crate::{
    api::{Error, ErrorKind},
    core::{
        env::Env,
        reply::{Fault, unknown_channel},
    },
};

/// What closing a payment channel does to our balance in one of its ledgers.
#[derive(Default)]
struct Proceeds {
    /// The least and the most that it adds. They differ because a hub sees no vouchers, and an end
    /// does not know yet how much credit goes back.
    least: Amount,
    most: Amount,
    /// What a channel that is still opening may yet take.
    risk: Amount,
}

impl Proceeds {
    fn of(payment: &PaymentChannel, is_placed: bool, ledger: ChannelId) -> Self {
        let (amount, paid, fee) = (payment.amount(), payment.paid(), payment.largest_hop_fee());
        let is_outgoing = !payment.is_payee() && payment.ledgers().last() == Some(ledger);
        let none = Self::default();
        match (is_placed, is_outgoing) {
            (true, true) if payment.is_payer() => {
                let least = amount.saturating_sub(paid);
                Self { least, most: least.saturating_add(payment.prepaid()), ..none }
            }
            (true, false) if payment.is_payee() => {
                Self { least: payment.takings(), most: paid, ..none }
            }
            // A hub refunds the fee of a channel that never opens.
            (true, false) if !payment.life().has_opened() => {
                Self { most: amount, risk: fee, ..none }
            }
            (true, _) => Self { most: amount, ..none },
            (false, true) if payment.is_payer() => Self { risk: payment.most_fee(), ..none },
            (false, true) => Self { risk: amount.saturating_add(fee), ..none },
            (false, false) => none,
        }
    }
}

fn loaded_ledger(env: &Env, id: ChannelId) -> Result<&Ledger, Error> {
    env.channels.as_ledger(id).ok_or_else(|| unknown_channel(id))
}

/// The open channels to cash out so that the balance covers `amount`, or with None every one that
/// has takings. A channel stays open while a request on it is charged at its ceiling.
pub(super) fn takings_for(
    env: &Env,
    id: ChannelId,
    amount: Option<Amount>,
) -> Result<Vec<ChannelId>, Error> {
    let ledger = loaded_ledger(env, id)?;
    let sold = env.channels.funded_by(ledger).filter(|(_, it)| it.is_payee() && it.is_evictable());
    let sold = sold.filter(|(channel, _)| !env.ctx.sales.has_ceiling(channel.id()));
    let mut sold: Vec<_> = sold.map(|(channel, it)| (it.takings(), channel.id())).collect();
    sold.sort_by_key(|(takings, _)| Reverse(*takings));
    let mut lacking = amount.unwrap_or(Amount::MAX).saturating_sub(ledger.spare(env.ctx.me()));
    let needed = sold.into_iter().take_while(|(takings, _)| {
        let is_needed = !lacking.is_zero() && !takings.is_zero();
        lacking = lacking.saturating_sub(*takings);
        is_needed
    });
    Ok(needed.map(|(_, id)| id).collect())
}

/// The channels whose proceeds a withdrawal waits for: the `evicted`, and those that are closing.
pub(super) fn closing_with(
    env: &Env,
    id: ChannelId,
    evicted: &[ChannelId],
) -> Result<BTreeSet<ChannelId>, Error> {
    let funded = env.channels.funded_by(loaded_ledger(env, id)?);
    let closing = funded.filter(|(_, it)| it.life().is_ending() && it.life().disputed.is_none());
    Ok(closing.map(|(channel, _)| channel.id()).chain(evicted.iter().copied()).collect())
}

/// The least and the most that we can withdraw once the `closing` channels have closed, or with
/// None all of them.
fn drained_balance(
    env: &Env,
    ledger: &Ledger,
    closing: Option<&BTreeSet<ChannelId>>,
) -> (Amount, Amount) {
    let closes = |id| closing.is_none_or(|closing| closing.contains(&id));
    let funded = env.channels.funded_by(ledger).filter(|(channel, _)| closes(channel.id()));
    let all: Vec<_> = funded
        .map(|(channel, it)| Proceeds::of(it, ledger.guarantees(channel.id()), ledger.id()))
        .collect();
    let sum = |part: fn(&Proceeds) -> Amount| Amount::saturating_sum(all.iter().map(part));
    let stays_open = ledger.targets().any(|id| !closes(id));
    let mine = if stays_open { ledger.spare(env.ctx.me()) } else { ledger.balances().mine };
    let least = mine.saturating_add(sum(|it| it.least)).saturating_sub(sum(|it| it.risk));
    (least, mine.saturating_add(sum(|it| it.most)))
}

/// Refuses a withdrawal that could fail only after it had closed the payment channels.
pub(super) fn check_withdrawal(
    env: &Env,
    id: ChannelId,
    amount: Option<Amount>,
    closing: Option<&BTreeSet<ChannelId>>,
) -> Result<(), Error> {
    let ledger = loaded_ledger(env, id)?;
    let (available, most) = drained_balance(env, ledger, closing);
    let Balances { mine, theirs, locked } = ledger.balances();
    let total = Amount::saturating_sum([mine, theirs, locked]);
    match amount {
        Some(Amount::ZERO) => Err(Error::invalid("the amount to withdraw must be above zero")),
        None if most.is_zero() => Err(Error::invalid("there is nothing to withdraw")),
        None if available < most && (available.is_zero() || most == total) => Err(Error::invalid(
            "once the payment channels have closed, there may be nothing to withdraw or \
                 nothing left in the ledger: name an amount, or close the ledger with drain",
        )),
        Some(amount) if amount > available => {
            let [free, asked] = env.show_in(id, [available, amount]);
            let message = match available == most {
                true => {
                    format!("the balance is {free}, less than the {asked} to withdraw")
                }
                false => format!(
                    "only {free} is certain until the payment channels have closed, less \
                     than the {asked} to withdraw: ask for less, or for all"
                ),
            };
            let error = Error::new(ErrorKind::InsufficientFunds, message);
            Err(error.with("available", available).with("amount", amount))
        }
        _ if amount.unwrap_or(available) == total => {
            Err(Error::invalid("nothing would be left in the ledger: close it instead"))
        }
        _ => Ok(()),
    }
}

/// Refuses to close payment channels if the ledger could not be freed of all of them off chain.
pub(super) fn check_drainable(env: &Env, id: ChannelId, advice: &str) -> Result<(), Fault> {
    let funded: Vec<_> = env.channels.funded_by(loaded_ledger(env, id)?).collect();
    if funded.iter().all(|(_, payment)| payment.life().is_ending()) {
        return Ok(());
    }
    if let Some((channel, _)) = funded.iter().find(|(_, it)| it.life().disputed.is_some()) {
        let message = format!(
            "payment channel {} is in dispute, so nothing was closed: try again once it has ended",
            channel.id()
        );
        let error = Error::new(ErrorKind::LedgerInUse, message);
        return Err(error.with("channelIds", [channel.id()]).into());
    }
    // A cash-out comes from the right, so it does not wait for a hub's ledger on the left.
    let hops = funded.iter().flat_map(|(_, payment)| {
        let needed = if payment.is_evictable() { 1 } else { 2 };
        payment.ledgers().collect::<Vec<_>>().into_iter().rev().take(needed)
    });
    let hops = [id].into_iter().chain(hops);
    let mut hops = hops.filter(|hop| !env.channels.has_ended(*hop));
    hops.try_for_each(|hop| check_connected(env, hop, advice))
}

/// Just after a start, the call is held for a moment while the ledger's peer reconnects.
pub(super) fn check_connected(env: &Env, id: ChannelId, advice: &str) -> Result<(), Fault> {
    let peer = loaded_ledger(env, id)?.counterparty();
    if env.transport.is_connected(peer) {
        return Ok(());
    }
    let message = format!("{peer} is not connected, so nothing was closed: {advice}");
    let error = Error::new(ErrorKind::PeerUnreachable, message).with("peer", peer);
    Err(match env.ctx.recovery.unchecked.contains(&id) {
        true => Fault::Early(id, error),
        false => error.into(),
    })
}

/// Closes the payment channels that a ledger funds, or has promised to. With `defers_disputes`,
/// no timeout takes them to the chain, unless they were closing already.
pub(super) fn drain(env: &mut Env, id: ChannelId, defers_disputes: bool) {
    let targets: Vec<_> = loaded_ledger(env, id).into_iter().flat_map(Ledger::targets).collect();
    for target in targets {
        env.channels.update(target, |channel| {
            let may_defer = |it: &PaymentChannel| !it.life().is_ending() || it.defers_dispute();
            let defers = defers_disputes && channel.as_payment().is_some_and(may_defer);
            channel.close(&mut env.ctx, false);
            channel.as_payment_mut().into_iter().for_each(|it| it.defer_dispute(defers));
        });
    }
}
