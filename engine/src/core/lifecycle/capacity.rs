//! Buying receiving capacity in an open ledger, and taking back what a hub has lent.

use nitro_protocols::{Amount, ChannelId, Ledger, StandingOrder};
use nitro_store::StoreError;

use super::funds::{ledger_that, withdraw};
use crate::{
    api::{
        BuyCapacity, CancelStandingOrder, Error, LedgerChannel, ObjectiveId, ObjectiveKind,
        SetStandingOrder, Started, WithdrawFromLedger, default_capacity_fee,
    },
    core::{
        env::Env,
        reply::{Fault, unknown_channel},
    },
};

fn fee_limit(amount: Amount, given: Option<Amount>) -> Result<Amount, Error> {
    match given.unwrap_or(default_capacity_fee(amount)) {
        _ if amount.is_zero() => Err(Error::invalid("the amount to buy must be above zero")),
        limit if limit > amount => {
            Err(Error::invalid("maxFee is more than the amount that it would buy"))
        }
        limit => Ok(limit),
    }
}

pub(crate) fn buy_capacity(env: &mut Env, params: &BuyCapacity) -> Result<Started, Fault> {
    let (id, limit) = (params.channel_id, fee_limit(params.amount, params.max_fee)?);
    let peer = ledger_that(env, id, Ledger::check_depositable)?.counterparty();
    env.transport.check_backlog(peer)?;
    let ledger = env.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
    let serial = ledger.buy(&mut env.ctx, params.amount, limit).map_err(Error::invalid)?;
    env.crank(id);
    let objective_id = ObjectiveId { channel: id, kind: ObjectiveKind::TopUp, serial };
    Ok(Started { objective_id, channel_id: id })
}

pub(crate) fn set_standing_order(
    env: &mut Env,
    params: &SetStandingOrder,
) -> Result<LedgerChannel, Fault> {
    let (id, limit) = (params.channel_id, fee_limit(params.amount, params.max_fee)?);
    if params.below.is_zero() {
        return Err(Error::invalid("capacity never falls below zero: name a threshold").into());
    }
    ledger_that(env, id, Ledger::check_lasting)?;
    put_order(env, id, Some(StandingOrder::new(params.below, params.amount, limit)))
}

pub(crate) fn cancel_standing_order(
    env: &mut Env,
    params: &CancelStandingOrder,
) -> Result<LedgerChannel, Fault> {
    // The order may have moved on to a successor, so a ledger that has been replaced is an error.
    ledger_that(env, params.channel_id, Ledger::check_holds_order)?;
    put_order(env, params.channel_id, None)
}

fn put_order(
    env: &mut Env,
    id: ChannelId,
    order: Option<StandingOrder>,
) -> Result<LedgerChannel, Fault> {
    env.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?.set_standing_order(order);
    env.crank(id);
    let view = env.channels.get(id).and_then(|it| Some(it.ledger_view(it.channel().as_ledger()?)));
    Ok(view.ok_or_else(|| unknown_channel(id))?)
}

/// Starts the withdrawal that an idle ledger has asked for. If that fails, the ledger asks again.
pub(crate) fn free_idle(env: &mut Env, id: ChannelId, amount: Amount) -> Result<(), StoreError> {
    match withdraw(env, &WithdrawFromLedger::new(id).amount(amount)) {
        Ok(_) => tracing::info!(ledger = %id, %amount, "withdrawing idle capacity"),
        Err(Fault::Store(error)) => return Err(error),
        Err(Fault::Refused(error) | Fault::Early(_, error)) => {
            tracing::warn!(ledger = %id, reason = error.message, "cannot withdraw idle capacity");
        }
        Err(Fault::Unrouted(_)) => {}
    }
    Ok(())
}
