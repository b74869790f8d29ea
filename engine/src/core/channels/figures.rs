//! Summaries of the channels, for metrics and the chain client. They are worked out on request, so
//! they add no work to a payment.

use nitro_protocols::{Address, ChannelId, Ledger, Phase, Waiting};
use nitro_store::StoreError;

use super::{Channels, accounts::add, directory::Kept, record::LoadedChannel};
use crate::{
    api::{ChannelStatus, EventData, ObjectiveStatus, Position},
    chain::LiveChannel,
    config::Config,
    core::{storage::Storage, transport::Transport},
    figures::{Funds, Standing},
};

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

impl Channels {
    pub(crate) fn interest(
        &self,
        storage: &Storage,
        ids: &[ChannelId],
    ) -> Result<Vec<(ChannelId, Address)>, StoreError> {
        let asset = |id: &ChannelId| {
            self.read_kept(storage, *id, |loaded| (*id, loaded.channel().asset())).transpose()
        };
        ids.iter().filter_map(asset).collect()
    }

    pub(crate) fn live_channels(&self) -> Vec<LiveChannel> {
        self.ids().filter_map(|id| self.get(id)).map(live_channel).collect()
    }

    pub(crate) fn kept_channels(&self) -> Vec<ChannelId> {
        self.directory.rows().iter().filter(|row| row.kept != Kept::Id).map(|row| row.id).collect()
    }

    pub(crate) fn standing(&self, config: &Config, transport: &Transport) -> Standing {
        let mut standing = Standing::default();
        for Position { asset, channel_fees, capacity_fees, .. } in self.positions(config) {
            standing.funds.insert(asset, Funds { channel_fees, capacity_fees, ..Funds::default() });
        }
        for loaded in self.ids().filter_map(|id| self.get(id)) {
            standing.count(loaded.view(), self.me);
            let deposit = loaded.channel().as_ledger().and_then(|ledger| ledger.deposits().last());
            let top_up = deposit.map(|deposit| loaded.top_up_id(deposit.serial));
            for id in
                [loaded.objective_id(false), loaded.objective_id(true)].into_iter().chain(top_up)
            {
                if loaded.objective_status(id) == Some(ObjectiveStatus::Running) {
                    *standing.running.entry(id.kind).or_default() += 1;
                }
            }
        }
        for peer in transport.peers() {
            standing.connected_peers += usize::from(peer.connected);
            standing.unacknowledged += peer.queued;
        }
        standing
    }

    /// This node's address, and the channels that are under way.
    pub(crate) fn views(&self) -> (Address, impl Iterator<Item = EventData>) {
        (self.me, self.ids().filter_map(|id| Some(self.get(id)?.view())))
    }
}

fn live_channel(loaded: &LoadedChannel) -> LiveChannel {
    let (channel, waiting) = (loaded.channel(), &loaded.plan.waiting);
    let (latest, ledger) = (channel.latest_reading(), channel.as_ledger());
    let is_changing = ledger.is_some() && (loaded.phase() != Phase::Open || waiting.is_some());
    LiveChannel {
        channel: channel.id(),
        asset: channel.asset(),
        holdings: latest.holdings,
        status: latest.status,
        window: channel.as_payment().and_then(|it| it.window()).map(|_| latest.window),
        is_unconfirmed: !channel.is_confirmed(),
        is_in_flight: channel.is_on_chain() || is_changing,
        lacks_evidence: channel.has_unknown_outcome() || *waiting == Some(Waiting::Evidence),
        is_underfunded: ledger.is_some_and(Ledger::is_underfunded),
    }
}
