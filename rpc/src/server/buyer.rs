//! `nitro_authorize`: answers a 402. Nothing in the challenge is trusted.

use std::sync::Arc;

use nitro_engine::Handle;
use tokio::sync::Mutex;
use url::{Position, Url};

use crate::{
    params::clip,
    scheme::{self, Challenge, Credential, MAX_HUBS, Payload, Terms},
    *,
};

const REQUESTS_PER_CHANNEL: u64 = 100;
/// As for any channel, however large the budget is.
const MAX_FEE_PPM: u32 = 100_000;
const OPENING_TIMEOUT_MS: u64 = 30_000;
/// Paths that are tried for one size of channel.
const MAX_PATHS: usize = 3;

/// By payee, so that concurrent requests open one channel between them.
pub(super) struct Turns([Mutex<()>; 256]);

impl Default for Turns {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

pub(super) struct Buyer {
    engine: Handle,
    opening: Arc<Turns>,
}

fn unacceptable(message: impl Into<String>) -> CallError {
    CallError::new(ErrorKind::UnacceptableTerms, message)
}

fn invalid(field: &str, cause: impl std::fmt::Display) -> CallError {
    CallError::new(ErrorKind::InvalidParams, format!("{field}: {cause}")).with("field", field)
}

impl Buyer {
    pub(super) fn new(engine: Handle, opening: Arc<Turns>) -> Self {
        Self { engine, opening }
    }

    pub(super) async fn authorize(
        &self,
        me: Info,
        params: Authorize,
    ) -> Result<Authorized, CallError> {
        let url = Url::parse(&params.url).map_err(|error| invalid("url", error))?;
        let challenge = Challenge::find(&params.challenge).ok_or_else(|| {
            unacceptable("the server offers no Payment challenge with method nitro, intent session")
        })?;
        let terms = challenge.terms().map_err(unacceptable)?;
        check_realm(&challenge, &url)?;
        check_terms(&terms, &params, &me)?;
        let amount = cost(&terms, &params)?;

        let (digest, extends) = (params.digest.as_deref(), params.extends.as_deref());
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let method = params.method.trim().to_ascii_uppercase();
        let text = scheme::request_text(&challenge, &method, target, digest, extends);
        let issued_at = challenge.issued_at().map_err(unacceptable)?;
        let mut request = SignRequest::new(ChannelId::ZERO, amount, text, issued_at);
        request.max_pay = params.max_pay.into_iter().chain(params.budget).min();
        let mut fee = Amount::ZERO;
        let signed = self.sign(me.address, &terms, &params, request, &mut fee).await;
        let signed = signed.map_err(|e| if fee.is_zero() { e } else { e.with("feePaid", fee) })?;

        let SignedRequest { channel_id, request_id, added, voucher, proof, .. } = signed;
        let payload = Payload {
            channel_id,
            voucher,
            request_id: request_id.clone(),
            limit: amount,
            digest: params.digest,
            extends: params.extends,
            signature: proof.signature,
        };
        let source = Some(format!("did:pkh:eip155:{}:{}", me.chain_id, me.address));
        let authorization = Credential { challenge, source, payload }.header();
        let per_byte = terms.price().per_byte;
        Ok(Authorized { authorization, channel_id, request_id, amount, added, fee, per_byte })
    }

    async fn sign(
        &self,
        me: Address,
        terms: &Terms,
        params: &Authorize,
        request: SignRequest,
        fee: &mut Amount,
    ) -> Result<SignedRequest, CallError> {
        let refused = params.replaces.as_deref().map(|header| {
            let token = Credential::token(header.as_bytes()).unwrap_or_default();
            scheme::decode::<Credential>(token).map_err(|fault| invalid("replaces", fault))
        });
        let refused = refused.transpose()?.map(|credential| credential.payload);
        let mut turn = None;
        loop {
            let mut channels = self.channels(me, terms).await?;
            channels.sort_by_key(|c| refused.as_ref().is_none_or(|r| r.channel_id != c.channel_id));
            for channel in &channels {
                let request = on(channel.channel_id, request.clone(), refused.as_ref(), terms);
                let is_unfit =
                    |kind| matches!(kind, ErrorKind::InsufficientFunds | ErrorKind::WrongStatus);
                match self.engine.sign_request(request).await {
                    Err(error) if is_unfit(error.kind) => {}
                    signed => return signed,
                }
            }
            if turn.is_none() {
                // Whoever had the turn before may have opened one, so look again.
                turn = Some(self.opening.0[usize::from(terms.recipient.0[0])].lock().await);
                continue;
            }
            if let Some(limit) = request.max_pay.filter(|limit| request.amount > *limit) {
                return Err(too_dear(request.amount, limit));
            }
            let id = self.open(terms, params, request.amount, &channels, fee).await?;
            return self.engine.sign_request(on(id, request, None, terms)).await;
        }
    }

