//! Owns what the chain last showed of each guarded channel, and the calls that answer it. It reads
//! the wards' briefs, and takes the gas for each call from a ward's allowance.

use std::cmp::Reverse;

use nitro_protocols::{
    Prices,
    adjudicator::{Call, OnChain},
    brief::{Mark, Opening},
};

use super::wards::Wards;
use crate::{
    chain::{ChainCommand, ChainUpdate, LiveChannel},
    prelude::*,
};

/// The chain client reads this many channels in one request. A guardian has it read no more at an
/// idle poll, however many it guards: the logs show a dispute in any of the others.
pub(super) const PATROL: usize = 380;
/// A new channel joins the patrol after this many blocks, or its first reading. Any earlier, the
/// chain client would take an old status for a change, and search for its log.
const BLOCKS_TO_FIRST_READING: u64 = 3;

/// The most first readings that the chain client is asked for at a time. A ward that adds and
/// releases channels without pause must not lengthen that client's queue.
pub(super) const FIRST_READINGS: usize = 8 * PATROL;

struct Watched {
    asset: Address,
    has_window: bool,
    wards: Vec<Address>,
    reading: OnChain,
    is_unconfirmed: bool,
    /// The value of [`Watch::blocks`] from which it is patrolled.
    patrolled_from: u64,
    wanted: Option<Wanted>,
}

/// The call that the chain client was last asked for.
#[derive(Clone, Copy)]
struct Wanted {
    mark: Mark,
    deadline: u64,
    has_failed: bool,
}

impl Wanted {
    fn is_needed(&self, OnChain { status, window, .. }: &OnChain, time: u64) -> bool {
        let Mark { is_final, turn, total } = self.mark;
        let (deadline, is_newer) = match total.is_zero() {
            true => (status.finalizes_at, is_final || turn > status.turn),
            false => (window.ends_at, total > window.total),
        };
        is_newer && deadline == self.deadline && deadline > time
    }
}

/// A call that one ward's brief could make.
struct Candidate {
    node: Address,
    channel: ChannelId,
    mark: Mark,
    opening: Opening,
    /// The stake in wei. None for a token without a price.
    worth: Option<Amount>,
}

#[derive(Default)]
pub(super) struct Watch {
    channels: BTreeMap<ChannelId, Watched>,
    /// The channels with a running clock or an unconfirmed reading. They are read at every poll.
    active: BTreeSet<ChannelId>,
    /// New channels whose first reading has yet to be asked for, and those for which it has been.
    unread: BTreeMap<ChannelId, Address>,
    asked: BTreeSet<ChannelId>,
    patrol_from: ChannelId,
    /// How often the newest block has changed.
    blocks: u64,
    block_time: u64,
    prices: Prices,
    must_plan: bool,
    commands: Vec<ChainCommand>,
}

impl Watch {
    pub(super) fn new(prices: Prices) -> Self {
        Self { prices, ..Self::default() }
    }

    /// Notes that `node` has a new brief of a channel.
    pub(super) fn add(&mut self, node: Address, channel: ChannelId, asset: Address, mark: Mark) {
        let watched = self.channels.entry(channel).or_insert_with(|| {
            // A dispute may have begun before the brief came.
            self.unread.insert(channel, asset);
            Watched {
                asset,
                has_window: !mark.total.is_zero(),
                wards: Vec::new(),
                reading: OnChain::default(),
                is_unconfirmed: false,
                patrolled_from: self.blocks + BLOCKS_TO_FIRST_READING,
                wanted: None,
            }
        });
        if !watched.wards.contains(&node) {
            watched.wards.push(node);
        }
        self.must_plan |= self.active.contains(&channel);
    }

    pub(super) fn remove(&mut self, node: Address, channel: ChannelId) {
        let Some(watched) = self.channels.get_mut(&channel) else { return };
        watched.wards.retain(|ward| *ward != node);
        if watched.wards.is_empty() {
            self.commands.extend(watched.wanted.map(|_| ChainCommand::Drop { channel }));
            self.channels.remove(&channel);
            self.active.remove(&channel);
            self.unread.remove(&channel);
        }
    }

    pub(super) fn observe(&mut self, update: &ChainUpdate) {
        self.prices.gas = update.gas.or(self.prices.gas);
        if std::mem::replace(&mut self.block_time, update.times.latest) != self.block_time {
            self.blocks += 1;
            let next = self.in_turn().nth(self.patrol_room());
            self.patrol_from = next.unwrap_or(self.patrol_from);
        }
        for report in &update.reports {
            self.asked.remove(&report.channel);
            let Some(watched) = self.channels.get_mut(&report.channel) else { continue };
            (watched.reading, watched.patrolled_from) = (report.latest, 0);
            watched.is_unconfirmed = report.is_latest_only || report.latest != report.confirmed;
            self.active.insert(report.channel);
        }
        self.must_plan = true;
    }

    pub(super) fn note_failure(&mut self, channel: ChannelId) {
        if let Some(wanted) = self.channels.get_mut(&channel).and_then(|it| it.wanted.as_mut()) {
            (wanted.has_failed, self.must_plan) = (true, true);
        }
    }

