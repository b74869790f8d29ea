//! `nitro watch`.

use super::{
    records::only_match,
    sales::bought,
    session::Session,
    views::{charged, detail, dispute_line, moment},
};
use crate::cli::prelude::*;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only this ledger or payment channel, until it ends: its id, or the start of it
    channel: Option<String>,
    /// Begin after the event with this number, to miss nothing since
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
}

pub(super) async fn run(session: &Session, args: Args) -> Result<()> {
    let mut params = Subscribe::new();
    params.after = args.after;
    if let Some(typed) = &args.channel {
        params.channel_id = Some(channel(session, typed).await?);
    }
    Signals::catch()?.until_signal(follow(session, params)).await.unwrap_or(Ok(()))
}

async fn channel(session: &Session, typed: &str) -> Result<ChannelId> {
    if let Ok(id) = typed.parse() {
        return Ok(id);
    }
    let ids = [session.ids::<LedgerChannel>().await?, session.ids::<PaymentChannel>().await?];
    let hint = "`nitro ledger list` and `nitro channel list` show them";
    only_match(typed, &ids.concat(), "channel", hint)
}

async fn follow(session: &Session, mut params: Subscribe) -> Result<()> {
    let mut events = session.client.subscribe(params.clone()).await?;
    if !session.json {
        note("Watching; Ctrl-C ends it.");
    }
    while let Some(next) = events.next().await {
        let event = match next {
            // A slow terminal is no reason to miss an event.
            Err(error) if error.kind() == Some(ErrorKind::SubscriberLagged) => {
                events = session.client.subscribe(params.clone()).await?;
                continue;
            }
            next => next?,
        };
        params.after = Some(event.seq);
        let (at, status) = match &event.data {
            EventData::PaymentChannel(channel) => (channel.updated_at, Some(channel.status)),
            EventData::LedgerChannel(ledger) => (ledger.updated_at, Some(ledger.status)),
            EventData::Objective(objective) => (objective.updated_at, None),
            _ => (Timestamp::now(), None),
        };
        let text =
            || format!("{}  #{}  {}", moment(at), event.seq, describe(&event, &session.units));
        session.print(&event, text)?;
        if params.channel_id.is_some() && status.is_some_and(ChannelStatus::is_final) {
            break;
        }
    }
    Ok(())
}

/// An event in one line.
pub(in crate::cli) fn describe(event: &Event, units: &Units) -> String {
    let balances = |asset, amounts: &[(&str, Amount)], dispute: &Option<Dispute>| {
        let amounts =
            amounts.iter().map(|(name, sum)| format!("{name} {}", units.show(*sum, asset)));
        amounts.chain(dispute.iter().map(dispute_line)).collect::<Vec<_>>().join(", ")
    };
    let (subject, status, rest) = match &event.data {
        EventData::PaymentChannel(c) => {
            let rest =
                balances(c.asset, &[("paid", c.paid), ("remaining", c.remaining)], &c.dispute);
            let extras = [("returned", c.returned), ("fee", c.fee)].into_iter();
            let rest = extras.fold(rest, |rest, (name, sum)| match charged(sum, c.asset, units) {
                Some(sum) => format!("{rest}, {name} {sum}"),
                None => rest,
            });
            (format!("channel {}", short(c.channel_id)), c.status.to_string(), rest)
        }
        EventData::LedgerChannel(l) => {
            let amounts =
                [("mine", l.my_balance), ("theirs", l.their_balance), ("locked", l.locked)];
            let rest = balances(l.asset, &amounts, &l.dispute);
            let fee =
                charged(l.capacity_fee, l.asset, units).map(|fee| format!(", capacity fee {fee}"));
            let before = l.predecessor.map(|old| format!(", replaces {}", short(old)));
            let after = l.successor.map(|new| format!(", goes on as {}", short(new)));
            let rest: String = [Some(rest), fee, before, after].into_iter().flatten().collect();
            (format!("ledger  {}", short(l.channel_id)), l.status.to_string(), rest)
        }
        EventData::Objective(o) => (short(o.objective_id), o.status.to_string(), detail(o)),
        EventData::Payment(p) => {
            let rest = format!("{} for {:?}", units.show(p.amount, p.asset), p.reference);
            (format!("channel {}", short(p.channel_id)), "Paid".into(), rest)
        }
        EventData::Sale(s) => {
            let refunded =
                charged(s.refunded, s.asset, units).map(|sum| format!(", refunded {sum}"));
            let rest = format!(
                "{} {}{}",
                units.show(s.amount, s.asset),
                bought(s),
                refunded.unwrap_or_default()
            );
            (format!("sale to {}", short(s.payer)), s.status.to_string(), rest)
        }
        EventData::Shutdown { reason } => return escape(format!("shutdown: {reason}")),
        other => return escape(format!("{other:?}")),
    };
    escape(format!("{subject}  {status:<8}  {rest}").trim_end())
}
