//! `nitro pay` and `nitro voucher`.

use clap::Args;

use super::{args::Once, records::Record, session::Session};
use crate::cli::prelude::*;

/// Many times the size of a voucher.
const MAX_VOUCHER_BYTES: u64 = 4096;

#[derive(Args)]
#[command(after_help = "Example:\n  nitro pay 0x3fa8 0.001eth")]
pub(in crate::cli) struct PayArgs {
    #[command(flatten)]
    payment: Payment,
    /// Take the amount as the channel's new total, which is safe to repeat
    #[arg(long)]
    total: bool,
    /// Return only once the payee has stored the payment
    #[arg(long)]
    wait_for_payee: bool,
    /// Tell the payee what the payment is for, like an order number
    #[arg(long, value_name = "TEXT")]
    reference: Option<String>,
}

#[derive(Args)]
pub(in crate::cli) struct Payment {
    /// The payment channel's id, or the start of it
    channel: String,
    /// In the channel's asset, like 5gwei or 0.25usdc
    amount: Quantity,
    #[command(flatten)]
    once: Once,
}

#[derive(Subcommand)]
pub(in crate::cli) enum VoucherCommand {
    /// Pay, but print the voucher as JSON in place of sending it
    Create(Payment),
    /// Take a voucher at the payee, and say what it adds
    Receive {
        /// The JSON that `voucher create` printed, or - to read standard input
        #[arg(default_value = "-")]
        voucher: String,
        #[command(flatten)]
        once: Once,
    },
}

pub(super) async fn pay(session: &Session, args: PayArgs) -> Result<()> {
    let channel = session.find::<PaymentChannel>(&args.payment.channel).await?;
    let amount = session.amount(&args.payment.amount, channel.asset)?;
    let params = Pay::new(channel.channel_id).wait_for_payee(args.wait_for_payee);
    let mut params = if args.total { params.total(amount) } else { params.amount(amount) };
    params.reference = args.reference;
    params.idempotency_key = args.payment.once.idempotency_key;
    let paid = session.client.pay(params).await?;

    let [amount, total, left] =
        [amount, paid.paid, paid.remaining].map(|amount| session.units.show(amount, channel.asset));
    let this = if args.total { "Paid".to_owned() } else { format!("Paid {amount}:") };
    session.print(&paid, || escape(format!("{this} {total} in all, {left} remaining")))
}

pub(super) async fn voucher(session: &Session, command: VoucherCommand) -> Result<()> {
    match command {
        VoucherCommand::Create(payment) => {
            let channel = session.find::<PaymentChannel>(&payment.channel).await?;
            let amount = session.amount(&payment.amount, channel.asset)?;
            let mut params = CreateVoucher::new(channel.channel_id, amount);
            params.idempotency_key = payment.once.idempotency_key;
            let voucher = session.client.create_voucher(params).await;
            say_json(&voucher?)
        }
        VoucherCommand::Receive { voucher, once } => {
            let mut params = read_voucher(voucher)?;
            // Whoever wrote the voucher must not choose our key: it would replay an old answer.
            params.idempotency_key = once.idempotency_key;
            let asset = PaymentChannel::get(session, params.channel_id).await?.asset;
            let received = session.client.receive_voucher(params).await?;
            let [delta, total] =
                [received.delta, received.total].map(|amount| session.units.show(amount, asset));
            let delta = if received.delta.is_zero() { "nothing new".into() } else { delta };
            session.print(&received, || escape(format!("Received {delta}: {total} in all")))
        }
    }
}

fn read_voucher(mut text: String) -> Result<ReceiveVoucher> {
    if text == "-" {
        text.clear();
        let read = io::stdin().take(MAX_VOUCHER_BYTES).read_to_string(&mut text);
        read.context("cannot read the voucher from standard input")?;
    }
    serde_json::from_str(trim(&text))
        .context("a voucher is the JSON {channelId, total, signature} of `nitro voucher create`")
}
