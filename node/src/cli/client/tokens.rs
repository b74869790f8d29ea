//! `nitro token`.

use clap::Args;

use super::{
    args::Once,
    records::only_match,
    session::Session,
    views::{self, View, each, moment},
};
use crate::cli::prelude::*;

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// Make a token, and print its secret, which is shown only this once
    Create(Create),
    /// List the tokens, and what each has spent
    List,
    /// Delete a token, and close the connections that use it
    Revoke {
        /// Its name, its id, or the start of its id
        #[arg(value_name = "NAME")]
        which: String,
        #[command(flatten)]
        once: Once,
    },
}

#[derive(Args)]
#[command(after_help = "Example:
  nitro token create agent --scope pay --limit 5usdc/day --max-payment 1usdc --ask-above 0.25usdc")]
pub(in crate::cli) struct Create {
    /// What it is for, like shop or prometheus
    name: String,
    /// What it may do: read, receive, pay or admin; several with commas, or repeated
    #[arg(long, alias = "scopes", value_delimiter = ',', required = true)]
    scope: Vec<Scope>,
    /// How long it lasts, like 12h or 30d [default: for ever]
    #[arg(long, alias = "expires-in", value_name = "DURATION")]
    expires: Option<Seconds>,
    /// The most that it may pay, like 0.01eth in all or 5usdc/day; also /hour, /week and /month. It
    /// repeats, and an asset without one cannot be paid [default: no limit]
    #[arg(long, value_name = "AMOUNT[/PERIOD]")]
    limit: Vec<Limit>,
    /// The most for one payment; it repeats for other assets
    #[arg(long, value_name = "AMOUNT", requires = "limit")]
    max_payment: Vec<Quantity>,
    /// A payment above this waits for `nitro approval approve`; it repeats for other assets
    #[arg(long, value_name = "AMOUNT", requires = "limit")]
    ask_above: Vec<Quantity>,
    /// Pay nobody else; several with commas, or repeated
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', requires = "limit")]
    payee: Vec<Address>,
    /// Pay only for requests to this host, like api.example.com or '*.example.com'; several with
    /// commas, or repeated
    #[arg(long, value_delimiter = ',', requires = "limit")]
    host: Vec<String>,
    #[command(flatten)]
    once: Once,
}

#[derive(Debug, Clone, PartialEq)]
struct Limit(Quantity, Option<Period>);

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (amount, period) = text.split_once('/').unzip();
        let period = period.map(|period| trim(period).parse()).transpose();
        let period = period.map_err(|_| "after the slash comes hour, day, week or month")?;
        Ok(Self(amount.unwrap_or(text).parse()?, period))
    }
}

pub(super) async fn run(session: &Session, command: Command) -> Result<()> {
    match command {
        Command::Create(args) => create(session, args).await,
        Command::List => {
            let tokens = session.client.list_tokens().await?;
            session.print(&tokens, || views::list(&tokens, &session.units))
        }
        Command::Revoke { which, once } => {
            let mut params = RevokeToken::new(id_of(session, &which).await?);
            params.idempotency_key = once.idempotency_key;
            let token = session.client.revoke_token(params).await?;
            session.print(&token, || escape(format!("Revoked {}", token.name)))
        }
    }
}

fn limits(session: &Session, args: &Create) -> Result<Vec<SpendingLimit>> {
    let read = |typed: &Quantity| -> Result<_> {
        let asset = session.asset(None, &[typed])?;
        Ok((asset, session.amount(typed, asset)?))
    };
    let mut limits = Vec::new();
    for Limit(typed, period) in &args.limit {
        let (asset, amount) = read(typed)?;
        let mut limit = SpendingLimit::new(amount).asset(asset);
        limit.period = *period;
        limits.push(limit);
    }
    type Field = fn(&mut SpendingLimit) -> &mut Option<Amount>;
    let bounds: [(_, _, Field); 2] = [
        ("--max-payment", &args.max_payment, |limit| &mut limit.max_payment),
        ("--ask-above", &args.ask_above, |limit| &mut limit.ask_above),
    ];
    for (flag, amounts, field) in bounds {
        for typed in amounts {
            let (asset, amount) = read(typed)?;
            let symbol = session.units.symbol(asset);
            let limit = limits.iter_mut().find(|limit| limit.asset == Some(asset));
            let limit =
                limit.with_context(|| format!("{flag} is in {symbol}, and no --limit is"))?;
            ensure!(field(limit).replace(amount).is_none(), "{flag} is given twice in {symbol}");
        }
    }
    Ok(limits)
}

