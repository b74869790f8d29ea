//! `nitro hub join`: shows a hub's terms and their price, asks for consent, and opens a ledger.

use std::io::Write;

use super::{
    args::{Opening, Party},
    objectives::finish,
    session::Session,
    terms,
    views::seconds,
};
use crate::cli::{prelude::*, settings::Settings};

#[derive(clap::Args)]
#[group(id = "join")]
pub(in crate::cli) struct Args {
    /// The hub's multiaddr, or its address if it is known [default: the one configured peer]
    hub: Option<Party>,
    /// What this node can send, which it deposits [default: 0]
    #[arg(long, value_name = "AMOUNT", required_unless_present = "receive")]
    send: Option<Quantity>,
    /// What this node can receive, which the hub deposits and may charge for [default: 0]
    #[arg(long, value_name = "AMOUNT")]
    receive: Option<Quantity>,
    /// Accept the price without being asked
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    opening: Opening,
}

pub(super) async fn run(session: &Session, args: Args, flags: &ArgMatches) -> Result<()> {
    let [send, receive] = [args.send, args.receive].map(|it| it.unwrap_or(Amount::ZERO.into()));
    let asset = session.asset(args.opening.asset.as_deref(), &[&send, &receive])?;
    let (send, receive) = (session.amount(&send, asset)?, session.amount(&receive, asset)?);
    if send.is_zero() && receive.is_zero() {
        bail!("--send or --receive must be above zero");
    }
    let hub = match args.hub {
        Some(hub) => hub,
        None => configured_hub(session, flags).await?,
    };
    let Opening { challenge_duration, once, waiting, .. } = args.opening;
    let mut params =
        agree(session, hub, asset, [send, receive], challenge_duration, args.yes).await?;
    params.idempotency_key = once.idempotency_key;
    let started = session.client.create_ledger_channel(params).await;
    let started = started?;
    finish::<LedgerChannel>(session, started, waiting).await
}

/// Shows the hub's terms for a ledger in which we can send and receive these amounts, and gives the
/// call that opens it once the user has agreed.
pub(in crate::cli) async fn agree(
    session: &Session,
    hub: Party,
    asset: Address,
    [send, receive]: [Amount; 2],
    challenge_duration: Option<Seconds>,
    has_agreed: bool,
) -> Result<CreateLedgerChannel> {
    let multiaddr = if let Party::Multiaddr(at) = &hub { Some(at.clone()) } else { None };
    let hub = hub.address(session).await?;
    let mut params = CreateLedgerChannel::new(hub, send).their_amount(receive).asset(asset);
    params.challenge_duration = challenge_duration;

    let mut channel_fee = None;
    // A node in go-nitro's dialect names no payment app, and its hubs have no terms to ask for.
    if session.info.contracts.payment_app != Address::ZERO {
        check_payment_app(session, hub, multiaddr).await?;
        let terms = session.client.request_terms(RequestTerms::new(hub)).await?;
        note(format_args!("The terms of {hub}:\n{}\n", terms::page(&terms, &session.units)));
        let offer = terms.assets.iter().find(|terms| terms.asset == asset);
        let offer = offer
            .with_context(|| format!("the hub does not take {}", session.units.symbol(asset)))?;
        params.capacity_fee = Some(price(session, offer, receive)?);
        if !offer.channel_fee.is_zero() || offer.channel_fee_ppm > 0 {
            let fee = AcceptedFee::new(offer.channel_fee, offer.channel_fee_ppm);
            params = params.accept_channel_fee(fee);
        }
        channel_fee = Some(terms::channel_fee(offer, &session.units));
        let ours = session.client.get_terms(GetTerms::new()).await?;
        params.challenge_duration =
            Some(agreed_duration(&ours, &terms, params.challenge_duration)?);
    } else {
        note(format_args!(
            "{hub} publishes no terms: in go-nitro's dialect a hub charges nothing.\n"
        ));
    }

    let (fee, show) =
        (params.capacity_fee.unwrap_or_default(), |sum| session.units.show(sum, asset));
    let mut deal = vec![
        ("You can send", show(send)),
        ("You can receive", show(receive)),
        ("Capacity fee", show(fee)),
        ("You deposit", format!("{}, and pay its gas", show(send.saturating_add(fee)))),
    ];
    if send.is_zero() && fee.is_zero() {
        deal.pop();
    }
    deal.extend(channel_fee.map(|fee| ("Fee for each channel", fee)));
    deal.extend(params.challenge_duration.map(|it| ("Challenge duration", seconds(it.0))));
    note(format_args!("{}\n", fields(deal)));
    if !has_agreed {
        confirm("Open this ledger?").await?;
    }
    Ok(params)
}

