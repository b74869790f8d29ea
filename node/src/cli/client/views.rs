//! How channels and objectives read in a terminal.

use crate::cli::prelude::*;

/// Something that has a row in a list and a page of its own.
pub(super) trait View: Serialize {
    /// What the user calls it, such as "ledger".
    const NAME: &str;
    const COLUMNS: &[&str];

    fn row(&self, units: &Units) -> Vec<String>;
    fn fields(&self, units: &Units) -> Vec<(&'static str, String)>;

    fn page(&self, units: &Units) -> String {
        fields(self.fields(units))
    }
}

pub(super) fn list<V: View>(items: &[V], units: &Units) -> String {
    if items.is_empty() {
        return format!("No {}s.", V::NAME);
    }
    let header = V::COLUMNS.iter().map(|name| (*name).to_owned()).collect();
    table([header].into_iter().chain(items.iter().map(|item| item.row(units))))
}

impl View for LedgerChannel {
    const NAME: &str = "ledger";
    const COLUMNS: &[&str] = &["LEDGER", "STATUS", "COUNTERPARTY", "MINE", "THEIRS", "LOCKED"];

    fn row(&self, units: &Units) -> Vec<String> {
        let mut row =
            vec![short(self.channel_id), self.status.to_string(), brief(self.counterparty)];
        let amounts = [self.my_balance, self.their_balance, self.locked];
        row.extend(amounts.map(|amount| units.show(amount, self.asset)));
        row.extend(self.successor.map(|next| format!("goes on as {}", short(next))));
        row.extend(self.dispute.as_ref().map(dispute_line));
        row
    }

    fn fields(&self, units: &Units) -> Vec<(&'static str, String)> {
        let mut fields = vec![
            ("Ledger", self.channel_id.to_string()),
            ("Status", self.status.to_string()),
            ("Counterparty", self.counterparty.to_string()),
            ("Asset", asset(self.asset, units)),
            ("Mine", units.show(self.my_balance, self.asset)),
            ("Theirs", units.show(self.their_balance, self.asset)),
            ("Locked", units.show(self.locked, self.asset)),
        ];
        fields.extend(each("Capacity fee", charged(self.capacity_fee, self.asset, units)));
        if let Some(order) = &self.standing_order {
            let [amount, below, fee] =
                [order.amount, order.below, order.max_fee].map(|it| units.show(it, self.asset));
            fields.push((
                "Standing order",
                format!("{amount} when below {below}, for at most {fee}"),
            ));
            fields.extend(each("Cannot buy", order.problem.as_ref()));
        }
        fields.extend(each("Predecessor", self.predecessor));
        fields.extend(each("Successor", self.successor));
        fields.extend(each("Challenge duration", self.challenge_duration.map(seconds)));
        fields.extend(standing(self.enforceable, self.dispute.as_ref()));
        fields.extend(times(self.created_at, self.updated_at));
        fields
    }
}

impl View for PaymentChannel {
    const NAME: &str = "payment channel";
    const COLUMNS: &[&str] = &["CHANNEL", "STATUS", "PAYER", "PAYEE", "HUBS", "PAID", "REMAINING"];

    fn row(&self, units: &Units) -> Vec<String> {
        let mut row = vec![short(self.channel_id), self.status.to_string()];
        row.extend([brief(self.payer), brief(self.payee), self.intermediaries.len().to_string()]);
        row.extend([self.paid, self.remaining].map(|amount| units.show(amount, self.asset)));
        row.extend(charged(self.returned, self.asset, units).map(|it| format!("{it} returned")));
        row.extend(self.dispute.as_ref().map(dispute_line));
        row
    }

