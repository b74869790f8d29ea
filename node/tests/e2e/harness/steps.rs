//! Calls that are expected to succeed, each with the wait that follows it.

use super::*;

impl Node {
    /// Connects to `peer` if it listens, opens a ledger, and waits for both to see it open.
    pub async fn open_ledger(
        &self,
        peer: &Node,
        asset: Address,
        mine: u64,
        theirs: u64,
    ) -> ChannelId {
        if let Some(multiaddr) = peer.get_info().await.unwrap().multiaddrs.first() {
            self.connect_peer(ConnectPeer::new(multiaddr)).await.unwrap();
        }
        let params = CreateLedgerChannel::new(peer.address, mine.into());
        let started = self.create_ledger_channel(params.their_amount(theirs).asset(asset)).await;
        let id = self.finish(started).await;
        peer.until_ledger(id, ChannelStatus::Open).await;
        id
    }

    /// Opens a payment channel along `path`, the hubs and then the payee, and waits for all to
    /// see it open.
    pub async fn open_channel(&self, path: &[&Node], asset: Address, amount: u64) -> ChannelId {
        let mut hubs: Vec<_> = path.iter().map(|node| node.address).collect();
        let params = CreatePaymentChannel::new(hubs.pop().expect("a payee"), amount.into());
        let started = self.create_payment_channel(params.intermediaries(hubs).asset(asset)).await;
        let id = self.finish(started).await;
        for node in path {
            node.until_channel(id, ChannelStatus::Open).await;
        }
        id
    }

    /// Pays, and waits until the payee has stored the payment.
    pub async fn pay_through(&self, id: ChannelId, amount: u64) -> Paid {
        let params = Pay::new(id).amount(amount).wait_for_payee(true);
        within("a payment", self.pay(params)).await.unwrap()
    }

    /// Waits for what a call started, holds that it completed, and gives its channel.
    pub async fn finish(&self, started: Result<Started, Error>) -> ChannelId {
        let started = started.unwrap_or_else(|error| panic!("{} refused: {error:?}", self.name));
        let objective = self.ended(started.objective_id).await;
        assert_eq!(objective.status, ObjectiveStatus::Completed, "{}: {objective:#?}", self.name);
        started.channel_id
    }

    /// The objective once it has completed or failed.
    pub async fn ended(&self, id: ObjectiveId) -> Objective {
        let params = WaitObjective::new(id).timeout_ms(PATIENCE.as_millis() as u64);
        let objective = self.wait_objective(params).await.unwrap();
        assert_ne!(objective.status, ObjectiveStatus::Running, "{}: {objective:#?}", self.name);
        objective
    }

    pub async fn ledger(&self, id: ChannelId) -> LedgerChannel {
        self.get_ledger_channel(GetChannel::new(id)).await.unwrap()
    }

    pub async fn channel(&self, id: ChannelId) -> PaymentChannel {
        self.get_payment_channel(GetChannel::new(id)).await.unwrap()
    }

    /// Waits until the node knows the ledger and gives it this status.
    pub async fn until_ledger(&self, id: ChannelId, status: ChannelStatus) -> LedgerChannel {
        let what = format!("{}'s ledger to be {status}", self.name);
        let read = || self.get_ledger_channel(GetChannel::new(id));
        until(&what, read, |read| read.as_ref().is_ok_and(|c| c.status == status)).await.unwrap()
    }

    /// Waits until the node knows the payment channel and gives it this status.
    pub async fn until_channel(&self, id: ChannelId, status: ChannelStatus) -> PaymentChannel {
        let what = format!("{}'s channel to be {status}", self.name);
        let read = || self.get_payment_channel(GetChannel::new(id));
        until(&what, read, |read| read.as_ref().is_ok_and(|c| c.status == status)).await.unwrap()
    }
}
