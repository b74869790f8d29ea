//! `nitro demo`: runs one payment from deposit to withdrawal on a local network, and checks the
//! balances.

use std::collections::HashMap;

use futures::future::try_join_all;
use nitro_rpc::Subscription;
use tokio::time::timeout;

use super::{
    client::describe,
    local_network::{self, Chain, ETH, Kind, LocalNode, milli_eth},
    prelude::*,
};
use crate::api::ChannelStatus::{Complete, Open};

const HUBS: [&str; 6] = ["irene", "ivan", "iris", "igor", "ines", "isaac"];
/// In thousandths of an ETH.
const DEPOSIT: u64 = 1000;
const CAPACITY: u64 = 100;
const PAYMENTS: [u64; 3] = [10, 5, 15];
const NONE: Amount = Amount::ZERO;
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

pub(super) async fn run(args: Args) -> Result<()> {
    let mut signals = Signals::catch()?;
    let dir = tempfile::TempDir::with_prefix("nitro-demo-").context("no temporary directory")?;
    let names = [&["alice"], &HUBS[..args.intermediaries.into()], &["bob"]].concat();
    let whole = async {
        say(format!("Chain: {}", args.chain.describe()))?;
        let chain = Chain::start(args.chain).await?;
        let members = chain.members(dir.path(), &names).await?;
        let narrated = narrate(&chain, &members).await;
        let stopped = local_network::stop(members).await;
        narrated.and(stopped)
    };
    signals.until_signal(whole).await.context("interrupted")?
}

async fn narrate(chain: &Chain, members: &[LocalNode]) -> Result<()> {
    let [alice, hubs @ .., bob] = members else { bail!("a payment takes two nodes") };
    let mut feeds = Feeds::open(members, chain.units()).await?;
    let units = chain.units();
    let eth = |milli| units.show(milli_eth(milli), ETH);
    let (capacity, paid) = (milli_eth(CAPACITY), milli_eth(PAYMENTS.iter().sum()));
    let before = try_join_all(members.iter().map(|member| chain.account(member.address))).await?;
    say("\nNodes, each driven over a websocket. What they notify is shown under each step.")?;
    say(table(members.iter().map(|member| {
        let url = member.node.rpc().unwrap_or_default().0;
        [format!("  {}", member.name), member.address.to_string(), url.into()]
    })))?;

    say(format!("\n1. Neighbours open ledgers on chain, with {} from each side", eth(DEPOSIT)))?;
    let ledgers = local_network::link(members, milli_eth(DEPOSIT)).await?;
    feeds.show_until(|f| f.ledgers_are(Open, NONE)).await?;

    say(format!("\n2. alice opens a channel of {} to bob, with no transaction", eth(CAPACITY)))?;
    let path: Vec<_> = hubs.iter().map(|hub| hub.address).collect();
    let params = CreatePaymentChannel::new(bob.address, capacity).intermediaries(path);
    let channel = alice.finish(alice.client.create_payment_channel(params).await?).await?;
    feeds.show_until(|f| f.channel_is(Open, NONE) && f.ledgers_are(Open, capacity)).await?;

    say("\n3. alice pays bob with vouchers, which no hub sees")?;
    for amount in PAYMENTS {
        let params = Pay::new(channel).amount(milli_eth(amount)).wait_for_payee(true);
        let total = alice.client.pay(params).await?.paid;
        feeds.show_until(|f| f.is_hub() || f.channel_is(Open, total)).await?;
    }

    say("\n4. alice closes the channel, and what she paid moves through the ledgers")?;
    alice.finish(alice.client.close_payment_channel(CloseChannel::new(channel)).await?).await?;
    feeds.show_until(|f| f.channel_is(Complete, paid) && f.ledgers_are(Open, NONE)).await?;

    say("\n5. Neighbours close their ledgers, and withdraw on chain")?;
    try_join_all(members.iter().zip(&ledgers).map(|(left, ledger)| async {
        left.finish(left.client.close_ledger_channel(CloseChannel::new(*ledger)).await?).await
    }))
    .await?;
    feeds.show_until(|f| f.ledgers_are(Complete, NONE)).await?;

    audit(chain, members, &before, paid).await
}

/// Checks on chain that the first node paid the last, and that no other balance changed but for
/// gas.
async fn audit(
    chain: &Chain,
    members: &[LocalNode],
    before: &[(Amount, Amount)],
    paid: Amount,
) -> Result<()> {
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
    feeds: Vec<Feed>,
    units: Units,
}

/// One member's notifications, and what they have said so far.
struct Feed {
    name: String,
    events: Subscription,
    neighbours: usize,
    ledgers: HashMap<ChannelId, LedgerChannel>,
    channel: Option<PaymentChannel>,
}

impl Feeds {
    async fn open(members: &[LocalNode], units: Units) -> Result<Self> {
        let mut feeds = Vec::new();
        for (place, member) in members.iter().enumerate() {
            feeds.push(Feed {
                name: member.name.clone(),
                events: member.client.subscribe(Subscribe::new()).await?,
                neighbours: if place == 0 || place + 1 == members.len() { 1 } else { 2 },
                ledgers: HashMap::new(),
                channel: None,
            });
        }
        Ok(Self { feeds, units })
    }

    /// Shows what each member hears, until it has heard `enough`.
    async fn show_until(&mut self, enough: impl Fn(&Feed) -> bool) -> Result<()> {
        for feed in &mut self.feeds {
            while !enough(feed) {
                let next = timeout(PATIENCE, feed.events.next()).await.ok().flatten();
                let event = next.with_context(|| format!("{} has gone quiet", feed.name))??;
                let line = format!("  {:<5}  {}", feed.name, describe(&event, &self.units));
                match event.data {
                    EventData::PaymentChannel(channel) => feed.channel = Some(channel),
                    EventData::LedgerChannel(ledger) => {
                        feed.ledgers.insert(ledger.channel_id, ledger);
                    }
                    _ => continue,
                }
                say(line)?;
            }
        }
        Ok(())
    }
}

impl Feed {
    fn is_hub(&self) -> bool {
        self.neighbours == 2
    }

    fn ledgers_are(&self, status: ChannelStatus, locked: Amount) -> bool {
        let alike = self.ledgers.values().filter(|l| (l.status, l.locked) == (status, locked));
        alike.count() == self.neighbours
    }

    fn channel_is(&self, status: ChannelStatus, paid: Amount) -> bool {
        self.channel.as_ref().is_some_and(|c| (c.status, c.paid) == (status, paid))
    }
}
