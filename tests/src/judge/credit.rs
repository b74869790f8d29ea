//! What a payee must be paid, and may ask for, on a channel that buys requests.
//!
//! A call can take effect and lose its answer. So the least that is owed counts a charge once it is
//! answered and a refund once it is asked for, and the most that is owed does the opposite.

use std::collections::BTreeMap;

use nitro_engine::api::{Reply, Request};
use nitro_protocols::{Amount, ChannelId};

use super::{Judge, rule};
use crate::NodeId;

#[derive(Debug, Clone, Copy, Default)]
struct Sale {
    asked: Amount,
    answered: Amount,
    /// The lowest final cost, and the highest refund, that a caller has asked for.
    asked_down_to: Option<Amount>,
    asked_back: Amount,
    refunded: Amount,
}

/// One channel's requests.
#[derive(Debug, Default)]
pub(crate) struct Sales {
    /// The most that the payer's callers can have prepaid.
    pub(crate) prepaid: Amount,
    /// The most that they can have paid in plain payments.
    asked_plain: Amount,
    /// The plain payments that the payee has reported.
    plain: Amount,
    /// The payee has charged, and so owes the payer its credit.
    has_charged: bool,
    by_request: BTreeMap<String, Sale>,
}

impl Sales {
    fn least_earned(&self) -> Amount {
        let cost = |sale: &Sale| {
            sale.answered
                .min(sale.asked_down_to.unwrap_or(Amount::MAX))
                .saturating_sub(sale.asked_back)
        };
        Amount::saturating_sum(self.by_request.values().map(cost))
    }

    fn most_earned(&self) -> Amount {
        Amount::saturating_sum(self.by_request.values().map(|s| s.asked.saturating_sub(s.refunded)))
    }
}

impl Judge {
    fn is_payee_of(&self, node: NodeId, id: ChannelId) -> bool {
        let parties = self.book.channels.get(&id).map(|channel| &channel.fixed.participants);
        parties.and_then(|parties| parties.last()) == Some(&self.nodes[node].address)
    }

    fn sale(&mut self, id: ChannelId, request_id: &str) -> &mut Sale {
        self.sales.entry(id).or_default().by_request.entry(request_id.into()).or_default()
    }

    pub(crate) fn has_sold_on(&self, id: ChannelId) -> bool {
        self.sales.get(&id).is_some_and(|sales| sales.has_charged)
    }

    pub(super) fn prepaid(&self, id: ChannelId) -> Amount {
        self.sales.get(&id).map_or(Amount::ZERO, |sales| sales.prepaid)
    }

    fn asked_plain(&mut self, id: ChannelId, amount: Amount) {
        let sales = self.sales.entry(id).or_default();
        sales.asked_plain = sales.asked_plain.saturating_add(amount);
    }

    pub(super) fn asked_about_credit(&mut self, node: NodeId, request: &Request) {
        match request {
            Request::SignRequest(params) => {
                let sales = self.sales.entry(params.channel_id).or_default();
                sales.prepaid = sales.prepaid.saturating_add(params.amount);
            }
            Request::Pay(params) => {
                let reported = self.nodes[node].channels.get(&params.channel_id);
                let paid = reported.map_or(Amount::ZERO, |reported| reported.paid);
                let amount = params.amount.or(params.total.map(|total| total.saturating_sub(paid)));
                self.asked_plain(params.channel_id, amount.unwrap_or_default());
            }
            Request::CreateVoucher(params) => self.asked_plain(params.channel_id, params.amount),
            Request::Charge { params, .. } => {
                let sale = self.sale(params.channel_id, &params.request_id);
                sale.asked = sale.asked.max(params.amount);
            }
            Request::FinishCharge(params) => {
                let (sale, cost) =
                    (self.sale(params.channel_id, &params.request_id), params.amount);
                sale.asked_down_to = Some(cost.min(sale.asked_down_to.unwrap_or(cost)));
            }
            Request::Refund(params) if self.is_payee_of(node, params.channel_id) => {
                let sale = self.sale(params.channel_id, &params.request_id);
                sale.asked_back = sale.asked_back.max(params.amount.unwrap_or(Amount::MAX));
            }
            _ => {}
        }
    }

    pub(super) fn answered_about_credit(&mut self, node: NodeId, request: &Request, reply: &Reply) {
        let Reply::Credit(credit) = reply else { return };
        match request {
            Request::Charge { params, .. } => {
                self.sale(params.channel_id, &params.request_id).answered = credit.amount;
                self.sales.entry(params.channel_id).or_default().has_charged = true;
            }
            Request::Refund(params) if self.is_payee_of(node, params.channel_id) => {
                let sale = self.sale(params.channel_id, &params.request_id);
                sale.refunded = sale.refunded.max(credit.amount);
            }
            _ => {}
        }
    }

    /// A payee has reported this much of a channel's total as plain payments.
    pub(super) fn reported_plain(&mut self, node: NodeId, id: ChannelId, plain: Amount) {
        let is_stale = self.nodes[node].stale.contains(&id);
        let sales = self.sales.entry(id).or_default();
        let before = sales.plain;
        rule!(
            plain >= before || is_stale,
            node,
            id,
            "plain payments fall from {before} to {plain}"
        );
        sales.plain = before.max(plain);
    }

    /// The least for which `node` may settle: what it has confirmed, less the payer's credit.
    pub(crate) fn least_owed(&self, node: NodeId, id: ChannelId) -> Amount {
        // A restored payee is bound by a cash-out that was still on its way when it asked.
        let dossier = &self.nodes[node];
        let offered = dossier.closes.get(&id).and_then(|close| close.offered);
        let forgotten = offered.filter(|_| dossier.stale.contains(&id));
        self.earned(node, id).min(forgotten.unwrap_or(Amount::MAX))
    }

    fn earned(&self, node: NodeId, id: ChannelId) -> Amount {
        let confirmed = self.nodes[node].acknowledged(id);
        let Some(sales) = self.sales.get(&id).filter(|sales| !sales.prepaid.is_zero()) else {
            return confirmed;
        };
        match (self.is_payee_of(node, id), self.nodes[node].stale.contains(&id)) {
            (true, false) => sales.plain.saturating_add(sales.least_earned()),
            // A restored payer has lost the vouchers that never reached the payee, and a restored
            // payee has lost charges.
            (_, true) => sales.plain.min(confirmed),
            (false, false) => confirmed.saturating_sub(sales.prepaid),
        }
    }

    /// `node` has told the payer what a close must pay.
    pub(super) fn stated(&self, node: NodeId, id: ChannelId, owed: Amount) {
        let (dossier, least) = (&self.nodes[node], self.least_owed(node, id));
        if dossier.lies || dossier.stale.contains(&id) {
            return;
        }
        rule!(owed >= least, node, id, "rule 6: asks for {owed}, and has earned {least}");
        let payer = self.node_of(self.book.channels[&id].fixed.participants[0]);
        let is_honest = payer.is_some_and(|payer| !self.nodes[payer].lies);
        let Some(sales) = self.sales.get(&id).filter(|sales| sales.has_charged && is_honest) else {
            return;
        };
        let most = sales.asked_plain.max(sales.plain).saturating_add(sales.most_earned());
        rule!(owed <= most, node, id, "rule 6: asks for {owed}, and has earned at most {most}");
    }
}
