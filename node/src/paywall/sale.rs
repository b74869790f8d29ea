//! One priced request: charge, call the upstream, and credit back what was not served.

use std::sync::Arc;

use http::{HeaderMap, StatusCode, header, request::Parts};
use http_body::Body;
use hyper::body::Incoming;
use nitro_rpc::{
    Amount, ChannelId, Charge, Error, ErrorKind, Proof,
    scheme::{self, Credential, Price},
};
use sha2::{Digest, Sha256};

use super::{
    Caller, Paywall, Request, Response,
    forward::{Failure, Paid},
    go_nitro,
    hold::Sale,
    meter::Meter,
    offer::{self, Unpaid, problem},
    seller_node,
    upload::Upload,
};
use crate::web;

pub(super) const FALSE_BODY: &str = "the body is not the one that the payer signed for";

/// The request's `Payment` credential, if it has one.
pub(super) fn credential(headers: &HeaderMap) -> Option<Result<Credential, String>> {
    let names = [web::PAYMENT_AUTHORIZATION, header::AUTHORIZATION];
    let mut values = names.iter().flat_map(|name| headers.get_all(name));
    values.find_map(|value| Credential::token(value.as_bytes())).map(scheme::decode)
}

/// What to tell a client whose payment the node refused.
pub(super) fn unpaid(channel: ChannelId, error: Error) -> Unpaid {
    let refusal = match error {
        Error::Call(refusal) if refusal.kind == ErrorKind::Busy => {
            return Unpaid::NodeBusy(refusal.message);
        }
        error if seller_node::is_away(&error) => return Unpaid::NodeAway,
        Error::Call(refusal) => refusal,
        _ => return Unpaid::NodeAway,
    };
    let figure = |name: &str| refusal.data.get(name)?.as_str()?.parse().ok();
    let is_opening = refusal.data.get("status").is_some_and(|status| status == "Proposed");
    let (total, spent, detail) = (figure("total"), figure("spent"), refusal.message);
    match refusal.kind {
        ErrorKind::InsufficientCredit => {
            Unpaid::Short { channel, total_and_spent: Box::new([total, spent]), detail }
        }
        // A channel that ended long ago may have been pruned.
        ErrorKind::WrongStatus | ErrorKind::UnknownChannel if !is_opening => {
            Unpaid::Closed { channel, detail }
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
            _ if !self.node.is_up() => Err(Unpaid::NodeAway),
            (Some(Ok(_)), _) if lacks_body => Err(Unpaid::unverified(FALSE_BODY)),
            (Some(Ok(credential)), _) => self.charge(&head, &caller, &credential, price).await,
            (Some(Err(fault)), _) => Err(Unpaid::Refused("malformed-credential", fault)),
            (None, Some(query)) => self.charge_bearer(&query, price).await,
            (None, None) => Err(Unpaid::Refused("payment-required", "this has a price".into())),
        };
        let sale = match sale {
            Ok(sale) => sale,
            Err(why) => return self.refuse(&head, &caller, price, why),
        };

        let (payer, upload) = (sale.credit.payer, Upload::default());
        let paid = Paid { payer, channel: sale.channel, digest, upload: upload.clone() };
        let request = Request::from_parts(head.clone(), body);
        let answer = self.call_upstream(request, &caller, Some(paid)).await;
        let (is_blameless, site_name) = (upload.is_blameless(), self.site_name(&head, &caller));
        let refuse = |why| self.refuse(&head, &caller, price, why);
        let mut unserved = match answer {
            Err(Failure::FalseBody) => refuse(Unpaid::unverified(FALSE_BODY)),
            Err(failure) => failure.into(),
            Ok(response) if response.status().as_u16() >= 400 => {
                self.relay(response, caller, None).await
            }
            Ok(response)
                if site_name
                    .is_some_and(|it| self.leads_to_a_sale(&head, &it, price, &response)) =>
            {
                without_body(response)
            }
            Ok(response) => {
                let cost = price.of(response.body().size_hint().lower());
                if can_top_up || cost <= sale.credit.amount {
                    let receipt = offer::receipt(&sale);
                    let meter = Meter::new(&self, price, sale, upload, can_top_up);
                    let response = marked_as_paid(response, &head, price, receipt);
                    return self.relay(response, caller, Some(meter)).await;
                }
                refuse(go_nitro::too_little(sale.credit.amount, cost))
            }
        };
        if unserved.status() != StatusCode::PAYMENT_REQUIRED {
            offer::keep_private(unserved.headers_mut());
        }
        if is_blameless {
            return credited(unserved, sale).await;
        }
        sale.finish(price.of(1)).await;
        unserved
    }

    /// Takes more payment for a response that is under way. It never reaches the upstream.
    pub(super) async fn top_up(
        &self,
        head: &Parts,
        caller: &Caller,
        credential: &Credential,
        id: &str,
    ) -> Response {
        let gone = problem(StatusCode::GONE, "that response is over");
        let Some(inlet) = self.streams.find(id) else { return offer::uncharged(gone) };
        let bytes_only = Price { per_request: Amount::ZERO, ..inlet.price };
        let charged = self.charge(head, caller, credential, bytes_only).await;
        inlet.note_outage(matches!(charged, Err(Unpaid::NodeAway)));
        if let Err(Unpaid::Closed { channel, .. }) = charged {
            inlet.note_closed(channel);
        }
        let sale = match charged {
            Ok(sale) => sale,
            Err(why) => return self.refuse(head, caller, inlet.price, why),
        };
        let mut response = offer::no_content();
        offer::set(response.headers_mut(), web::RECEIPT, offer::receipt(&sale));
        match inlet.top_ups.try_send(sale) {
            Ok(()) => response,
            Err(refused) => credited(gone, refused.into_inner()).await,
        }
    }

    async fn charge(
        &self,
        head: &Parts,
        caller: &Caller,
        Credential { challenge, payload, .. }: &Credential,
        price: Price,
    ) -> Result<Sale, Unpaid> {
        let issued_at = self.issued(head, caller, challenge)?;
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let (digest, extends) = (payload.digest.as_deref(), payload.extends.as_deref());
        let text = scheme::request_text(challenge, head.method.as_str(), target, digest, extends);
        // Charge this route's price. The challenge may have been issued for a cheaper route.
        let least = price.of(1);
        let amount = if price.per_byte.is_zero() { least } else { least.max(payload.limit) };
        let charge = Charge::new(payload.channel_id, payload.request_id.clone(), amount)
            .asset(price.asset)
            .voucher(payload.voucher.clone())
            .proof(Proof::new(text, payload.limit, issued_at, payload.signature));
        self.node.charge(charge).await.map_err(|error| unpaid(payload.channel_id, error))
    }
}

