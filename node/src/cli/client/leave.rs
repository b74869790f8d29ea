//! `nitro wallet leave`: closes every ledger, and sends all that the node has to an outside address.

use super::{
    objectives::{Limit, complete},
    session::Session,
    transfers::confirmed,
};
use crate::cli::prelude::*;

#[derive(clap::Args)]
#[group(id = "leave")]
pub(in crate::cli) struct Args {
    /// Where to. In mixed case it must pass its checksum
    #[arg(value_parser = SendFromWallet::read_recipient)]
    address: Address,
    /// Settle on chain without the hub's help, which costs gas and takes the challenge duration
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    limit: Limit,
}

pub(super) async fn run(session: &Session, args: Args) -> Result<()> {
    ensure!(args.address != session.info.address, "that is this node's own address: give another");
    // A ledger that a withdrawal is replacing ends in a successor, so look again after each.
    while let Some(ledger) = first_live_ledger(session).await? {
        let id = short(ledger.channel_id);
        note(format_args!("Closing ledger {id}"));
        let close = CloseChannel::new(ledger.channel_id).drain(true).force(args.force);
        let started = session.client.close_ledger_channel(close).await;
        let started =
            started.with_context(|| format!("ledger {id} stays open, and nothing was sent"))?;
        complete(session, started.objective_id, args.limit).await?;
    }
    let sent = send_everything(session, &args).await?;
    let line =
        |it: &Transfer| format!("Sent {} to {}", session.units.show(it.amount, it.asset), it.to);
    session.print(&sent, || match &sent[..] {
        [] => "There is nothing left to send.".into(),
        sent => sent.iter().map(|it| escape(line(it))).collect::<Vec<_>>().join("\n"),
    })
}

async fn first_live_ledger(session: &Session) -> Result<Option<LedgerChannel>> {
    let all = session.all::<LedgerChannel>(None).await?;
    Ok(all.into_iter().find(|ledger| !ledger.status.is_final()))
}

/// The tokens go first, since the coin pays their gas.
async fn send_everything(session: &Session, args: &Args) -> Result<Vec<Transfer>> {
    let (balance, mut sent) = (session.client.get_balance().await?, Vec::new());
    if let Some(problem) = balance.problem {
        bail!(
            "the ledgers are closed, but the wallet cannot be read, so run this again: {problem}"
        );
    }
    for held in balance.assets.iter().rev() {
        let accounts = [(held.on_chain, false), (held.in_gas_account, true)];
        for (_, is_gas_account) in
            accounts.into_iter().filter(|(it, _)| it.is_some_and(|it| !it.is_zero()))
        {
            let all = SendFromWallet::new(args.address).asset(held.asset).all(true);
            match session.client.send_from_wallet(all.from_gas_account(is_gas_account)).await {
                Ok(transfer) => {
                    sent.push(confirmed(session, &transfer.transfer_id, &args.limit).await?)
                }
                // Less is left than the gas to send it.
                Err(error)
                    if held.asset == Address::ZERO
                        && error.kind() == Some(ErrorKind::InsufficientFunds) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(sent)
}
