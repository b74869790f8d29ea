//! A store that is older than what the node has signed: noticing it, and asking the peers.
//!
//! A restore leaves a marker. An old copy that was simply put back leaves none, so every start
//! tells each peer how its channels stand, and believes only this node's own signature that they
//! stand otherwise.

mod answers;
mod exhibits;
mod ids;

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, ChannelId, Message, Recovery, Scope, Standing};
use nitro_store::{StoreError, Table};
use serde::{Deserialize, Serialize};

use super::Core;
use crate::{
    Millis,
    api::{Error, ErrorKind},
    delivery::Verdict,
};

const MARKER: u64 = 0;
const LOSS: u64 = 1;

/// How long after a loss each peer that connects is asked for ledgers that we have forgotten.
const SURVEY_FOR: Millis = 30 * 24 * 3_600_000;
const MAX_SURVEYED: usize = 65_536;
/// About 70 KiB.
const STANDINGS_PER_CHECK: usize = 512;

/// Refusals that their reader acts on. A peer that cannot read a question gives another.
pub(super) const UNKNOWN: &str = "the channel is unknown";
const BEHIND: &str = "the sender's records are behind";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marker {
    taken_at: Millis,
}

#[derive(Serialize, Deserialize)]
struct Loss {
    noticed_at: Millis,
}

#[derive(Default)]
pub(super) struct Recovering {
    /// The channels that were under way at the start, until they are known to be stale.
    suspects: Vec<ChannelId>,
    has_lost_a_run: bool,
    /// When a loss of state was last noticed.
    noticed_at: Option<Millis>,
    ids: ids::Ids,
    surveyed: BTreeSet<Address>,
    /// Those of them that have not answered.
    unanswered: BTreeSet<Address>,
    /// The channels whose question a peer has declined, to be put again when it reconnects.
    declined: BTreeMap<Address, BTreeSet<ChannelId>>,
    /// Each peer's ledgers, ended or not, among the first so many channels of the directory.
    ledgers: (BTreeMap<Address, Vec<ChannelId>>, usize),
}

impl Core {
    /// Takes the marker of a restore, or has the peers check what the store holds.
    pub(super) fn begin_recovery(&mut self) -> Result<(), StoreError> {
        self.restore_ids()?;
        let loss = self.store.load::<Loss>(Table::Recovery, LOSS)?;
        self.recovering.noticed_at = loss.map(|loss| loss.noticed_at);
        self.recovering.suspects = self.live.ids().collect();
        self.recovering.suspects.sort_unstable();
        self.delivery.retract(|message| {
            matches!(message, Message::Recovery(Recovery::Check { .. } | Recovery::Ask { .. }))
        });
        if let Some(Marker { taken_at }) = self.store.load(Table::Recovery, MARKER)? {
            let taken_at = crate::api::Timestamp(taken_at);
            tracing::warn!(%taken_at, "restored from a backup: its channels can only be closed");
            self.batch.delete(Table::Recovery, MARKER);
            self.log.start_afresh(self.ctx.now, &mut self.batch);
            self.distrust_store(None);
        } else if self.config.network.dialect().is_native() {
            self.send_checks();
        }
        Ok(())
    }

    fn send_checks(&mut self) {
        let mut by_peer = BTreeMap::<Address, Vec<(bool, Standing)>>::new();
        for slot in self.recovering.suspects.iter().filter_map(|id| self.live.get(*id)) {
            let Some((peer, standing)) = slot.channel().standing() else { continue };
            let is_payment = slot.channel().as_payment().is_some();
            by_peer.entry(peer).or_default().push((is_payment, standing));
            self.ctx.doubts.unchecked.insert(standing.channel);
        }
        for (peer, mut standings) in by_peer {
            // The ledgers come first, so that the first check lists them all.
            standings.sort_by_key(|(is_payment, _)| *is_payment);
            for (index, chunk) in standings.chunks(STANDINGS_PER_CHECK).enumerate() {
                let standings = chunk.iter().map(|(_, standing)| *standing).collect();
                let scope = if index == 0 { Scope::Live } else { Scope::Listed };
                self.tell(peer, Recovery::Check { standings, scope });
            }
        }
    }

    fn tell(&mut self, peer: Address, recovery: Recovery) {
        self.ctx.outbox.push((peer, Message::Recovery(recovery)));
    }

    /// Every channel from before this run is stale, and so is whatever their ledgers fund.
    fn distrust_store(&mut self, proven: Option<ChannelId>) {
        let suspects = std::mem::take(&mut self.recovering.suspects);
        let mut stale: BTreeSet<ChannelId> = suspects.into_iter().chain(proven).collect();
        let ledgers = stale.iter().filter_map(|id| self.live.get(*id)?.channel().as_ledger());
        let funded: Vec<ChannelId> =
            ledgers.flat_map(|ledger| ledger.targets().chain(ledger.successor())).collect();
        stale.extend(funded);
        stale.into_iter().for_each(|id| self.distrust(id));
        self.note_loss();
    }

