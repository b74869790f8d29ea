//! Opens, funds, closes and cancels channels for a caller. It owns nothing. It adds and changes
//! channels, and debits tokens.

mod capacity;
mod drain;
mod funds;
mod quotes;

use nitro_protocols::{
    Address, Amount, Channel, ChannelFee, ChannelId, FixedPart, Ledger, Offer, PaymentChannel,
    Phase,
};

use self::drain::{check_drainable, drain};
pub(crate) use self::{
    capacity::{buy_capacity, cancel_standing_order, free_idle, set_standing_order},
    funds::{deposit, withdraw},
    quotes::quote,
};
use crate::{
    api::{
        CloseChannel, CreateLedgerChannel, CreatePaymentChannel, Error, ErrorKind, Objective,
        ObjectiveId, ObjectiveKind, ObjectiveStatus, Seconds, Started,
    },
    core::{
        access::Caller,
        admission::fund,
        channels::Use,
        env::Env,
        policy::Refusal,
        reply::{Fault, unknown_objective},
        resync::new_nonce,
    },
    go_nitro::Feature,
};

fn check_wallet(
    env: &Env,
    asset: Address,
    wallet: Option<Amount>,
    amount: Amount,
) -> Result<(), Error> {
    let Some(available) = wallet.filter(|available| *available < amount) else { return Ok(()) };
    let [spare, asked] = env.ctx.symbols.show_all([available, amount], asset);
    let message = format!(
        "the wallet can spare {spare} beside the gas for a dispute, less than the {asked} to deposit"
    );
    let error = Error::new(ErrorKind::InsufficientFunds, message);
    Err(error.with("asset", asset).with("available", available).with("amount", amount))
}

pub(crate) fn create_ledger(
    env: &mut Env,
    params: &CreateLedgerChannel,
    wallet: Option<Amount>,
) -> Result<Started, Fault> {
    let (peer, fee) = (params.counterparty, params.capacity_fee.unwrap_or_default());
    let amount = params.amount.checked_add(fee);
    let amount = amount.ok_or_else(|| Error::invalid("the amount and the fee exceed 256 bits"))?;
    let app = env.config.network.consensus_app;
    let fixed = fixed_part(env, &[], peer, app, params.challenge_duration)?;
    let shares = [amount, params.their_amount.unwrap_or_default()];
    let asset = params.asset.unwrap_or_default();
    let ledger = Ledger::new(&env.ctx, env.policy.terms(), fixed, asset, shares);
    let ledger = ledger.and_then(|new| new.with_capacity_fee(fee)).map_err(Error::invalid)?;
    let accepted = params.accept_channel_fee.as_ref();
    let accepted = accepted.map(|fee| ChannelFee { flat: fee.flat, ppm: fee.ppm });
    let ledger = ledger.accepting(accepted.unwrap_or_default());
    env.transport.check_known(peer)?;
    env.transport.check_backlog(peer)?;
    env.transport.check_only_ledger(env.channels.ledgers_with(peer).next())?;
    check_wallet(env, asset, wallet, amount)?;
    Ok(start(env, Channel::Ledger(Box::new(ledger)), ObjectiveKind::DirectFund))
}

pub(crate) fn create_payment(
    env: &mut Env,
    caller: Caller,
    params: &CreatePaymentChannel,
) -> Result<Started, Fault> {
    env.tokens.check_payee(caller, params.payee)?;
    let hubs = params.intermediaries.as_deref();
    env.tokens.check_path(caller, hubs.unwrap_or_default())?;
    let opened = open_along(env, params, hubs.unwrap_or_default(), None, caller);
    opened.map_err(|Refusal { error, .. }| {
        let seeks_route = hubs.is_none() && Feature::Routing.is_available(&env.config);
        match seeks_route && error.kind != ErrorKind::InvalidParams {
            true => Fault::unrouted(Some(*error)),
            false => (*error).into(),
        }
    })
}

/// Hubs that have quoted a fee are allowed no more than that.
pub(crate) fn open_along(
    env: &mut Env,
    params: &CreatePaymentChannel,
    hubs: &[Address],
    quoted: Option<Amount>,
    caller: Caller,
) -> Result<Started, Refusal> {
    let offer = offer_along(env, params, hubs)?;
    env.transport.check_backlog(params.payee)?;
    let (asset, now) = (offer.asset(), env.ctx.now);
    // A quote leaves out that the hubs owe us a replacement. If one charges anyway, the limit holds.
    let quoted = quoted.filter(|_| !env.channels.is_free_replacement(params, hubs));
    let replaces = env.channels.eviction(params, hubs).map(|eviction| eviction.channel);
    let least = params.amount.saturating_add(quoted.unwrap_or_default());
    env.tokens.check(caller, asset, least, now)?;
    let left = env.tokens.left(caller, asset, now)?;
    let left = left.map(|left| left.saturating_sub(params.amount));
    let limit = quoted.unwrap_or_else(|| env.channels.fee_limit(params, hubs));
    let allowed = limit.min(left.unwrap_or(Amount::MAX));
    let offer = offer.with_fees(Amount::ZERO, allowed).replacing(replaces);
    let channel = fund(env, offer, None, quoted.unwrap_or_default())?;
    let most = channel.as_payment().map(PaymentChannel::most_fee).unwrap_or_default();
    let started = start(env, channel, ObjectiveKind::VirtualFund);
    let id = started.channel_id;
    if let (Some(token), Some(loaded)) = (left.and(caller), env.channels.get_mut(id)) {
        loaded.record.fee_debit = Some((token, most));
        env.channels.payment_mut(id)?.defer_dispute(true);
        env.tokens.debit(caller, asset, most, now);
        env.note_use(caller, id, Use::Open);
    }
    Ok(started)
}

