//! Notices that the store is older than what the node has signed, and asks the peers for the rest.
//! It owns the progress of that exchange. It marks channels as stale, takes back forgotten ones,
//! and revokes the old copy's tokens.
//!
//! A restore leaves a marker. An old copy that was simply put back leaves none, so every start
//! tells each peer how its channels stand. A peer's claim that they stand otherwise is believed
//! only if it bears this node's own signature.

mod answers;
mod ids;
mod snapshots;

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, ChannelId, Context, Message, Recovery, Scope, Standing};
use nitro_store::{StoreError, Table};
use serde::{Deserialize, Serialize};

pub(crate) use self::ids::{new_nonce, proposal_due_at};
use crate::{
    Config, Millis,
    core::{
        access::Tokens, channels::Channels, parking::Parking, policy::Policy, refusals::Refusals,
        storage::Storage, transport::Transport,
    },
    delivery::Verdict,
};

const MARKER: u64 = 0;
const LOSS: u64 = 1;

/// How long after a loss each peer that connects is asked for ledgers that we have forgotten.
const SURVEY_FOR: Millis = 30 * 24 * 3_600_000;
const MAX_SURVEYED: usize = 65_536;
/// About 70 KiB.
const STANDINGS_PER_CHECK: usize = 512;

/// The peer acts on the text of these two refusals, so it must not change.
pub(crate) const UNKNOWN: &str = "the channel is unknown";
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
pub(crate) struct Resync {
    /// The channels that were under way at the start, until they are known to be stale.
    suspects: Vec<ChannelId>,
    has_lost_a_run: bool,
    /// When a loss of state was last noticed.
    noticed_at: Option<Millis>,
    ids: ids::Ids,
    surveyed: BTreeSet<Address>,
    /// The surveyed peers that have not answered.
    unanswered: BTreeSet<Address>,
    /// The channels whose question a peer has declined, to be put again when it reconnects.
    declined: BTreeMap<Address, BTreeSet<ChannelId>>,
    /// Each peer's ledgers, ended or not, among the first so many channels of the directory.
    ledgers: (BTreeMap<Address, Vec<ChannelId>>, usize),
}

/// What resynchronisation can reach.
pub(crate) struct Resyncer<'a> {
    pub(crate) config: &'a Config,
    pub(crate) ctx: &'a mut Context,
    pub(crate) storage: &'a mut Storage,
    pub(crate) transport: &'a mut Transport,
    pub(crate) channels: &'a mut Channels,
    pub(crate) policy: &'a Policy,
    pub(crate) tokens: &'a mut Tokens,
    pub(crate) parking: &'a Parking,
    pub(crate) refusals: &'a mut Refusals,
    pub(crate) resync: &'a mut Resync,
}

