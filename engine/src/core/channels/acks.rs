//! Records in a channel that a peer has taken or refused one of our messages about it.

use nitro_protocols::{Address, Context, Message, TopUpMessage};

use super::Channels;
use crate::delivery::Verdict;

impl Channels {
    pub(crate) fn take_verdict(
        &mut self,
        ctx: &Context,
        from: Address,
        message: &Message,
        verdict: Verdict,
    ) {
        let refusal = verdict.reason().map(str::to_owned);
        if refusal.is_none() && !matches!(message, Message::Voucher(_) | Message::Referenced { .. })
        {
            return;
        }
        let id = message.channel();
        if let Some(reason) = &refusal {
            tracing::warn!(peer = %from, channel = %id, reason, "a peer refused our message");
        }
        let Some(loaded) = self.get_mut(id) else { return };
        match (message, refusal) {
            (Message::Voucher(voucher), None) => {
                loaded.acknowledged = loaded.acknowledged.max(voucher.total);
            }
            (Message::Referenced { voucher, .. }, None) => {
                loaded.unconfirmed.remove(&voucher.total);
                loaded.acknowledged = loaded.acknowledged.max(voucher.total);
            }
            (Message::Referenced { voucher, .. }, Some(reason)) => {
                loaded.note_refused_reference(voucher.total, reason);
                self.schedule(id);
            }
            (Message::Voucher(_), refusal) => loaded.voucher_refusal = refusal,
            (Message::Propose { .. } | Message::Succeed { .. }, Some(reason)) => {
                loaded.record.channel.refused(ctx, from, &reason);
                self.schedule(id);
            }
            (
                Message::TopUp {
                    id: top_up,
                    body: TopUpMessage::Ask { .. } | TopUpMessage::Buy(_),
                    ..
                },
                Some(reason),
            ) => {
                if let Some(ledger) = loaded.record.channel.as_ledger_mut() {
                    ledger.top_up_declined(ctx, *top_up, &reason);
                }
                self.schedule(id);
            }
            (Message::Billing { body, .. }, Some(_)) => {
                if let Some(payment) = loaded.record.channel.as_payment_mut() {
                    payment.billing_refused(body);
                }
                self.schedule(id);
            }
            // If the peer keeps refusing, the objective times out.
            _ => {}
        }
        self.note_change(id);
    }
}
