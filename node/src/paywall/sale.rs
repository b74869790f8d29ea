//! One priced request: charge, call the upstream, and credit back what was not served.

use std::sync::Arc;

use http::{HeaderMap, Method, StatusCode, header, request::Parts};
use http_body::Body;
use hyper::body::Incoming;
use nitro_rpc::{
    Amount, ChannelId, Charge, Error, ErrorKind, Proof,
    scheme::{self, Credential, Price, Standing},
};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::{
    Caller, Paywall, Request, Response,
    ceiling::Bill,
    exact,
    forward::{Failure, Paid},
    go_nitro,
    hold::Sale,
    meter::Meter,
    offer::{self, Unpaid, problem},
    rule::Tariff,
    seller_node, tunnel,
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
    match (Standing::after(channel, &refusal), refusal.kind) {
        (Some(standing), _) => Unpaid::OnChannel(standing.into(), refusal.message),
        (None, ErrorKind::PriceTooHigh) => Unpaid::Refused("payment-insufficient", refusal.message),
        (None, ErrorKind::ProofExpired) => Unpaid::Refused("payment-expired", refusal.message),
        (None, _) => Unpaid::unverified(refusal.message),
    }
}

pub(super) fn response_is_over() -> Response {
    problem(StatusCode::GONE, "that response is over")
}

/// Adds what the node records of a sale.
pub(super) fn described(charge: Charge, head: &Parts, price: Price) -> Charge {
    charge
        .asset(price.asset)
        .up_to(price.is_ceiling)
        .method(head.method.as_str())
        .path(head.uri.path())
}

impl Paywall {
    pub(super) async fn sell(
        self: &Arc<Self>,
        request: Request,
        caller: Caller,
        tariff: Box<Tariff>,
        credential: Option<Result<Credential, String>>,
    ) -> Response {
        let ((head, body), price) = (request.into_parts(), tariff.price);
        if tunnel::is_asked(&head) && (price.is_metered() || price.is_ceiling) {
            let detail =
                "a websocket is sold only at a price per request, which this path does not have";
            return offer::uncharged(problem(StatusCode::BAD_REQUEST, detail));
        }
        if credential.is_none() && head.headers.contains_key(exact::SIGNATURE) {
            return Box::pin(self.sell_exact(head, body, caller, &tariff)).await;
        }
        let digest = credential.iter().flatten().find_map(|given| given.payload.digest.clone());
        let lacks_body = body.is_end_stream()
            && digest.as_ref().is_some_and(|digest| *digest != scheme::digest(&Sha256::digest([])));
        let bearer = go_nitro::split(&head.uri).filter(|_| self.options.go_nitro_vouchers);
        let can_top_up = credential.is_some();
        let sale = match (credential, bearer) {
            _ if !self.shared.node.is_up() => Err(Unpaid::NodeAway),
            (Some(Ok(_)), _) if lacks_body => Err(Unpaid::unverified(FALSE_BODY)),
            (Some(Ok(credential)), _) => {
                self.charge(&head, &caller, &credential, price, None).await
            }
            (Some(Err(fault)), _) => Err(Unpaid::Refused("malformed-credential", fault)),
            (None, Some(query)) => self.charge_bearer(&head, &query, price).await,
            (None, None) => Err(Unpaid::Refused("payment-required", "this has a price".into())),
        };
        let sale = match sale {
            Ok(sale) => sale,
            Err(why) => return self.refuse(&head, &caller, &tariff, why),
        };
        let (began, is_tokenless) = (
            Instant::now(),
            body.is_end_stream()
                && [Method::GET, Method::HEAD, Method::DELETE].contains(&head.method),
        );
        let (payer, request_id) = (sale.credit.payer, sale.request_id.clone());
        let (paid, upload) =
            (Paid { payer, request_id, channel: Some(sale.channel) }, Upload::default());
        let (mut sent, mut body) = (head.clone(), upload.clone().pass(body, digest));
        let asked = match tariff.rates {
            Some(_) => self.ask_for_usage(&mut sent, &mut body).await,
            None => Ok((false, None)),
        };
        let (hides_usage, answer) = match asked {
            Ok((hides_usage, _room)) => (
                hides_usage,
                self.call_upstream(&sent, body, &upload, &caller, Some((&paid, &tariff))).await,
            ),
            Err(failure) => {
                // The upstream was never asked, so the client's upload is not to blame.
                upload.finish();
                (false, Err(failure))
            }
        };
        let is_blameless = upload.is_blameless();
        let unserved = match self.unless_served(answer, &head, &caller, &tariff).await {
            Ok(response) => {
                let cost = price.of(response.body().size_hint().lower());
                if can_top_up || cost <= sale.credit.amount {
                    let response = marked_as_paid(response, &head, price, &sale, paid);
                    if price.is_ceiling {
                        let bill = Bill {
                            sale,
                            tariff: *tariff,
                            upload,
                            began,
                            is_tokenless,
                            hides_usage,
                        };
                        return self.relay_and_bill(response, caller, bill).await;
                    }
                    let meter = Meter::new(self, price, sale, upload, can_top_up);
                    return self.relay(response, caller, Some(meter)).await;
                }
                self.refuse(&head, &caller, &tariff, go_nitro::too_little(sale.credit.amount, cost))
            }
            Err(unserved) => unserved,
        };
        if is_blameless {
            return credited(unserved, sale).await;
        }
        // Half a prompt uses no tokens.
        sale.finish(tariff.rates.map_or(price.of(1), |rates| rates.per_request)).await;
        unserved
    }