async fn credited(response: Response, sale: Sale) -> Response {
    if sale.finish(Amount::ZERO).await { offer::uncharged(response) } else { response }
}

/// Drops the body of a redirect that is not charged, since the body could hold what is sold.
fn without_body(mut response: http::Response<Incoming>) -> Response {
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.headers_mut().remove(header::CONTENT_ENCODING);
    response.map(|_| web::full(""))
}

fn marked_as_paid(
    mut response: http::Response<Incoming>,
    request: &Parts,
    price: Price,
    receipt: String,
) -> http::Response<Incoming> {
    let length = response.body().size_hint().exact();
    let headers = response.headers_mut();
    offer::keep_private(headers);
    offer::set(headers, web::RECEIPT, receipt);
    offer::set(headers, web::LENGTH, length.map_or("unknown".into(), |bytes| bytes.to_string()));
    // nginx compresses in spite of `no-transform`, unless an encoding is named. The buyer would
    // then count fewer bytes than we do, and wait for those that it thinks it has paid for.
    if !price.per_byte.is_zero()
        && request.headers.contains_key(header::ACCEPT_ENCODING)
        && !headers.contains_key(header::CONTENT_ENCODING)
    {
        offer::set(headers, header::CONTENT_ENCODING, "identity");
    }
    response
}
