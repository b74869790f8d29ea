//! `nitro ledger buy` and `nitro ledger stop-buying`.

use super::{
    funds::{self, Change},
    join::{confirm, price},
    objectives::finish,
    session::Session,
    terms::idle_period,
};
use crate::{cli::prelude::*, units::Portion};

#[derive(clap::Args)]
pub(in crate::cli) struct Buy {
    #[command(flatten)]
    change: Change,
    /// The most to pay for each purchase [default: 1% of the amount]
    #[arg(long, value_name = "AMOUNT")]
    max_fee: Option<Quantity>,
    /// Set a standing order, which buys whenever this node can receive less than this
    #[arg(long, value_name = "AMOUNT", conflicts_with_all = ["no_wait", "timeout"])]
    when_below: Option<Quantity>,
    /// Accept the price without being asked
    #[arg(long, short)]
    yes: bool,
}

pub(super) async fn buy(session: &Session, args: Buy) -> Result<()> {
    let (ledger, Portion::Exactly(amount)) = args.change.read(session).await? else {
        bail!("give an amount to buy, like 0.1eth: `nitro hub terms HUB` shows what is available");
    };
    let (id, asset) = (ledger.channel_id, ledger.asset);
    let read = |typed: Option<Quantity>| typed.map(|it| session.amount(&it, asset)).transpose();
    let (amount, below) = (session.amount(&amount, asset)?, read(args.when_below)?);
    ensure!(!amount.is_zero(), "the amount to buy must be above zero");
    let limit = read(args.max_fee)?.unwrap_or(default_capacity_fee(amount));

    let terms = session.client.request_terms(RequestTerms::new(ledger.counterparty)).await?;
    let offer = terms.assets.iter().find(|terms| terms.asset == asset);
    let offer =
        offer.with_context(|| format!("the hub does not take {}", session.units.symbol(asset)))?;
    // A standing order buys later, when using the capacity will have freed the hub's limit.
    let available = if below.is_some() { offer.max_deposit } else { offer.available };
    let mut offer = offer.clone();
    offer.available = available;
    let (fee, show) = (price(session, &offer, amount)?, |sum| session.units.show(sum, asset));
    ensure!(
        fee <= limit,
        "the hub charges {}, and the limit is {}: raise --max-fee to accept that; nothing was proposed",
        show(fee),
        show(limit)
    );
    ensure!(
        fee <= ledger.my_balance || below.is_some(),
        "the fee of {} comes out of this node's balance in the ledger, which is {}: add to it \
         with `nitro ledger deposit`; nothing was proposed",
        show(fee),
        show(ledger.my_balance)
    );

    let mut deal = vec![("You buy", show(amount)), ("Capacity fee", show(fee))];
    if let Some(below) = below {
        deal.extend([("Whenever less is left than", show(below)), ("Fee limit", show(limit))]);
    }
    deal.push(("The hub frees idle capacity", idle_period(&terms)));
    note(format_args!("{}\n", fields(deal)));
    if !args.yes {
        confirm(if below.is_some() { "Set this order?" } else { "Buy this capacity?" }).await?;
    }
    let key = args.change.once.idempotency_key;
    if let Some(below) = below {
        let mut params = SetStandingOrder::new(id, below, amount).max_fee(limit);
        params.idempotency_key = key;
        return session.page(&session.client.set_standing_order(params).await?);
    }
    let mut params = BuyCapacity::new(id, amount).max_fee(fee);
    params.idempotency_key = key;
    let started = session.client.buy_capacity(params).await?;
    finish::<LedgerChannel>(session, started, args.change.waiting).await
}

pub(super) async fn stop(session: &Session, id: Option<&str>) -> Result<()> {
    let params = CancelStandingOrder::new(funds::ledger(session, id).await?.channel_id);
    session.page(&session.client.cancel_standing_order(params).await?)
}