    /// The upstream's response if it is to be charged for, or else what the client gets for nothing.
    pub(super) async fn unless_served(
        &self,
        answer: Result<http::Response<Incoming>, Failure>,
        head: &Parts,
        caller: &Caller,
        tariff: &Tariff,
    ) -> Result<http::Response<Incoming>, Response> {
        let site_name = self.site_name(head, caller);
        let mut unserved = match answer {
            Err(Failure::FalseBody) => {
                return Err(self.refuse(head, caller, tariff, Unpaid::unverified(FALSE_BODY)));
            }
            Err(failure) => failure.into(),
            Ok(response) if response.status().as_u16() >= 400 => {
                self.relay(response, caller.clone(), None).await
            }
            Ok(response)
                if site_name
                    .is_some_and(|it| self.leads_to_a_sale(head, &it, tariff, &response)) =>
            {
                without_body(response)
            }
            Ok(response) => return Ok(response),
        };
        offer::keep_private(unserved.headers_mut());
        Err(unserved)
    }

    /// Takes more payment for a response that is under way here. It never reaches the upstream.
    pub(super) async fn top_up(
        &self,
        head: &Parts,
        caller: &Caller,
        credential: &Credential,
    ) -> Option<Response> {
        let inlet = self.shared.streams.find(credential.payload.extends.as_deref()?)?;
        let bytes_only = Price { per_request: Amount::ZERO, ..inlet.price };
        let charged = self.charge(head, caller, credential, bytes_only, inlet.sale_id).await;
        inlet.note_outage(matches!(charged, Err(Unpaid::NodeAway)));
        if let Err(Unpaid::OnChannel(standing, _)) = &charged
            && standing.closed
        {
            inlet.note_closed(standing.channel_id);
        }
        let sale = match charged {
            Ok(sale) => sale,
            Err(why) => {
                return Some(self.refuse(
                    head,
                    caller,
                    &Tariff { price: inlet.price, ..Tariff::default() },
                    why,
                ));
            }
        };
        let mut response = offer::no_content();
        offer::set(response.headers_mut(), web::RECEIPT, offer::receipt(&sale));
        Some(match inlet.top_ups.try_send(sale) {
            Ok(()) => response,
            Err(refused) => credited(response_is_over(), refused.into_inner()).await,
        })
    }

    async fn charge(
        &self,
        head: &Parts,
        caller: &Caller,
        Credential { challenge, payload, .. }: &Credential,
        price: Price,
        part_of: Option<u64>,
    ) -> Result<Sale, Unpaid> {
        let issued_at = self.issued(head, caller, challenge)?;
        // The upstream gets it in a header.
        if !payload.request_id.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Unpaid::Refused(
                "malformed-credential",
                "a requestId is ASCII without spaces".into(),
            ));
        }
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let (digest, extends) = (payload.digest.as_deref(), payload.extends.as_deref());
        let text =
            scheme::request_text(&challenge.id, head.method.as_str(), target, digest, extends);
        // Charge this route's price. The challenge may have been issued for a cheaper route.
        let least = price.of(1);
        let amount = if price.is_metered() { least.max(payload.limit) } else { least };
        let mut charge = Charge::new(payload.channel_id, payload.request_id.clone(), amount)
            .voucher(payload.voucher.clone())
            .proof(Proof::new(text, payload.limit, issued_at, payload.signature));
        charge.part_of = part_of;
        let charged = self.shared.node.charge(described(charge, head, price)).await;
        charged.map_err(|error| unpaid(payload.channel_id, error))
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
    sale: &Sale,
    paid: Paid,
) -> http::Response<Incoming> {
    let length = response.body().size_hint().exact();
    response.extensions_mut().insert(paid);
    let headers = response.headers_mut();
    offer::keep_private(headers);
    offer::set(headers, web::RECEIPT, offer::receipt(sale));
    offer::set(headers, web::LENGTH, length.map_or("unknown".into(), |bytes| bytes.to_string()));
    // nginx compresses in spite of `no-transform`, unless an encoding is named. The buyer would
    // then count fewer bytes than we do, and wait for those that it thinks it has paid for.
    if price.is_metered()
        && request.headers.contains_key(header::ACCEPT_ENCODING)
        && !headers.contains_key(header::CONTENT_ENCODING)
    {
        offer::set(headers, header::CONTENT_ENCODING, "identity");
    }
    response
}