async fn create(session: &Session, args: Create) -> Result<()> {
    let limits = limits(session, &args)?;
    let mut params = CreateToken::new(args.name, args.scope);
    params.limits = Some(limits).filter(|limits| !limits.is_empty());
    params.payees = Some(args.payee).filter(|payees| !payees.is_empty());
    params.hosts = Some(args.host).filter(|hosts| !hosts.is_empty());
    (params.expires_in, params.idempotency_key) = (args.expires, args.once.idempotency_key);
    let created = session.client.create_token(params).await?;
    let Some(secret) = &created.secret else {
        let name = &created.token.name;
        bail!("{name} was made earlier, and its secret is not kept: revoke it, and make another");
    };
    if !session.json {
        note(created.token.page(&session.units));
        note("Keep the secret: it is not shown again.");
    }
    session.print(&created, || escape(secret))
}

async fn id_of(session: &Session, typed: &str) -> Result<String> {
    let (tokens, name) = (session.client.list_tokens().await?, trim(typed).to_lowercase());
    if let Some(token) = tokens.iter().find(|token| token.name.to_lowercase() == name) {
        return Ok(token.token_id.clone());
    }
    let hint = "`nitro token list` shows them";
    // What was typed is repeated only if it cannot be a secret.
    if name.len() > 16 || !name.chars().all(|c| c.is_ascii_hexdigit()) {
        bail!("no token has that name or id; {hint}");
    }
    let ids: Vec<_> = tokens.iter().map(|token| token.token_id.as_str()).collect();
    only_match(typed, &ids, "token", hint).map(str::to_owned)
}

fn scopes(token: &AccessToken) -> String {
    token.scopes.iter().map(Scope::to_string).collect::<Vec<_>>().join(",")
}

fn expiry(token: &AccessToken) -> String {
    match token.expires_at {
        None => "never".into(),
        Some(at) if at <= Timestamp::now() => format!("expired {}", moment(at)),
        Some(at) => moment(at),
    }
}

fn spending(token: &AccessToken, units: &Units) -> Vec<String> {
    let can_pay = token.scopes.iter().any(|scope| matches!(scope, Scope::Pay | Scope::Admin));
    match token.limits.as_deref() {
        None if can_pay => vec!["no limit".into()],
        None | Some([]) => vec!["cannot pay".into()],
        Some(limits) => (limits.iter())
            .map(|limit| {
                let [spent, amount, locked] =
                    [limit.spent, limit.amount, limit.locked].map(|it| units.show(it, limit.asset));
                let per =
                    limit.period.map(|it| format!("/{it}").to_lowercase()).unwrap_or_default();
                match limit.locked.is_zero() {
                    true => format!("{spent} of {amount}{per}"),
                    false => format!("{spent} of {amount}{per} ({locked} more locked)"),
                }
            })
            .collect(),
    }
}

impl View for AccessToken {
    const NAME: &str = "token";
    const COLUMNS: &[&str] = &["TOKEN", "NAME", "SCOPES", "EXPIRES", "SPENT"];

    fn row(&self, units: &Units) -> Vec<String> {
        let spent = spending(self, units).join(", ");
        vec![self.token_id.clone(), self.name.clone(), scopes(self), expiry(self), spent]
    }

    fn fields(&self, units: &Units) -> Vec<(&'static str, String)> {
        let mut fields = vec![
            ("Token", self.token_id.clone()),
            ("Name", self.name.clone()),
            ("Scopes", scopes(self)),
            ("Expires", expiry(self)),
        ];
        fields.extend(each("Spent", spending(self, units)));
        let limits = || self.limits.iter().flatten();
        let show = |amount: Option<Amount>, asset| Some(units.show(amount?, asset));
        fields.extend(each("Renews", limits().filter_map(|it| it.renews_at.map(moment))));
        fields
            .extend(each("Max payment", limits().filter_map(|it| show(it.max_payment, it.asset))));
        fields.extend(each("Asks above", limits().filter_map(|it| show(it.ask_above, it.asset))));
        fields.extend(each("Payees", self.payees.iter().flatten()));
        fields.extend(each("Hosts", self.hosts.iter().flatten()));
        fields
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_read_as_people_type_it() {
        let five = || "5usdc".parse().unwrap();
        for text in ["5usdc/day", " 5 USDC / Day\r\n", "5.00usdc/DAY\u{a0}"] {
            assert_eq!(text.parse(), Ok(Limit(five(), Some(Period::Day))), "{text}");
        }
        assert_eq!("5usdc".parse(), Ok(Limit(five(), None)));
        for text in ["5usdc/", "5usdc/year", "5usdc/2day", "/day"] {
            assert!(text.parse::<Limit>().is_err(), "{text}");
        }
    }
}
