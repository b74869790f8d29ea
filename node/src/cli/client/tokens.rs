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
  nitro token create agent --scope pay --limit 0.01eth --expires 30d")]
pub(in crate::cli) struct Create {
    /// What it is for, like shop or prometheus
    name: String,
    /// What it may do: read, receive, pay or admin; several with commas, or repeated
    #[arg(long, alias = "scopes", value_delimiter = ',', required = true)]
    scope: Vec<Scope>,
    /// How long it lasts, like 12h or 30d [default: for ever]
    #[arg(long, alias = "expires-in", value_name = "DURATION")]
    expires: Option<Seconds>,
    /// The most that it may pay in all, like 0.01eth; it repeats, and an asset without one cannot
    /// be paid [default: no limit]
    #[arg(long, value_name = "AMOUNT")]
    limit: Vec<Quantity>,
    #[command(flatten)]
    once: Once,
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

async fn create(session: &Session, args: Create) -> Result<()> {
    let limit = |quantity: &Quantity| -> Result<SpendingLimit> {
        let asset = session.units.asset_of(quantity).map_err(|fault| anyhow!(fault))?;
        let asset = asset.unwrap_or_default();
        Ok(SpendingLimit::new(session.amount(quantity, asset)?).asset(asset))
    };
    let limits = args.limit.iter().map(limit).collect::<Result<Vec<_>>>()?;
    let mut params = CreateToken::new(args.name, args.scope);
    params.limits = Some(limits).filter(|limits| !limits.is_empty());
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
                match limit.locked.is_zero() {
                    true => format!("{spent} of {amount}"),
                    false => format!("{spent} of {amount} ({locked} more locked)"),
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
        fields
    }
}
