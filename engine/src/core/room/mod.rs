//! Makes room in a ledger for proposals that lack a place or capacity, by cashing out other payment
//! channels. It owns the list of those proposals. Its only change to a channel is to evict it.
//!
//! The party on the right of the ledger chooses, since it is nearer to the payees and knows best
//! which channels are in use. A hub that lacks room on its right asks with `MakeRoom`.

mod choice;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use nitro_protocols::{Address, ChannelId, Message, Millis, RoomRequest};

use self::choice::{Occupancy, Tenant};
use crate::core::env::Env;

/// The most proposals that wait for room in one ledger.
const MAX_WAITING: usize = 256;

#[derive(Default)]
pub(crate) struct Room {
    /// By ledger, the proposals that we are making room for, oldest first, each until it expires.
    waiting: BTreeMap<ChannelId, Vec<(RoomRequest, Millis)>>,
    /// The proposals for which we have asked a neighbour: when that expires, and any refusal.
    asked: BTreeMap<ChannelId, (Millis, Option<String>)>,
    next_look: Option<Millis>,
}

fn expiry(env: &Env) -> Millis {
    env.ctx.now.saturating_add(env.ctx.grace() / 2)
}

impl Room {
    /// Asks the peer of our outgoing ledger for room, once. It fails if the peer has refused.
    pub(crate) fn ask(
        &mut self,
        env: &mut Env,
        ledger: ChannelId,
        request: RoomRequest,
    ) -> Result<(), String> {
        if let Some((_, refusal)) = self.asked.get(&request.channel) {
            return refusal.clone().map_or(Ok(()), Err);
        }
        let peer = env.channels.as_ledger(ledger).map(|ledger| ledger.counterparty());
        let peer = peer.filter(|peer| env.transport.is_connected(*peer));
        let peer = peer.ok_or("that peer is not connected to make room")?;
        self.asked.insert(request.channel, (expiry(env), None));
        env.ctx.outbox.push((peer, Message::MakeRoom { ledger, request }));
        Ok(())
    }

    /// The neighbour cannot make room, so the proposal is looked at again and refused.
    pub(crate) fn refused(&mut self, env: &mut Env, ledger: ChannelId, channel: ChannelId) {
        if let Some((_, refusal)) = self.asked.get_mut(&channel) {
            *refusal = Some("no other channel in it can be cashed out".into());
            env.channels.note_change(ledger);
        }
    }

    pub(crate) fn take_request(
        &mut self,
        env: &Env,
        from: Address,
        ledger: ChannelId,
        request: RoomRequest,
    ) -> Result<(), String> {
        if env.channels.as_ledger(ledger).is_none_or(|it| it.counterparty() != from) {
            return Err(format!("there is no open ledger {ledger}"));
        }
        self.make(
            env,
            ledger,
            RoomRequest { limit: request.limit.min(env.config.max_guarantees), ..request },
        )
    }

    /// Starts to make room in an incoming ledger, unless no choice of evictions could be enough.
    pub(crate) fn make(
        &mut self,
        env: &Env,
        ledger: ChannelId,
        request: RoomRequest,
    ) -> Result<(), String> {
        let waiting = self.waiting.get(&ledger).map_or(&[][..], Vec::as_slice);
        if waiting.iter().any(|(known, _)| known.channel == request.channel) {
            return Ok(());
        }
        if waiting.len() >= MAX_WAITING {
            return Err("too many channels are waiting for room".into());
        }
        if !occupancy(env, ledger).is_some_and(|it| it.could_fit(&request)) {
            return Err("no other channel in it can be cashed out".into());
        }
        self.waiting.entry(ledger).or_default().push((request, expiry(env)));
        self.next_look = Some(env.ctx.now);
        Ok(())
    }

    /// Evicts what the waiting proposals need, beyond the channels that are leaving already.
    pub(crate) fn advance(&mut self, env: &mut Env) {
        let now = env.ctx.now;
        self.asked.retain(|id, (expires, _)| now < *expires && !env.channels.has_seen(*id));
        self.waiting.retain(|&ledger, waiting| {
            waiting.retain(|(it, expires)| now < *expires && !env.channels.has_seen(it.channel));
            let Some(occupancy) = occupancy(env, ledger).filter(|_| !waiting.is_empty()) else {
                return false;
            };
            for id in occupancy.choose(waiting.iter().map(|(request, _)| request)) {
                tracing::debug!(channel = %id, %ledger, "cashing a channel out to make room");
                env.channels.update(id, |channel| {
                    channel.as_payment_mut().into_iter().for_each(|it| it.evict(&env.ctx));
                });
            }
            true
        });
        // A channel that is protected now may not be in a moment, and no input would say so.
        let pause = (env.ctx.grace() / 40).max(1);
        self.next_look = (!self.waiting.is_empty()).then(|| now.saturating_add(pause));
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.next_look
    }
}

/// How an open ledger is used by the channels that come from its peer.
fn occupancy(env: &Env, id: ChannelId) -> Option<Occupancy> {
    let ledger =
        env.channels.as_ledger(id).filter(|it| it.life().has_opened() && !it.life().is_ending())?;
    let (peer, now, grace) = (ledger.counterparty(), env.ctx.now, env.ctx.grace());
    let awake_for = now.saturating_sub(env.ctx.awake_since);
    let incoming =
        env.channels.funded_by(ledger).filter(|(channel, _)| channel.proposer() == Some(peer));
    let tenants = incoming.map(|(channel, it)| {
        let (life, idle_for) = (it.life(), now.saturating_sub(it.idle_since()));
        let leaving_since =
            it.evicted_at().or(life.closing_since).or(life.is_ending().then_some(now));
        Tenant {
            id: channel.id(),
            payer: it.payer(),
            source: it.source(),
            amount: it.amount(),
            frees: it.amount().saturating_sub(it.takings()),
            idle_for,
            is_used_up: it.is_used_up(),
            is_long_idle: idle_for >= 3 * grace,
            is_leaving: leaving_since.is_some_and(|since| now < since.saturating_add(grace / 3)),
            is_evictable: it.is_evictable() && it.evicted_at().is_none(),
            is_protected: env.ctx.sales.held.contains_key(&channel.id())
                // After a start, a peer may yet show that a channel has opened.
                || (life.is_opening() && idle_for.min(awake_for) < grace / 4)
                || (it.paid().is_zero() && idle_for < grace / 10),
        }
    });
    Some(Occupancy {
        tenants: tenants.collect(),
        taken: ledger.targets().count(),
        spare: ledger.spare(peer),
    })
}
