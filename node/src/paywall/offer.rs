//! The paywall's own responses: challenges, receipts and problems.

use hmac::{Hmac, Mac};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, request::Parts};
use nitro_rpc::{
    Timestamp,
    scheme::{self, Challenge, Credential, Details, LIFETIME_MS, Standing, Terms, x402},
};
use serde_json::{Value, json};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Caller, Paywall, Response, exact, hold::Sale, rule::Tariff};
use crate::web;

const PROBLEMS: &str = "https://paymentauth.org/problems/";
/// The ends of the names of headers that let a CDN or a proxy overrule `Cache-Control`.
const CACHE_OVERRIDES: [&str; 4] =
    ["-cache-control", "surrogate-control", "edge-control", "x-accel-expires"];

/// Why a request is not paid for.
pub(super) enum Unpaid {
    /// The problem's type in the `Payment` authentication scheme, and a detail for people.
    Refused(&'static str, String),
    /// The channel's credit is too low, or it has closed.
    OnChannel(Box<Standing>, String),
    /// An x402 payment is refused.
    Exact(x402::Refusal),
    NodeAway,
    /// The node answered that a limit is reached. A buyer can cause that, so it is no outage.
    NodeBusy(String),
}

impl Unpaid {
    pub(super) fn unverified(detail: impl ToString) -> Self {
        Self::Refused("verification-failed", detail.to_string())
    }
}

impl Paywall {
    pub(super) fn refuse(
        &self,
        head: &Parts,
        caller: &Caller,
        tariff: &Tariff,
        why: Unpaid,
    ) -> Response {
        let (node, mut x402_error) = (&self.shared.node, "payment required");
        let mut details = node.details(tariff.price.asset);
        let (kind, detail) = match why {
            Unpaid::Refused(kind, detail) => (kind, detail),
            Unpaid::OnChannel(standing, detail) => {
                let Standing { channel_id, closed, spent, total } = *standing;
                details = Details { channel_id: Some(channel_id), closed, spent, total, ..details };
                (if closed { "verification-failed" } else { "payment-insufficient" }, detail)
            }
            Unpaid::Exact(x402::Refusal { reason, message }) => {
                x402_error = reason;
                ("verification-failed", message)
            }
            Unpaid::NodeAway => return unavailable("the seller's node cannot take payments now"),
            Unpaid::NodeBusy(detail) => return unavailable(&detail),
        };
        let Some(site_name) = self.site_name(head, caller) else {
            return uncharged(self.misdirected());
        };
        let terms = Terms::new(tariff.price, node.info.address, details);
        let now = Timestamp::now();
        let expires = Timestamp(now.0 + LIFETIME_MS);
        let mut challenge = Challenge::new(&site_name, &terms, now, expires);
        challenge.id = self.id_of(&challenge).unwrap_or_default();
        let own = head.headers.get(header::AUTHORIZATION);
        if own.is_some_and(|own| Credential::token(own.as_bytes()).is_none()) {
            challenge.header = Some("Payment-Authorization".into());
        }
        let body = json!({"type": format!("{PROBLEMS}{kind}"), "detail": detail, "terms": terms});
        let mut response = document(StatusCode::PAYMENT_REQUIRED, body);
        set(response.headers_mut(), header::WWW_AUTHENTICATE, challenge.header());
        if let Some(offer) = self.exact_offer(head, &site_name, tariff, x402_error) {
            set(response.headers_mut(), exact::REQUIRED, offer);
        }
        response
    }

    /// The time at which a paywall of this node issued `challenge`. It refuses one that is forged, is for
    /// another site or has expired.
    pub(super) fn issued(
        &self,
        head: &Parts,
        caller: &Caller,
        challenge: &Challenge,
    ) -> Result<Timestamp, Unpaid> {
        let is_ours = self.id_of(challenge).is_some_and(|id| {
            bool::from(id.as_bytes().ct_eq(challenge.id.as_bytes()))
                && Some(&challenge.realm) == self.site_name(head, caller).as_ref()
        });
        let issued = challenge.issued_at().ok().filter(|_| is_ours).ok_or_else(|| {
            Unpaid::Refused("invalid-challenge", "this paywall did not issue that challenge".into())
        })?;
        if Timestamp::now().0 > issued.0.saturating_add(LIFETIME_MS) {
            return Err(Unpaid::Refused("payment-expired", "the challenge has expired".into()));
        }
        Ok(issued)
    }

    fn id_of(&self, challenge: &Challenge) -> Option<String> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.shared.node.challenge_key.0).ok()?;
        Some(challenge.id_from(&mac.chain_update(challenge.binding()).finalize().into_bytes()))
    }
}

pub(super) fn receipt(sale: &Sale) -> String {
    scheme::encode(&json!({
        "status": "success",
        "method": scheme::METHOD,
        "timestamp": Timestamp::now(),
        "reference": sale.request_id,
        "channelId": sale.channel,
        "amount": sale.credit.amount,
        "total": sale.credit.total,
        "spent": sale.credit.spent,
    }))
}

/// Sets the headers that tell proxies not to buffer, transform or cache a paid response.
pub(super) fn keep_private(headers: &mut HeaderMap) {
    let lines = headers.get_all(header::CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
    let kept = lines.flat_map(|line| line.split(',')).map(str::trim).filter(|directive| {
        let name = directive.split('=').next().unwrap_or_default().to_ascii_lowercase();
        !["public", "private", "s-maxage", "no-transform"].contains(&name.as_str())
    });
    let cache = ["private", "no-transform"].into_iter().chain(kept).collect::<Vec<_>>().join(", ");
    set(headers, header::CACHE_CONTROL, cache);
    let overrides =
        |name: &&HeaderName| CACHE_OVERRIDES.iter().any(|end| name.as_str().ends_with(end));
    for name in headers.keys().filter(overrides).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    for (name, value) in [
        ("cdn-cache-control", "no-store"),
        ("surrogate-control", "no-store"),
        // A buyer tops up only when the paid bytes have arrived, so a buffering proxy would stall
        // both sides.
        ("x-accel-buffering", "no"),
    ] {
        set(headers, HeaderName::from_static(name), value);
    }
}

/// Tells the buyer that nothing stays charged for the request.
pub(super) fn uncharged(mut response: Response) -> Response {
    set(response.headers_mut(), web::CHARGED, 0);
    response
}

pub(super) fn unavailable(detail: &str) -> Response {
    let mut response = problem(StatusCode::SERVICE_UNAVAILABLE, detail);
    set(response.headers_mut(), header::RETRY_AFTER, 1);
    uncharged(response)
}

pub(super) fn problem(status: StatusCode, detail: &str) -> Response {
    document(status, json!({"detail": detail}))
}

fn document(status: StatusCode, mut body: Value) -> Response {
    (body["title"], body["status"]) = (status.canonical_reason().into(), status.as_u16().into());
    let mut response = Response::new(web::full(format!("{body}\n")));
    *response.status_mut() = status;
    set(response.headers_mut(), header::CONTENT_TYPE, "application/problem+json");
    set(response.headers_mut(), header::CACHE_CONTROL, "no-store");
    response
}

pub(super) fn no_content() -> Response {
    let mut response = Response::new(web::full(""));
    *response.status_mut() = StatusCode::NO_CONTENT;
    set(response.headers_mut(), header::CACHE_CONTROL, "no-store");
    response
}

pub(super) fn set(headers: &mut HeaderMap, name: HeaderName, value: impl ToString) {
    if let Ok(value) = HeaderValue::try_from(value.to_string()) {
        headers.insert(name, value);
    }
}
