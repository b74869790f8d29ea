//! One seller with one ledger serves a crowd of buyers who each pay and vanish. Then it withdraws all
//! its takings while other buyers go on paying. Any refused request or wrong balance is an error.
//!
//! The nodes run in this process, on the simulated chain. All settings are the defaults, except that
//! the hub has terms: its fees, and how much it deposits for the seller.

pub(crate) mod hub;
mod member;
mod shop;

use nitro_chain::sim::SharedChain;
use nitro_engine::Config;
use tokio::time::{sleep, sleep_until};

use self::{
    member::{ETH, Member},
    shop::{Customer, DEPOSIT, FEE, PRICE, Shop},
};
use crate::{
    args::Effort,
    load::{Load, until},
    nodes::FUNDS,
    prelude::*,
    report::{grouped, time},
    work::check,
};

/// What the hub deposits for the seller, and what the seller deposits to pay for that.
const CAPACITY: u64 = 1_000_000 * PRICE;
const CAPACITY_FEE: u64 = CAPACITY / 1000;
/// The channel of a buyer who vanishes, and that of a regular, which no run uses up.
const SMALL: u64 = 100 * PRICE;
const LARGE: u64 = 10_000 * PRICE;
const ARRIVING_AT_ONCE: usize = 8;
/// A hub accepts 256 new ledgers at once, and then one a second. Buyers arrive a little slower.
const FIRST_ARRIVALS: u64 = 250;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(250);

/// A buyer who has vanished.
struct Gone {
    address: Address,
    ledger: ChannelId,
}

pub(super) async fn run(effort: Effort, buyers: Option<u64>) -> Result<String> {
    let (crowd, regulars) = if effort.is_brief { (80, 5) } else { (2000, 50) };
    let crowd = buyers.unwrap_or(crowd);
    let (shop, ledger) = open_shop().await?;
    let (began, arrived) = (tokio::time::Instant::now(), Cell::new(0_u64));
    let arrive = async || {
        let number = arrived.replace(arrived.get() + 1);
        sleep_until(began + Duration::from_secs(number.saturating_sub(FIRST_ARRIVALS))).await;
        if number % 100 == 99 {
            note(format_args!("{} buyers have come", number + 1));
        }
        shop.customer().await
    };

    let (gone, slowest) = (RefCell::new(Vec::new()), Cell::new(Duration::ZERO));
    let visit = async |_| {
        let customer = arrive().await?;
        timed(&slowest, shop.sell(&customer, SMALL)).await.context("a new buyer was refused")?;
        gone.borrow_mut()
            .push(Gone { address: customer.node.info.address, ledger: customer.ledger });
        customer.node.vanish().await
    };
    Load::counted(ARRIVING_AT_ONCE, crowd).run(&[], visit).await?;
    let (crowd_time, slowest_first) = (began.elapsed(), slowest.take());

    let regulars = try_join_all((0..regulars).map(|_| arrive())).await?;
    try_join_all(regulars.iter().map(|customer| shop.sell(customer, LARGE))).await?;
    let (is_withdrawn, earned) = (Cell::new(false), shop.served.get() * PRICE);
    let keep_paying = async |customer| loop {
        let is_last = is_withdrawn.get();
        timed(&slowest, shop.sell(customer, LARGE)).await.context("a regular's payment failed")?;
        if is_last {
            return anyhow::Ok(());
        }
        sleep(BETWEEN_REQUESTS).await;
    };
    let withdraw = async {
        let (seller, began) = (&shop.seller, Instant::now());
        let started = seller.withdraw_from_ledger(WithdrawFromLedger::new(ledger)).await?;
        let successor = seller.finish(started).await?;
        shop.hub.finish(started).await?;
        is_withdrawn.set(true);
        anyhow::Ok((successor, began.elapsed()))
    };
    let paying = try_join_all(regulars.iter().map(&keep_paying));
    let ((successor, withdrawal_time), _) = tokio::try_join!(withdraw, paying)?;

    let withdrawn = shop.seller.ledger(ledger).await?.withdrawn.unwrap_or_default();
    ensure!(withdrawn >= earned.into(), "{withdrawn} was withdrawn, of {earned} in takings");
    let sent = shop.chain.sent_by(shop.seller.info.address);
    ensure!(sent == 2, "the seller sent {sent} transactions, not one deposit and one withdrawal");
    close_channels(&shop).await?;
    audit_seller(&shop, [ledger, successor], withdrawn).await?;
    audit_gone(&shop, &gone.take()).await?;
    try_join_all(regulars.iter().map(|customer| audit_regular(&shop, customer))).await?;

    let count = |count: u64| grouped(count as f64);
    let row = |name: &str, buyers, requests, took, slowest| {
        [name.into(), count(buyers), count(requests), time(took), time(slowest)]
    };
    let meanwhile = shop.served.get() - earned / PRICE;
    let rows = [
        ["CROWD", "BUYERS", "REQUESTS", "TIME", "SLOWEST REQUEST"].map(String::from),
        row("Pay and vanish", crowd, crowd, crowd_time, slowest_first),
        row(
            "Pay during the withdrawal",
            regulars.len() as u64,
            meanwhile,
            withdrawal_time,
            slowest.get(),
        ),
    ];
    Ok(format!(
        "{}\n\nNo request failed, and no buyer paid a second fee. The seller made one deposit, and \
         withdrew {withdrawn} wei in one transaction.",
        table(rows)
    ))
}

