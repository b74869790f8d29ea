//! Opens, funds, closes and cancels channels for a caller. It owns nothing: it adds channels
//! through the policy, changes them and debits tokens, and only reads the transport.

mod drain;
mod funds;
mod quotes;

use nitro_protocols::{
    Address, Amount, Channel, ChannelFee, ChannelId, Context, FixedPart, Ledger, Offer,
    PaymentChannel, Phase,
};
use rand_chacha::ChaCha20Rng;

use crate::{
    Config,
    api::{
        CloseChannel, CreateLedgerChannel, CreatePaymentChannel, Error, ErrorKind, Objective,
        ObjectiveId, ObjectiveKind, ObjectiveStatus, Seconds, Started,
    },
    core::{
        access::{Caller, Tokens},
        channels::{Channels, Use},
        policy::{Policy, Refusal},
        reply::{Fault, RouteNeeded, unknown_channel, unknown_objective},
        resync::new_nonce,
        storage::Storage,
        transport::Transport,
    },
};

fn check_wallet(wallet: Option<Amount>, amount: Amount) -> Result<(), Error> {
    let Some(available) = wallet.filter(|available| *available < amount) else { return Ok(()) };
    let message = format!(
        "the wallet can spare {available} beside the gas for a dispute, less than the {amount} to deposit"
    );
    let error = Error::new(ErrorKind::InsufficientFunds, message);
    Err(error.with("available", available).with("amount", amount))
}

/// What opening or closing a channel can reach.
pub(crate) struct Lifecycle<'a> {
    pub(crate) config: &'a Config,
    pub(crate) ctx: &'a mut Context,
    pub(crate) storage: &'a mut Storage,
    pub(crate) transport: &'a Transport,
    pub(crate) channels: &'a mut Channels,
    pub(crate) policy: &'a Policy,
    pub(crate) tokens: &'a mut Tokens,
    pub(crate) rng: &'a mut ChaCha20Rng,
}