fn offer_along(
    env: &mut Env,
    params: &CreatePaymentChannel,
    hubs: &[Address],
) -> Result<Offer, Error> {
    let app = env.config.network.payment_app;
    let asset = params.asset.unwrap_or_default();
    loop {
        let fixed = fixed_part(env, hubs, params.payee, app, params.challenge_duration)?;
        let offer = Offer::new(&env.ctx, env.policy.terms(), fixed, asset, params.amount);
        let offer = offer.map_err(Error::invalid)?;
        // Its id differs from that of `fixed`, because the window takes the duration's place.
        if !env.channels.has_seen(offer.id()) {
            return Ok(offer);
        }
    }
}

fn fixed_part(
    env: &mut Env,
    hubs: &[Address],
    last: Address,
    app: Address,
    duration: Option<Seconds>,
) -> Result<FixedPart, Error> {
    if last == env.ctx.me() {
        return Err(Error::invalid("a node cannot open a channel with itself"));
    }
    let participants = [&[env.ctx.me()], hubs, &[last]].concat();
    let challenge_duration = env.config.challenge_seconds(duration);
    let neighbour = participants[1];
    let nonce = new_nonce(env, neighbour);
    let mut fixed = FixedPart { participants, nonce, app, challenge_duration };
    while env.channels.has_seen(fixed.id()) {
        fixed.nonce = new_nonce(env, neighbour);
    }
    Ok(fixed)
}

fn start(env: &mut Env, channel: Channel, kind: ObjectiveKind) -> Started {
    let channel_id = channel.id();
    env.admit(channel);
    Started { objective_id: ObjectiveId { channel: channel_id, kind, serial: 0 }, channel_id }
}

/// Asking again while it is closing gives the same objective, and may add `force`. After a
/// close by `force`, the channels must be cranked before any other input is taken.
pub(crate) fn close(
    env: &mut Env,
    params: &CloseChannel,
    is_ledger: bool,
) -> Result<Started, Fault> {
    let (id, force) = (params.channel_id, params.force.unwrap_or_default());
    let loaded = env.require(id, is_ledger)?;
    let (objective_id, status) = (loaded.objective_id(true), loaded.status());
    if status.is_final() {
        let message = format!("channel {id} is already {status}");
        return Err(Error::new(ErrorKind::WrongStatus, message).with("status", status).into());
    }
    if force {
        if !is_ledger {
            Feature::ForcedPaymentClose.require(&env.config)?;
        }
    } else if params.drain == Some(true) {
        check_drainable(env, id, "try again when it is back, or use force")?;
        drain(env, id, false);
    } else {
        check_unused(env, id, "close that first, or use drain or force")?;
    }
    env.channels.update(id, |channel| channel.close(&mut env.ctx, force));
    Ok(Started { objective_id, channel_id: id })
}

/// Refuses to close a ledger that funds an open payment channel. Channels that are already closing
/// do not count, since the ledger waits for them.
fn check_unused(env: &Env, id: ChannelId, advice: &str) -> Result<(), Error> {
    let ledger = env.channels.as_ledger(id);
    let funded = ledger.into_iter().flat_map(|ledger| env.channels.funded_by(ledger));
    let in_use = funded.filter(|(_, payment)| {
        !payment.life().is_ending() && matches!(payment.life().phase, Phase::Proposed | Phase::Open)
    });
    let in_use: Vec<ChannelId> = in_use.map(|(channel, _)| channel.id()).collect();
    let Some(first) = in_use.first() else { return Ok(()) };
    let others = match in_use.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let message = format!("the ledger still funds payment channel {first}{others}: {advice}");
    Err(Error::new(ErrorKind::LedgerInUse, message).with("channelIds", &in_use))
}

pub(crate) fn cancel(env: &mut Env, id: ObjectiveId) -> Result<Objective, Fault> {
    env.channels.load(&env.storage, id.channel)?;
    env.channels.check_fresh(id.channel)?;
    let loaded = env.channels.get_mut(id.channel).ok_or_else(|| unknown_objective(id))?;
    let status = loaded.objective_status(id).ok_or_else(|| unknown_objective(id))?;
    let refuse = |message| Error::new(ErrorKind::WrongStatus, message).with("status", status);
    if status != ObjectiveStatus::Running {
        return Err(refuse(format!("objective {id} is already {status}")).into());
    }
    if id == loaded.objective_id(true) {
        let why = "a close cannot be cancelled, since a signature on it never expires";
        return Err(refuse(why.into()).into());
    }
    match loaded.record.channel.as_ledger_mut() {
        Some(ledger) if id.kind == ObjectiveKind::TopUp && ledger.is_buying() => {
            let why = "a purchase cannot be cancelled, since the hub may have sent its deposit";
            return Err(refuse(why.into()).into());
        }
        Some(ledger) if id.kind == ObjectiveKind::TopUp => ledger.cancel_top_up(&env.ctx),
        Some(ledger) if ledger.is_committed() || ledger.must_open() => {
            let why = "the withdrawal is signed, and a final signature never expires";
            return Err(refuse(why.into()).into());
        }
        _ => loaded.record.channel.cancel(&env.ctx),
    }
    let objective = loaded.objective(id).ok_or_else(|| unknown_objective(id))?;
    env.channels.schedule(id.channel);
    Ok(objective)
}
