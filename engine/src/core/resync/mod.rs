//! Notices that the store is older than what the node has signed, and asks the peers for the rest.
//! It owns the progress of that exchange. It marks channels as stale, takes back forgotten ones,
//! and revokes the old copy's tokens.
//!
//! A restore leaves a marker. An old copy that was simply put back leaves none, so every start
//! tells each peer how its channels stand. A peer's claim that they stand otherwise is believed
//! only if it bears this node's own signature.

mod answers;
mod from_guardians;
mod ids;
mod snapshots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, ChannelId, Message, Millis, Recovery, Scope, Standing};
use nitro_store::{Store, StoreError, Table};
use serde::{Deserialize, Serialize};

use self::snapshots::note_shown;
pub(crate) use self::{
    answers::remind,
    ids::{new_nonce, proposal_due_at},
    snapshots::ask_if_forgotten,
};
use crate::{core::env::Env, delivery::Verdict, go_nitro::Feature};

const MARKER: u64 = 0;
const LOSS: u64 = 1;

/// How long after a loss each peer that connects is asked for ledgers that we have forgotten.
const SURVEY_FOR: Millis = 30 * 24 * 3_600_000;
const MAX_SURVEYED: usize = 65_536;
/// The most channels in one check, which is then about 70 KiB.
const STANDINGS_PER_CHECK: usize = 512;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Marker {
    taken_at: Millis,
}

#[derive(Serialize, Deserialize)]
struct Loss {
    noticed_at: Millis,
}

/// What a run begins on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// As far as it knows, the store that the last run left.
    Resumed,
    /// A store from a backup or from guardians, which lacks the last of what was done.
    Restored,
}

/// Whether this is the first start since a restore that may lack states.
pub(crate) fn is_from_backup(store: &dyn Store) -> Result<bool, StoreError> {
    Ok(store.get(Table::Recovery, MARKER)?.is_some())
}

#[derive(Default)]
pub(crate) struct Resync {
    /// The channels that were under way at the start, until they are known to be stale.
    inherited: Vec<ChannelId>,
    has_lost_a_run: bool,
    /// When a loss of state was last noticed.
    noticed_at: Option<Millis>,
    ids: ids::Ids,
    surveyed: BTreeSet<Address>,
    /// The surveyed peers that have not answered.
    unanswered: BTreeSet<Address>,
    /// The channels whose question a peer has declined or has yet to answer, to be put again when
    /// it reconnects.
    open_questions: BTreeMap<Address, BTreeSet<ChannelId>>,
    /// Each peer's ledgers, ended or not, among the first `indexed_rows` of the directory.
    ledgers: BTreeMap<Address, Vec<ChannelId>>,
    indexed_rows: usize,
}

impl Resync {
    /// At the start of a run, marks every channel as stale if the store was restored from a backup.
    /// Otherwise it asks the peers to check the channels.
    pub(crate) fn begin(&mut self, env: &mut Env) -> Result<Start, StoreError> {
        self.restore_ids(env)?;
        let loss = env.storage.store.load::<Loss>(Table::Recovery, LOSS)?;
        self.noticed_at = loss.map(|loss| loss.noticed_at);
        self.inherited = env.channels.ids().collect();
        self.inherited.sort_unstable();
        if let Some(delivery) = env.transport.native() {
            delivery.retract(|message| {
                matches!(message, Message::Recovery(Recovery::Check { .. } | Recovery::Ask { .. }))
            });
        }
        let is_from_guardians = from_guardians::take_marker(env)?;
        if let Some(Marker { taken_at }) = env.storage.store.load(Table::Recovery, MARKER)? {
            let taken_at = crate::api::Timestamp(taken_at);
            tracing::warn!(%taken_at, "restored from a backup: its channels can only be closed");
            env.storage.batch.delete(Table::Recovery, MARKER);
            env.storage.log.start_afresh(env.ctx.now, &mut env.storage.batch);
            self.mark_store_stale(env, None);
            return Ok(Start::Restored);
        }
        if is_from_guardians {
            from_guardians::note_lost_payments(env, &self.inherited);
        }
        if Feature::Resync.is_available(&env.config) {
            self.send_checks(env);
        }
        Ok(if is_from_guardians { Start::Restored } else { Start::Resumed })
    }

    fn send_checks(&mut self, env: &mut Env) {
        let mut by_peer = BTreeMap::<Address, Vec<(bool, Standing)>>::new();
        for loaded in self.inherited.iter().filter_map(|id| env.channels.get(*id)) {
            let Some((peer, standing)) = loaded.channel().standing() else { continue };
            let is_payment = loaded.channel().as_payment().is_some();
            by_peer.entry(peer).or_default().push((is_payment, standing));
            env.ctx.recovery.unchecked.insert(standing.channel);
        }
        for (peer, mut standings) in by_peer {
            // The ledgers come first, so that the first check lists them all.
            standings.sort_by_key(|(is_payment, _)| *is_payment);
            for (index, chunk) in standings.chunks(STANDINGS_PER_CHECK).enumerate() {
                let standings = chunk.iter().map(|(_, standing)| *standing).collect();
                let scope = if index == 0 { Scope::Live } else { Scope::Listed };
                send(env, peer, Recovery::Check { standings, scope });
            }
        }
    }