    /// Our open channels to the seller, oldest first.
    async fn channels(&self, me: Address, terms: &Terms) -> Result<Vec<PaymentChannel>, CallError> {
        let mut channels = all_open(|list| self.engine.list_payment_channels(list)).await?;
        channels.retain(|c| (c.payer, c.payee, c.asset) == (me, terms.recipient, terms.currency));
        Ok(channels)
    }

    /// Adds to `fee` what hubs are paid, and what they may still keep of a channel that fails.
    async fn open(
        &self,
        terms: &Terms,
        params: &Authorize,
        amount: Amount,
        used_up: &[PaymentChannel],
        fee: &mut Amount,
    ) -> Result<ChannelId, CallError> {
        let budget = params.budget.or(params.max_pay).unwrap_or(params.max_price);
        let mut ledgers = all_open(|list| self.engine.list_ledger_channels(list)).await?;
        ledgers.retain(|ledger| ledger.asset == terms.currency);
        let mut failure = unacceptable("no channel could be opened");
        for size in sizes(terms, params, amount, used_up, &ledgers) {
            for path in paths(terms, size, &ledgers) {
                let mut create = CreatePaymentChannel::new(terms.recipient, size);
                (create.asset, create.intermediaries) = (Some(terms.currency), path);
                let left = budget.saturating_sub(amount).saturating_sub(*fee);
                create.max_fee = Some(left.min(size.millionths(MAX_FEE_PPM)));
                let objective = match self.try_open(create).await {
                    Ok(objective) => objective,
                    Err(error) => {
                        let kept =
                            error.data.get("feePaid").and_then(|it| it.as_str()?.parse().ok());
                        *fee = fee.saturating_add(kept.unwrap_or_default());
                        failure = error;
                        continue;
                    }
                };
                *fee = fee.saturating_add(self.engine.fees_at_stake(objective.channel_id).await?);
                let why = objective.reason.or(objective.waiting_for).unwrap_or_default();
                let message = format!("cannot open a channel to {}: {why}", terms.recipient);
                match objective.status {
                    ObjectiveStatus::Completed => return Ok(objective.channel_id),
                    ObjectiveStatus::Running => {
                        let cancel = CancelObjective::new(objective.objective_id);
                        self.engine.cancel_objective(cancel).await.ok();
                        return Err(CallError::new(ErrorKind::PeerUnreachable, message));
                    }
                    _ if why.contains("maxFee") => {
                        failure = CallError::new(ErrorKind::PriceTooHigh, message);
                    }
                    _ => failure = CallError::new(ErrorKind::InsufficientFunds, message),
                }
            }
        }
        Err(failure)
    }

