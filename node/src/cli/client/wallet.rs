//! `nitro wallet`: sending on chain, and waiting for that.

use std::time::Instant;

use super::{
    args::Once,
    objectives::{Limit, Progress, Waiting},
    session::Session,
    views::each,
};
use crate::{api::TransferStatus::*, cli::prelude::*, units::Portion};

const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// Send from the node's account on chain, and wait until that is confirmed
    #[command(after_help = "Example:\n  nitro wallet send 0xYOURS… all")]
    Send(Send),
    /// Wait for a transfer to be confirmed, and fail if it is not
    Wait {
        /// The transfer's whole id
        id: String,
        #[command(flatten)]
        limit: Limit,
    },
}

#[derive(clap::Args)]
pub(in crate::cli) struct Send {
    /// Where to. In mixed case it must pass its checksum
    #[arg(value_parser = SendFromWallet::read_recipient)]
    address: Address,
    /// Like 0.1eth or 20usdc; or `all`, for all but the gas to defend the ledgers and send the tokens
    amount: Portion,
    /// A token's symbol or address [default: the one that the amount's unit names, else ETH]
    #[arg(long)]
    asset: Option<String>,
    /// Keep no gas to defend the ledgers, which a neighbour could then cheat
    #[arg(long)]
    spend_reserve: bool,
    /// Send from the gas key's account, in place of the node's own
    #[arg(long)]
    from_gas_account: bool,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    waiting: Waiting,
}

pub(super) async fn run(session: &Session, command: Command) -> Result<()> {
    let transfer = match command {
        Command::Wait { id, limit } => confirmed(session, trim(&id), &limit).await?,
        Command::Send(args) => match send(session, &args).await? {
            transfer if args.waiting.no_wait => transfer,
            transfer => confirmed(session, &transfer.transfer_id, &args.waiting.limit).await?,
        },
    };
    let mut rows = vec![
        ("Transfer", transfer.transfer_id.clone()),
        ("Status", transfer.status.to_string()),
        ("Amount", session.units.show(transfer.amount, transfer.asset)),
        ("From", transfer.from.to_string()),
        ("To", transfer.to.to_string()),
    ];
    rows.extend(each("Transaction", &transfer.hash));
    if !transfer.kept_for_tokens.is_zero() {
        let kept = session.units.show(transfer.kept_for_tokens, Address::ZERO);
        let why = "as gas for the tokens still in the wallet; send them, then send `all` again";
        rows.push(("Kept", format!("{kept} {why}")));
    }
    session.print(&transfer, || fields(rows))
}

async fn send(session: &Session, args: &Send) -> Result<Transfer> {
    let quantity = args.amount.quantity();
    let asset = session.asset(args.asset.as_deref(), quantity.as_slice())?;
    let key = args.once.idempotency_key.clone();
    let key = key.unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
    let mut params = (SendFromWallet::new(args.address).asset(asset).idempotency_key(&*key))
        .all(quantity.is_none())
        .spend_reserve(args.spend_reserve)
        .from_gas_account(args.from_gas_account);
    params.amount = quantity.map(|it| session.amount(it, asset)).transpose()?;
    session.client.send_from_wallet(params).await.map_err(|error| {
        use crate::api::ErrorKind::WalletUnavailable;
        if error.kind().is_none_or(|kind| kind == WalletUnavailable) {
            let advice =
                format!("it may have been accepted, so repeat it with --idempotency-key {key}");
            return anyhow::Error::new(error).context(advice);
        }
        session.in_units(asset, error).into()
    })
}

/// Waits for the transfer, showing its progress. Any end but `Confirmed` is an error.
pub(super) async fn confirmed(session: &Session, id: &str, limit: &Limit) -> Result<Transfer> {
    let goes_on = format!("the node goes on, and `nitro wallet wait {id}` follows it");
    let Some(ended) = Signals::catch()?.until_signal(follow(session, id, limit)).await else {
        bail!("stopped waiting; {goes_on}");
    };
    let transfer = ended.with_context(|| format!("lost sight of the transfer {id}"))?;
    let reason = transfer.reason.as_deref().unwrap_or("no reason is known");
    match transfer.status {
        Confirmed => Ok(transfer),
        Failed => bail!("the transfer failed, and the amount has not left: {reason}"),
        Unknown => {
            bail!("the transfer may have landed, so look at {} on chain: {reason}", transfer.from)
        }
        _ => bail!("timed out; {goes_on}"),
    }
}

async fn follow(session: &Session, id: &str, limit: &Limit) -> Result<Transfer> {
    let (began, mut progress) = (Instant::now(), Progress::new());
    loop {
        let transfer = session.client.get_transfer(GetTransfer::new(id.into())).await?;
        let awaited = match transfer.status {
            _ if limit.has_passed(began) => return Ok(transfer),
            Queued => "its turn",
            Pending => "a block",
            Mined => "confirmations",
            _ => return Ok(transfer),
        };
        let reason = transfer.reason.map(|reason| format!("; {reason}")).unwrap_or_default();
        progress.show(format!("waiting for {awaited}{reason}"));
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
