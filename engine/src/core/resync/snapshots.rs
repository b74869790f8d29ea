//! Compares a peer's snapshot of a channel with ours, and catches up if we are behind.

use nitro_protocols::{Address, Channel, ChannelId, ChannelSnapshot, Message, Receipt, Recovery};
use nitro_store::StoreError;

use super::Resyncer;

impl Resyncer<'_> {
    pub(super) fn take_snapshot(
        &mut self,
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
        if let Some(ledger) = self.ledger_to_come(from, snapshot)? {
            return Ok(Receipt::Early(ledger));
        }
        let taken = if self.channels.load(self.storage, id)? {
            self.compare(from, round, snapshot)
        } else if self.channels.directory().ordinal(id).is_none() {
            self.recall(from, snapshot).into()
        } else {
            Receipt::Taken
        };
        self.note_shown(from, id);
        Ok(taken)
    }

    /// A forgotten channel is taken only after the ledger that funds it.
    fn ledger_to_come(
        &mut self,
        from: Address,
        snapshot: &ChannelSnapshot,
    ) -> Result<Option<ChannelId>, StoreError> {
        let Some((ledger, holds)) = snapshot.source() else { return Ok(None) };
        let is_missing = self.channels.directory().ordinal(ledger).is_none();
        let is_unchecked = self.ctx.recovery.unchecked.contains(&ledger);
        let is_new = self.channels.directory().ordinal(snapshot.fixed.id()).is_none();
        let known = self.channels.get(snapshot.fixed.id());
        let may_be_lost = is_new || known.is_some_and(|loaded| loaded.channel().life().is_stale());
        let is_awaited = (is_missing && may_be_lost) || (is_unchecked && is_new);
        if holds && is_awaited && snapshot.is_signed_by(self.ctx.me()) {
            if is_missing {
                self.tell(from, Recovery::Ask { channel: ledger, round: None });
            }
            return Ok(Some(ledger));
        }
        if self.channels.get(ledger).is_none() {
            self.channels.load(self.storage, ledger)?;
        }
        Ok(None)
    }

    fn compare(
        &mut self,
        from: Address,
        round: Option<u64>,
        snapshot: &ChannelSnapshot,
    ) -> Receipt {
        let id = snapshot.fixed.id();
        let Some(channel) = self.channels.get(id).map(|loaded| loaded.channel()) else {
            return Receipt::Taken;
        };
        if !channel.life().is_stale() {
            if channel.life().phase.has_ended() || !channel.has_forgotten(snapshot) {
                // Signatures of the peer's that we lack do not prove that our store is old. They
                // are taken from the snapshot, since the peer will not send them again.
                let lacking = channel.as_ledger().map(|ledger| ledger.missing_signatures(snapshot));
                for message in lacking.into_iter().flatten() {
                    let receipt =
                        self.channels.receive(self.ctx, self.transport, from, id, &message);
                    // A snapshot is large, so none is parked for a ledger that costs nothing yet.
                    if matches!(
                        (&message, &receipt),
                        (Message::Countersign { .. }, Receipt::Early(_))
                    ) {
                        return receipt;
                    }
                    self.channels.schedule(id);
                }
                return Receipt::Taken;
            }
            tracing::warn!(
                peer = %from, channel = %id,
                "this store is an old copy: a peer holds a signature of ours that it lacks, \
                 so its channels can only be closed"
            );
            self.distrust_store(Some(id));
        }
        let taken = self.channels.change(id, self.transport, |loaded, others| {
            loaded.record.channel.catch_up(self.ctx, others, from, round, snapshot)
        });
        // A parked countersignature may show that this answer is out of date already, so it is
        // offered again before the ledger renews on the strength of the answer.
        self.channels.note_change(id);
        self.channels.schedule(id);
        taken.unwrap_or(Ok(())).into()
    }

    /// Takes on a channel that was opened after the store was copied. That says nothing of the
    /// others, whose own peers answer for them.
    fn recall(&mut self, from: Address, snapshot: &ChannelSnapshot) -> Result<(), String> {
        let (id, me) = (snapshot.fixed.id(), self.ctx.me());
        let ledger = snapshot.source().and_then(|(id, _)| self.channels.as_ledger(id));
        let ledger = ledger.filter(|l| l.counterparty() == from && l.life().is_stale());
        if !snapshot.is_signed_by(me) {
            // We may have taken its proposal, and a follower waits for its leader's word on that.
            if let Some(released) = ledger.map(|ledger| ledger.leads()) {
                self.refusals.withdraw(self.channels, from, id);
                let reason = format!("{me} was restored from an old copy");
                self.ctx.outbox.push((from, Message::Abort { channel: id, reason, released }));
            }
            return Ok(());
        }
        let has_ledger = ledger.is_some();
        let mut channel = Channel::from_snapshot(self.ctx, self.config.network, snapshot)?;
        // On a newer ledger, an old channel's signatures would spend the same money again.
        if channel.as_payment().is_some() && !has_ledger {
            return Ok(());
        }
        // Whatever it changes in a ledger comes after all that can fail.
        channel.catch_up(self.ctx, &mut self.channels.all(self.transport), from, None, snapshot)?;
        tracing::warn!(peer = %from, channel = %id, "recovered a channel that the store lacked");
        self.note_lost_ids();
        if channel.as_payment().is_some() {
            self.channels.request_reading(id, channel.asset());
        }
        self.policy.admit(self.ctx, self.storage, self.transport, self.channels, channel);
        Ok(())
    }

    /// `from` has answered for this channel, so nothing waits to be shown it any more.
    pub(super) fn note_shown(&mut self, from: Address, id: ChannelId) {
        self.note_checked(id);
        for ledger in self.channels.ledgers_with(from).map(|l| l.id()).collect::<Vec<_>>() {
            if self.channels.as_ledger_mut(ledger).is_some_and(|it| it.note_shown(id)) {
                self.channels.schedule(ledger);
            }
        }
    }

    /// A neighbour has given up a channel that we do not know. If we have forgotten it, the
    /// neighbour may be waiting for our word.
    pub(crate) fn ask_if_forgotten(&mut self, from: Address, channel: ChannelId) {
        let has_stale = self.channels.ledgers_with(from).any(|ledger| ledger.life().is_stale());
        if has_stale && !self.transport.is_backed_up(from) {
            self.tell(from, Recovery::Ask { channel, round: None });
        }
    }
}
