//! Says what is missing when there is no route.

use nitro_protocols::{Address, Amount, Ledger, Unfit};

use super::{RoutePlanner, request::RouteRequest};
use crate::{
    api::{Error, ErrorKind},
    core::policy::{may_soon_fit, unfit_error},
    wire::Query,
};

impl RoutePlanner<'_> {
    /// Our ledgers in the asset that could lead to a hub, each with its room for the amount.
    fn first_hops(&self, query: &Query) -> impl Iterator<Item = (&Ledger, Result<Amount, Unfit>)> {
        let Query { payee, asset, amount, .. } = *query;
        let hubs = self.channels.neighbours().filter(move |peer| *peer != payee);
        let ledgers = hubs.flat_map(|peer| self.channels.ledgers_with(peer));
        (ledgers.filter(move |ledger| ledger.asset() == asset))
            .map(move |l| (l, l.room(self.ctx.me(), amount, self.config.max_guarantees)))
    }

    /// Whether a ledger of ours is about to open, or to get enough back.
    pub(super) fn will_have_room(&self, query: &Query) -> bool {
        self.first_hops(query).any(|(ledger, room)| {
            room.is_err_and(|why| may_soon_fit(self.channels, ledger, why, query.amount))
        })
    }

    /// Refuses a call for which asking anyone is pointless.
    pub(super) fn check_first_hop(&self, query: &Query, direct: &Error) -> Result<(), Error> {
        if self.first_hops(query).any(|(_, room)| room.is_ok()) || self.will_have_room(query) {
            return Ok(());
        }
        let unfit =
            self.first_hops(query).filter_map(|(l, room)| Some((room.err()?, l.counterparty())));
        match unfit.max() {
            _ if direct.kind != ErrorKind::NoLedger => Err(direct.clone()),
            Some((why @ (Unfit::Short { .. } | Unfit::Full { .. }), hub)) => {
                Err(unfit_error(Some(why), hub, query.asset, query.amount))
            }
            _ => {
                let mut error = direct.clone();
                error.message += ", and none with a hub to route through";
                Err(error)
            }
        }
    }
}

impl RouteRequest {
    pub(super) fn failure(&self) -> Error {
        match self.fees_at_stake {
            Amount::ZERO => self.cause(),
            fees => self.cause().with("feePaid", fees),
        }
    }

    fn cause(&self) -> Error {
        if let Some(error) = &self.over_limit {
            return error.clone();
        }
        if let Some((fee, limit)) = self.too_dear.filter(|_| self.refusal.is_none()) {
            let mut message = format!("the cheapest route's fee is {fee}, and maxFee is {limit}");
            if !self.fees_at_stake.is_zero() {
                message += &format!(", of which earlier attempts cost {}", self.fees_at_stake);
            } else if self.params.max_fee.is_none() && self.params.fee_budget.is_none() {
                message += " by default: give a higher one to accept the fee";
            }
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return error.with("fee", fee).with("maxFee", limit);
        }
        let (missing, cause) = self.missing();
        let (payee, amount) = (self.params.payee, self.params.amount);
        let mut message = format!("there is no route to {payee} for {amount}: {cause}");
        if let Some(direct) = self.direct.as_ref().filter(|e| e.kind != ErrorKind::NoLedger) {
            message += &format!("; and {direct}");
        }
        Error::new(ErrorKind::NoRoute, message)
            .with("payee", payee)
            .with("amount", amount)
            .with("missing", missing)
            .with("tried", &self.tried)
    }

    fn missing(&self) -> (&'static str, String) {
        let silent: Vec<String> = self.silent.iter().take(3).map(Address::to_string).collect();
        if let Some(reason) = &self.refusal {
            ("consent", format!("each one that was found failed, the last because {reason}"))
        } else if self.gaps.capacity {
            let cause = "the payee's hub cannot fund that much toward it, so the payee needs a \
                         ledger with more receiving capacity";
            ("capacity", cause.into())
        } else if !silent.is_empty() {
            ("answer", format!("{} is offline or does not answer", silent.join(", ")))
        } else if self.gaps.answer || self.is_searching {
            let cause = "a hub on the way is busy or does not answer, or a ledger is not ready";
            ("answer", cause.into())
        } else if self.gaps.terms {
            let cause = "a hub does not accept the challenge duration, or that much from one peer";
            ("terms", cause.into())
        } else {
            let cause = format!(
                "no chain of up to {} hubs with that capacity ends in a ledger with the payee in \
                 this asset",
                Query::MAX_HUBS
            );
            ("ledger", cause)
        }
    }
}
