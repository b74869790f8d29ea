//! Adding money to an open ledger, and taking it out.

use nitro_protocols::{Amount, Channel, ChannelId, Ledger};

use super::{Lifecycle, check_wallet};
use crate::{
    api::{
        DepositToLedger, Error, ErrorKind, ObjectiveId, ObjectiveKind, Started, WithdrawFromLedger,
    },
    core::reply::{Fault, unknown_channel},
};

impl Lifecycle<'_> {
    pub(crate) fn deposit(
        &mut self,
        params: &DepositToLedger,
        wallet: Option<Amount>,
    ) -> Result<Started, Fault> {
        let (id, amount) = (params.channel_id, params.amount);
        let peer = self.ledger_that(id, Ledger::check_depositable)?.counterparty();
        self.transport.check_backlog(peer)?;
        check_wallet(wallet, amount)?;
        let ledger = self.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
        let serial = ledger.top_up(self.ctx, amount).map_err(Error::invalid)?;
        // At once, so that it is reported as running whatever else this batch does to it.
        self.policy.crank(self.ctx, self.storage, self.transport, self.channels, id);
        let objective_id = ObjectiveId { channel: id, kind: ObjectiveKind::TopUp, serial };
        Ok(Started { objective_id, channel_id: id })
    }

    pub(crate) fn withdraw(&mut self, params: &WithdrawFromLedger) -> Result<Started, Fault> {
        let (id, drains) = (params.channel_id, params.drain == Some(true));
        let ledger = self.ledger_that(id, Ledger::check_withdrawable)?;
        let (peer, has_top_up) = (ledger.counterparty(), ledger.check_depositable().is_err());
        if has_top_up {
            // The peer may not think the top-up overdue yet, and would refuse after the drain.
            self.check_unused(id, "close that first, since a stalled top-up rules out drain")?;
        } else if !drains {
            self.check_unused(id, "close that first, or use drain")?;
        }
        self.check_withdrawal(id, params.amount)?;
        if drains {
            let advice = "try again when it is back, or close the ledger with force";
            self.check_connected(id, advice)?;
            self.check_drainable(id, advice)?;
        }
        self.transport.check_backlog(peer)?;
        let nonce = self.fixed_part(&[], peer, self.config.network.consensus_app, None)?.nonce;
        let ledger = self.channels.as_ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
        let next = ledger.withdraw_into(self.ctx, self.policy.terms(), nonce, params.amount);
        let next = next.map_err(Error::invalid)?;
        self.drain(id, true);
        self.channels.schedule(id);
        Ok(self.start(Channel::Ledger(Box::new(next)), ObjectiveKind::DirectFund))
    }

    fn ledger_that(
        &mut self,
        id: ChannelId,
        check: fn(&Ledger) -> Result<(), String>,
    ) -> Result<&Ledger, Fault> {
        let loaded = self.channels.require(self.storage, id, true)?;
        let ledger = loaded.channel().as_ledger().ok_or_else(|| unknown_channel(id))?;
        check(ledger).map_err(|reason| {
            let error = match ledger.successor() {
                Some(next) => {
                    Error::new(ErrorKind::WrongStatus, format!("{reason}: its successor is {next}"))
                }
                None => Error::new(ErrorKind::WrongStatus, reason),
            };
            error.with("status", loaded.status())
        })?;
        Ok(ledger)
    }
}
