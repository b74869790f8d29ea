//! Holds each node's books against its own reports, and against the chain.

use nitro_engine::api::{
    ChannelStatus, Flows, GetTotals, Journal, ListEntries, Position, Request, SignedAmount, Totals,
};
use nitro_protocols::Address;

use crate::{NodeId, World};

fn int(amount: impl Into<SignedAmount>) -> i128 {
    amount.into().to_string().parse().unwrap()
}

impl World {
    /// A node's totals and its closing balance, once its entries are seen to add up to both.
    pub fn books(&mut self, node: NodeId, asset: Address) -> (Flows, i128) {
        let (mut sum, mut page) = (Flows::default(), Some(ListEntries::new()));
        while let Some(params) = page {
            let journal: Journal = self.call(node, Request::ListEntries(params)).unwrap();
            journal.items.iter().filter(|it| it.asset == asset).for_each(|it| sum.count(it));
            page = journal.next.map(|next| ListEntries::new().after(next));
        }
        let totals: Totals = self.call(node, Request::GetTotals(GetTotals::new())).unwrap();
        let Some(totals) = totals.assets.iter().find(|it| it.asset == asset) else {
            return (sum, 0);
        };
        assert_eq!(sum, totals.total, "n{node}'s entries differ from its totals");
        assert_eq!(totals.opening + sum.channels_change(), totals.closing, "n{node}'s balance");
        (sum, int(totals.closing))
    }

    /// At rest and in peace, the closing balance is what `nitro_getBalance` shows, less the fees that a
    /// hub has yet to earn.
    pub(crate) fn check_open_books(&mut self, node: NodeId, asset: Address) {
        if !self.is_untroubled() {
            return;
        }
        let positions: Vec<Position> = self.call(node, Request::ListPositions).unwrap();
        let ours = positions.iter().filter(|it| it.asset == asset);
        let held: i128 =
            ours.flat_map(|it| [it.spendable, it.locked, it.in_dispute]).map(int).sum();
        let routed = self.nodes[node].payments.values().filter(|it| {
            (it.asset, it.status) == (asset, ChannelStatus::Open) && it.payer != self.address(node)
        });
        let unearned: i128 = routed.map(|it| int(it.fee)).sum();
        let (flows, closing) = self.books(node, asset);
        assert_eq!(closing, held - unearned, "n{node}'s books differ from its balance: {flows:?}");
    }

    /// Once everything has ended, the books show empty channels and what the wallet has gained.
    pub(crate) fn check_closed_books(&mut self, node: NodeId, asset: Address) {
        let (flows, closing) = self.books(node, asset);
        assert_eq!(closing, 0, "n{node}'s books keep money in ended channels: {flows:?}");
        if self.is_untroubled() {
            assert!(flows.adjustments.is_zero(), "n{node}'s books needed adjusting: {flows:?}");
        }
        // A restored node has lost some of its journal.
        if self.judge.nodes[node].stale.is_empty() {
            // A stranger's deposit can take the place of the node's own, or be paid out to it.
            let gifts = self.gifts.get(&asset).copied().map_or(0, int);
            let (gain, booked) = (self.gain(node, asset), int(flows.wallet_change()));
            assert!(
                (booked..=booked + gifts).contains(&gain),
                "n{node} gains {gain} of {asset}, and its books say {booked}: {flows:?}"
            );
        }
    }

    fn is_untroubled(&self) -> bool {
        self.is_all_honest()
            && self.challenges().next().is_none()
            && self.judge.nodes.iter().all(|dossier| dossier.stale.is_empty())
    }
}
