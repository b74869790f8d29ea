//! The buyer's side of the scheme: `nitro_authorize`, which answers a 402. It stores nothing, and
//! pays through the engine's handle. Nothing in the challenge is trusted.

mod earlier;
mod exact;
mod opening;
mod purchases;
mod sizing;
mod waiting;

use std::sync::Arc;

use futures::future::OptionFuture;
use nitro_engine::{Handle, api::types::*};
use url::{Position, Url};

pub use self::purchases::Purchases;
use self::{
    earlier::{Earlier, Notes},
    sizing::Need,
};
use crate::{
    scheme::{self, Challenge, Credential, Payload, Price, Terms},
    text::clip,
};

pub struct Buyer {
    engine: Handle,
    purchases: Arc<Purchases>,
}

fn unacceptable(message: impl Into<String>) -> CallError {
    CallError::new(ErrorKind::UnacceptableTerms, message)
}

fn invalid(field: &str, cause: impl std::fmt::Display) -> CallError {
    CallError::new(ErrorKind::InvalidParams, format!("{field}: {cause}")).with("field", field)
}

impl Buyer {
    pub fn new(engine: Handle, purchases: Arc<Purchases>) -> Self {
        Self { engine, purchases }
    }

    pub async fn authorize(
        &self,
        me: &Info,
        mut params: Authorize,
    ) -> Result<Authorized, CallError> {
        let url = Url::parse(&params.url).map_err(|error| invalid("url", error))?;
        let challenge = Challenge::find(&params.challenge).ok_or_else(|| {
            unacceptable("the server offers no Payment challenge with method nitro, intent session")
        })?;
        let terms = challenge.terms().map_err(unacceptable)?;
        check_realm(&challenge, &url)?;
        check_terms(&terms, &params, me)?;
        let earlier = Earlier::read(&params)?;
        earlier.check_payee(&terms)?;
        let amount = cost(&terms, &params);
        self.check_price(terms.currency, amount, params.max_price)?;

        let (digest, extends) = (params.digest.as_deref(), params.extends.as_deref());
        let target = &url[Position::BeforePath..Position::AfterQuery];
        let method = params.method.trim().to_ascii_uppercase();
        let (id, issued_at) = challenge.to_sign(Timestamp::now()).map_err(unacceptable)?;
        let text = scheme::request_text(&id, &method, target, digest, extends);
        let mut request =
            SignRequest::new(ChannelId::ZERO, amount, text, issued_at).method(method).url(url);
        request.part_of =
            earlier.notes.purchase.filter(|_| extends.is_some() || earlier.refused.is_some());
        request.up_to = terms.price().is_metered().then_some(params.max_price);
        let voided = self.voided(&earlier, &terms).await?;
        for limit in params.max_pay.iter_mut().chain(&mut params.budget) {
            *limit = limit.saturating_add(voided);
        }
        request.max_pay = params.max_pay.into_iter().chain(params.budget).min();
        let mut fee = Amount::ZERO;
        let signed = self.sign(me.address, &terms, &params, &earlier, request, &mut fee).await;
        let (signed, mut notes) = signed.map_err(|error| {
            let figures = [("feePaid", fee), ("voided", voided)].into_iter();
            let figures = figures.filter(|(_, amount)| !amount.is_zero());
            figures.fold(error, |error, (name, amount)| error.with(name, amount))
        })?;
        self.purchases.note_in_use((terms.recipient, terms.currency), signed.channel_id);
        notes.purchase = signed.purchase_id;
        notes.prepaid = earlier.prepaid_in(signed.channel_id).saturating_add(signed.added);

        let payload = Payload {
            channel_id: signed.channel_id,
            voucher: signed.voucher.clone(),
            request_id: signed.request_id.clone(),
            limit: amount,
            digest: params.digest,
            extends: params.extends,
            issued_at: Some(issued_at).filter(|_| challenge.issued_at().is_err()),
            signature: signed.proof.signature,
        };
        let source = Some(format!("did:pkh:eip155:{}:{}", me.chain_id, me.address));
        let authorization = earlier::header(Credential { challenge, source, payload }, notes);
        let Price { per_unit, unit, .. } = terms.price();
        Ok(Authorized::new(authorization, signed, fee, voided, (per_unit, unit.bytes())))
    }

    fn check_price(&self, asset: Address, amount: Amount, limit: Amount) -> Result<(), CallError> {
        if amount <= limit {
            return Ok(());
        }
        let [cost, most] = self.engine.symbols().show_all([amount, limit], asset);
        let message = format!("the request costs {cost}, and only {most} is allowed");
        let error = CallError::new(ErrorKind::PriceTooHigh, message).with("asset", asset);
        Err(error.with("amount", amount).with("limit", limit))
    }

    /// What came back of the refused payment, if its channel has closed. This goes by what our own
    /// ledger paid, since a seller could charge a request and then say that it had not.
    async fn voided(&self, earlier: &Earlier, terms: &Terms) -> Result<Amount, CallError> {
        let Some(refused) = &earlier.refused else { return Ok(Amount::ZERO) };
        Ok(self.ended(refused.channel_id, terms).await?.map_or(Amount::ZERO, |channel| {
            self.purchases.claim(channel.channel_id, channel.returned, earlier.notes.prepaid)
        }))
    }