impl Resyncer<'_> {
    /// Takes the marker of a restore, or has the peers check what the store holds.
    pub(crate) fn begin(&mut self) -> Result<(), StoreError> {
        self.restore_ids()?;
        let loss = self.storage.store.load::<Loss>(Table::Recovery, LOSS)?;
        self.resync.noticed_at = loss.map(|loss| loss.noticed_at);
        self.resync.suspects = self.channels.ids().collect();
        self.resync.suspects.sort_unstable();
        self.transport.retract(|message| {
            matches!(message, Message::Recovery(Recovery::Check { .. } | Recovery::Ask { .. }))
        });
        if let Some(Marker { taken_at }) = self.storage.store.load(Table::Recovery, MARKER)? {
            let taken_at = crate::api::Timestamp(taken_at);
            tracing::warn!(%taken_at, "restored from a backup: its channels can only be closed");
            self.storage.batch.delete(Table::Recovery, MARKER);
            self.storage.log.start_afresh(self.ctx.now, &mut self.storage.batch);
            self.distrust_store(None);
        } else if self.transport.is_native() {
            self.send_checks();
        }
        Ok(())
    }

    fn send_checks(&mut self) {
        let mut by_peer = BTreeMap::<Address, Vec<(bool, Standing)>>::new();
        for loaded in self.resync.suspects.iter().filter_map(|id| self.channels.get(*id)) {
            let Some((peer, standing)) = loaded.channel().standing() else { continue };
            let is_payment = loaded.channel().as_payment().is_some();
            by_peer.entry(peer).or_default().push((is_payment, standing));
            self.ctx.recovery.unchecked.insert(standing.channel);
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
        let suspects = std::mem::take(&mut self.resync.suspects);
        let mut stale: BTreeSet<ChannelId> = suspects.into_iter().chain(proven).collect();
        let ledgers = stale.iter().filter_map(|id| self.channels.as_ledger(*id));
        let funded: Vec<ChannelId> =
            ledgers.flat_map(|ledger| ledger.targets().chain(ledger.successor())).collect();
        stale.extend(funded);
        stale.into_iter().for_each(|id| self.distrust(id));
        self.note_loss();
    }

    fn distrust(&mut self, id: ChannelId) {
        if let Some(loaded) = self.channels.get_mut(id) {
            loaded.record.channel.fall_behind(self.ctx);
            self.ctx.recovery.unchecked.remove(&id);
            self.channels.touch(id);
            self.channels.schedule(id);
        }
    }

    /// A peer holds a contact from a run that this store knows nothing of. A ledger's peer says
    /// whether that run changed it, but no signature of ours shows what a payee has counted.
    pub(crate) fn note_lost_run(&mut self, peer: Address) {
        if std::mem::replace(&mut self.resync.has_lost_a_run, true) {
            return;
        }
        tracing::warn!(%peer, "this store is an old copy: a peer has met a later run of this node");
        for id in self.resync.suspects.clone() {
            let payment = self.channels.as_payment(id);
            if payment.is_some_and(|p| p.is_payer() || p.is_payee() || !p.life().has_opened()) {
                self.distrust(id);
            }
        }
        self.note_loss();
    }

    fn note_loss(&mut self) {
        self.tokens.revoke_inherited();
        self.note_lost_ids();
        self.resync.noticed_at = Some(self.ctx.now);
        self.storage.batch.put(Table::Recovery, LOSS, &Loss { noticed_at: self.ctx.now });
        let connected = self.transport.peers().into_iter().filter(|peer| peer.connected);
        let peers = connected.map(|peer| peer.address).chain(self.channels.neighbours());
        peers.collect::<Vec<_>>().into_iter().for_each(|peer| self.survey(peer));
    }

    /// Asks for the ledgers that were opened after the store was copied.
    fn survey(&mut self, peer: Address) {
        let Resync { noticed_at, surveyed, .. } = &mut *self.resync;
        let is_recent = noticed_at.is_some_and(|at| self.ctx.now.saturating_sub(at) < SURVEY_FOR);
        if is_recent && surveyed.len() < MAX_SURVEYED && surveyed.insert(peer) {
            self.resync.unanswered.insert(peer);
            self.tell(peer, Recovery::Check { standings: Vec::new(), scope: Scope::All });
        }
    }

    /// Takes the question back from each peer that has left with no way to reach it, or it would
    /// stay in the store for good. Such a peer is asked again when it connects.
    pub(crate) fn withdraw_surveys(&mut self) {
        let Resync { surveyed, unanswered, .. } = &mut *self.resync;
        let is_survey = |message: &Message| {
            matches!(message, Message::Recovery(Recovery::Check { scope: Scope::All, .. }))
        };
        unanswered.retain(|&peer| {
            let is_reachable = self.transport.obstacle(peer).is_none();
            if !is_reachable {
                self.transport.retract_to(peer, is_survey);
                surveyed.remove(&peer);
            }
            is_reachable
        });
    }

    pub(crate) fn meet(&mut self, peer: Address) {
        self.survey(peer);
        // Repeat the questions that the peer declined: it may have caught up since.
        for id in self.resync.declined.remove(&peer).into_iter().flatten() {
            self.channels
                .get_mut(id)
                .into_iter()
                .for_each(|loaded| loaded.record.channel.ask_again());
            self.channels.schedule(id);
        }
    }

    /// `from` has given its verdict on one of our questions.
    pub(crate) fn recovery_answered(&mut self, from: Address, sent: &Recovery, verdict: Verdict) {
        let refusal = if let Verdict::Refused(reason) = verdict { Some(reason) } else { None };
        match (sent, refusal.as_deref()) {
            (Recovery::Check { scope: Scope::All, .. }, _) => {
                self.resync.unanswered.remove(&from);
            }
            (Recovery::Check { standings, .. }, refusal) => {
                for &Standing { channel, .. } in standings {
                    if refusal != Some(BEHIND) {
                        self.note_checked(channel);
                    } else if self.ctx.recovery.unchecked.contains(&channel) {
                        self.tell(from, Recovery::Ask { channel, round: None });
                    }
                }
            }
            (&Recovery::Ask { channel, round }, Some(reason)) => {
                if let Some((loaded, round)) = self.channels.get_mut(channel).zip(round) {
                    loaded.record.channel.note_no_snapshot(from, round, reason == UNKNOWN);
                    self.resync.declined.entry(from).or_default().insert(channel);
                    self.channels.schedule(channel);
                }
                self.note_shown(from, channel);
            }
            _ => {}
        }
    }

    fn note_checked(&mut self, id: ChannelId) {
        if self.ctx.recovery.unchecked.remove(&id) {
            self.channels.schedule(id);
        }
    }
}
