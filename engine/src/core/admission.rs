//! Accepts or refuses the channels that peers propose, by the policy's limits and fees. It owns
//! nothing. It adds channels, and reserves their funds in ledgers.

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, FixedPart, Ledger, Message, Offer, Receipt, Signed,
};

use crate::core::{
    env::Env,
    policy::{Refusal, at_most},
};

/// A limit for all peers together, since proposals and new identities cost nothing.
const MAX_OPENING_LEDGERS: usize = 1024;

/// Checks a proposal whole, before anything is signed, and takes the channel on if it passes.
pub(crate) fn consider(
    env: &mut Env,
    from: Address,
    proposal: &Message,
    can_wait: bool,
) -> Receipt {
    let load = env.policy.check_load(&env.transport, &env.channels, from);
    let channel = load.and_then(|()| match proposal {
        Message::Propose { fixed, state, ledger: Some(ledger), fee } => {
            accept_payment(env, from, fixed, state, *ledger, *fee)
        }
        Message::Propose { fixed, state, fee, .. } => accept_ledger(env, from, fixed, state, *fee),
        Message::Succeed { fixed, state, ledger } => {
            accept_successor(env, from, fixed, state, *ledger)
        }
        _ => Err(String::from("it is not a proposal").into()),
    });
    match channel {
        Ok(channel) => {
            env.admit(channel);
            Receipt::Taken
        }
        Err(Refusal { retry_on: Some(ledger), .. }) if can_wait => Receipt::Early(ledger),
        Err(Refusal { error, .. }) => Receipt::Refused(error.message),
    }
}

fn accept_ledger(
    env: &mut Env,
    from: Address,
    fixed: &FixedPart,
    state: &Signed,
    fee: Amount,
) -> Result<Channel, Refusal> {
    at_most(env.channels.opening_ledgers(), MAX_OPENING_LEDGERS, "ledgers opening at once")?;
    env.transport.check_only_ledger(env.channels.ledgers_with(from).next())?;
    let limit = env.config.max_ledgers_per_peer;
    at_most(env.channels.ledgers_with(from).count(), limit, "ledgers with one peer")?;
    let ledger = Ledger::from_proposal(&env.ctx, env.policy.terms(), from, fixed, state)?;
    let ledger = ledger.with_capacity_fee(fee)?;
    env.policy.check_deposit(&env.channels, &ledger)?;
    env.policy.pace_ledger(env.channels.is_neighbour(from), env.ctx.now)?;
    Ok(Channel::Ledger(Box::new(ledger)))
}

fn accept_successor(
    env: &mut Env,
    from: Address,
    fixed: &FixedPart,
    state: &Signed,
    named: ChannelId,
) -> Result<Channel, Refusal> {
    let old = env.channels.ledgers_with(from).find(|ledger| ledger.id() == named);
    let old = old.ok_or_else(|| format!("there is no open ledger {named}"))?;
    // A message that makes the proposal valid may still be on its way. If both sides withdraw
    // at once, the ledger's leader wins, so only the follower waits.
    let may_soon_agree = !old.is_idle()
        || old.life().is_opening()
        || (!old.leads() && old.check_withdrawable().is_err());
    let retry_on = (may_soon_agree && !old.life().is_ending()).then_some(named);
    let checked = old.check_successor(&env.ctx, env.policy.terms(), fixed, state);
    let mut next = checked.map_err(|reason| Refusal { retry_on, ..reason.into() })?;
    env.policy.pace_ledger(env.channels.is_neighbour(from), env.ctx.now)?;
    if let Some(old) = env.channels.as_ledger_mut(named) {
        old.accept_successor(&env.ctx, &mut next);
    }
    env.channels.schedule(named);
    Ok(Channel::Ledger(Box::new(next)))
}

fn accept_payment(
    env: &mut Env,
    from: Address,
    fixed: &FixedPart,
    state: &Signed,
    named: ChannelId,
    allowed: Amount,
) -> Result<Channel, Refusal> {
    let mut offer = Offer::from_proposal(&env.ctx, env.policy.terms(), from, fixed, state)?;
    if offer.next().is_some() {
        let fee = env.policy.channel_fee(from, offer.asset(), offer.amount());
        let rest = allowed
            .checked_sub(fee)
            .ok_or_else(|| format!("its fee is {fee}, and the proposal allows {allowed}"))?;
        offer = offer.with_fees(fee, rest);
    }
    let (asset, cost) = (offer.asset(), offer.cost());
    let left = env.policy.best_ledger(&env.channels, from, Some(named), from, asset, cost)?;
    if offer.next().is_some() {
        env.policy.check_locked(&env.channels, from, &offer)?;
    }
    fund(env, offer, Some(left), Amount::ZERO)
}

/// Reserves the channel's amount in the incoming ledger `left`, and in the best ledger to the next
/// participant, which must also have room for `fee`.
pub(crate) fn fund(
    env: &mut Env,
    offer: Offer,
    left: Option<ChannelId>,
    fee: Amount,
) -> Result<Channel, Refusal> {
    let right = offer.next().map(|next| {
        env.transport.check_backlog(next)?;
        let cost = offer.amount().saturating_add(fee);
        env.policy.best_ledger(&env.channels, next, None, env.ctx.me(), offer.asset(), cost)
    });
    let ledgers = [left, right.transpose()?];
    let payment = offer.reserve(&mut env.ctx, &mut env.channels.all(&env.transport), ledgers);
    Ok(Channel::Payment(Box::new(payment)))
}
