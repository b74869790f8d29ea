//! `nitro wallet create`: from nothing to a wallet that can pay. Each step is skipped if it has been
//! done, so the command carries on where it was interrupted.

use clap::Args as _;
use qrcode::{QrCode, render::unicode::Dense1x2};

use super::{
    background,
    client::{Limit, Party, Progress, Session, agree, complete},
    prelude::*,
    settings::{self, Settings},
    setup,
};

const HELP: &str = "\
It writes a key and a configuration as `nitro init` does, shows the address to fund, waits for the \
money, and deposits it with the hub. The chain's USDC is allowed, unless --allow-token names others. \
If it is interrupted, run it again.

Example:
  nitro wallet create --chain-url wss://provider.example/KEY --hub /dns/hub.example/tcp/3005/p2p/16Uiu2… --deposit 5usdc";
const LOOK_EVERY: Duration = Duration::from_secs(3);
const LOOK_EVERY_IN_DEVELOPMENT: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The hub, as its `nitro info` shows it
    #[arg(long, value_name = "MULTIADDR")]
    hub: String,
    /// What to deposit with the hub, like 5usdc. Anything more stays on chain, for x402 sellers
    #[arg(long, value_name = "AMOUNT")]
    deposit: Quantity,
    /// Accept the hub's contracts and terms without being asked
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn add_command(wallet: clap::Command) -> clap::Command {
    let create = Args::augment_args(clap::Command::new("create"));
    let about = "Make a key, wait for its money, and join a hub, so that it can pay";
    wallet.subcommand(
        create.args(settings::flags(|_| true)).about(about).after_help(HELP).display_order(0),
    )
}

pub(super) fn flags_in(matches: &ArgMatches) -> Option<&ArgMatches> {
    matches.subcommand().filter(|(name, _)| *name == "wallet")?.1.subcommand_matches("create")
}

pub(super) async fn run(args: Args, flags: &ArgMatches) -> Result<()> {
    ensure!(!args.deposit.is_zero(), "--deposit must be above zero");
    let mut passphrase = None;
    if !Settings::read(flags)?.is_wallet() || Settings::read(flags)?.file().is_none() {
        let (mut new, _) = Settings::read_named(flags)?;
        let dir = DataDir::new(new.data_dir()?);
        ensure!(
            !dir.store().exists(),
            "{} holds a node that may sell or route: give the wallet another --data-dir",
            dir.path().display()
        );
        new.suggest("wallet", true);
        passphrase = Some(setup::configure(&mut new, &args.hub, args.yes).await?.0.passphrase);
    }
    let settings = Settings::read(flags)?;
    let builder = settings.builder()?;
    let passphrase = passphrase.unwrap_or(builder.passphrase.clone());
    let url = background::ensure_running(&settings, passphrase).await?;
    let client = Client::connect(&url, &builder.data_dir.token()?.value).await?;
    let session = Session::over(client, flags).await?;
    let asset = session.units.asset_of(&args.deposit).map_err(|fault| {
        anyhow!(
            "--deposit: {fault}. Another token needs allow-token in nitro.toml, and `nitro stop`"
        )
    })?;
    let asset = asset.unwrap_or_default();
    let amount =
        session.units.amount(&args.deposit, asset).map_err(|it| anyhow!("--deposit: {it}"))?;

    let ledgers = List::new().read_all(|list| session.client.list_ledger_channels(list)).await?;
    let mut live = ledgers.iter().filter(|ledger| ledger.asset == asset);
    match live.find(|it| matches!(it.status, ChannelStatus::Proposed | ChannelStatus::Open)) {
        Some(ledger) if ledger.status == ChannelStatus::Open => {
            note(
                "This wallet has joined a hub already. `nitro ledger deposit` adds to its ledger.",
            );
        }
        Some(ledger) => {
            let opening = format!("{}-{}", ObjectiveKind::DirectFund, ledger.channel_id);
            let opening = opening.parse().map_err(|fault| anyhow!("{fault}"))?;
            complete(&session, opening, Limit::default()).await?;
        }
        None => {
            let (hub, amounts) = (Party::Multiaddr(trim(&args.hub).into()), [amount, Amount::ZERO]);
            let params = agree(&session, hub, asset, amounts, None, args.yes).await?;
            await_funds(&session, &builder, asset, amount).await?;
            // Another run of this command may have waited for the same money.
            let key = format!("wallet-create-{asset}-{}", ledgers.len());
            let started = session.client.create_ledger_channel(params.idempotency_key(key)).await?;
            complete(&session, started.objective_id, Limit::default()).await?;
        }
    }
    let balance =
        session.client.get_balance().await?.assets.into_iter().find(|it| it.asset == asset);
    let spendable = session.units.show(balance.map(|it| it.spendable).unwrap_or_default(), asset);
    let [fetch, backup] = ["fetch URL --max-price AMOUNT", "backup FILE"]
        .map(|it| setup::command_line(&settings, it));
    say(format_args!("The wallet can pay {}. Next:\n  {backup}\n  {fetch}", escape(spendable)))
}

