//! Adding money to an open ledger, and taking it out.

use nitro_protocols::{Amount, Channel, ChannelId, Channels, Ledger};

use super::{Core, Fault, lifecycle::check_wallet, unknown_channel};
use crate::api::{
    DepositToLedger, Error, ErrorKind, ObjectiveId, ObjectiveKind, Started, WithdrawFromLedger,
};

impl Core {
    pub(super) fn deposit(
        &mut self,
        params: &DepositToLedger,
        wallet: Option<Amount>,
    ) -> Result<Started, Fault> {
        let (id, amount) = (params.channel_id, params.amount);
        let peer = self.steady_ledger(id)?.counterparty();
        self.check_backlog(peer)?;
        check_wallet(wallet, amount)?;
        let mut channels = self.live.all(&self.delivery);
        let ledger = channels.ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
        let serial = ledger.top_up(&mut self.ctx, amount).map_err(Error::invalid)?;
        drop(channels);
        // At once, so that it is reported as running whatever else this batch does to it.
        self.crank(id);
        let objective_id = ObjectiveId { channel: id, kind: ObjectiveKind::TopUp, serial };
        Ok(Started { objective_id, channel_id: id })
    }

    pub(super) fn withdraw(&mut self, params: &WithdrawFromLedger) -> Result<Started, Fault> {
        let (id, drains) = (params.channel_id, params.drain == Some(true));
        let ledger = self.steady_ledger(id)?;
        let (peer, balances) = (ledger.counterparty(), ledger.balances());
        if !drains {
            self.check_unused(id, "close that first, or use drain")?;
        }
        // What its channels will come to is known only once they have closed.
        let available = balances.mine.saturating_add(balances.locked);
        if let Some(amount) = params.amount.filter(|amount| *amount > available) {
            let message =
                format!("the balance is at most {available}, less than the {amount} to withdraw");
            let error = Error::new(ErrorKind::InsufficientFunds, message);
            return Err(error.with("available", available).with("amount", amount).into());
        }
        if params.amount == Some(Amount::ZERO) {
            return Err(Error::invalid("an amount to withdraw is above zero").into());
        }
        self.check_backlog(peer)?;
        let nonce = self.fixed_part(&[], peer, self.config.network.consensus_app, None)?.nonce;
        let mut channels = self.live.all(&self.delivery);
        let ledger = channels.ledger_mut(id).ok_or_else(|| unknown_channel(id))?;
        let next = ledger.withdraw_into(&self.ctx, &self.terms, nonce, params.amount);
        let next = next.map_err(Error::invalid)?;
        drop(channels);
        self.drain(id);
        self.schedule(id);
        Ok(self.start(Channel::Ledger(Box::new(next)), ObjectiveKind::DirectFund))
    }

    fn steady_ledger(&mut self, id: ChannelId) -> Result<&Ledger, Fault> {
        let slot = self.require(id, true)?;
        let ledger = slot.channel().as_ledger().ok_or_else(|| unknown_channel(id))?;
        ledger.check_steady().map_err(|reason| {
            let error = match ledger.successor() {
                Some(next) => {
                    Error::new(ErrorKind::WrongStatus, format!("{reason}: its successor is {next}"))
                }
                None => Error::new(ErrorKind::WrongStatus, reason),
            };
            error.with("status", slot.status())
        })?;
        Ok(ledger)
    }

    /// Closes the payment channels that a ledger funds, or has promised to.
    pub(super) fn drain(&mut self, id: ChannelId) {
        let ledger = self.live.get(id).and_then(|slot| slot.channel().as_ledger());
        for target in ledger.into_iter().flat_map(Ledger::targets).collect::<Vec<_>>() {
            if let Some(slot) = self.live.get_mut(target) {
                slot.record.channel.close(&mut self.ctx, false);
                self.schedule(target);
            }
        }
    }
}
