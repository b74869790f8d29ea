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
            0..6 => self.show_state(liar),
            6..13 => self.redeem(liar),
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
        let is_ledger = self.chance(if self.world.uses_first_app { 55 } else { 90 });
        let (channel, _) = self.victim(liar, Some(is_ledger))?;
        let states = self.world.channel(channel).states.iter().filter(|s| !s.part.is_final);
        let turns: Vec<_> = states.map(|state| state.part.turn).collect();
        let turn = if self.chance(40) { turns.into_iter().max() } else { self.pick(turns) }?;
        match self.chance(65) {
            true => self.world.challenge(liar, channel, turn).ok(),
            false => self.world.checkpoint(liar, channel, turn).ok(),
        }
    }

    /// Begins a window, claims in it, or settles at a total that may be false. Under the first app,
    /// redeems a voucher.
    fn redeem(&mut self, liar: NodeId) -> Option<()> {
        let (channel, _) = self.victim(liar, Some(false))?;
        let voucher = self.any_voucher(liar, channel);
        if self.world.channel(channel).has_window() {
            return self.use_window(liar, channel, voucher);
        }
        self.world.channel(channel).turn(1)?;
        let voucher = voucher?;
        if self.chance(70) {
            return self.world.redeem(liar, voucher).ok();
        }
        let (fixed, support) =
            (self.world.channel(channel).fixed.clone(), self.world.redemption(voucher));
        self.world.transact(liar, &Call::Checkpoint { fixed, support }).ok()
    }

    fn use_window(
        &mut self,
        liar: NodeId,
        channel: ChannelId,
        voucher: Option<Voucher>,
    ) -> Option<()> {
        let window = self.world.chain.window(channel);
        if !window.has_ended(self.world.chain.time()) && self.chance(90) {
            let voucher = voucher.filter(|_| window.has_begun() || self.chance(50));
            return self.world.claim(liar, channel, voucher).ok();
        }
        let total = if self.chance(80) { window.total } else { self.some_of(channel) };
        let (fixed, support) =
            (self.world.channel(channel).fixed.clone(), self.world.settlement(channel, total));
        match self.chance(50) {
            true => self.world.challenge_with(liar, channel, support).ok(),
            false => self.world.transact(liar, &Call::Checkpoint { fixed, support }).ok(),
        }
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
