//! Accepts or refuses the channels that peers propose, by the policy's limits and fees. It owns
//! nothing. It adds channels, reserves their funds in ledgers, and asks for room that they lack.

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, FixedPart, Ledger, Message, Offer, Phase, Purchase,
    Receipt, RoomRequest, Signed, TopUpId,
};
use nitro_store::StoreError;

use crate::core::{
    env::Env,
    policy::{Need, Refusal, at_most},
    room::Room,
};

/// A limit for all peers together, since proposals and new identities cost nothing.
const MAX_OPENING_LEDGERS: usize = 1024;

const ONLY_PAYS: &str = "it is a wallet, which only pays";

/// Checks a proposal whole, before anything is signed, and takes the channel on if it passes.
pub(crate) fn consider(
    env: &mut Env,
    room: &mut Room,
    from: Address,
    proposal: &Message,
    can_wait: bool,
) -> Result<Receipt, StoreError> {
    let mut request = None;
    if let Message::Propose { replaces: Some(old), .. } = proposal {
        load_replaced(env, *old)?;
    }
    let load = env.policy.check_load(&env.transport, &env.channels, from);
    let channel = load.and_then(|()| match proposal {
        // As a hub or a payee, it would need its newest states, and could be cheated while away.
        Message::Propose { .. } if env.config.is_wallet => Err(String::from(ONLY_PAYS).into()),
        Message::Propose { fixed, state, ledger: Some(ledger), fee, replaces } => {
            let offer = Offer::from_proposal(&env.ctx, env.policy.terms(), from, fixed, state)?;
            request = Some((offer.participants().to_vec(), offer.amount(), *ledger));
            accept_payment(env, from, offer, *ledger, *fee, *replaces)
        }
        Message::Propose { fixed, state, fee, .. } => accept_ledger(env, from, fixed, state, *fee),
        Message::Succeed { fixed, state, ledger } => {
            accept_successor(env, from, fixed, state, *ledger)
        }
        _ => Err(String::from("it is not a proposal").into()),
    });
    let Refusal { mut error, mut retry_on, crowded } = match channel {
        Ok(channel) => {
            env.admit(channel);
            return Ok(Receipt::Taken);
        }
        Err(refusal) => refusal,
    };
    if let Some((ledger, (participants, amount, named))) = crowded.zip(request).filter(|_| can_wait)
    {
        // The source is two places before the ledger's right-hand party.
        let me = participants.iter().position(|party| *party == env.ctx.me()).unwrap_or_default();
        let source = participants[(me + usize::from(ledger != named)).saturating_sub(2)];
        let (channel, payer, limit) =
            (proposal.channel(), participants[0], env.config.max_guarantees);
        let request = RoomRequest { channel, payer, source, amount, limit };
        let asked = if ledger == named {
            room.make(env, ledger, request)
        } else {
            room.ask(env, ledger, request)
        };
        match asked {
            Ok(()) => retry_on = Some(ledger),
            Err(reason) => error.message += &format!(", and {reason}"),
        }
    }
    if let Some(ledger) = retry_on.filter(|_| can_wait) {
        return Ok(Receipt::Early(ledger));
    }
    if matches!(proposal, Message::Propose { ledger: Some(_), .. })
        && env.channels.is_neighbour(from)
    {
        env.policy.note_refusal(&error, env.ctx.now);
    }
    Ok(Receipt::Refused(error.message))
}

/// Answers a peer that wants to buy a top-up. It gives none unless `ledger` is a live one with it.
pub(crate) fn consider_purchase(
    env: &mut Env,
    from: Address,
    ledger: ChannelId,
    id: TopUpId,
    purchase: Purchase,
) -> Option<Receipt> {
    let asset = env.channels.ledgers_with(from).find(|it| it.id() == ledger)?.asset();
    let terms = env.policy.sale_terms(&env.channels, from, asset, purchase.amount);
    let terms = terms.and_then(|terms| check_wallet(env, asset, purchase.amount).map(|()| terms));
    Some(env.channels.as_ledger_mut(ledger)?.receive_buy(&mut env.ctx, id, purchase, terms))
}

