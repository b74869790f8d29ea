//! `nitro hub`: reading terms, and setting them for one peer.

use clap::ArgGroup;

use super::{args::Party, join, session::Session, terms::page};
use crate::{cli::prelude::*, units::parts};

#[derive(Subcommand)]
pub(in crate::cli) enum Command {
    /// See a hub's terms, and open a ledger with it to send and receive through
    #[command(after_help = "Example:\n  nitro hub join --send 0.1eth --receive 1eth")]
    Join(join::Args),
    /// Show what a hub offers this node, or what this node offers others
    Terms {
        /// The hub's multiaddr, or its address if it is known [default: this node]
        hub: Option<Party>,
        /// Show what this node offers that peer
        #[arg(long, value_name = "ADDRESS", conflicts_with = "hub")]
        peer: Option<Address>,
    },
    /// Offer one peer other terms than the configured ones, from now on
    #[command(after_help = "Example:\n  nitro hub set 0xPEER… --max-deposit 5eth --channel-fee 0")]
    Set(Set),
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub(in crate::cli) struct Set {
    /// The peer's address, or a multiaddr to connect to first
    peer: Party,
    /// The most to deposit into the ledgers that it proposes
    #[arg(long, value_name = "AMOUNT", group = "change")]
    max_deposit: Option<Quantity>,
    /// What to charge for each payment channel from it
    #[arg(long, value_name = "AMOUNT", group = "change")]
    channel_fee: Option<Quantity>,
    /// And this many millionths of the channel's size
    #[arg(long, value_name = "PARTS", value_parser = parts, group = "change")]
    channel_fee_ppm: Option<u32>,
    /// What to charge for a deposit that it asks for, in millionths of it
    #[arg(long, value_name = "PARTS", value_parser = parts, group = "change")]
    capacity_fee_ppm: Option<u32>,
    /// Go back to the configured terms, in every asset unless --asset names one
    #[arg(long, group = "change", conflicts_with_all = ["max_deposit", "channel_fee", "channel_fee_ppm", "capacity_fee_ppm"])]
    clear: bool,
    /// A token's symbol or address [default: the one that an amount's unit names, else ETH]
    #[arg(long)]
    asset: Option<String>,
}

pub(super) async fn run(session: &Session, command: Command, flags: &ArgMatches) -> Result<()> {
    let terms = match command {
        Command::Join(args) => return join::run(session, args, flags).await,
        Command::Terms { hub: Some(hub), .. } => {
            session.client.request_terms(RequestTerms::new(hub.address(session).await?)).await?
        }
        Command::Terms { hub: None, peer } => {
            let mut params = GetTerms::new();
            params.peer = peer;
            session.client.get_terms(params).await?
        }
        Command::Set(args) => set(session, args).await?,
    };
    session.print(&terms, || page(&terms, &session.units))
}

async fn set(session: &Session, args: Set) -> Result<Terms> {
    let amounts: Vec<_> = args.max_deposit.iter().chain(&args.channel_fee).collect();
    let asset = session.asset(args.asset.as_deref(), &amounts)?;
    let peer = args.peer.address(session).await?;
    let mut params = SetTerms::new(peer).asset(asset);
    if args.clear && args.asset.is_none() {
        for token in &session.info.tokens {
            session.client.set_terms(SetTerms::new(peer).asset(token.address)).await?;
        }
    } else if !args.clear {
        let read = |typed: &Option<Quantity>| {
            typed.as_ref().map(|it| session.amount(it, asset)).transpose()
        };
        params = params.merge(true);
        params.max_deposit = read(&args.max_deposit)?;
        params.channel_fee = read(&args.channel_fee)?;
        params.channel_fee_ppm = args.channel_fee_ppm;
        params.capacity_fee_ppm = args.capacity_fee_ppm;
    }
    Ok(session.client.set_terms(params).await?)
}