impl Lifecycle<'_> {
    pub(crate) fn create_ledger(
        &mut self,
        params: &CreateLedgerChannel,
        wallet: Option<Amount>,
    ) -> Result<Started, Fault> {
        let (peer, fee) = (params.counterparty, params.capacity_fee.unwrap_or_default());
        let amount = params
            .amount
            .checked_add(fee)
            .ok_or_else(|| Error::invalid("the amount and the fee exceed 256 bits"))?;
        let app = self.config.network.consensus_app;
        let fixed = self.fixed_part(&[], peer, app, params.challenge_duration)?;
        let shares = [amount, params.their_amount.unwrap_or_default()];
        let asset = params.asset.unwrap_or_default();
        let ledger = Ledger::new(self.ctx, self.policy.terms(), fixed, asset, shares);
        let ledger = ledger.and_then(|new| new.with_capacity_fee(fee)).map_err(Error::invalid)?;
        let accepted = params.accept_channel_fee.as_ref();
        let accepted = accepted.map(|fee| ChannelFee { flat: fee.flat, ppm: fee.ppm });
        let ledger = ledger.accepting(accepted.unwrap_or_default());
        if !self.transport.knows(peer) {
            let message = format!("no multiaddr is known for {peer}: connect to it first");
            return Err(Error::new(ErrorKind::UnknownPeer, message).with("peer", peer).into());
        }
        self.transport.check_backlog(peer)?;
        self.policy.check_only_ledger(self.channels, peer)?;
        check_wallet(wallet, amount)?;
        Ok(self.start(Channel::Ledger(Box::new(ledger)), ObjectiveKind::DirectFund))
    }

    pub(crate) fn create_payment(
        &mut self,
        caller: Caller,
        params: &CreatePaymentChannel,
    ) -> Result<Started, Fault> {
        let hubs = params.intermediaries.as_deref();
        self.open_along(params, hubs.unwrap_or_default(), None, caller).map_err(
            |Refusal { error, .. }| {
                let seeks_route = hubs.is_none() && self.transport.is_native();
                if !seeks_route || error.kind == ErrorKind::InvalidParams {
                    return error.into();
                }
                Fault::Unrouted(Box::new(RouteNeeded {
                    direct: Some(error),
                    ..RouteNeeded::default()
                }))
            },
        )
    }

    /// Hubs that have quoted a fee are allowed no more than that.
    pub(crate) fn open_along(
        &mut self,
        params: &CreatePaymentChannel,
        hubs: &[Address],
        quoted: Option<Amount>,
        caller: Caller,
    ) -> Result<Started, Refusal> {
        let offer = self.offer_along(params, hubs)?;
        self.transport.check_backlog(params.payee)?;
        let (asset, now) = (offer.asset(), self.ctx.now);
        let least = params.amount.saturating_add(quoted.unwrap_or_default());
        self.tokens.check(caller, asset, least, now)?;
        let left = self.tokens.left(caller, asset, now)?;
        let left = left.map(|left| left.saturating_sub(params.amount));
        let limit = quoted.unwrap_or_else(|| self.channels.fee_limit(params, hubs));
        let allowed = limit.min(left.unwrap_or(Amount::MAX));
        let offer = offer.with_fees(Amount::ZERO, allowed);
        let channel = self.policy.fund(
            self.ctx,
            self.transport,
            self.channels,
            offer,
            None,
            quoted.unwrap_or_default(),
        )?;
        let most = channel.as_payment().map(PaymentChannel::most_fee).unwrap_or_default();
        let started = self.start(channel, ObjectiveKind::VirtualFund);
        if let (Some(token), Some(loaded)) =
            (left.and(caller), self.channels.get_mut(started.channel_id))
        {
            loaded.record.fee_debit = Some((token, most));
            loaded
                .record
                .channel
                .as_payment_mut()
                .into_iter()
                .for_each(|it| it.defer_dispute(true));
            self.tokens.debit(caller, asset, most, now);
            self.tokens.note_use(self.ctx, self.channels, caller, started.channel_id, Use::Open);
        }
        Ok(started)
    }

    fn offer_along(
        &mut self,
        params: &CreatePaymentChannel,
        hubs: &[Address],
    ) -> Result<Offer, Error> {
        let app = self.config.network.payment_app;
        let fixed = self.fixed_part(hubs, params.payee, app, params.challenge_duration)?;
        let asset = params.asset.unwrap_or_default();
        Offer::new(self.ctx, self.policy.terms(), fixed, asset, params.amount)
            .map_err(Error::invalid)
    }

    fn fixed_part(
        &mut self,
        hubs: &[Address],
        last: Address,
        app: Address,
        duration: Option<Seconds>,
    ) -> Result<FixedPart, Error> {
        if last == self.ctx.me() {
            return Err(Error::invalid("a node cannot open a channel with itself"));
        }
        let participants = [&[self.ctx.me()], hubs, &[last]].concat();
        let challenge_duration = self.config.challenge_seconds(duration);
        let neighbour = participants[1];
        let nonce = new_nonce(self.ctx, self.transport, self.rng, neighbour);
        let mut fixed = FixedPart { participants, nonce, app, challenge_duration };
        while self.channels.directory().ordinal(fixed.id()).is_some() {
            fixed.nonce = new_nonce(self.ctx, self.transport, self.rng, neighbour);
        }
        Ok(fixed)
    }

    fn start(&mut self, channel: Channel, kind: ObjectiveKind) -> Started {
        let channel_id = channel.id();
        self.policy.admit(self.ctx, self.storage, self.transport, self.channels, channel);
        Started { objective_id: ObjectiveId { channel: channel_id, kind, serial: 0 }, channel_id }
    }

    /// Asking again while it is closing gives the same objective, and may add `force`. After a
    /// close by `force`, the channels must be cranked before any other input is taken.
    pub(crate) fn close(
        &mut self,
        params: &CloseChannel,
        is_ledger: bool,
    ) -> Result<Started, Fault> {
        let (id, force) = (params.channel_id, params.force.unwrap_or_default());
        let loaded = self.channels.require(self.storage, id, is_ledger)?;
        let (objective_id, status) = (loaded.objective_id(true), loaded.status());
        if status.is_final() {
            let message = format!("channel {id} is already {status}");
            return Err(Error::new(ErrorKind::WrongStatus, message).with("status", status).into());
        }
        if force {
            self.check_forceable(id)?;
        } else if params.drain == Some(true) {
            self.check_drainable(id, "try again when it is back, or use force")?;
            self.drain(id, false);
        } else {
            self.check_unused(id, "close that first, or use drain or force")?;
        }
        let loaded = self.channels.get_mut(id).ok_or_else(|| unknown_channel(id))?;
        loaded.record.channel.close(self.ctx, force);
        self.channels.schedule(id);
        Ok(Started { objective_id, channel_id: id })
    }

    /// A ledger waits for payment channels that are already on their way out.
    fn check_unused(&self, id: ChannelId, advice: &str) -> Result<(), Error> {
        let ledger = self.channels.as_ledger(id);
        let funded = ledger.into_iter().flat_map(|ledger| self.channels.funded_by(ledger));
        let in_use = funded.filter(|(_, payment)| {
            !payment.life().is_ending()
                && matches!(payment.life().phase, Phase::Proposed | Phase::Open)
        });
        let in_use: Vec<ChannelId> = in_use.map(|(channel, _)| channel.id()).collect();
        let Some(first) = in_use.first() else { return Ok(()) };
        let others = match in_use.len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let message = format!("the ledger still funds payment channel {first}{others}: {advice}");
        Err(Error::new(ErrorKind::LedgerInUse, message).with("channelIds", &in_use))
    }

    pub(crate) fn cancel(&mut self, id: ObjectiveId) -> Result<Objective, Fault> {
        self.channels.load(self.storage, id.channel)?;
        self.channels.check_fresh(id.channel)?;
        let loaded = self.channels.get_mut(id.channel).ok_or_else(|| unknown_objective(id))?;
        let status = loaded.objective_status(id).ok_or_else(|| unknown_objective(id))?;
        let refuse = |message| Error::new(ErrorKind::WrongStatus, message).with("status", status);
        if status != ObjectiveStatus::Running {
            return Err(refuse(format!("objective {id} is already {status}")).into());
        }
        if id == loaded.objective_id(true) {
            let why = "a close cannot be cancelled, since a final signature never expires";
            return Err(refuse(why.into()).into());
        }
        match loaded.record.channel.as_ledger_mut() {
            Some(ledger) if id.kind == ObjectiveKind::TopUp => ledger.cancel_top_up(self.ctx),
            Some(ledger) if ledger.is_committed() => {
                let why = "the withdrawal is signed, and a final signature never expires";
                return Err(refuse(why.into()).into());
            }
            _ => loaded.record.channel.cancel(self.ctx),
        }
        let objective = loaded.objective(id).ok_or_else(|| unknown_objective(id))?;
        self.channels.schedule(id.channel);
        Ok(objective)
    }

    fn check_forceable(&self, id: ChannelId) -> Result<(), Error> {
        let payment = self.channels.as_payment(id);
        if payment.is_some_and(|payment| !payment.is_enforceable()) {
            return Err(Error::invalid(
                "in go-nitro's dialect a payment channel cannot be settled on chain: close it \
                 without force",
            ));
        }
        Ok(())
    }
}
