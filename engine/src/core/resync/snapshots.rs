//! Compares a peer's snapshot of a channel with ours, and catches up if we are behind.

use nitro_protocols::{Address, Channel, ChannelId, ChannelSnapshot, Message, Receipt, Recovery};
use nitro_store::StoreError;

use super::{Resync, note_checked, send};
use crate::core::{env::Env, refusals::Refusals};

impl Resync {
    pub(super) fn take_snapshot(
        &mut self,
        env: &mut Env,
        refusals: &mut Refusals,
        from: Address,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) -> Result<Receipt, StoreError> {
        if let Err(reason) = snapshot.check_size() {
            return Ok(Receipt::Refused(reason));
        }
        if snapshot.fixed.index_of(from).is_none() {
            return Ok(Receipt::Refused("the sender is not a participant".into()));
        }
        let id = snapshot.fixed.id();
        if let Some(ledger) = awaited_ledger(env, from, snapshot)? {
            return Ok(Receipt::Early(ledger));
        }
        let taken = if env.channels.load(&env.storage, id)? {
            self.compare(env, from, round, snapshot)
        } else if !env.channels.has_seen(id) {
            self.recover_channel(env, refusals, from, snapshot).into()
        } else {
            Receipt::Taken
        };
        note_shown(env, from, id);
        Ok(taken)
    }

    fn compare(
        &mut self,
        env: &mut Env,
        from: Address,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) -> Receipt {
        let id = snapshot.fixed.id();
        let Some(channel) = env.channels.get(id).map(|loaded| loaded.channel()) else {
            return Receipt::Taken;
        };
        // A payee counts no voucher while blind: the channel's window may have ended long ago.
        let payment = channel.as_payment().filter(|it| it.is_payee() && env.ctx.blind);
        if payment.is_some_and(|it| it.lacks_total_from() == Some(from)) {
            return Receipt::Early(id);
        }
        if !channel.life().is_stale() {
            if channel.life().phase.has_ended() || !channel.has_forgotten(snapshot) {
                // Signatures of the peer's that we lack do not prove that our store is old. They
                // are taken from the snapshot, since the peer will not send them again.
                let lacking = channel.as_ledger().map(|ledger| ledger.missing_signatures(snapshot));
                for message in lacking.into_iter().flatten() {
                    let receipt = env.receive(from, id, &message);
                    // Only an early countersignature parks the snapshot. Snapshots are large, and
                    // anyone can propose a ledger at no cost.
                    let is_early = matches!(receipt, Receipt::Early(_));
                    if is_early && matches!(message, Message::Countersign { .. }) {
                        return receipt;
                    }
                    env.channels.schedule(id);
                }
                env.channels.change(id, &env.transport, |loaded, others| {
                    let channel = &mut loaded.record.channel;
                    channel.note_lost_steps(&mut env.ctx, others, from, snapshot);
                    if let Some(payment) = channel.as_payment_mut() {
                        payment.take_total(&env.ctx, from, round, snapshot);
                    }
                });
                return Receipt::Taken;
            }
            tracing::warn!(
                peer = %from, channel = %id,
                "this store is an old copy: a peer holds a signature of ours that it lacks, \
                 so its channels can only be closed"
            );
            self.mark_store_stale(env, Some(id));
        }
        let taken = env.channels.change(id, &env.transport, |loaded, others| {
            loaded.record.channel.catch_up(&mut env.ctx, others, from, round, snapshot)
        });
        // A parked countersignature may show that this answer is out of date already, so it is
        // offered again before the ledger renews on the strength of the answer.
        env.channels.note_change(id);
        env.channels.schedule(id);
        taken.unwrap_or(Ok(())).into()
    }

    /// Takes on a channel that was opened after the store was copied. The other channels are not
    /// marked as stale for it, since their own peers are asked about them.
    fn recover_channel(
        &mut self,
        env: &mut Env,
        refusals: &mut Refusals,
        from: Address,
        snapshot: &ChannelSnapshot,
    ) -> Result<(), String> {
        let (id, me) = (snapshot.fixed.id(), env.ctx.me());
        let ledger = snapshot.source().and_then(|(id, _)| env.channels.as_ledger(id));
        let ledger = ledger.filter(|l| l.counterparty() == from && l.life().is_stale());
        if !snapshot.is_signed_by(me) {
            // We may have accepted its proposal before the loss. Abort it, so that the neighbour
            // releases its funds.
            if let Some(released) = ledger.map(|ledger| ledger.leads()) {
                refusals.withdraw(env, from, id);
                let reason = format!("{me} was restored from an old copy");
                env.ctx.outbox.push((from, Message::Abort { channel: id, reason, released }));
            }
            return Ok(());
        }
        let has_ledger = ledger.is_some();
        let mut channel = Channel::from_snapshot(&env.ctx, env.config.network, snapshot)?;
        // On a newer ledger, an old channel's signatures would spend the same money again.
        if channel.as_payment().is_some() && !has_ledger {
            return Ok(());
        }
        // `catch_up` changes the ledger only after every check has passed, so a failure leaves
        // nothing half done.
        channel.catch_up(
            &mut env.ctx,
            &mut env.channels.all(&env.transport),
            from,
            None,
            snapshot,
        )?;
        tracing::warn!(peer = %from, channel = %id, "recovered a channel that the store lacked");
        self.note_lost_ids(env);
        if channel.as_payment().is_some() {
            env.channels.request_reading(id, channel.asset());
        }
        env.admit(channel);
        Ok(())
    }
}

/// The ledger that must be recovered or checked before this snapshot of a channel that it funds can
/// be taken, if any.
fn awaited_ledger(
    env: &mut Env,
    from: Address,
    snapshot: &ChannelSnapshot,
) -> Result<Option<ChannelId>, StoreError> {
    let Some((ledger, holds)) = snapshot.source() else { return Ok(None) };
    let is_missing = !env.channels.has_seen(ledger);
    let is_unchecked = env.ctx.recovery.unchecked.contains(&ledger);
    let is_new = !env.channels.has_seen(snapshot.fixed.id());
    let known = env.channels.get(snapshot.fixed.id());
    let may_be_lost = is_new || known.is_some_and(|loaded| loaded.channel().life().is_stale());
    let is_awaited = (is_missing && may_be_lost) || (is_unchecked && is_new);
    if holds && is_awaited && snapshot.is_signed_by(env.ctx.me()) {
        if is_missing {
            send(env, from, Recovery::Ask { channel: ledger, round: None });
        }
        return Ok(Some(ledger));
    }
    env.channels.load(&env.storage, ledger)?;
    Ok(None)
}

/// Notes that `from` has answered about this channel, so no ledger need wait for its snapshot.
pub(super) fn note_shown(env: &mut Env, from: Address, id: ChannelId) {
    note_checked(env, id);
    for ledger in env.channels.ledgers_with(from).map(|l| l.id()).collect::<Vec<_>>() {
        if env.channels.as_ledger_mut(ledger).is_some_and(|it| it.note_shown(id)) {
            env.channels.schedule(ledger);
        }
    }
}

/// Asks about an unknown channel that a neighbour has aborted. If we have lost it, the neighbour
/// may be waiting for us to release it.
pub(crate) fn ask_if_forgotten(env: &mut Env, from: Address, channel: ChannelId) {
    let has_stale = env.channels.ledgers_with(from).any(|ledger| ledger.life().is_stale());
    if has_stale && !env.transport.is_backed_up(from) {
        send(env, from, Recovery::Ask { channel, round: None });
    }
}
