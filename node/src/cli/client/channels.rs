//! `nitro ledger` and `nitro channel`.

use clap::Args;

use super::{
    args::{Once, Opening, Party},
    capacity, funds,
    objectives::{Waiting, finish},
    session::Session,
    views::each,
};
use crate::cli::prelude::*;

#[derive(Subcommand)]
pub(in crate::cli) enum LedgerCommand {
    /// Deposit on chain into a new ledger with a neighbour
    #[command(after_help = "Example:\n  nitro ledger open 0xHUB… 1eth --their-amount 0.5eth")]
    Open {
        /// The neighbour's address, or a multiaddr to connect to first
        counterparty: Party,
        /// Our deposit, like 1eth or 500usdc
        amount: Quantity,
        /// The deposit to ask of the neighbour, which is what we can receive
        #[arg(long, value_name = "AMOUNT")]
        their_amount: Option<Quantity>,
        #[command(flatten)]
        terms: Opening,
    },
    /// List the ledgers, oldest first
    List(Filter),
    /// Show one ledger
    Show(Id),
    /// Add to a ledger from the wallet, while its channels go on
    #[command(
        override_usage = "nitro ledger deposit [OPTIONS] [ID] <AMOUNT>",
        after_help = "Example:\n  nitro ledger deposit 0.5eth"
    )]
    Deposit(funds::Change),
    /// Buy receiving capacity in a ledger from its hub, now or whenever it runs low
    #[command(
        override_usage = "nitro ledger buy [OPTIONS] [ID] <AMOUNT>",
        after_help = "Examples:\n  nitro ledger buy 0.5eth\n  nitro ledger buy 0.5eth --when-below 0.2eth"
    )]
    Buy(capacity::Buy),
    /// End a ledger's standing order for receiving capacity
    StopBuying {
        /// Its id, or the start of it [default: the only open one]
        id: Option<String>,
    },
    /// Take an amount, or all, out to the wallet; the ledger and its channels go on
    #[command(
        override_usage = "nitro ledger withdraw [OPTIONS] [ID] <AMOUNT|all>",
        after_help = "`all` includes the takings in open payment channels. Those channels are cashed \
            out, and buyers\nopen new ones by themselves. The ledger gets a new id.\n\n\
            Examples:\n  nitro ledger withdraw 0.5eth\n  nitro ledger withdraw all"
    )]
    Withdraw {
        #[command(flatten)]
        change: funds::Change,
        /// First close all the payment channels that it funds, to free what they lock
        #[arg(long)]
        drain: bool,
    },
    /// Close a ledger, and withdraw both balances on chain
    Close {
        /// Its id, or the start of it [default: the only open one]
        id: Option<String>,
        /// First close the payment channels that it funds
        #[arg(long)]
        drain: bool,
        #[command(flatten)]
        close: Close,
    },
}

#[derive(Subcommand)]
pub(in crate::cli) enum PaymentCommand {
    /// Open a channel to a payee, directly or through hubs
    #[command(
        after_help = "Examples:\n  nitro channel open 0xPAYEE… 0.1eth\n  nitro channel open 0xPAYEE… 0.1eth --via 0xHUB…"
    )]
    Open {
        #[command(flatten)]
        path: Path,
        /// The most to pay the hubs, on top of the amount [default: 1% of it, or the fee accepted in `hub join`]
        #[arg(long, value_name = "AMOUNT")]
        max_fee: Option<Quantity>,
        #[command(flatten)]
        terms: Opening,
    },
    /// Ask the hubs what a channel would cost
    Quote {
        #[command(flatten)]
        path: Path,
        /// A token's symbol or address [default: the one that the amount's unit names, else ETH]
        #[arg(long)]
        asset: Option<String>,
    },
    /// List the payment channels, oldest first
    List(Filter),
    /// Show one payment channel
    Show(Id),
    /// Close a channel, and move what was paid through the ledgers; a payee needs only its neighbour
    Close {
        #[command(flatten)]
        which: Id,
        #[command(flatten)]
        close: Close,
    },
}

#[derive(Args)]
pub(in crate::cli) struct Path {
    /// The payee's address, or a multiaddr to connect to first
    payee: Party,
    /// The most that the channel can pay, like 0.1eth or 20usdc
    amount: Quantity,
    /// A hub on the way; repeat it in order from us to the payee. Without it, the node finds a route
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', visible_alias = "intermediaries")]
    via: Vec<Address>,
}

#[derive(Args)]
pub(in crate::cli) struct Filter {
    /// Only those that are proposed, open, closing, disputed, complete or failed
    #[arg(long)]
    status: Option<ChannelStatus>,
}

