//! What a liar does on chain.

use nitro_protocols::{
    ChannelId, Voucher,
    adjudicator::{Call, Recorded},
};

use super::Simulation;
use crate::NodeId;

impl Simulation {
    /// Mostly the liars' cores are then kept from undoing the cheat, so the victim must do it.
    pub(super) fn cheat(&mut self, liar: NodeId) -> Option<()> {
        match self.below(20) {
            0..8 => self.show_state(liar),
            8..13 => self.redeem(liar),
            13..16 => self.conclude(liar),
            16..18 => self.reclaim(liar),
            _ => self.transfer(liar),
        }?;
        if self.chance(80) {
            let liars: Vec<_> = self.world.liars().collect();
            liars.into_iter().for_each(|liar| self.world.nodes[liar].transacts = false);
        }
        match self.below(10) {
            0..2 => self.world.vanish(liar),
            2..4 => self.reorganise(),
            _ => {}
        }
        Some(())
    }

    /// A stale turn, or the newest, which the liars may have completed in private.
    fn show_state(&mut self, liar: NodeId) -> Option<()> {
        let is_ledger = self.chance(55);
        let (channel, _) = self.victim(liar, Some(is_ledger))?;
        let states = self.world.channel(channel).states.iter().filter(|s| !s.part.is_final);
        let turns: Vec<_> = states.map(|state| state.part.turn).collect();
        let turn = if self.chance(40) { turns.into_iter().max() } else { self.pick(turns) }?;
        match self.chance(65) {
            true => self.world.challenge(liar, channel, turn).ok(),
            false => self.world.checkpoint(liar, channel, turn).ok(),
        }
    }

    /// A voucher that the payee was given, or one that a colluding payer makes up.
    fn redeem(&mut self, liar: NodeId) -> Option<()> {
        let (channel, _) = self.victim(liar, Some(false))?;
        let payer = self.world.judge.node_of(self.world.channel(channel).fixed.participants[0])?;
        self.world.channel(channel).turn(1)?;
        let voucher = match self.world.judge.nodes[payer].lies {
            true => Voucher::sign(channel, self.some_of(channel), &self.world.nodes[payer].signer),
            false => {
                self.pick(self.world.channel(channel).vouchers_at(liar).collect::<Vec<_>>())?
            }
        };
        if self.chance(70) {
            return self.world.redeem(liar, voucher).ok();
        }
        let (fixed, support) =
            (self.world.channel(channel).fixed.clone(), self.world.redemption(voucher));
        self.world.transact(liar, &Call::Checkpoint { fixed, support }).ok()
    }

    fn conclude(&mut self, liar: NodeId) -> Option<()> {
        let (channel, _) = self.victim(liar, None)?;
        let finals = self.world.channel(channel).states.iter().filter(|state| state.part.is_final);
        let state = self.pick(finals.map(|state| state.part.clone()).collect::<Vec<_>>())?;
        self.world.conclude(liar, channel, state).ok()
    }

    fn reclaim(&mut self, liar: NodeId) -> Option<()> {
        let (channel, _) = self.victim(liar, Some(true))?;
        let source = self.recorded(channel)?;
        let (index, guarantee) =
            self.pick(source.outcome.allocations().iter().enumerate().rev().skip(2))?;
        let target = self.recorded(ChannelId(guarantee.destination.0))?;
        self.world
            .transact(liar, &Call::Reclaim { channel, source, index: index as u64, target })
            .ok()
    }

    /// Moves anyone's allocation, or all, out of a finalised channel, if the adjudicator lets it.
    fn transfer(&mut self, liar: NodeId) -> Option<()> {
        let (channel, _) = self.victim(liar, None)?;
        let from = self.recorded(channel)?;
        let call = match self.pick([vec![], vec![0], vec![1], vec![0, 1]])? {
            all if all.is_empty() => Call::TransferAll { channel, from },
            indices => Call::Transfer { channel, from, indices },
        };
        self.world.transact(liar, &call).ok()
    }

    /// What a channel's status commits to, as anyone can work out from the chain.
    fn recorded(&self, channel: ChannelId) -> Option<Recorded> {
        let last = self.world.chain.transactions().rfind(|sent| sent.channel == channel)?;
        let status = self.world.chain.status(channel);
        let shown = || Some(self.world.judge.book.channels.get(&channel)?.recorded(&status)?.1);
        last.remainder.clone().or_else(shown)
    }
}