    async fn try_open(&self, create: CreatePaymentChannel) -> Result<Objective, CallError> {
        let started = self.engine.create_payment_channel(create).await?;
        let wait = WaitObjective::new(started.objective_id).timeout_ms(OPENING_TIMEOUT_MS);
        self.engine.wait_objective(wait).await
    }
}

/// A site that passed on another's challenge could use our answer there, in our name.
fn check_realm(challenge: &Challenge, url: &Url) -> Result<(), CallError> {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    if [host, &with_port].iter().any(|name| name.eq_ignore_ascii_case(&challenge.realm)) {
        return Ok(());
    }
    Err(unacceptable(format!("the challenge is for {:?}, not {host}", clip(&challenge.realm))))
}

fn check_terms(terms: &Terms, params: &Authorize, me: &Info) -> Result<(), CallError> {
    let (Terms { currency, recipient, .. }, details) = (terms, &terms.method_details);
    let (chain, adjudicator) = (details.chain_id, details.adjudicator);
    let asset = params.asset.unwrap_or_default();
    Err(unacceptable(if (chain, adjudicator) != (me.chain_id, me.contracts.adjudicator) {
        format!("the seller is on another network: chain {chain}, adjudicator {adjudicator}")
    } else if *currency != asset {
        format!("the price is in the asset {currency}, and the limit in {asset}")
    } else if params.payee.is_some_and(|payee| payee != *recipient) {
        format!("the payee is {recipient}, who is not the one expected")
    } else if terms.amount.is_zero() {
        "the price is zero".into()
    } else {
        return Ok(());
    }))
}

fn cost(terms: &Terms, params: &Authorize) -> Result<Amount, CallError> {
    let (price, bytes) = (terms.price(), params.bytes.unwrap_or(1).max(1));
    let amount = if params.extends.is_some() { price.of_bytes(bytes) } else { price.of(bytes) };
    if amount > params.max_price { Err(too_dear(amount, params.max_price)) } else { Ok(amount) }
}

fn too_dear(amount: Amount, limit: Amount) -> CallError {
    let message = format!("the request costs {amount}, and only {limit} is allowed");
    CallError::new(ErrorKind::PriceTooHigh, message).with("amount", amount).with("limit", limit)
}

/// The request on one channel, with what the seller said when it refused the last one there.
fn on(
    channel: ChannelId,
    mut request: SignRequest,
    refused: Option<&Payload>,
    terms: &Terms,
) -> SignRequest {
    request.channel_id = channel;
    if let Some(refused) = refused.filter(|refused| refused.channel_id == channel) {
        request.replaces = Some(refused.request_id.clone());
        let details = &terms.method_details;
        if let (Some(spent), Some(total)) = (details.spent, details.total)
            && details.channel_id == Some(channel)
        {
            request.spent = Some(spent);
            request.shortfall = Some(spent.saturating_add(refused.limit).saturating_sub(total));
        }
    }
    request
}

/// The sizes to try for a new channel, largest first.
fn sizes(
    terms: &Terms,
    params: &Authorize,
    amount: Amount,
    used_up: &[PaymentChannel],
    ledgers: &[LedgerChannel],
) -> Vec<Amount> {
    if let Some(deposit) = params.deposit {
        return vec![deposit.max(amount)];
    }
    let times = |amount: Amount, n: u64| amount.checked_mul(n.into()).unwrap_or(Amount::MAX);
    let part = |amount: Amount, n: u64| amount.checked_div(n.into()).unwrap_or_default();
    let is_metered = !terms.price().per_byte.is_zero();
    let wanted = if is_metered { params.max_price } else { times(amount, REQUESTS_PER_CHANNEL) };
    // Doubling keeps the channels to one seller few.
    let last = used_up.iter().map(|c| c.paid.saturating_add(c.remaining)).max().unwrap_or_default();
    let funds = ledgers.iter().map(|ledger| ledger.my_balance).max().unwrap_or_default();
    let size = wanted.max(times(last, 2)).min(part(funds, 4));
    let mut sizes = [size, part(size, 16), part(size, 256), amount].map(|s| s.max(amount)).to_vec();
    sizes.dedup();
    sizes
}

/// The seller itself or one of its hubs, where we share a ledger. Else the node finds a way.
fn paths(terms: &Terms, size: Amount, ledgers: &[LedgerChannel]) -> Vec<Option<Vec<Address>>> {
    let reaches = |peer| ledgers.iter().any(|l| l.counterparty == peer && l.my_balance >= size);
    let hubs = terms.method_details.hubs.iter().take(MAX_HUBS).filter(|hub| reaches(**hub));
    let direct = reaches(terms.recipient).then(Vec::new);
    let known = direct.into_iter().chain(hubs.map(|hub| vec![*hub])).take(MAX_PATHS);
    let known: Vec<_> = known.map(Some).collect();
    if known.is_empty() { vec![None] } else { known }
}

async fn all_open<T, F: Future<Output = Result<Page<T>, CallError>>>(
    list: impl Fn(List<ChannelStatus>) -> F,
) -> Result<Vec<T>, CallError> {
    let (mut params, mut items) = (List::new().status(ChannelStatus::Open), Vec::new());
    loop {
        let page = list(params.clone()).await?;
        items.extend(page.items);
        let Some(next) = page.next else { return Ok(items) };
        params.after = Some(next);
    }
}