/// The only peer that the configuration names and that the node knows. Both are required, so that
/// money never goes to a peer that merely connected, or to one from another node's configuration.
async fn configured_hub(session: &Session, flags: &ArgMatches) -> Result<Party> {
    let (settings, known) = (Settings::read(flags)?, session.client.list_peers().await?);
    let named = settings.peers().filter_map(|at| Some((nitro_p2p::address_of(at).ok()?, at)));
    let mut hubs: Vec<_> =
        named.filter(|(hub, _)| known.iter().any(|peer| peer.address == *hub)).collect();
    hubs.sort();
    hubs.dedup_by_key(|(hub, _)| *hub);
    match hubs[..] {
        [(_, multiaddr)] => Ok(Party::Multiaddr(multiaddr.into())),
        [] => bail!("the configuration names no hub: give its multiaddr"),
        _ => bail!("the configuration names {} peers: give the hub's multiaddr", hubs.len()),
    }
}

/// A hub on another payment app connects and sells capacity, but carries no new channel. One that
/// this command cannot reach itself passes unchecked.
async fn check_payment_app(session: &Session, hub: Address, given: Option<String>) -> Result<()> {
    let known = session.client.list_peers().await?.into_iter().filter(|peer| peer.address == hub);
    let Some(multiaddr) = given.or(known.flat_map(|peer| peer.multiaddrs).next()) else {
        return Ok(());
    };
    let probed = nitro_p2p::probe(&multiaddr, &Signer::from_bytes(&rand::random())?).await;
    let ours = session.info.contracts.payment_app;
    match probed.map(|hub| hub.network.payment_app) {
        Ok(theirs) if theirs != ours => bail!(
            "the hub's payment app is {theirs}, and ours is {ours}, so no channel could open: \
             `nitro doctor` on each node shows which of the two must upgrade"
        ),
        _ => Ok(()),
    }
}

pub(super) fn price(session: &Session, offer: &AssetTerms, receive: Amount) -> Result<Amount> {
    let show = |amount| session.units.show(amount, offer.asset);
    if receive > offer.available {
        let limit = match offer.max_total_deposit {
            Some(total) if receive <= offer.max_deposit => {
                format!(
                    "limits are {} for one peer and {} in all",
                    show(offer.max_deposit),
                    show(total)
                )
            }
            _ => format!("limit for this node is {}", show(offer.max_deposit)),
        };
        bail!(
            "the hub's {limit}, and it has {} available, less than the {} to receive: nothing was proposed",
            show(offer.available),
            show(receive)
        );
    }
    let fee = offer.capacity_fee(receive);
    if fee > receive {
        bail!("the hub asks {} for {}: nothing was proposed", show(fee), show(receive));
    }
    Ok(fee)
}

/// The challenge duration that was asked for, or else the nearest to our own that both sides
/// accept.
fn agreed_duration(ours: &Terms, theirs: &Terms, asked: Option<Seconds>) -> Result<Seconds> {
    let min = ours.min_challenge_duration.max(theirs.min_challenge_duration);
    let max = ours.max_challenge_duration.min(theirs.max_challenge_duration);
    let chosen = asked.map_or(ours.challenge_duration.max(min).min(max), |asked| asked.0);
    if !(min..=max).contains(&chosen) {
        let [ours, theirs] = [ours, theirs].map(|terms| {
            format!(
                "{} to {}",
                seconds(terms.min_challenge_duration),
                seconds(terms.max_challenge_duration)
            )
        });
        bail!(
            "the challenge duration must suit both: the hub accepts {theirs}, and this node {ours}"
        );
    }
    Ok(Seconds(chosen))
}

pub(super) async fn confirm(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        bail!("there is no terminal to ask on: add --yes to accept this; nothing was proposed");
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    if !matches!(trim(&answer.unwrap_or_default()).to_lowercase().as_str(), "y" | "yes") {
        bail!("not accepted: nothing was proposed");
    }
    Ok(())
}
