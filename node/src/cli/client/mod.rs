//! The commands that call a running node over RPC. Of its data directory they read only the
//! configuration, the RPC URL and the admin token.

mod accounts;
mod approvals;
mod args;
mod books;
mod capacity;
mod channels;
mod export;
mod fetch;
mod funds;
mod history;
mod hub;
mod info;
mod join;
mod leave;
mod mcp;
mod objectives;
mod pages;
mod payments;
mod paywall;
mod records;
mod sales;
mod session;
mod spending;
mod target;
mod terms;
mod tokens;
mod transfers;
mod views;
mod wallet;
mod watch;

pub(super) use args::Party;
use clap::ArgAction;
pub(super) use join::agree;
pub(super) use objectives::{Limit, Progress, complete};
pub(super) use session::Session;
use target::Starts;

use crate::cli::prelude::*;
pub(super) use target::Target;
pub(super) use watch::describe;

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show the node's address, where it listens, and how its chain stands
    Info,
    /// Show what the node has on chain, and what it can send and receive
    Balance,
    /// Show the node's sales, the fees that it has earned, and its gas
    Earnings(export::Period),
    /// Create a wallet, send money on chain, or leave with everything
    #[command(subcommand)]
    Wallet(wallet::Command),
    /// Join a hub, read its terms, or set this node's for one peer
    #[command(subcommand)]
    Hub(hub::Command),
    /// Connect to other nodes, and list them
    #[command(subcommand)]
    Peer(info::PeerCommand),
    /// Open, add to, withdraw from and close ledgers: deposits on chain, shared with one neighbour
    #[command(subcommand)]
    Ledger(channels::LedgerCommand),
    /// Open, list and close payment channels, which ledgers fund without a transaction
    #[command(subcommand)]
    Channel(channels::PaymentCommand),
    /// Pay over a payment channel
    Pay(payments::PayArgs),
    /// Make and take payments that travel outside the nodes, as in an HTTP request
    #[command(subcommand)]
    Voucher(payments::VoucherCommand),
    /// Follow and cancel the opens, top-ups and closes that are under way
    #[command(subcommand)]
    Objective(objectives::Command),
    /// Print each change as it happens
    Watch(watch::Args),
    /// Export every movement of money as CSV, JSON or an hledger journal
    Books(books::Args),
    /// Export the settled channels as CSV or JSON
    History(history::Args),
    /// Create, list and revoke the tokens that let programs call the node
    #[command(subcommand)]
    Token(tokens::Command),
    /// Sell an HTTP server's responses, by the request, by size or by usage
    Paywall(paywall::Args),
    /// List or export each request that was sold
    Sales(sales::Args),
    /// Give a sale's money back
    Refund(sales::RefundArgs),
    /// Fetch a URL, and pay if it asks
    Fetch(fetch::Args),
    /// List or export each request that was bought
    Spending(spending::Args),
    /// List, approve and deny the payments that tokens have asked to make
    #[command(subcommand)]
    Approval(approvals::Command),
    /// Let an AI agent fetch and pay within a token's budget: an MCP server on standard input
    Mcp(mcp::Args),
}

/// Gives each of these commands the flags that find its node, and `--json`.
pub(super) fn with_common_flags(cli: clap::Command) -> clap::Command {
    let json = Arg::new("json").long("json").action(ArgAction::SetTrue);
    let mut flags = Target::flags();
    flags.push(json.help("Print JSON, with amounts in the smallest unit"));
    cli.mut_subcommands(|command| {
        let is_ours = Command::has_subcommand(command.get_name());
        command.args(flags.iter().filter(|_| is_ours).map(|flag| flag.clone().global(true)))
    })
}

pub(super) async fn run(command: Command, flags: &ArgMatches) -> Result<()> {
    let result = dispatch(command, flags).await;
    if let (Err(error), true) = (&result, flags.get_flag("json")) {
        let (code, data) = match error.downcast_ref() {
            Some(nitro_rpc::Error::Call(it)) => (Some(it.kind.code()), Some(&it.data)),
            Some(nitro_rpc::Error::Unauthorized) => {
                (Some(crate::api::ErrorKind::Unauthorized.code()), None)
            }
            _ => (None, None),
        };
        let message = format!("{error:#}");
        // If the pipe is closed, return the command's own error and not the pipe's.
        say_json(&json!({"error": {"code": code, "message": message, "data": data}})).ok();
    }
    result
}

async fn dispatch(command: Command, flags: &ArgMatches) -> Result<()> {
    // The MCP server must never read `admin.token`, as opening a session does.
    if let Command::Mcp(args) = command {
        return mcp::run(args, flags).await;
    }
    let starts =
        if matches!(command, Command::Fetch(_)) { Starts::AnyNode } else { Starts::Wallets };
    let session = &Session::over(Target::reach(flags, None, starts).await?, flags).await?;
    match command {
        Command::Info => info::show(session),
        Command::Balance => accounts::balance(session).await,
        Command::Earnings(period) => accounts::earnings(session, period).await,
        Command::Books(args) => books::run(session, args).await,
        Command::Wallet(command) => wallet::run(session, command).await,
        Command::Hub(command) => hub::run(session, command, flags).await,
        Command::Peer(command) => info::peer(session, command).await,
        Command::Ledger(command) => channels::ledger(session, command).await,
        Command::Channel(command) => channels::payment(session, command).await,
        Command::Pay(args) => payments::pay(session, args).await,
        Command::Voucher(command) => payments::voucher(session, command).await,
        Command::Objective(command) => objectives::run(session, command).await,
        Command::Paywall(args) => paywall::run(session, args, flags).await,
        Command::Sales(args) => sales::list(session, args).await,
        Command::Refund(args) => sales::refund(session, args).await,
        Command::Fetch(args) => fetch::run(session, args).await,
        Command::Spending(args) => spending::run(session, args).await,
        Command::Approval(command) => approvals::run(session, command).await,
        Command::Mcp(_) => Ok(()),
        Command::History(args) => history::run(session, args).await,
        Command::Token(command) => tokens::run(session, command).await,
        Command::Watch(args) => watch::run(session, args).await,
    }
}