    /// Works out the calls that are wanted now, and gives what the chain client must be told.
    pub(super) fn plan(
        &mut self,
        wards: &mut Wards,
        now: Millis,
        batch: &mut Batch,
    ) -> Vec<ChainCommand> {
        if std::mem::take(&mut self.must_plan) {
            self.drop_needless();
            // A ward's most valuable call goes first, and no other passes it while it waits for gas.
            // A token without a price cannot be weighed against the coin, and goes before it.
            let mut candidates = self.candidates(wards);
            candidates.sort_by_key(|it| {
                Reverse((it.worth.unwrap_or(Amount::MAX), it.opening.stake, it.mark))
            });
            let mut waiting = BTreeSet::new();
            for candidate in candidates {
                if !waiting.contains(&candidate.node) && !self.want(&candidate, wards, now, batch) {
                    waiting.insert(candidate.node);
                }
            }
        }
        while self.asked.len() < FIRST_READINGS
            && let Some((channel, asset)) = self.unread.pop_first()
        {
            self.asked.insert(channel);
            self.commands.push(ChainCommand::Read { channel, asset });
        }
        std::mem::take(&mut self.commands)
    }

    fn drop_needless(&mut self) {
        let time = self.block_time;
        self.active.retain(|&channel| {
            let Some(Watched { reading, wanted, is_unconfirmed, .. }) =
                self.channels.get_mut(&channel)
            else {
                return false;
            };
            if wanted.take_if(|wanted| !wanted.is_needed(reading, time)).is_some() {
                self.commands.push(ChainCommand::Drop { channel });
            }
            *is_unconfirmed || reading.status.finalizes_at.max(reading.window.ends_at) > time
        });
    }

    fn candidates(&self, wards: &Wards) -> Vec<Candidate> {
        let active = self.active.iter().filter_map(|id| Some((*id, self.channels.get(id)?)));
        let pairs = active.flat_map(|(id, it)| it.wards.iter().map(move |node| (*node, id, it)));
        let candidate = |(node, channel, watched): (Address, ChannelId, &Watched)| {
            let brief = wards.brief(node, channel)?;
            let opening = brief.opening(node, &watched.reading, self.block_time)?;
            // As at a node, an old state of a ledger is always answered, and a claim only if it pays.
            let is_dust = brief.voucher.is_some()
                && self.prices.is_dust(watched.asset, opening.stake, brief.gas());
            let worth = self.prices.in_wei(watched.asset, opening.stake);
            (!is_dust).then(|| Candidate { node, channel, mark: brief.mark(), opening, worth })
        };
        pairs.filter_map(candidate).collect()
    }

    /// Returns false if the call must wait for its ward's allowance.
    fn want(&mut self, it: &Candidate, wards: &mut Wards, now: Millis, batch: &mut Batch) -> bool {
        let Candidate { node, channel, mark, opening: Opening { deadline, .. }, worth } = *it;
        let Some((watched, brief)) =
            self.channels.get_mut(&channel).zip(wards.brief(node, channel))
        else {
            return true;
        };
        // A call on its way lands before a newer one is sent. Otherwise one ward of a channel could
        // keep another's defence out of every block, by replacing it.
        if watched.wanted.is_some_and(|wanted| !wanted.has_failed || wanted.mark >= mark) {
            return true;
        }
        let call = Box::new(brief.call());
        if !wards.pay_for(node, channel, now, batch) {
            return false;
        }
        tracing::info!(%node, %channel, call = call.name(), "defending a channel");
        watched.wanted = Some(Wanted { mark, deadline, has_failed: false });
        // The chain client spends no more on a claim than its worth.
        let is_unweighed = self.prices.claims_dust && matches!(*call, Call::Claim { .. });
        let (deadline, worth) = (Some(deadline), worth.filter(|_| !is_unweighed));
        self.commands.push(ChainCommand::Want { channel, call, deadline, worth });
        true
    }

    /// Whether the guardian's account could pay for `gas` at today's price.
    pub(super) fn can_pay(&self, gas: u64) -> bool {
        self.prices.gas.is_some_and(|it| it.balance >= it.cost(gas))
    }

    pub(super) fn len(&self) -> usize {
        self.channels.len()
    }

    pub(super) fn ids(&self) -> Vec<ChannelId> {
        self.channels.keys().copied().collect()
    }

    pub(super) fn interest(&self, ids: &[ChannelId]) -> Vec<(ChannelId, Address)> {
        ids.iter().filter_map(|id| Some((*id, self.channels.get(id)?.asset))).collect()
    }

    /// The active channels, and as many others, in turn, as fill one request. That finds a dispute
    /// whose log the provider has left out.
    pub(super) fn live(&self) -> Vec<LiveChannel> {
        let ids = self.active.iter().copied().chain(self.in_turn().take(self.patrol_room()));
        let live = |channel| {
            let Watched { asset, has_window, reading, is_unconfirmed, .. } =
                *self.channels.get(&channel)?;
            Some(LiveChannel {
                channel,
                asset,
                holdings: reading.holdings,
                status: reading.status,
                window: has_window.then_some(reading.window),
                is_unconfirmed,
                is_in_flight: self.active.contains(&channel),
                ..LiveChannel::default()
            })
        };
        ids.filter_map(live).collect()
    }

    /// Disputes never stop the patrol, however many there are.
    fn patrol_room(&self) -> usize {
        PATROL.saturating_sub(self.active.len()).max(PATROL / 2)
    }

    fn in_turn(&self) -> impl Iterator<Item = ChannelId> {
        let from = self.patrol_from;
        let all = self.channels.range(from..).chain(self.channels.range(..from));
        all.filter(|(id, it)| it.patrolled_from <= self.blocks && !self.active.contains(id))
            .map(|(id, _)| *id)
    }
}