/// Waits until the account holds the deposit, and the gas to make it and to get it back.
async fn await_funds(
    session: &Session,
    builder: &Builder,
    asset: Address,
    deposit: Amount,
) -> Result<()> {
    let (chain, _) = setup::check_chain(builder).await?;
    let Info { address, chain_id, .. } = session.info;
    let payer = builder.gas_address()?.unwrap_or(address);
    let holding =
        async |asset| chain.funds_of([address, payer], asset, &[0]).await.map(|it| it.gas);
    let pause = if evm::is_development(chain_id) { LOOK_EVERY_IN_DEVELOPMENT } else { LOOK_EVERY };
    let (mut progress, mut has_asked) = (None, false);
    loop {
        let read = tokio::try_join!(holding(Address::ZERO), holding(asset));
        let waiting = match read {
            Ok((coin, funds)) => {
                let wanted = |gas: Amount| match asset {
                    Address::ZERO => vec![(asset, deposit.saturating_add(gas), coin.balance)],
                    _ => vec![(asset, deposit, funds.balance), (Address::ZERO, gas, coin.balance)],
                };
                // The reserve pays for leaving. The deposit takes a fifth as much, and fees may
                // rise before the money comes, so the user is asked for more than is needed.
                let needed = coin.reserve.saturating_add(coin.reserve.millionths(250_000));
                if wanted(needed).iter().all(|(_, wanted, held)| held >= wanted) {
                    return Ok(());
                }
                let missing = wanted(rounded_up(needed.saturating_add(needed))).into_iter();
                let missing = missing.filter(|(_, wanted, held)| held < wanted);
                let missing = missing.map(|(asset, wanted, held)| {
                    session.units.show(wanted.saturating_sub(held), asset)
                });
                let missing = missing.collect::<Vec<_>>().join(" and ");
                if !std::mem::replace(&mut has_asked, true) {
                    say(format_args!(
                        "{}\nSend {} to {payer} on chain {chain_id}.",
                        qr_code(payer, chain_id)?,
                        escape(&missing)
                    ))?;
                }
                format!("waiting for {missing}")
            }
            Err(error) => format!("waiting for the provider: {error}"),
        };
        progress.get_or_insert_with(Progress::new).show(waiting);
        tokio::time::sleep(pause).await;
    }
}

/// To its first digit, which is easier to type.
fn rounded_up(amount: Amount) -> Amount {
    let step = format!("1{}", "0".repeat(amount.to_string().len() - 1)).parse().unwrap_or(amount);
    amount.times_ratio_up(1.into(), step).checked_mul(step).unwrap_or(amount)
}

/// The address as an EIP-681 link, black on white whatever the terminal's colours.
fn qr_code(address: Address, chain_id: u64) -> Result<String> {
    let code = QrCode::new(format!("ethereum:{address}@{chain_id}"))?.render::<Dense1x2>().build();
    let (start, end) =
        if io::stdout().is_terminal() { ("\x1b[30;107m", "\x1b[0m") } else { ("", "") };
    Ok(code.lines().map(|line| format!("{start}{line}{end}\n")).collect())
}
