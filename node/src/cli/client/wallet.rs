//! `nitro wallet`: sending on chain.

use super::{
    args::Once,
    leave,
    objectives::{Limit, Waiting},
    session::Session,
    transfers::confirmed,
    views::each,
};
use crate::{cli::prelude::*, units::Portion};

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// Send from the node's account on chain, and wait until that is confirmed
    #[command(after_help = "Example:\n  nitro wallet send 0xYOURS… all")]
    Send(Send),
    /// Close every channel and ledger, and send all that the node has to an address
    #[command(
        after_help = "It is safe to run again, and then carries on.\n\nExample:\n  nitro wallet leave 0xYOURS…"
    )]
    Leave(leave::Args),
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
        Command::Leave(args) => return leave::run(session, args).await,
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
        error.into()
    })
}
