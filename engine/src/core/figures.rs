//! How the channels stand, for metrics. It is worked out when asked, so payments pay nothing.

use nitro_protocols::{Address, Amount};

use super::Core;
use crate::{
    api::{ChannelStatus, EventData, ObjectiveStatus, Position},
    figures::{Funds, Standing},
};

fn add(sum: &mut Amount, amount: Amount) {
    *sum = sum.saturating_add(amount);
}

impl Standing {
    fn count(&mut self, view: EventData, me: Address) {
        let (asset, status, enforceable, share, dispute) = match view {
            EventData::LedgerChannel(ledger) if !ledger.status.is_final() => {
                *self.ledgers.entry(ledger.status).or_default() += 1;
                let funds = self.funds.entry(ledger.asset).or_default();
                add(&mut funds.locked, ledger.locked);
                if ledger.status == ChannelStatus::Open {
                    add(&mut funds.spendable, ledger.my_balance);
                    add(&mut funds.receivable, ledger.their_balance);
                }
                (ledger.asset, ledger.status, ledger.enforceable, ledger.my_balance, ledger.dispute)
            }
            EventData::PaymentChannel(channel) if !channel.status.is_final() => {
                *self.payment_channels.entry(channel.status).or_default() += 1;
                let share = match me {
                    me if me == channel.payer => channel.remaining,
                    me if me == channel.payee => channel.paid,
                    _ => channel.paid.saturating_add(channel.remaining),
                };
                (channel.asset, channel.status, channel.enforceable, share, channel.dispute)
            }
            _ => return,
        };
        let funds = self.funds.entry(asset).or_default();
        match status {
            ChannelStatus::Disputed => add(&mut funds.disputed, share),
            ChannelStatus::Proposed => {}
            _ if !enforceable => add(&mut funds.unenforceable, share),
            _ => {}
        }
        let deadline = dispute.and_then(|dispute| dispute.deadline);
        self.next_deadline = self.next_deadline.into_iter().chain(deadline).min();
    }
}

impl Core {
    pub(crate) fn standing(&self) -> Standing {
        let mut standing = Standing::default();
        for Position { asset, channel_fees, capacity_fees, .. } in self.positions() {
            standing.funds.insert(asset, Funds { channel_fees, capacity_fees, ..Funds::default() });
        }
        for slot in self.live.ids().filter_map(|id| self.live.get(id)) {
            standing.count(slot.view(), self.ctx.me());
            let deposit = slot.channel().as_ledger().and_then(|ledger| ledger.deposits().last());
            let top_up = deposit.map(|deposit| slot.top_up_id(deposit.serial));
            for id in [slot.objective_id(false), slot.objective_id(true)].into_iter().chain(top_up)
            {
                if slot.objective_status(id) == Some(ObjectiveStatus::Running) {
                    *standing.running.entry(id.kind).or_default() += 1;
                }
            }
        }
        for peer in self.delivery.peers() {
            standing.connected_peers += usize::from(peer.connected);
            standing.unacknowledged += peer.queued;
        }
        standing
    }

    /// This node's address, and the channels that are under way.
    pub(crate) fn views(&self) -> (Address, impl Iterator<Item = EventData>) {
        (self.ctx.me(), self.live.ids().filter_map(|id| Some(self.live.get(id)?.view())))
    }
}
