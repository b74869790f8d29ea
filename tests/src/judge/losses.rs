//! A node that has lost state. It is still held to all that it ever signed.

use std::collections::{BTreeMap, BTreeSet};

use nitro_engine::api::{ObjectiveId, ObjectiveStatus, Reply};
use nitro_protocols::{Amount, ChannelId};

use super::{Dossier, Judge, Reported, book::Shown, cash_outs::Close};
use crate::NodeId;

/// What a node had reported when its store was copied.
pub(crate) struct Memory {
    channels: BTreeMap<ChannelId, Reported>,
    objectives: BTreeMap<ObjectiveId, ObjectiveStatus>,
    answers: BTreeMap<String, Option<Reply>>,
    seq: u64,
    shown: Shown,
    closes: BTreeMap<ChannelId, Close>,
    unwound: BTreeSet<ChannelId>,
    removed_at: BTreeMap<ChannelId, Amount>,
}

impl Judge {
    pub(crate) fn memory(&self, node: NodeId) -> Memory {
        let dossier = &self.nodes[node];
        Memory {
            channels: dossier.channels.clone(),
            objectives: dossier.objectives.clone(),
            answers: dossier.answers.clone(),
            seq: dossier.seq,
            shown: self.book.shown_to(node),
            closes: dossier.closes.clone(),
            unwound: dossier.unwound.clone(),
            removed_at: dossier.removed_at.clone(),
        }
    }

    /// The node has been restored from its guardians. What it signed since has reached nobody, and
    /// no longer counts. It is excused only where it may have lost payments.
    pub(crate) fn roll_back(&mut self, node: NodeId, memory: &Memory) {
        let excused = self.nodes[node].stale.clone();
        self.forget(node, memory);
        self.book.unshow(node, &memory.shown);
        let dossier = &mut self.nodes[node];
        let is_end = |id: &ChannelId| {
            let channel = self.book.channels.get(id).filter(|channel| !channel.is_ledger);
            let parties = channel.map(|it| &it.fixed.participants[..]).unwrap_or_default();
            [parties.first(), parties.last()].contains(&Some(&dossier.address))
        };
        dossier.stale.retain(|id| excused.contains(id) || is_end(id));
        dossier.answers.retain(|_, answer| answer.is_some());
        dossier.closes.clone_from(&memory.closes);
        dossier.unwound.clone_from(&memory.unwound);
        dossier.removed_at.clone_from(&memory.removed_at);
    }

    pub(crate) fn forget(&mut self, node: NodeId, memory: &Memory) {
        let addresses: Vec<_> = self.nodes.iter().map(|dossier| dossier.address).collect();
        let dossier = &mut self.nodes[node];
        dossier.is_restored = true;
        // A proposal whose answer was lost is made again, and is then as good as new.
        let is_new = |id: &ChannelId| {
            let channel = self.book.channels.get(id).filter(|channel| channel.is_ledger);
            let leader = channel
                .and_then(|it| addresses.iter().position(|a| *a == it.fixed.participants[0]));
            let is_unanswered =
                channel.zip(leader).is_some_and(|(it, at)| it.newest_at(at).is_none());
            is_unanswered && leader != Some(node) && !memory.channels.contains_key(id)
        };
        dossier.stale.extend(dossier.channels.keys().filter(|id| !is_new(id)));
        let latest = std::mem::replace(&mut dossier.channels, memory.channels.clone());
        for (id, reported) in &mut dossier.channels {
            // A payment that never reached the payee is lost with the payer's store.
            let payer = self.book.channels.get(id).map(|channel| channel.fixed.participants[0]);
            if payer != Some(dossier.address) {
                reported.acknowledged = latest.get(id).unwrap_or(reported).acknowledged;
            }
        }
        dossier.objectives = memory.objectives.clone();
        dossier.answers = memory.answers.clone();
        dossier.seq = memory.seq;
    }
}

impl Dossier {
    /// Whether it must know that its record of this channel may be old.
    pub(super) fn distrusts(&self, channel: ChannelId) -> bool {
        self.knows_of_loss && self.stale.contains(&channel)
    }
}