/// The engine knows only the wallet's coins. A sale of a token that it lacks times out.
fn check_wallet(env: &Env, asset: Address, amount: Amount) -> Result<(), String> {
    if env.config.is_wallet {
        return Err(ONLY_PAYS.into());
    }
    let reserve = env.channels.exit_cost_with(&env.ctx.prices, [None; 2], Amount::ZERO);
    match env.ctx.prices.gas.filter(|_| asset == Address::ZERO) {
        Some(gas) if gas.balance < amount.saturating_add(reserve) => {
            let amount = env.ctx.symbols.show(amount, asset);
            tracing::warn!(amount, "refused to sell capacity that the wallet cannot spare");
            Err(format!("its wallet cannot spare {amount}"))
        }
        _ => Ok(()),
    }
}

/// Loads the channel that a proposal says it replaces, and any earlier replacement of it.
fn load_replaced(env: &mut Env, old: ChannelId) -> Result<(), StoreError> {
    env.channels.load(&env.storage, old)?;
    if let Some(earlier) = env.channels.as_payment(old).and_then(|it| it.replaced_by()) {
        env.channels.load(&env.storage, earlier)?;
    }
    Ok(())
}

/// What `old` had left when it was evicted, if `offer` may replace it: it takes the same path, and
/// no other replacement has opened or still may.
fn left_by(env: &Env, old: ChannelId, offer: &Offer) -> Option<Amount> {
    let channel = env.channels.get(old)?.channel();
    let payment = channel.as_payment()?;
    let has_failed =
        |id| env.channels.as_payment(id).is_some_and(|it| it.life().phase == Phase::Failed);
    let is_same = (&channel.fixed().participants[..], channel.asset())
        == (offer.participants(), offer.asset());
    payment.left_at_eviction().filter(|_| is_same && payment.replaced_by().is_none_or(has_failed))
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
    let may_soon_agree = !old.is_quiet()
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
    mut offer: Offer,
    named: ChannelId,
    allowed: Amount,
    replaces: Option<ChannelId>,
) -> Result<Channel, Refusal> {
    let replaced = replaces.and_then(|old| Some((old, left_by(env, old, &offer)?)));
    if offer.next().is_some() {
        let unpaid = offer.amount().saturating_sub(replaced.map_or(Amount::ZERO, |(_, left)| left));
        let fee = if unpaid.is_zero() {
            unpaid
        } else {
            env.policy.channel_fee(from, offer.asset(), unpaid)
        };
        let rest = allowed.checked_sub(fee).ok_or_else(|| {
            let [fee, allowed] = env.ctx.symbols.show_all([fee, allowed], offer.asset());
            format!("its fee is {fee}, and the proposal allows {allowed}")
        })?;
        offer = offer.with_fees(fee, rest).replacing(replaces);
    }
    let need = Need::of(&offer, from, offer.cost());
    let left = env.policy.best_ledger(&env.channels, from, Some(named), need)?;
    if offer.next().is_some() {
        env.policy.check_locked(&env.channels, from, &offer)?;
    }
    let (id, is_hub) = (offer.id(), offer.next().is_some());
    let channel = fund(env, offer, Some(left), Amount::ZERO)?;
    if let Some((old, _)) = replaced.filter(|_| is_hub) {
        env.channels.payment_mut(old)?.note_replacement(id);
        env.channels.schedule(old);
    }
    Ok(channel)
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
        let need = Need::of(&offer, env.ctx.me(), offer.amount().saturating_add(fee));
        env.policy.best_ledger(&env.channels, next, None, need)
    });
    let ledgers = [left, right.transpose()?];
    if left.is_some() {
        check_gas(env, ledgers, offer.amount())?;
    }
    let payment = offer.reserve(&mut env.ctx, &mut env.channels.all(&env.transport), ledgers);
    Ok(Channel::Payment(Box::new(payment)))
}

/// Refuses a channel that we could not afford to take to the chain along with all the others.
fn check_gas(env: &Env, ledgers: [Option<ChannelId>; 2], amount: Amount) -> Result<(), String> {
    let needed = env.channels.exit_cost_with(&env.ctx.prices, ledgers, amount);
    let Some(gas) = env.ctx.prices.gas.filter(|gas| gas.balance < needed) else { return Ok(()) };
    tracing::warn!(
        balance_wei = %gas.balance, needed_wei = %needed,
        "refused a payment channel that the gas account could not defend: add to that account"
    );
    Err("its gas account could not pay for defending another channel".into())
}
