//! Keeps a channel id from being used twice, even by a node that has lost its record of it.
//!
//! A signature never expires, so a peer that kept the final state of a forgotten channel could
//! propose the same id again, let this node fund it, and conclude. To prevent that, the nonce holds
//! the time of the proposal, and a node signs no channel before that time has come on its own
//! clock. So every id that it may have forgotten is dated before the loss, and it refuses those.

use nitro_protocols::{Address, Context, FixedPart, Message, Millis};
use nitro_store::{StoreError, Table};
use rand::Rng;

use super::Resync;
use crate::{api::Timestamp, config::Config, core::env::Env, go_nitro::Feature};

/// The key in [`Table::Recovery`] of [`Ids::complete_since`].
const COMPLETE_SINCE: u64 = 2;
const SECOND: Millis = 1000;
/// How long a proposal that is dated ahead of our clock is kept waiting, rather than refused.
const LONGEST_WAIT: Millis = 60 * SECOND;
/// Nothing marks an old copy of the store until a peer exposes it, so no old proposal is accepted
/// in any case. By default, its proposer has given it up after one hour.
const OLDEST_PROPOSAL: Millis = 2 * 3600 * SECOND;

/// A neighbour's clock is believed only this far from ours. It covers any wrong time zone.
const MOST_SKEW: Millis = 24 * 3600 * SECOND;

#[derive(Default)]
pub(super) struct Ids {
    started_at: Millis,
    /// The store holds every id that this node has signed since this time.
    complete_since: Millis,
}

fn proposed(message: &Message) -> Option<&FixedPart> {
    match message {
        Message::Propose { fixed, .. } | Message::Succeed { fixed, .. } => Some(fixed),
        _ => None,
    }
}

impl Resync {
    /// A new store may belong to a key that has been used before.
    pub(super) fn restore_ids(&mut self, env: &mut Env) -> Result<(), StoreError> {
        self.ids.started_at = env.ctx.now;
        match env.storage.store.load::<Millis>(Table::Recovery, COMPLETE_SINCE)? {
            // The clock may have been far ahead when it was stored.
            Some(since) => self.ids.complete_since = since.min(env.ctx.now),
            None => self.note_lost_ids(env),
        }
        Ok(())
    }

    /// The store may lack ids that this node signed before this run.
    pub(super) fn note_lost_ids(&mut self, env: &mut Env) {
        let ids = &mut self.ids;
        ids.complete_since = ids.started_at;
        env.storage.batch.put(Table::Recovery, COMPLETE_SINCE, &ids.complete_since);
    }
}

/// A nonce for a channel that we propose to `neighbour`. It is dated by the neighbour's clock
/// if we know that, so that a wallet with a wrong clock can still open channels.
pub(crate) fn new_nonce(env: &mut Env, neighbour: Address) -> u64 {
    let now = env.ctx.now;
    let theirs = env.transport.native().and_then(|it| it.clock_of(neighbour, now));
    let date = theirs.filter(|theirs| theirs.abs_diff(now) <= MOST_SKEW).unwrap_or(now);
    FixedPart::dated_nonce(date, env.rng.random())
}

/// If the message is a proposal that is dated a little ahead, when to consider it.
pub(crate) fn proposal_due_at(ctx: &Context, message: &Message) -> Option<Millis> {
    let (date, now) = (proposed(message)?.date(), ctx.now);
    (now < date && date <= now.saturating_add(LONGEST_WAIT)).then_some(date)
}

impl Resync {
    /// Refuses a proposal whose id this node may have signed and forgotten, or that would look new
    /// after a later loss.
    pub(crate) fn check_id(&self, env: &Env, proposal: &Message) -> Result<(), String> {
        let Some(fixed) = proposed(proposal) else { return Ok(()) };
        if !Feature::DatedIds.is_available(&env.config) {
            return self.check_undated_id(&env.config, fixed);
        }
        let (date, now) = (fixed.date(), env.ctx.now);
        let oldest = now.saturating_sub(OLDEST_PROPOSAL.max(env.ctx.timeout));
        let oldest = oldest.max(self.ids.complete_since.min(now)) / SECOND * SECOND;
        if (oldest..=now).contains(&date) {
            return Ok(());
        }
        let [date, oldest, now] = [date, oldest, now].map(Timestamp);
        Err(format!(
            "its id is dated {date}, and only those from {oldest} to {now} are known to be unused. \
             Try again; if that fails too, a node's clock is wrong or the proposer needs an upgrade"
        ))
    }

    /// go-nitro's nonces are random, so an id does not show whether we have signed it before. A
    /// replayed id can cost money only for a ledger, since its payment channels cannot go to the chain.
    fn check_undated_id(&self, config: &Config, fixed: &FixedPart) -> Result<(), String> {
        if self.noticed_at.is_some() && fixed.app == config.network.consensus_app {
            return Err("this node was restored from a backup, and in go-nitro's dialect cannot \
                        tell whether it has signed this ledger before: open it from this side"
                .into());
        }
        Ok(())
    }
}
