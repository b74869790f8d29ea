//! Answers a peer that may have lost state, by sending it snapshots of our channels.

use std::collections::BTreeSet;

use nitro_protocols::{Address, ChannelId, Message, Receipt, Recovery, Scope, Standing};
use nitro_store::StoreError;

use super::{Resync, STANDINGS_PER_CHECK, send};
use crate::core::{channels::LoadedChannel, env::Env, parking::Parking, refusals::Refusals};

/// With this many of our answers unacknowledged, a peer's further questions wait, since an answer
/// is far larger than a question.
const MAX_UNREAD: usize = 1024;
/// How many of a peer's ended ledgers it is shown, newest first.
const ENDED_LEDGERS_SHOWN: usize = 64;

impl Resync {
    /// Handles the messages of recovery that no single channel takes.
    pub(crate) fn recovery_message(
        &mut self,
        env: &mut Env,
        parking: &Parking,
        refusals: &mut Refusals,
        from: Address,
        recovery: &Recovery,
    ) -> Result<Option<Receipt>, StoreError> {
        Ok(Some(match recovery {
            Recovery::Renew { .. } => return Ok(None),
            Recovery::Show { round, snapshot } => {
                self.take_snapshot(env, refusals, from, *round, snapshot)?
            }
            _ if has_unread_snapshots(env, from) => Receipt::Early(ChannelId::ZERO),
            Recovery::Check { standings, scope } => {
                self.answer_check(env, parking, from, standings, *scope)?
            }
            Recovery::Ask { channel, round } => {
                answer_ask(env, parking, refusals, from, *channel, *round)?
            }
        }))
    }

    fn answer_check(
        &mut self,
        env: &mut Env,
        parking: &Parking,
        from: Address,
        standings: &[Standing],
        scope: Scope,
    ) -> Result<Receipt, StoreError> {
        if standings.len() > STANDINGS_PER_CHECK {
            let reason = format!("a check lists at most {STANDINGS_PER_CHECK} channels");
            return Ok(Receipt::Refused(reason));
        }
        let mut is_behind = false;
        let mut listed = BTreeSet::new();
        for standing in standings.iter().filter(|standing| listed.insert(standing.channel)) {
            let id = standing.channel;
            let is_ahead = env.channels.read_kept(&env.storage, id, |loaded| {
                loaded.channel().is_ahead_of(from, standing)
            })?;
            let parked = parking.best_voucher(from, id);
            if is_ahead == Some(true) || parked.is_some_and(|it| it.total > standing.total) {
                is_behind |= send_snapshot(env, parking, from, id, None)?;
            }
            repeat_voucher(env, from, standing);
        }
        let unlisted = match scope {
            Scope::Listed => Vec::new(),
            Scope::Live => live_ledgers(env, from),
            Scope::All => [live_ledgers(env, from), self.ended_ledgers(env, from)?].concat(),
        };
        for id in unlisted.into_iter().filter(|id| listed.insert(*id)) {
            send_snapshot(env, parking, from, id, None)?;
            if let Some(ledger) = env.channels.as_ledger_mut(id).filter(|_| scope == Scope::All) {
                ledger.repeat_proposal(&mut env.ctx);
            }
        }
        Ok(if is_behind {
            Receipt::Refused("the sender's records are behind".into())
        } else {
            Receipt::Taken
        })
    }

    /// The directory does not name peers, so each ledger is read once, when first needed.
    fn ended_ledgers(
        &mut self,
        env: &mut Env,
        peer: Address,
    ) -> Result<Vec<ChannelId>, StoreError> {
        while let Some(row) = env.channels.directory().rows().get(self.indexed_rows).copied() {
            self.indexed_rows += 1;
            let peer_of = |it: &LoadedChannel| Some(it.channel().as_ledger()?.counterparty());
            if row.is_ledger
                && let Some(Some(peer)) = env.channels.read_kept(&env.storage, row.id, peer_of)?
            {
                self.ledgers.entry(peer).or_default().push(row.id);
            }
        }
        let all = self.ledgers.get(&peer).into_iter().flatten().rev();
        let ended = all.filter(|id| env.channels.has_ended(**id));
        Ok(ended.take(ENDED_LEDGERS_SHOWN).copied().collect())
    }
}

fn has_unread_snapshots(env: &Env, peer: Address) -> bool {
    env.transport.unread_snapshots(peer) >= MAX_UNREAD
}

/// Sends the last acknowledged voucher again, if the payee reports a lower total.
fn repeat_voucher(env: &mut Env, peer: Address, standing: &Standing) {
    let signer = &env.ctx.signer;
    let voucher = env.channels.get(standing.channel).and_then(|loaded| {
        let payment = loaded.channel().as_payment()?;
        let is_lost = payment.payee() == peer
            && loaded.acknowledged > standing.total
            && !loaded.phase().has_ended();
        is_lost.then(|| payment.voucher_for(loaded.acknowledged, signer))
    });
    env.ctx.outbox.extend(voucher.map(|voucher| (peer, Message::Voucher(voucher))));
}

fn live_ledgers(env: &Env, peer: Address) -> Vec<ChannelId> {
    env.channels.ledgers_with(peer).map(|ledger| ledger.id()).collect()
}

fn answer_ask(
    env: &mut Env,
    parking: &Parking,
    refusals: &mut Refusals,
    from: Address,
    id: ChannelId,
    round: Option<u64>,
) -> Result<Receipt, StoreError> {
    if send_snapshot(env, parking, from, id, round)? {
        if let Some(ledger) = env.channels.as_ledger(id) {
            ledger.repeat_update(&mut env.ctx);
        }
        if let Some(payment) = env.channels.as_payment(id) {
            payment.repeat_requests(&mut env.ctx, from);
        }
        return Ok(Receipt::Taken);
    }
    // The peer will act as if we never had the channel, so refuse a proposal of it that is still on
    // its way.
    refusals.withdraw(env, from, id);
    Ok(Receipt::UnknownChannel)
}

/// Sends `peer` our snapshot of a channel, and says whether there was one that it may see.
fn send_snapshot(
    env: &mut Env,
    parking: &Parking,
    peer: Address,
    id: ChannelId,
    round: Option<u64>,
) -> Result<bool, StoreError> {
    let channel = env.channels.read_kept(&env.storage, id, |loaded| loaded.channel().clone())?;
    let Some(channel) = channel else { return Ok(false) };
    let snapshot = channel.snapshot(&env.ctx, &env.channels.all(&env.transport), peer);
    let Some(mut snapshot) = snapshot.map(Box::new) else { return Ok(false) };
    // A blind payee counts this voucher later, and would dispute a final state below it.
    let vouchers = snapshot.voucher.into_iter().chain(parking.best_voucher(peer, id));
    snapshot.voucher = vouchers.max_by_key(|voucher| voucher.total);
    send(env, peer, Recovery::Show { round, snapshot });
    env.dispatch(None)?;
    Ok(true)
}

/// Sends a snapshot of a channel that `peer` says it does not know, in case it has lost it.
pub(crate) fn remind(
    env: &mut Env,
    parking: &Parking,
    peer: Address,
    id: ChannelId,
) -> Result<(), StoreError> {
    if env.channels.get(id).is_some() && !has_unread_snapshots(env, peer) {
        send_snapshot(env, parking, peer, id, None)?;
    }
    Ok(())
}
