//! One priced request: charge, call the upstream, and credit back what was not served.

use std::sync::Arc;

use http::{HeaderMap, StatusCode, header, request::Parts};
use http_body::Body;
use nitro_rpc::{
    ChannelId, Charge, Error, ErrorKind, Proof,
    scheme::{self, Credential, Price},
};
use sha2::{Digest, Sha256};

use super::{
    Caller, Paywall, Request, Response,
    forward::{Failure, Paid, Upload},
    go_nitro,
    meter::Meter,
    offer::{self, Unpaid, problem},
    till::{self, Sale},
};
use crate::web;

pub(super) const FALSE_BODY: &str = "the body is not the one that the payer signed for";

/// The request's `Payment` credential, if it has one.
pub(super) fn credential(headers: &HeaderMap) -> Option<Result<Credential, String>> {
    let mut values = headers.get_all(header::AUTHORIZATION).iter();
    values.find_map(|value| Credential::token(value.as_bytes())).map(scheme::decode)
}

/// What to tell a client whose payment the node refused.
pub(super) fn unpaid(channel: ChannelId, error: Error) -> Unpaid {
    let refusal = match error {
        error if till::is_away(&error) => return Unpaid::NodeAway,
        Error::Call(refusal) => refusal,
        _ => return Unpaid::NodeAway,
    };
    let figure = |name: &str| refusal.data.get(name)?.as_str()?.parse().ok();
    let (total, spent, detail) = (figure("total"), figure("spent"), refusal.message);
    match refusal.kind {
        ErrorKind::InsufficientCredit => {
            Unpaid::Short { channel, total_and_spent: Box::new([total, spent]), detail }
        }
        ErrorKind::PriceTooHigh => Unpaid::Refused("payment-insufficient", detail),
        ErrorKind::ProofExpired => Unpaid::Refused("payment-expired", detail),
        _ => Unpaid::unverified(detail),
    }
}

impl Paywall {
    pub(super) async fn sell(
        self: Arc<Self>,
        request: Request,
        caller: Caller,
        price: Price,
        credential: Option<Result<Credential, String>>,
    ) -> Response {
        let (head, body) = request.into_parts();
        let digest = credential.iter().flatten().find_map(|given| given.payload.digest.clone());
        let lacks_body = body.is_end_stream()
            && digest.as_ref().is_some_and(|digest| *digest != scheme::digest(&Sha256::digest([])));
        let bearer = go_nitro::split(&head.uri).filter(|_| self.options.go_nitro_vouchers);
        let can_top_up = credential.is_some();
        let sale = match (credential, bearer) {
            (Some(Ok(_)), _) if lacks_body => Err(Unpaid::unverified(FALSE_BODY)),
            (Some(Ok(credential)), _) => self.charge(&head, &credential, price).await,
            (Some(Err(fault)), _) => Err(Unpaid::Refused("malformed-credential", fault)),
            (None, Some(query)) => self.charge_bearer(&query, price).await,
            (None, None) => Err(Unpaid::Refused("payment-required", "this has a price".into())),
        };
        let sale = match sale {
            Ok(sale) => sale,
            Err(why) => return self.refuse(&head, price, why),
        };

        let (payer, upload) = (sale.credit.payer, Upload::default());
        let paid = Paid { payer, channel: sale.channel, digest, upload: upload.clone() };
        let request = Request::from_parts(head.clone(), body);
        let failed = match self.call_upstream(request, &caller, Some(paid)).await {
            Err(Failure::FalseBody) => self.refuse(&head, price, Unpaid::unverified(FALSE_BODY)),
            Err(failure) => failure.into(),
            Ok(response) if response.status().as_u16() >= 400 => {
                self.relay(response, caller, None).await
            }
            Ok(response) => {
                let cost = price.of(response.body().size_hint().lower());
                if can_top_up || cost <= sale.credit.amount {
                    let meter = Meter::new(&self, price, sale.clone(), upload, can_top_up);
                    let mut response = self.relay(response, caller, Some(meter)).await;
                    offer::stamp(&mut response, &sale);
                    return response;
                }
                self.refuse(&head, price, go_nitro::too_little(sale.credit.amount, cost))
            }
        };
        if !upload.is_finished() {
            self.till.refund(&sale, sale.credit.amount.saturating_sub(price.of(1))).await;
            return failed;
        }
        self.credited(failed, &sale).await
    }

    /// Takes more payment for a response that is under way. It never reaches the upstream.
    pub(super) async fn top_up(&self, head: &Parts, credential: &Credential, id: &str) -> Response {
        let mut gone = problem(StatusCode::GONE, "that response is over");
        let Some((price, stream)) = self.streams.find(id) else {
            offer::set(gone.headers_mut(), web::CHARGED, 0);
            return gone;
        };
        let bytes_only = Price { per_request: Default::default(), ..price };
        match self.charge(head, credential, bytes_only).await {
            Ok(sale) if stream.try_send(sale.clone()).is_err() => self.credited(gone, &sale).await,
            Ok(sale) => {
                let mut response = offer::no_content();
                offer::stamp(&mut response, &sale);
                response
            }
            Err(why) => self.refuse(head, price, why),
        }
    }

    async fn charge(
        &self,
        head: &Parts,
        Credential { challenge, payload, .. }: &Credential,
        price: Price,
    ) -> Result<Sale, Unpaid> {
        let issued_at = self.issued(head, challenge)?;
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let (digest, extends) = (payload.digest.as_deref(), payload.extends.as_deref());
        let text = scheme::request_text(challenge, head.method.as_str(), target, digest, extends);
        // The route's price counts, and not that of the challenge, which may be another route's.
        let least = price.of(1);
        let amount = if price.per_byte.is_zero() { least } else { least.max(payload.limit) };
        let charge = Charge::new(payload.channel_id, payload.request_id.clone(), amount)
            .asset(price.asset)
            .voucher(payload.voucher.clone())
            .proof(Proof::new(text, payload.limit, issued_at, payload.signature));
        self.till.charge(charge).await.map_err(|error| unpaid(payload.channel_id, error))
    }

    async fn credited(&self, mut response: Response, sale: &Sale) -> Response {
        if self.till.refund(sale, sale.credit.amount).await {
            offer::set(response.headers_mut(), web::CHARGED, 0);
        }
        offer::stamp(&mut response, sale);
        response
    }
}