    /// Every channel from before this run is stale, and so is whatever their ledgers fund.
    fn mark_store_stale(&mut self, env: &mut Env, proven: Option<ChannelId>) {
        let inherited = std::mem::take(&mut self.inherited);
        let mut stale: BTreeSet<ChannelId> = inherited.into_iter().chain(proven).collect();
        let ledgers = stale.iter().filter_map(|id| env.channels.as_ledger(*id));
        let funded: Vec<ChannelId> =
            ledgers.flat_map(|ledger| ledger.targets().chain(ledger.successor())).collect();
        stale.extend(funded);
        stale.into_iter().for_each(|id| mark_stale(env, id));
        self.note_loss(env);
    }

    /// Handles proof that the store has missed a whole run of this node. Each ledger's peer will
    /// show whether the ledger changed. Nothing can show which vouchers were counted, so payment
    /// channels that we pay, receive on or were opening are marked as stale.
    pub(crate) fn note_lost_run(&mut self, env: &mut Env, peer: Address) {
        if std::mem::replace(&mut self.has_lost_a_run, true) {
            return;
        }
        tracing::warn!(%peer, "this store is an old copy: a peer has met a later run of this node");
        for id in self.inherited.clone() {
            let payment = env.channels.as_payment(id);
            if payment.is_some_and(|p| p.is_payer() || p.is_payee() || !p.life().has_opened()) {
                mark_stale(env, id);
            }
        }
        self.note_loss(env);
    }

    fn note_loss(&mut self, env: &mut Env) {
        env.tokens.revoke_inherited();
        self.note_lost_ids(env);
        self.noticed_at = Some(env.ctx.now);
        env.storage.batch.put(Table::Recovery, LOSS, &Loss { noticed_at: env.ctx.now });
        let connected = env.transport.peers().into_iter().filter(|peer| peer.connected);
        let peers = connected.map(|peer| peer.address).chain(env.channels.neighbours());
        peers.collect::<Vec<_>>().into_iter().for_each(|peer| self.survey(env, peer));
    }

    /// Surveys a peer: asks it for any ledgers that were opened after the store was copied.
    fn survey(&mut self, env: &mut Env, peer: Address) {
        let Self { noticed_at, surveyed, .. } = self;
        let is_recent = noticed_at.is_some_and(|at| env.ctx.now.saturating_sub(at) < SURVEY_FOR);
        if is_recent && surveyed.len() < MAX_SURVEYED && surveyed.insert(peer) {
            self.unanswered.insert(peer);
            send(env, peer, Recovery::Check { standings: Vec::new(), scope: Scope::All });
        }
    }

    /// Retracts the survey of each peer that has left and cannot be reached, or the message would
    /// stay in the store for good. Such a peer is asked again when it connects.
    pub(crate) fn withdraw_surveys(&mut self, env: &mut Env) {
        let Some(delivery) = env.transport.native() else { return };
        let is_survey = |message: &Message| {
            matches!(message, Message::Recovery(Recovery::Check { scope: Scope::All, .. }))
        };
        self.unanswered.retain(|&peer| {
            let is_reachable = delivery.obstacle(peer).is_none();
            if !is_reachable {
                delivery.retract_to(peer, is_survey);
                self.surveyed.remove(&peer);
            }
            is_reachable
        });
    }

    pub(crate) fn peer_connected(&mut self, env: &mut Env, peer: Address) {
        self.survey(env, peer);
        // The peer may have caught up since it declined, or have lost its answer in a restore.
        for id in self.open_questions.remove(&peer).into_iter().flatten() {
            env.channels.update(id, |channel| channel.ask_again());
            if env.ctx.recovery.unchecked.contains(&id) {
                send(env, peer, Recovery::Ask { channel: id, round: None });
            }
        }
    }

    /// Takes the acknowledgement or refusal of one of our recovery messages.
    pub(crate) fn recovery_answered(
        &mut self,
        env: &mut Env,
        from: Address,
        sent: &Recovery,
        verdict: Verdict,
    ) {
        let is_refused = verdict != Verdict::Taken;
        match sent {
            Recovery::Check { scope: Scope::All, .. } => {
                self.unanswered.remove(&from);
            }
            // Only an acknowledgement says that the peer holds nothing newer. After any refusal we
            // ask about each channel, and sign nothing in it until that is answered.
            Recovery::Check { standings, .. } => {
                for &Standing { channel, .. } in standings {
                    if !is_refused {
                        note_checked(env, channel);
                    } else if env.ctx.recovery.unchecked.contains(&channel) {
                        send(env, from, Recovery::Ask { channel, round: None });
                    }
                }
            }
            &Recovery::Ask { channel, round } if is_refused => {
                if let Some((loaded, round)) = env.channels.get_mut(channel).zip(round) {
                    let is_unknown = verdict == Verdict::UnknownChannel;
                    loaded.record.channel.note_no_snapshot(from, round, is_unknown);
                    self.open_questions.entry(from).or_default().insert(channel);
                    env.channels.schedule(channel);
                }
                note_shown(env, from, channel);
            }
            Recovery::Ask { channel, round: None }
                if env.ctx.recovery.unchecked.contains(channel) =>
            {
                self.open_questions.entry(from).or_default().insert(*channel);
            }
            _ => {}
        }
    }
}

fn send(env: &mut Env, peer: Address, recovery: Recovery) {
    env.ctx.outbox.push((peer, Message::Recovery(recovery)));
}

fn mark_stale(env: &mut Env, id: ChannelId) {
    if let Some(loaded) = env.channels.get_mut(id) {
        loaded.record.channel.fall_behind(&env.ctx);
        env.ctx.recovery.unchecked.remove(&id);
        env.channels.touch(id);
        env.channels.schedule(id);
    }
}

fn note_checked(env: &mut Env, id: ChannelId) {
    if env.ctx.recovery.unchecked.remove(&id) {
        env.channels.schedule(id);
    }
}
