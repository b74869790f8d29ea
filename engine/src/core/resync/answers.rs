//! What this node shows a peer that may have lost state.

use std::collections::BTreeSet;

use nitro_protocols::{Address, ChannelId, Message, Receipt, Recovery, Scope, Standing};
use nitro_store::StoreError;

use super::{BEHIND, Resyncer, STANDINGS_PER_CHECK, UNKNOWN};
use crate::core::outbox;

/// With this many of our answers unacknowledged, a peer's further questions wait, since an answer
/// is far larger than a question.
const MAX_UNREAD: usize = 1024;
/// How many of a peer's ended ledgers it is shown, newest first.
const ENDED_LEDGERS_SHOWN: usize = 64;

impl Resyncer<'_> {
    /// Handles the messages of recovery that no single channel takes.
    pub(crate) fn recovery_message(
        &mut self,
        from: Address,
        message: &Message,
    ) -> Result<Option<Receipt>, StoreError> {
        let Message::Recovery(recovery) = message else { return Ok(None) };
        Ok(Some(match recovery {
            Recovery::Renew { .. } => return Ok(None),
            Recovery::Show { round, snapshot } => self.take_snapshot(from, *round, snapshot)?,
            _ if self.is_slow_to_read(from) => Receipt::Early(ChannelId::ZERO),
            Recovery::Check { standings, scope } => self.answer_check(from, standings, *scope)?,
            Recovery::Ask { channel, round } => self.answer_ask(from, *channel, *round)?,
        }))
    }

    fn is_slow_to_read(&self, peer: Address) -> bool {
        self.transport.unread_snapshots(peer) >= MAX_UNREAD
    }

    fn answer_check(
        &mut self,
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
            let is_ahead = self.channels.read_kept(self.storage, id, |loaded| {
                loaded.channel().is_ahead_of(from, standing)
            })?;
            let parked = self.parking.best_voucher(from, id);
            if is_ahead == Some(true) || parked.is_some_and(|it| it.total > standing.total) {
                is_behind |= self.show(from, id, None)?;
            }
            self.repeat_voucher(from, standing);
        }
        let unlisted = match scope {
            Scope::Listed => Vec::new(),
            Scope::Live => self.live_ledgers(from),
            Scope::All => [self.live_ledgers(from), self.ended_ledgers(from)?].concat(),
        };
        for id in unlisted.into_iter().filter(|id| listed.insert(*id)) {
            self.show(from, id, None)?;
            if let Some(ledger) = self.channels.as_ledger_mut(id).filter(|_| scope == Scope::All) {
                ledger.repeat_proposal(self.ctx);
            }
        }
        Ok(if is_behind { Receipt::Refused(BEHIND.into()) } else { Receipt::Taken })
    }

    /// A payee that has lost a voucher gets it again.
    fn repeat_voucher(&mut self, peer: Address, standing: &Standing) {
        let signer = &self.ctx.signer;
        let voucher = self.channels.get(standing.channel).and_then(|loaded| {
            let payment = loaded.channel().as_payment()?;
            let is_lost = payment.payee() == peer
                && loaded.acknowledged > standing.total
                && !loaded.phase().has_ended();
            is_lost.then(|| payment.voucher_for(loaded.acknowledged, signer))
        });
        self.ctx.outbox.extend(voucher.map(|voucher| (peer, Message::Voucher(voucher))));
    }

    fn live_ledgers(&self, peer: Address) -> Vec<ChannelId> {
        self.channels.ledgers_with(peer).map(|ledger| ledger.id()).collect()
    }

    /// The directory does not name peers, so each ledger is read once, when first needed.
    fn ended_ledgers(&mut self, peer: Address) -> Result<Vec<ChannelId>, StoreError> {
        while let Some(row) = self.channels.directory().rows().get(self.resync.ledgers.1).copied() {
            self.resync.ledgers.1 += 1;
            if row.is_ledger
                && let Some(Some(peer)) =
                    self.channels.read_kept(self.storage, row.id, |loaded| {
                        Some(loaded.channel().as_ledger()?.counterparty())
                    })?
            {
                self.resync.ledgers.0.entry(peer).or_default().push(row.id);
            }
        }
        let all = self.resync.ledgers.0.get(&peer).into_iter().flatten().rev();
        let ended = all.filter(|id| self.channels.get(**id).is_none_or(|s| s.phase().has_ended()));
        Ok(ended.take(ENDED_LEDGERS_SHOWN).copied().collect())
    }

    fn answer_ask(
        &mut self,
        from: Address,
        id: ChannelId,
        round: Option<u64>,
    ) -> Result<Receipt, StoreError> {
        if self.show(from, id, round)? {
            if let Some(ledger) = self.channels.as_ledger(id) {
                ledger.repeat_update(self.ctx);
            }
            if let Some(payment) = self.channels.as_payment(id) {
                payment.repeat_question(self.ctx, from);
            }
            return Ok(Receipt::Taken);
        }
        // The peer goes by this answer, so a proposal that is still on its way must not undo it.
        self.refusals.withdraw(self.channels, from, id);
        Ok(Receipt::Refused(UNKNOWN.into()))
    }

    /// Sends `peer` our snapshot of a channel, and says whether there was one that it may see.
    fn show(
        &mut self,
        peer: Address,
        id: ChannelId,
        round: Option<u64>,
    ) -> Result<bool, StoreError> {
        let Some(channel) =
            self.channels.read_kept(self.storage, id, |loaded| loaded.channel().clone())?
        else {
            return Ok(false);
        };
        let snapshot = channel.snapshot(self.ctx, &self.channels.all(self.transport), peer);
        let Some(mut snapshot) = snapshot.map(Box::new) else { return Ok(false) };
        // A blind payee counts this voucher later, and would dispute a final state below it.
        let vouchers = snapshot.voucher.into_iter().chain(self.parking.best_voucher(peer, id));
        snapshot.voucher = vouchers.max_by_key(|voucher| voucher.total);
        self.tell(peer, Recovery::Show { round, snapshot });
        outbox::dispatch(self.ctx, self.storage, self.transport, self.channels)?;
        Ok(true)
    }

    /// `peer` says that it does not know a channel, perhaps because it has forgotten it.
    pub(crate) fn remind(&mut self, peer: Address, id: ChannelId) -> Result<(), StoreError> {
        if self.channels.get(id).is_some() && !self.is_slow_to_read(peer) {
            self.show(peer, id, None)?;
        }
        Ok(())
    }
}
