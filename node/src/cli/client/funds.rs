//! `nitro ledger deposit` and `nitro ledger withdraw`.

use super::{
    args::Once,
    objectives::{Waiting, finish},
    session::Session,
};
use crate::{cli::prelude::*, units::Portion};

#[derive(clap::Args)]
pub(in crate::cli) struct Change {
    /// The ledger's id or the start of it, which may be left out if only one is open; then the amount
    #[arg(value_name = "[ID] AMOUNT", required = true)]
    words: Vec<String>,
    #[command(flatten)]
    pub(super) once: Once,
    #[command(flatten)]
    pub(super) waiting: Waiting,
}

impl Change {
    pub(super) async fn read(&self, session: &Session) -> Result<(LedgerChannel, Portion)> {
        let (id, amount) = match &self.words[..] {
            [only] if trim(only).to_lowercase().starts_with("0x") => {
                bail!(
                    "{only} could be an id: give an amount like 0.1eth, after the id if there is one"
                )
            }
            [amount] => (None, amount),
            [id, amount] => (Some(id.as_str()), amount),
            _ => bail!(
                "give an amount like 0.1eth as one word, after the ledger's id if there is one"
            ),
        };
        let amount = amount.parse().map_err(|fault: String| anyhow!("'{amount}': {fault}"))?;
        Ok((ledger(session, id).await?, amount))
    }
}

/// The ledger that was named, or else the only open one.
pub(super) async fn ledger(session: &Session, typed: Option<&str>) -> Result<LedgerChannel> {
    if let Some(typed) = typed {
        return session.find(typed).await;
    }
    match &session.all::<LedgerChannel>(Some(ChannelStatus::Open)).await?[..] {
        [only] => Ok(only.clone()),
        [] => bail!(
            "no ledger is open: `nitro ledger list` shows them, and `nitro hub join` opens one"
        ),
        open => {
            bail!("{} ledgers are open, so name one: `nitro ledger list` shows them", open.len())
        }
    }
}

pub(super) async fn deposit(session: &Session, change: Change) -> Result<()> {
    let (ledger, Portion::Exactly(amount)) = change.read(session).await? else {
        bail!("a deposit takes an amount, like 0.1eth: the wallet needs some for gas");
    };
    let mut params =
        DepositToLedger::new(ledger.channel_id, session.amount(&amount, ledger.asset)?);
    params.idempotency_key = change.once.idempotency_key;
    let started = session.client.deposit_to_ledger(params).await;
    let started = started?;
    finish::<LedgerChannel>(session, started, change.waiting).await
}

pub(super) async fn withdraw(session: &Session, change: Change, drain: bool) -> Result<()> {
    let (ledger, portion) = change.read(session).await?;
    let mut params = WithdrawFromLedger::new(ledger.channel_id);
    params.amount = portion.quantity().map(|it| session.amount(it, ledger.asset)).transpose()?;
    params.drain = drain.then_some(true);
    params.idempotency_key = change.once.idempotency_key;
    let started = session.client.withdraw_from_ledger(params).await;
    let started = started?;
    let tells = !change.waiting.no_wait && !session.json;
    finish::<LedgerChannel>(session, started, change.waiting).await?;
    if tells {
        let [old, new] = [ledger.channel_id, started.channel_id].map(short);
        let replaced =
            session.client.get_ledger_channel(GetChannel::new(ledger.channel_id)).await?;
        let taken = session.units.show(replaced.withdrawn.unwrap_or_default(), ledger.asset);
        note(format_args!("\n{taken} is in the wallet. Ledger {old} goes on as {new}."));
        let locked = session.client.get_ledger_channel(GetChannel::new(started.channel_id));
        let locked = locked.await?.locked;
        if !locked.is_zero() {
            let locked = session.units.show(locked, ledger.asset);
            note(format_args!("Its payment channels go on too, and hold {locked}."));
        }
    }
    Ok(())
}
