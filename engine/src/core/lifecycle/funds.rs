//! Adding money to an open ledger, and taking it out.

use nitro_protocols::{Amount, Channel, ChannelId, Ledger};

use super::{
    check_unused, check_wallet,
    drain::{check_connected, check_drainable, check_withdrawal, closing_with, drain, takings_for},
    fixed_part, start,
};
use crate::{
    api::{
        DepositToLedger, Error, ErrorKind, ObjectiveId, ObjectiveKind, Started, WithdrawFromLedger,
    },
    core::{
        env::Env,
        reply::{Fault, unknown_channel},
    },
};

pub(crate) fn deposit(
    env: &mut Env,
    params: &DepositToLedger,
    wallet: Option<Amount>,
) -> Result<Started, Fault> {
    let (id, amount) = (params.channel_id, params.amount);
    let ledger = ledger_that(env, id, Ledger::check_depositable)?;
    let (peer, asset) = (ledger.counterparty(), ledger.asset());
    env.transport.check_backlog(peer)?;
    check_wallet(env, asset, wallet, amount)?;
    let ledger = env.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
    let serial = ledger.top_up(&mut env.ctx, amount).map_err(Error::invalid)?;
    // At once, so that it is reported as running whatever else this batch does to it.
    env.crank(id);
    let objective_id = ObjectiveId { channel: id, kind: ObjectiveKind::TopUp, serial };
    Ok(Started { objective_id, channel_id: id })
}

pub(crate) fn withdraw(env: &mut Env, params: &WithdrawFromLedger) -> Result<Started, Fault> {
    let (id, drains) = (params.channel_id, params.drain == Some(true));
    let ledger = ledger_that(env, id, Ledger::check_withdrawable)?;
    let (peer, has_top_up) = (ledger.counterparty(), ledger.check_depositable().is_err());
    let advice = "try again when it is back, or close the ledger with force";
    let evicted = if drains { Vec::new() } else { takings_for(env, id, params.amount)? };
    if drains && has_top_up {
        // The peer may not think the top-up overdue yet, and would refuse after the drain.
        check_unused(env, id, "withdraw without drain, which a stalled top-up rules out")?;
    }
    let closing = (!drains).then(|| closing_with(env, id, &evicted)).transpose()?;
    check_withdrawal(env, id, params.amount, closing.as_ref())?;
    if drains || !evicted.is_empty() {
        check_connected(env, id, advice)?;
    }
    if drains {
        check_drainable(env, id, advice)?;
    }
    env.transport.check_backlog(peer)?;
    let nonce = fixed_part(env, &[], peer, env.config.network.consensus_app, None)?.nonce;
    let ledger = env.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
    let next = ledger.withdraw_into(&env.ctx, env.policy.terms(), nonce, params.amount, closing);
    let next = next.map_err(Error::invalid)?;
    if drains {
        drain(env, id, true);
    }
    for channel in evicted {
        env.channels.update(channel, |it| {
            it.as_payment_mut().into_iter().for_each(|it| it.evict(&env.ctx))
        });
    }
    env.channels.schedule(id);
    Ok(start(env, Channel::Ledger(Box::new(next)), ObjectiveKind::DirectFund))
}

pub(super) fn ledger_that(
    env: &mut Env,
    id: ChannelId,
    check: fn(&Ledger) -> Result<(), String>,
) -> Result<&Ledger, Fault> {
    let loaded = env.require(id, true)?;
    let ledger = loaded.channel().as_ledger().ok_or_else(|| unknown_channel(id))?;
    check(ledger).map_err(|reason| {
        let message = match ledger.successor() {
            Some(next) => format!("{reason}: its successor is {next}"),
            None => reason,
        };
        Error::new(ErrorKind::WrongStatus, message).with("status", loaded.status())
    })?;
    Ok(ledger)
}