    fn fields(&self, units: &Units) -> Vec<(&'static str, String)> {
        let mut fields = vec![
            ("Channel", self.channel_id.to_string()),
            ("Status", self.status.to_string()),
            ("Payer", self.payer.to_string()),
        ];
        fields.extend(each("Via", &self.intermediaries));
        fields.extend([
            ("Payee", self.payee.to_string()),
            ("Asset", asset(self.asset, units)),
            ("Paid", units.show(self.paid, self.asset)),
            ("Remaining", units.show(self.remaining, self.asset)),
        ]);
        fields.extend(each("Credit", charged(self.credit, self.asset, units)));
        fields.extend(each("Returned", charged(self.returned, self.asset, units)));
        fields.extend(each("Closed", self.evicted.then_some("by a cash-out without the payer")));
        fields.extend(each("Fee", charged(self.fee, self.asset, units)));
        fields.extend(each("Ledgers", &self.ledger_ids));
        fields.extend(each("Challenge duration", self.challenge_duration.map(seconds)));
        fields.extend(standing(self.enforceable, self.dispute.as_ref()));
        fields.extend(times(self.created_at, self.updated_at));
        fields
    }
}

impl View for Objective {
    const NAME: &str = "objective";
    const COLUMNS: &[&str] = &["OBJECTIVE", "STATUS", "DETAIL"];

    fn row(&self, _: &Units) -> Vec<String> {
        vec![short(self.objective_id), self.status.to_string(), detail(self)]
    }

    fn fields(&self, _: &Units) -> Vec<(&'static str, String)> {
        let mut fields =
            vec![("Objective", self.objective_id.to_string()), ("Status", self.status.to_string())];
        fields.extend(each("Waiting for", &self.waiting_for));
        fields.extend(each("Reason", &self.reason));
        fields.extend(times(self.created_at, self.updated_at));
        fields
    }
}

/// One row a value, with the name on the first.
pub(super) fn each(
    name: &'static str,
    values: impl IntoIterator<Item: Display>,
) -> impl Iterator<Item = (&'static str, String)> {
    let names = [name].into_iter().chain(std::iter::repeat(""));
    names.zip(values.into_iter().map(|value| value.to_string()))
}

pub(super) fn asset(asset: Address, units: &Units) -> String {
    match units.symbol(asset) {
        symbol if asset == Address::ZERO || symbol == asset.to_string() => symbol,
        symbol => format!("{symbol} ({asset})"),
    }
}

/// The amount with its unit, unless it is zero.
pub(super) fn charged(fee: Amount, asset: Address, units: &Units) -> Option<String> {
    (!fee.is_zero()).then(|| units.show(fee, asset))
}

/// Parts per million, as an exact percentage.
pub(super) fn millionths(parts: u32) -> String {
    let text = format!("{}.{:04}", parts / 10_000, parts % 10_000);
    format!("{}%", text.trim_end_matches('0').trim_end_matches('.'))
}

/// What an objective waits for, and why it failed or went to the chain.
pub(super) fn detail(objective: &Objective) -> String {
    let waiting = objective.waiting_for.as_ref().map(|what| format!("waiting for {what}"));
    waiting.into_iter().chain(objective.reason.clone()).collect::<Vec<_>>().join("; ")
}

pub(super) fn dispute_line(dispute: &Dispute) -> String {
    let until = dispute.deadline.map(|at| format!("deadline {}; ", moment(at)));
    format!("{}next: {}", until.unwrap_or_default(), dispute.next_step)
}

fn standing(enforceable: bool, dispute: Option<&Dispute>) -> Vec<(&'static str, String)> {
    let mut fields = vec![("Enforceable", if enforceable { "yes" } else { "no" }.to_owned())];
    if let Some(dispute) = dispute {
        let none = || "none yet: no challenge is on chain".to_owned();
        fields.push(("Deadline", dispute.deadline.map_or_else(none, deadline)));
        fields.push(("Next step", dispute.next_step.clone()));
    }
    fields
}

fn deadline(at: Timestamp) -> String {
    match at.0.saturating_sub(Timestamp::now().0) / 1000 {
        0 => moment(at),
        left => {
            let left = humantime::format_duration(Duration::from_secs(left));
            format!("{} (in about {left})", moment(at))
        }
    }
}

fn times(created: Timestamp, updated: Timestamp) -> [(&'static str, String); 2] {
    [("Created", moment(created)), ("Updated", moment(updated))]
}

/// A time in RFC 3339, without the fraction of a second.
pub(super) fn moment(at: Timestamp) -> String {
    let text = at.to_string();
    format!("{}Z", text.split('.').next().unwrap_or(&text))
}

fn brief(address: Address) -> String {
    let text = address.to_string();
    format!("{}…{}", &text[..6], &text[38..])
}

pub(super) fn seconds(count: u64) -> String {
    humantime::format_duration(Duration::from_secs(count)).to_string()
}