/// The hub, the seller, and their ledger.
async fn open_shop() -> Result<(Shop, ChannelId)> {
    let chain = SharedChain::new();
    let defaults = Config::new(chain.network());
    let terms = Config {
        max_deposit: [(ETH, CAPACITY.into())].into(),
        channel_fee: [(ETH, FEE.into())].into(),
        capacity_fee_ppm: 1000,
        ..defaults.clone()
    };
    let hub = Member::start(&chain, terms, true).await?;
    let seller = Member::start(&chain, defaults, true).await?;
    let ledger = CreateLedgerChannel::new(hub.info.address, Amount::ZERO);
    let ledger =
        seller.join(&hub, ledger.their_amount(CAPACITY).capacity_fee(CAPACITY_FEE)).await?;
    Ok((Shop { chain, hub, seller, served: 0.into() }, ledger))
}

async fn timed(slowest: &Cell<Duration>, work: impl Future<Output = Result<()>>) -> Result<()> {
    let began = Instant::now();
    work.await?;
    slowest.set(slowest.get().max(began.elapsed()));
    Ok(())
}

async fn close_channels(shop: &Shop) -> Result<()> {
    let (seller, open) = (&shop.seller, shop.seller.channels(ChannelStatus::Open).await?);
    let close = async |channel: &PaymentChannel| {
        let params = CloseChannel::new(channel.channel_id);
        seller.finish(seller.close_payment_channel(params).await?).await
    };
    try_join_all(open.iter().map(&close)).await.map(drop)
}

/// The ledger once it funds no channel.
async fn at_rest(node: &Member, id: ChannelId) -> Result<LedgerChannel> {
    let look = async || Ok(Some(node.ledger(id).await?).filter(|ledger| ledger.locked.is_zero()));
    until("a ledger's channels to close", look).await
}

/// Checks the seller's and the hub's accounts, and the ledger between them.
async fn audit_seller(shop: &Shop, [old, new]: [ChannelId; 2], withdrawn: Amount) -> Result<()> {
    let (Shop { chain, hub, seller, .. }, earned) = (shop, shop.served.get() * PRICE);
    let kept = Amount::from(earned).saturating_sub(withdrawn);
    let hubs = Amount::from(CAPACITY + CAPACITY_FEE - earned);
    let [sellers_account, hubs_account] =
        [seller, hub].map(|it| chain.balance(ETH, it.info.address));
    check(
        "the seller's account",
        sellers_account,
        withdrawn.saturating_add((FUNDS - CAPACITY_FEE).into()),
    )?;
    check("the hub's account", hubs_account, (FUNDS - CAPACITY).into())?;
    check("the seller's side of its ledger", at_rest(seller, new).await?.my_balance, kept)?;
    check("the hub's side of the seller's ledger", at_rest(hub, new).await?.my_balance, hubs)?;
    check("the replaced ledger on chain", chain.holdings(ETH, old), Amount::ZERO)?;
    check("the seller's ledger on chain", chain.holdings(ETH, new), kept.saturating_add(hubs))
}

/// The hub has paid the seller for each buyer who vanished. It holds that buyer's fee, and a cash-out
/// for the price that waits for the buyer's return.
async fn audit_gone(shop: &Shop, gone: &[Gone]) -> Result<()> {
    let closing = shop.hub.channels(ChannelStatus::Closing).await?;
    for Gone { address, ledger } in gone {
        let owed = closing.iter().filter(|it| it.payer == *address).map(|it| it.paid);
        check("the hub's claim on a buyer", Amount::saturating_sum(owed), PRICE.into())?;
        let LedgerChannel { my_balance, their_balance, locked, .. } =
            shop.hub.ledger(*ledger).await?;
        check("the hub's side of a buyer's ledger", my_balance, FEE.into())?;
        check("a buyer's guarantee", locked, SMALL.into())?;
        check("a buyer's side of its ledger", their_balance, (DEPOSIT - SMALL - FEE).into())?;
        audit_deposit(shop, *address, *ledger)?;
    }
    Ok(())
}

async fn audit_regular(shop: &Shop, customer: &Customer) -> Result<()> {
    let Customer { node, ledger, requests, .. } = customer;
    let cost = requests.get() * PRICE + FEE;
    check(
        "a regular's side of its ledger",
        at_rest(node, *ledger).await?.my_balance,
        (DEPOSIT - cost).into(),
    )?;
    check(
        "the hub's side of a regular's ledger",
        at_rest(&shop.hub, *ledger).await?.my_balance,
        cost.into(),
    )?;
    let ended = node.channels(ChannelStatus::Complete).await?;
    ensure!(ended.iter().any(|channel| channel.evicted), "a regular never had to reopen");
    audit_deposit(shop, node.info.address, *ledger)
}

fn audit_deposit(shop: &Shop, buyer: Address, ledger: ChannelId) -> Result<()> {
    check("a buyer's account", shop.chain.balance(ETH, buyer), (FUNDS - DEPOSIT).into())?;
    check("a buyer's ledger on chain", shop.chain.holdings(ETH, ledger), DEPOSIT.into())
}
