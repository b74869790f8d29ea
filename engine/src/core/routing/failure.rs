//! Says what is missing when there is no route.

use nitro_protocols::{Address, Amount, Ledger, Symbols, Unfit};

use super::request::{RouteRequest, Stage};
use crate::{
    api::{Error, ErrorKind},
    core::{
        env::Env,
        policy::{may_soon_fit, unfit_error},
    },
    delivery::wire::Query,
};

/// What has stood in the way of one request, over all of its passes.
#[derive(Default)]
pub(super) struct Obstacles {
    /// Why no ledger with the payee would do.
    pub(super) direct: Option<Error>,
    /// The hubs of each route that was proposed.
    pub(super) tried: Vec<Vec<Address>>,
    /// The fees of those attempts that may not come back.
    pub(super) fees_at_stake: Amount,
    /// Why the last route failed, at a hub or before it could be proposed.
    pub(super) refusal: Option<String>,
    /// The lowest fee that was more than the caller allows, and the caller's limit.
    pub(super) too_costly: Option<(Amount, Amount)>,
    /// The caller's token cannot pay a route's fee.
    pub(super) over_limit: Option<Error>,
}

impl Obstacles {
    pub(super) fn has_failed(&self) -> bool {
        !self.tried.is_empty() || self.refusal.is_some()
    }

    /// Whether the earlier attempts leave enough of `limit` for `fee`. If not, it is noted.
    pub(super) fn allows_fee(&mut self, fee: Amount, limit: Amount) -> bool {
        let is_allowed = fee <= limit.saturating_sub(self.fees_at_stake);
        if !is_allowed && self.too_costly.is_none_or(|(lowest, _)| fee < lowest) {
            self.too_costly = Some((fee, limit));
        }
        is_allowed
    }
}

/// Our ledgers in the asset that could lead to a hub, each with its room for the amount.
fn first_hops<'a>(
    env: &'a Env,
    query: &Query,
) -> impl Iterator<Item = (&'a Ledger, Result<Amount, Unfit>)> {
    let Query { payee, asset, amount, .. } = *query;
    let hubs = env.channels.neighbours().filter(move |peer| *peer != payee);
    let ledgers = hubs.flat_map(|peer| env.channels.ledgers_with(peer));
    (ledgers.filter(move |ledger| ledger.asset() == asset))
        .map(move |l| (l, l.room(env.ctx.me(), amount, env.config.max_guarantees)))
}

/// Whether a ledger of ours is about to open, or to get enough back.
pub(super) fn will_have_room(env: &Env, query: &Query) -> bool {
    first_hops(env, query).any(|(ledger, room)| {
        room.is_err_and(|why| may_soon_fit(&env.channels, ledger, why, query.amount))
    })
}

/// Refuses a call for which asking anyone is pointless.
pub(super) fn check_first_hop(env: &Env, query: &Query, direct: &Error) -> Result<(), Error> {
    if first_hops(env, query).any(|(_, room)| room.is_ok()) || will_have_room(env, query) {
        return Ok(());
    }
    let unfit =
        first_hops(env, query).filter_map(|(l, room)| Some((room.err()?, l.counterparty())));
    match unfit.max() {
        _ if direct.kind != ErrorKind::NoLedger => Err(direct.clone()),
        Some((why @ (Unfit::Short { .. } | Unfit::Full { .. }), hub)) => {
            Err(unfit_error(&env.ctx.symbols, Some(why), hub, query.asset, query.amount))
        }
        _ => {
            let mut error = direct.clone();
            error.message += ", and none with a hub to route through";
            Err(error)
        }
    }
}

impl RouteRequest {
    pub(super) fn failure(&self, symbols: &Symbols) -> Error {
        match self.obstacles.fees_at_stake {
            Amount::ZERO => self.cause(symbols),
            fees => self.cause(symbols).with("feePaid", fees),
        }
    }

    fn cause(&self, symbols: &Symbols) -> Error {
        let (params, obstacles) = (&self.call.params, &self.obstacles);
        let asset = params.asset.unwrap_or_default();
        let show = |amount| symbols.show(amount, asset);
        if let Some(error) = &obstacles.over_limit {
            return error.clone();
        }
        if let Some((fee, limit)) = obstacles.too_costly.filter(|_| obstacles.refusal.is_none()) {
            let mut message =
                format!("the cheapest route's fee is {}, and maxFee is {}", show(fee), show(limit));
            if !obstacles.fees_at_stake.is_zero() {
                message +=
                    &format!(", of which earlier attempts cost {}", show(obstacles.fees_at_stake));
            } else if params.max_fee.is_none() && params.fee_budget.is_none() {
                message += " by default: give a higher one to accept the fee";
            }
            let error = Error::new(ErrorKind::PriceTooHigh, message);
            return error.with("fee", fee).with("maxFee", limit).with("asset", asset);
        }
        let (missing, cause) = self.missing();
        let (payee, amount) = (params.payee, params.amount);
        let mut message = format!("there is no route to {payee} for {}: {cause}", show(amount));
        if let Some(direct) = obstacles.direct.as_ref().filter(|e| e.kind != ErrorKind::NoLedger) {
            message += &format!("; and {direct}");
        }
        Error::new(ErrorKind::NoRoute, message)
            .with("payee", payee)
            .with("amount", amount)
            .with("asset", asset)
            .with("missing", missing)
            .with("tried", &obstacles.tried)
    }

    fn missing(&self) -> (&'static str, String) {
        let silent: Vec<String> = self.pass.silent.iter().take(3).map(Address::to_string).collect();
        if let Some(reason) = &self.obstacles.refusal {
            ("consent", format!("each one that was found failed, the last because {reason}"))
        } else if self.pass.gaps.fee {
            let cause = "this node's ledger has that much, but not the hub's fee on top: ask for \
                         less, or deposit more";
            ("fee", cause.into())
        } else if self.pass.gaps.places {
            let cause = "a ledger on the way holds its limit of channels: try again once one of \
                         them has closed";
            ("places", cause.into())
        } else if self.pass.gaps.capacity {
            let cause = "the payee's hub cannot fund that much toward it, so the payee needs a \
                         ledger with more receiving capacity";
            ("capacity", cause.into())
        } else if !silent.is_empty() {
            ("answer", format!("{} is offline or does not answer", silent.join(", ")))
        } else if self.pass.gaps.answer || self.stage == Stage::Searching {
            let cause = "a hub on the way is busy or does not answer, or a ledger is not ready";
            ("answer", cause.into())
        } else if self.pass.gaps.terms {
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
