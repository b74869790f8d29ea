//! What an honest node may ask of the adjudicator.

use nitro_engine::chain::ChainCommand;
use nitro_protocols::{
    Amount, ChannelId,
    adjudicator::{Call, SignedPart},
};

use super::{Judge, rule};
use crate::NodeId;

impl Judge {
    /// `node` has released these commands after one commit.
    pub(crate) fn commanded(&mut self, node: NodeId, commands: &[ChainCommand]) {
        let wanted = commands.iter().filter_map(|command| match command {
            ChainCommand::Want { channel, .. } => Some(*channel),
            _ => None,
        });
        self.nodes[node].just_wanted = wanted.collect();
        for command in commands {
            match command {
                ChainCommand::Read { .. } | ChainCommand::Recall { .. } => {}
                ChainCommand::Drop { channel } => drop(self.nodes[node].depositing.remove(channel)),
                ChainCommand::Want { channel, call, .. } => {
                    self.nodes[node].depositing.remove(channel);
                    self.called(node, call);
                    self.check_worth(node, call);
                }
            }
        }
        let dossier = &self.nodes[node];
        for &ledger in &dossier.depositing {
            let is_safe =
                dossier.lies || dossier.read_at.is_none() || !dossier.sees_challenge(ledger);
            rule!(is_safe, node, ledger, "rule 3: wants to deposit into a challenged ledger");
        }
    }

    pub(crate) fn called(&mut self, node: NodeId, call: &Call) {
        match call {
            Call::Deposit { channel, expected_held, amount, .. } if !self.nodes[node].lies => {
                self.check_deposit(node, *channel, *expected_held, *amount);
                self.nodes[node].depositing.insert(*channel);
            }
            Call::Challenge { fixed, support, .. } | Call::Checkpoint { fixed, support } => {
                let id = fixed.id();
                for part in support.proof.iter().chain([&support.candidate]) {
                    self.submitted(node, id, part);
                }
            }
            Call::Conclude { fixed, candidate }
            | Call::ConcludeAndTransferAll { fixed, candidate } => {
                self.submitted(node, fixed.id(), candidate);
            }
            Call::Claim { fixed, opening, voucher, .. } => {
                self.submitted(node, fixed.id(), opening);
                voucher.iter().for_each(|voucher| _ = self.book.read_voucher(node, voucher));
            }
            _ => {}
        }
    }

    fn submitted(&mut self, node: NodeId, id: ChannelId, part: &SignedPart) {
        let entry = self.book.read_call(node, id, part);
        self.signed(node, id, &entry);
    }

    fn check_deposit(&self, node: NodeId, id: ChannelId, expected_held: Amount, amount: Amount) {
        let (ledger, dossier) = (&self.book.channels[&id], &self.nodes[node]);
        rule!(!dossier.distrusts(id), node, id, "a deposit into a restored ledger");
        if let Some(newest) = ledger.newest_at(node).filter(|newest| newest.part.turn > 1) {
            let own = newest.top_up().filter(|last| last.destination == dossier.address.to_word());
            let is_last = own.is_some_and(|own| amount <= own.amount)
                && expected_held.checked_add(amount) == Some(newest.total());
            return rule!(is_last, node, id, "rule 3: a top-up of {amount} that no state holds");
        }
        rule!(ledger.predecessor.is_none(), node, id, "rule 3: a deposit into a successor");
        let opening = ledger.whole_at(node).find(|state| state.part.turn == 0);
        rule!(opening.is_some(), node, id, "rule 3: a deposit without the whole of turn 0");
        let (opening, index) = (opening.unwrap(), ledger.fixed.index_of(dossier.address).unwrap());
        let earlier = Amount::saturating_sum((0..index).map(|before| opening.amount(before)));
        let is_its_turn = expected_held >= earlier && dossier.sight(id).most_held >= earlier;
        rule!(is_its_turn, node, id, "rule 3: a deposit before the earlier share is confirmed");
        let is_its_share =
            expected_held.saturating_add(amount) <= earlier.saturating_add(opening.amount(index));
        rule!(is_its_share, node, id, "rule 3: a deposit of {amount}, beyond its share");
    }
}
