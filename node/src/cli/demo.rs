//! `nitro demo`.

use anyhow::{Context, bail, ensure};
use futures::future::try_join_all;
use nitro_rpc::Subscription;
use tokio::time::{Duration, timeout};

use super::{
    local::{self, Chain, ETH, Kind, Member, milli_eth},
    output::{say, table},
    shell::describe,
    signals::Signals,
};
use crate::{api::*, units::Units};

const HUBS: [&str; 6] = ["irene", "ivan", "iris", "igor", "ines", "isaac"];
/// In thousandths of an ETH.
const DEPOSIT: u64 = 1000;
const CAPACITY: u64 = 100;
const PAYMENTS: [u64; 3] = [10, 5, 15];
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The chain to run on
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    chain: Kind,
    /// How many hubs stand between payer and payee, 6 at most
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=HUBS.len() as i64))]
    intermediaries: u8,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let mut signals = Signals::catch()?;
    let dir = tempfile::TempDir::with_prefix("nitro-demo-").context("no temporary directory")?;
    let names = [&["alice"], &HUBS[..args.intermediaries.into()], &["bob"]].concat();
    let whole = async {
        say(format!("Chain: {}", args.chain.describe()))?;
        let chain = Chain::start(args.chain).await?;
        let members = chain.members(dir.path(), &names).await?;
        let told = tell(&chain, &members).await;
        let stopped = local::stop(members).await;
        told.and(stopped)
    };
    signals.unless_told(whole).await.context("interrupted")?
}

async fn tell(chain: &Chain, members: &[Member]) -> anyhow::Result<()> {
    let [alice, hubs @ .., bob] = members else { bail!("a payment takes two nodes") };
    let mut feeds = Feeds::open(members, chain.units()).await?;
    let units = chain.units();
    let eth = |milli| units.show(milli_eth(milli), ETH);
    let before = try_join_all(members.iter().map(|member| chain.account(member.address))).await?;
    say("\nNodes, each driven over a websocket. What they notify is shown under each step.")?;
    say(table(members.iter().map(|member| {
        let url = member.node.rpc().unwrap_or_default().0;
        [format!("  {}", member.name), member.address.to_string(), url.into()]
    })))?;

    say(format!("\n1. Neighbours open ledgers on chain, with {} from each side", eth(DEPOSIT)))?;
    let ledgers = local::link(members, milli_eth(DEPOSIT)).await?;
    feeds.show_ledgers(&ledgers, ChannelStatus::Open).await?;

    say(format!("\n2. alice opens a channel of {} to bob, with no transaction", eth(CAPACITY)))?;
    let path: Vec<_> = hubs.iter().map(|hub| hub.address).collect();
    let params = CreatePaymentChannel::new(bob.address, milli_eth(CAPACITY)).intermediaries(path);
    let channel = alice.finish(alice.client.create_payment_channel(params).await?).await?;
    feeds.show_channel(.., |seen| seen.status == ChannelStatus::Open).await?;

    say("\n3. alice pays bob with vouchers, which no hub sees")?;
    for amount in PAYMENTS {
        let params = Pay::new(channel).amount(milli_eth(amount)).wait_for_payee(true);
        let total = alice.client.pay(params).await?.paid;
        feeds.show_channel(..1, |seen| seen.paid == total).await?;
        feeds.show_channel(members.len() - 1.., |seen| seen.paid == total).await?;
    }

    say("\n4. alice closes the channel, and what she paid moves through the ledgers")?;
    alice.finish(alice.client.close_payment_channel(CloseChannel::new(channel)).await?).await?;
    feeds.show_channel(.., |seen| seen.status == ChannelStatus::Complete).await?;

    say("\n5. Neighbours close their ledgers, and withdraw on chain")?;
    try_join_all(members.iter().zip(&ledgers).map(|(left, ledger)| async {
        left.finish(left.client.close_ledger_channel(CloseChannel::new(*ledger)).await?).await
    }))
    .await?;
    feeds.show_ledgers(&ledgers, ChannelStatus::Complete).await?;

    audit(chain, members, &before, milli_eth(PAYMENTS.iter().sum())).await
}

/// Reads every balance from the chain: the first member paid the last, and nobody else.
async fn audit(
    chain: &Chain,
    members: &[Member],
    before: &[(Amount, Amount)],
    paid: Amount,
) -> anyhow::Result<()> {
    let units = chain.units();
    let show = |amount| units.show(amount, ETH);
    let mut rows =
        vec![["  ", "BEFORE", "AFTER", "GAS", "CHANGE APART FROM GAS"].map(String::from)];
    let mut wrong = Vec::new();
    for (place, (member, (start, _))) in members.iter().zip(before).enumerate() {
        let (end, gas) = chain.account(member.address).await?;
        let owed = match place {
            0 => start.saturating_sub(paid),
            _ if place + 1 == members.len() => start.saturating_add(paid),
            _ => *start,
        };
        let has = end.saturating_add(gas);
        if has != owed {
            wrong.push(format!("{} has {has} wei, not {owed}", member.name));
        }
        let change = match has.checked_sub(*start) {
            Some(gain) if gain.is_zero() => "none".into(),
            Some(gain) => format!("+{}", show(gain)),
            None => format!("-{}", show(start.saturating_sub(has))),
        };
        rows.push([format!("  {}", member.name), show(*start), show(end), show(gas), change]);
    }
    say(format!("\nBalances on chain\n{}", table(rows)))?;
    ensure!(wrong.is_empty(), "the balances do not add up: {}", wrong.join("; "));
    say(format!("\nalice paid bob {}, and every balance adds up to the wei.", show(paid)))
}

/// Each member's notifications, in the members' order.
struct Feeds {
    feeds: Vec<(String, Subscription)>,
    units: Units,
}

impl Feeds {
    async fn open(members: &[Member], units: Units) -> anyhow::Result<Self> {
        let mut feeds = Vec::new();
        for member in members {
            feeds.push((member.name.clone(), member.client.subscribe(Subscribe::new()).await?));
        }
        Ok(Self { feeds, units })
    }

    /// Shows what these members hear, until each has heard that the payment channel is `wanted`.
    async fn show_channel(
        &mut self,
        places: impl std::ops::RangeBounds<usize>,
        wanted: impl Fn(&PaymentChannel) -> bool,
    ) -> anyhow::Result<()> {
        for place in (0..self.feeds.len()).filter(|place| places.contains(place)) {
            while !matches!(self.show_next(place).await?, EventData::PaymentChannel(c) if wanted(&c))
            {
            }
        }
        Ok(())
    }

    /// Shows what each member hears, until it has heard that its ledgers have this status.
    async fn show_ledgers(
        &mut self,
        all: &[ChannelId],
        status: ChannelStatus,
    ) -> anyhow::Result<()> {
        for place in 0..self.feeds.len() {
            let mut awaited = all[place.saturating_sub(1)..all.len().min(place + 1)].to_vec();
            while !awaited.is_empty() {
                if let EventData::LedgerChannel(ledger) = self.show_next(place).await? {
                    awaited.retain(|id| (*id, status) != (ledger.channel_id, ledger.status));
                }
            }
        }
        Ok(())
    }

    async fn show_next(&mut self, place: usize) -> anyhow::Result<EventData> {
        let (name, feed) = &mut self.feeds[place];
        let next = timeout(PATIENCE, feed.next()).await.ok().flatten();
        let event = next.with_context(|| format!("{name} has gone quiet"))??;
        if !matches!(event.data, EventData::Objective(_)) {
            say(format!("  {name:<5}  {}", describe(&event, &self.units)))?;
        }
        Ok(event.data)
    }
}
