//! `nitro ledger` and `nitro channel`.

use anyhow::anyhow;
use clap::{Args, Subcommand};

use super::{objectives::Waiting, records::Channel, session::Session};
use crate::{
    api::{
        Address, Amount, ChannelStatus, CloseChannel, CreateLedgerChannel, CreatePaymentChannel,
        LedgerChannel, PaymentChannel, Seconds, Started,
    },
    units::Quantity,
};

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
        terms: Terms,
    },
    /// List the ledgers, oldest first
    List(Filter),
    /// Show one ledger
    Show(Id),
    /// Close a ledger, and withdraw both balances on chain
    Close(Close),
}

#[derive(Subcommand)]
pub(in crate::cli) enum PaymentCommand {
    /// Open a channel to a payee, directly or through hubs
    #[command(
        after_help = "Examples:\n  nitro channel open 0xPAYEE… 0.1eth\n  nitro channel open 0xPAYEE… 0.1eth --via 0xHUB…"
    )]
    Open {
        /// The payee's address, or a multiaddr to connect to first
        payee: Party,
        /// The most that the channel can pay, like 0.1eth or 20usdc
        amount: Quantity,
        /// A hub on the way; repeat it in order from us to the payee. Without it, the node finds a route
        #[arg(
            long,
            value_name = "ADDRESS",
            value_delimiter = ',',
            visible_alias = "intermediaries"
        )]
        via: Vec<Address>,
        #[command(flatten)]
        terms: Terms,
    },
    /// List the payment channels, oldest first
    List(Filter),
    /// Show one payment channel
    Show(Id),
    /// Close a channel, and move what was paid through the ledgers
    Close(Close),
}

#[derive(Args)]
pub(in crate::cli) struct Terms {
    /// A token's symbol or address [default: the one that the amount's unit names, else ETH]
    #[arg(long)]
    asset: Option<String>,
    /// The time to answer a challenge on chain, like 24h [default: the node's]
    #[arg(long, value_name = "DURATION")]
    challenge_duration: Option<Seconds>,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args)]
pub(in crate::cli) struct Once {
    /// Makes the command safe to repeat: with the same key it acts only once
    #[arg(long, value_name = "KEY")]
    pub(super) idempotency_key: Option<String>,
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
pub(in crate::cli) struct Close {
    #[command(flatten)]
    which: Id,
    /// Settle on chain without anyone's help, which costs gas and takes the challenge duration
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    once: Once,
    #[command(flatten)]
    waiting: Waiting,
}

/// Another node, as the user names it. An address must be whole, as money goes to it.
#[derive(Clone)]
pub(in crate::cli) enum Party {
    Address(Address),
    Multiaddr(String),
}

impl std::str::FromStr for Party {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('/') {
            return Ok(Self::Multiaddr(text.trim().into()));
        }
        text.parse().map(Self::Address).map_err(|error| format!("{error}"))
    }
}

impl Party {
    async fn address(self, session: &Session) -> anyhow::Result<Address> {
        match self {
            Self::Address(address) => Ok(address),
            Self::Multiaddr(multiaddr) => session.connect_peer(&multiaddr).await,
        }
    }
}

impl Terms {
    /// The asset that `--asset` names, else the first unit among the amounts.
    fn asset(&self, session: &Session, amounts: &[&Quantity]) -> anyhow::Result<Address> {
        let units = &session.units;
        let named = self.asset.as_deref().map(|name| units.asset_named(name));
        let asset = named.or_else(|| amounts.iter().find_map(|a| units.asset_of(a).transpose()));
        asset.unwrap_or(Ok(Address::ZERO)).map_err(|fault| anyhow!(fault))
    }
}

impl Close {
    async fn params<C: Channel>(&self, session: &Session) -> anyhow::Result<CloseChannel> {
        let mut params = CloseChannel::new(session.id_of::<C>(&self.which.id).await?);
        params.force = self.force.then_some(true);
        params.idempotency_key = self.once.idempotency_key.clone();
        Ok(params)
    }
}

pub(super) async fn ledger(session: &Session, command: LedgerCommand) -> anyhow::Result<()> {
    let client = &session.client;
    let (started, waiting) = match command {
        LedgerCommand::List(filter) => return session.list::<LedgerChannel>(filter.status).await,
        LedgerCommand::Show(which) => return session.show::<LedgerChannel>(&which.id).await,
        LedgerCommand::Close(close) => {
            let params = close.params::<LedgerChannel>(session).await?;
            (client.close_ledger_channel(params).await?, close.waiting)
        }
        LedgerCommand::Open { counterparty, amount, their_amount, terms } => {
            let theirs = their_amount.unwrap_or(Amount::ZERO.into());
            let asset = terms.asset(session, &[&amount, &theirs])?;
            let (ours, theirs) = (session.amount(&amount, asset)?, session.amount(&theirs, asset)?);
            let counterparty = counterparty.address(session).await?;
            let mut params =
                CreateLedgerChannel::new(counterparty, ours).their_amount(theirs).asset(asset);
            params.challenge_duration = terms.challenge_duration;
            params.idempotency_key = terms.once.idempotency_key;
            let started = client.create_ledger_channel(params).await;
            (started.map_err(|e| session.in_units(asset, e))?, terms.waiting)
        }
    };
    finish::<LedgerChannel>(session, started, waiting).await
}

pub(super) async fn payment(session: &Session, command: PaymentCommand) -> anyhow::Result<()> {
    let client = &session.client;
    let (started, waiting) = match command {
        PaymentCommand::List(filter) => return session.list::<PaymentChannel>(filter.status).await,
        PaymentCommand::Show(which) => return session.show::<PaymentChannel>(&which.id).await,
        PaymentCommand::Close(close) => {
            let params = close.params::<PaymentChannel>(session).await?;
            (client.close_payment_channel(params).await?, close.waiting)
        }
        PaymentCommand::Open { payee, amount, via, terms } => {
            let asset = terms.asset(session, &[&amount])?;
            let amount = session.amount(&amount, asset)?;
            let mut params =
                CreatePaymentChannel::new(payee.address(session).await?, amount).asset(asset);
            params.intermediaries = Some(via).filter(|via| !via.is_empty());
            params.challenge_duration = terms.challenge_duration;
            params.idempotency_key = terms.once.idempotency_key;
            let started = client.create_payment_channel(params).await;
            (started.map_err(|e| session.in_units(asset, e))?, terms.waiting)
        }
    };
    finish::<PaymentChannel>(session, started, waiting).await
}

async fn finish<C: Channel>(
    session: &Session,
    started: Started,
    waiting: Waiting,
) -> anyhow::Result<()> {
    if waiting.no_wait {
        let ids = [
            ("Channel", started.channel_id.to_string()),
            ("Objective", started.objective_id.to_string()),
        ];
        return session.print(&started, || crate::cli::output::fields(ids));
    }
    super::objectives::complete(session, started.objective_id, waiting.limit).await?;
    session.page(&C::get(session, started.channel_id).await?)
}