    fn distrust(&mut self, id: ChannelId) {
        if let Some(slot) = self.live.get_mut(id) {
            slot.record.channel.fall_behind(&self.ctx);
            self.ctx.doubts.unchecked.remove(&id);
            self.touched.insert(id);
            self.schedule(id);
        }
    }

    /// A peer holds a contact from a run that this store knows nothing of. A ledger's peer says
    /// whether that run changed it, but no signature of ours shows what a payee has counted.
    pub(super) fn note_lost_run(&mut self, peer: Address) {
        if std::mem::replace(&mut self.recovering.has_lost_a_run, true) {
            return;
        }
        tracing::warn!(%peer, "this store is an old copy: a peer has met a later run of this node");
        for id in self.recovering.suspects.clone() {
            let payment = self.live.get(id).and_then(|slot| slot.channel().as_payment());
            if payment.is_some_and(|p| p.is_payer() || p.is_payee() || !p.life().has_opened()) {
                self.distrust(id);
            }
        }
        self.note_loss();
    }

    fn note_loss(&mut self) {
        self.tokens.revoke_inherited();
        self.note_lost_ids();
        self.recovering.noticed_at = Some(self.ctx.now);
        self.batch.put(Table::Recovery, LOSS, &Loss { noticed_at: self.ctx.now });
        let connected = self.delivery.peers().into_iter().filter(|peer| peer.connected);
        let peers = connected.map(|peer| peer.address).chain(self.live.neighbours());
        peers.collect::<Vec<_>>().into_iter().for_each(|peer| self.survey(peer));
    }

    /// Asks for the ledgers that were opened after the store was copied.
    fn survey(&mut self, peer: Address) {
        let Recovering { noticed_at, surveyed, .. } = &mut self.recovering;
        let is_recent = noticed_at.is_some_and(|at| self.ctx.now.saturating_sub(at) < SURVEY_FOR);
        if is_recent && surveyed.len() < MAX_SURVEYED && surveyed.insert(peer) {
            self.recovering.unanswered.insert(peer);
            self.tell(peer, Recovery::Check { standings: Vec::new(), scope: Scope::All });
        }
    }

    /// Takes the question back from each peer that has left with no way to reach it, or it would
    /// stay in the store for good. Such a peer is asked again when it connects.
    pub(super) fn withdraw_surveys(&mut self) {
        let (Recovering { surveyed, unanswered, .. }, delivery) =
            (&mut self.recovering, &mut self.delivery);
        let is_survey = |message: &Message| {
            matches!(message, Message::Recovery(Recovery::Check { scope: Scope::All, .. }))
        };
        unanswered.retain(|&peer| {
            let is_reachable = delivery.obstacle(peer).is_none();
            if !is_reachable {
                delivery.retract_to(peer, is_survey);
                surveyed.remove(&peer);
            }
            is_reachable
        });
    }

    pub(super) fn meet(&mut self, peer: Address) {
        self.survey(peer);
        // It may have been upgraded, or have caught up itself.
        for id in self.recovering.declined.remove(&peer).into_iter().flatten() {
            self.live.get_mut(id).into_iter().for_each(|slot| slot.record.channel.ask_again());
            self.schedule(id);
        }
    }

    /// `from` has given its verdict on one of our questions.
    pub(super) fn recovery_answered(&mut self, from: Address, sent: &Recovery, verdict: Verdict) {
        let refusal = if let Verdict::Refused(reason) = verdict { Some(reason) } else { None };
        match (sent, refusal.as_deref()) {
            (Recovery::Check { scope: Scope::All, .. }, _) => {
                self.recovering.unanswered.remove(&from);
            }
            (Recovery::Check { standings, .. }, refusal) => {
                for &Standing { channel, .. } in standings {
                    if refusal != Some(BEHIND) {
                        self.note_checked(channel);
                    } else if self.ctx.doubts.unchecked.contains(&channel) {
                        self.tell(from, Recovery::Ask { channel, round: None });
                    }
                }
            }
            (&Recovery::Ask { channel, round }, Some(reason)) => {
                if let Some((slot, round)) = self.live.get_mut(channel).zip(round) {
                    slot.record.channel.note_silence(from, round, reason == UNKNOWN);
                    self.recovering.declined.entry(from).or_default().insert(channel);
                    self.schedule(channel);
                }
                self.note_shown(from, channel);
            }
            _ => {}
        }
    }

    fn note_checked(&mut self, id: ChannelId) {
        if self.ctx.doubts.unchecked.remove(&id) {
            self.schedule(id);
        }
    }

    /// Refuses what a stale channel cannot do.
    pub(super) fn check_fresh(&self, id: ChannelId) -> Result<(), Error> {
        let Some(slot) = self.live.get(id).filter(|slot| slot.channel().life().is_stale()) else {
            return Ok(());
        };
        let message = format!(
            "channel {id} was restored from a backup or an old copy of the store, and can only \
             be closed: open a new one"
        );
        Err(Error::new(ErrorKind::WrongStatus, message).with("status", slot.status()))
    }
}