#[derive(Args)]
pub(in crate::cli) struct Id {
    /// Its id, or the start of it
    id: String,
}

#[derive(Args)]
#[group(id = "closing")]
pub(in crate::cli) struct Close {
    /// Settle on chain without anyone's help, which costs gas and takes the challenge duration
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    waiting: Waiting,
}

impl Close {
    fn params(&self, id: ChannelId) -> CloseChannel {
        let mut params = CloseChannel::new(id);
        params.force = self.force.then_some(true);
        params.idempotency_key = self.once.idempotency_key.clone();
        params
    }
}

pub(super) async fn ledger(session: &Session, command: LedgerCommand) -> Result<()> {
    let client = &session.client;
    let (started, waiting) = match command {
        LedgerCommand::List(filter) => return session.list::<LedgerChannel>(filter.status).await,
        LedgerCommand::Show(which) => return session.show::<LedgerChannel>(&which.id).await,
        LedgerCommand::Deposit(change) => return funds::deposit(session, change).await,
        LedgerCommand::Buy(args) => return capacity::buy(session, args).await,
        LedgerCommand::StopBuying { id } => return capacity::stop(session, id.as_deref()).await,
        LedgerCommand::Withdraw { change, drain } => {
            return funds::withdraw(session, change, drain).await;
        }
        LedgerCommand::Close { id, drain, close } => {
            let mut params = close.params(funds::ledger(session, id.as_deref()).await?.channel_id);
            params.drain = drain.then_some(true);
            (client.close_ledger_channel(params).await?, close.waiting)
        }
        LedgerCommand::Open { counterparty, amount, their_amount, terms } => {
            let theirs = their_amount.unwrap_or(Amount::ZERO.into());
            let asset = session.asset(terms.asset.as_deref(), &[&amount, &theirs])?;
            let (ours, theirs) = (session.amount(&amount, asset)?, session.amount(&theirs, asset)?);
            let counterparty = counterparty.address(session).await?;
            let mut params =
                CreateLedgerChannel::new(counterparty, ours).their_amount(theirs).asset(asset);
            params.challenge_duration = terms.challenge_duration;
            params.idempotency_key = terms.once.idempotency_key;
            let started = client.create_ledger_channel(params).await;
            (started?, terms.waiting)
        }
    };
    finish::<LedgerChannel>(session, started, waiting).await
}

pub(super) async fn payment(session: &Session, command: PaymentCommand) -> Result<()> {
    let client = &session.client;
    let (started, waiting) = match command {
        PaymentCommand::List(filter) => return session.list::<PaymentChannel>(filter.status).await,
        PaymentCommand::Show(which) => return session.show::<PaymentChannel>(&which.id).await,
        PaymentCommand::Quote { path, asset } => return quote(session, path, asset).await,
        PaymentCommand::Close { which, close } => {
            let params = close.params(session.id_of::<PaymentChannel>(&which.id).await?);
            (client.close_payment_channel(params).await?, close.waiting)
        }
        PaymentCommand::Open { path: Path { payee, amount, via }, max_fee, terms } => {
            let asset = session.asset(terms.asset.as_deref(), &[&amount])?;
            let amount = session.amount(&amount, asset)?;
            let max_fee = max_fee.map(|fee| session.amount(&fee, asset)).transpose()?;
            let mut params =
                CreatePaymentChannel::new(payee.address(session).await?, amount).asset(asset);
            params.intermediaries = Some(via).filter(|via| !via.is_empty());
            params.max_fee = max_fee;
            params.challenge_duration = terms.challenge_duration;
            params.idempotency_key = terms.once.idempotency_key;
            let started = client.create_payment_channel(params).await;
            (started?, terms.waiting)
        }
    };
    finish::<PaymentChannel>(session, started, waiting).await
}

async fn quote(session: &Session, path: Path, asset: Option<String>) -> Result<()> {
    let asset = session.asset(asset.as_deref(), &[&path.amount])?;
    let amount = session.amount(&path.amount, asset)?;
    let mut params = QuoteChannel::new(path.payee.address(session).await?, amount).asset(asset);
    params.intermediaries = Some(path.via).filter(|via| !via.is_empty());
    let quote = session.client.quote_channel(params).await;
    let quote = quote?;
    let (Quote { fee, intermediaries, fees, .. }, units) = (&quote, &session.units);
    let hubs = intermediaries.iter().zip(fees);
    let hubs = hubs.map(|(hub, fee)| format!("{hub}, for {}", units.show(*fee, asset)));
    let rows = [("Fee", units.show(*fee, asset))].into_iter().chain(each("Via", hubs));
    let rows = rows.chain(each("Payee", quote.payee_away.then_some("not connected")));
    session.print(&quote, || fields(rows))
}