    /// Signs the request in place of the refused one, on its channel. If that cannot be done, the
    /// refused one is given up.
    async fn sign_again(
        &self,
        me: Address,
        terms: &Terms,
        refused: &Payload,
        request: SignRequest,
    ) -> Result<Option<SignedRequest>, CallError> {
        let open = self.channels(me, terms, ChannelStatus::Open).await?;
        if open.iter().any(|channel| channel.channel_id == refused.channel_id) {
            match self.engine.sign_request(replacing(refused, request, terms)).await {
                Err(error) if is_unfit(error.kind) => {}
                signed => return signed.map(Some),
            }
        }
        // This only corrects our counts, so its failure must not stop the payment.
        self.engine.refund(Refund::new(refused.channel_id, refused.request_id.clone())).await.ok();
        Ok(None)
    }

    /// Signs the request on an open channel that can pay for it, or else on a new one.
    async fn sign(
        &self,
        me: Address,
        terms: &Terms,
        params: &Authorize,
        earlier: &Earlier,
        request: SignRequest,
        fee: &mut Amount,
    ) -> Result<(SignedRequest, Notes), CallError> {
        let refused = earlier.refused.as_ref();
        let (mut lock, mut notes) = (None, earlier.notes);
        if let Some(refused) = refused
            && let Some(signed) = self.sign_again(me, terms, refused, request.clone()).await?
        {
            return Ok((signed, notes));
        }
        let on = |channel_id| {
            let mut request = request.clone();
            request.channel_id = channel_id;
            request
        };
        let is_untried = |id: &ChannelId| refused.is_none_or(|refused| refused.channel_id != *id);
        let in_use = self.purchases.in_use((terms.recipient, terms.currency));
        if let Some(id) = in_use.filter(is_untried) {
            match self.engine.sign_request(on(id)).await {
                Err(error) if may_do_better(error.kind) => {}
                signed => return Ok((signed?, notes)),
            }
        }
        loop {
            let channels = self.channels(me, terms, ChannelStatus::Open).await?;
            for id in channels.iter().map(|channel| channel.channel_id).filter(is_untried) {
                match self.engine.sign_request(on(id)).await {
                    Err(error) if is_unfit(error.kind) => {}
                    signed => return Ok((signed?, notes)),
                }
            }
            if lock.is_none() {
                // The lock's last holder may have opened a channel, so look again.
                lock = Some(self.purchases.lock_opening(terms.recipient).await);
                continue;
            }
            self.check_price(
                terms.currency,
                request.amount,
                request.max_pay.unwrap_or(Amount::MAX),
            )?;
            self.await_closing(me, terms).await?;
            let opened = notes.opened.map(GetChannel::new);
            let opened = OptionFuture::from(opened.map(|id| self.engine.get_payment_channel(id)));
            let opened = opened.await.transpose()?;
            notes.reopened = earlier.check_opening(params, terms, opened, notes.reopened)?;
            let (payee, asset) = (terms.recipient, terms.currency);
            let limit = self.engine.check_purchase(payee, asset, request.clone()).await?;
            let need =
                Need { amount: request.amount, limit, used: self.used(terms, &channels).await };
            let id = self.open(terms, params, need, fee).await?;
            self.purchases.note_opened((payee, asset), id);
            notes.opened = Some(id);
            match self.engine.sign_request(on(id)).await {
                // The seller has closed it already.
                Err(error) if error.kind == ErrorKind::WrongStatus => {}
                signed => return Ok((signed?, notes)),
            }
        }
    }

    /// Our channels to the seller, oldest first.
    async fn channels(
        &self,
        me: Address,
        terms: &Terms,
        status: ChannelStatus,
    ) -> Result<Vec<PaymentChannel>, CallError> {
        let list = List::new().status(status);
        let mut channels = list.read_all(|list| self.engine.list_payment_channels(list)).await?;
        channels.retain(|c| (c.payer, c.payee, c.asset) == (me, terms.recipient, terms.currency));
        Ok(channels)
    }
}

/// Whether another channel might pay where one has failed. A token's limit may be used up but for
/// what it has locked in another.
fn is_unfit(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::InsufficientFunds | ErrorKind::WrongStatus | ErrorKind::SpendingLimit)
}

/// Whether to search after the channel in use has failed. It may have been pruned, and another may
/// hold credit.
fn may_do_better(kind: ErrorKind) -> bool {
    is_unfit(kind) || matches!(kind, ErrorKind::UnknownChannel | ErrorKind::PriceTooHigh)
}

/// A site that passed on another's challenge could use our answer there, in our name.
fn check_realm(challenge: &Challenge, url: &Url) -> Result<(), CallError> {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let is_ours = |realm: &&str| [host, &with_port].iter().any(|it| it.eq_ignore_ascii_case(realm));
    let Some(realm) = challenge.realms().find(|realm| !is_ours(realm)) else { return Ok(()) };
    let (realm, site) = (clip(realm), &url[Position::BeforeHost..Position::AfterPort]);
    Err(unacceptable(format!(
        "the challenge is for {realm:?}, not {site}: if a proxy is in between, \
        the seller must start its paywall with --realm {site}"
    )))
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

fn cost(terms: &Terms, params: &Authorize) -> Amount {
    let (price, bytes) = (terms.price(), params.bytes.unwrap_or(1).max(1));
    if params.extends.is_some() { price.of_bytes(bytes) } else { price.of(bytes) }
}

/// The request on the channel of the refused one, with what the seller said when it refused.
fn replacing(refused: &Payload, mut request: SignRequest, terms: &Terms) -> SignRequest {
    (request.channel_id, request.replaces) = (refused.channel_id, Some(refused.request_id.clone()));
    let details = &terms.method_details;
    if let (Some(spent), Some(total)) = (details.spent, details.total)
        && details.channel_id == Some(refused.channel_id)
    {
        request.spent = Some(spent);
        request.shortfall = Some(spent.saturating_add(refused.limit).saturating_sub(total));
    }
    request
}
