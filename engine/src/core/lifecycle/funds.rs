//! Adding money to an open ledger, and taking it out.

use nitro_protocols::{Amount, Channel, ChannelId, Ledger};

use super::{
    check_unused, check_wallet,
    drain::{check_connected, check_drainable, check_withdrawal, drain},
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
    let peer = ledger_that(env, id, Ledger::check_depositable)?.counterparty();
    env.transport.check_backlog(peer)?;
    check_wallet(wallet, amount)?;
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
    if has_top_up {
        // The peer may not think the top-up overdue yet, and would refuse after the drain.
        check_unused(env, id, "close that first, since a stalled top-up rules out drain")?;
    } else if !drains {
        check_unused(env, id, "close that first, or use drain")?;
    }
    check_withdrawal(env, id, params.amount)?;
    if drains {
        let advice = "try again when it is back, or close the ledger with force";
        check_connected(env, id, advice)?;
        check_drainable(env, id, advice)?;
    }
    env.transport.check_backlog(peer)?;
    let nonce = fixed_part(env, &[], peer, env.config.network.consensus_app, None)?.nonce;
    let ledger = env.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
    let next = ledger.withdraw_into(&env.ctx, env.policy.terms(), nonce, params.amount);
    let next = next.map_err(Error::invalid)?;
    drain(env, id, true);
    env.channels.schedule(id);
    Ok(start(env, Channel::Ledger(Box::new(next)), ObjectiveKind::DirectFund))
}

fn ledger_that(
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
