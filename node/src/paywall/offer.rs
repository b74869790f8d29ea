//! The paywall's own responses: challenges, receipts and problems.

use hmac::{Hmac, Mac};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, request::Parts};
use nitro_rpc::{
    Amount, ChannelId, Timestamp,
    scheme::{self, Challenge, Price, Terms},
};
use serde_json::{Value, json};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Paywall, Response, till::Sale};
use crate::web;

const CHALLENGE_LIFETIME_MS: u64 = 300_000;
const PROBLEMS: &str = "https://paymentauth.org/problems/";
pub(super) const RECEIPT: HeaderName = HeaderName::from_static("payment-receipt");

/// Why a request is not paid for.
pub(super) enum Unpaid {
    /// With the draft's name for the problem.
    Refused(&'static str, String),
    /// With how the channel stands, so that the payer can make up the difference.
    Short {
        channel: ChannelId,
        total_and_spent: Box<[Option<Amount>; 2]>,
        detail: String,
    },
    NodeAway,
}

impl Unpaid {
    pub(super) fn unverified(detail: impl ToString) -> Self {
        Self::Refused("verification-failed", detail.to_string())
    }
}

impl Paywall {
    pub(super) fn refuse(&self, head: &Parts, price: Price, why: Unpaid) -> Response {
        let mut details = self.till.details(price.asset);
        let (kind, detail) = match why {
            Unpaid::Refused(kind, detail) => (kind, detail),
            Unpaid::Short { channel, total_and_spent, detail } => {
                let [total, spent] = *total_and_spent;
                (details.channel_id, details.total, details.spent) = (Some(channel), total, spent);
                ("payment-insufficient", detail)
            }
            Unpaid::NodeAway => {
                let detail = "the seller's node cannot take payments now";
                let mut response = problem(StatusCode::SERVICE_UNAVAILABLE, detail);
                set(response.headers_mut(), header::RETRY_AFTER, 1);
                return response;
            }
        };
        let terms = Terms::new(price, self.till.info.address, details);
        let now = Timestamp::now();
        let expires = Timestamp(now.0 + CHALLENGE_LIFETIME_MS);
        let mut challenge = Challenge::new(self.realm(head), &terms, now, expires);
        challenge.id = self.id_of(&challenge).unwrap_or_default();
        let body = json!({"type": format!("{PROBLEMS}{kind}"), "detail": detail, "terms": terms});
        let mut response = document(StatusCode::PAYMENT_REQUIRED, body);
        set(response.headers_mut(), header::WWW_AUTHENTICATE, challenge.header());
        response
    }

    /// When we issued the challenge, if we did and it still holds.
    pub(super) fn issued(&self, head: &Parts, challenge: &Challenge) -> Result<Timestamp, Unpaid> {
        let is_ours = self.id_of(challenge).is_some_and(|id| {
            bool::from(id.as_bytes().ct_eq(challenge.id.as_bytes()))
                && challenge.realm == self.realm(head)
        });
        let issued = challenge.issued_at().ok().filter(|_| is_ours).ok_or_else(|| {
            Unpaid::Refused("invalid-challenge", "this paywall did not issue that challenge".into())
        })?;
        if Timestamp::now().0 > issued.0.saturating_add(CHALLENGE_LIFETIME_MS) {
            return Err(Unpaid::Refused("payment-expired", "the challenge has expired".into()));
        }
        Ok(issued)
    }

    fn id_of(&self, challenge: &Challenge) -> Option<String> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.secret).ok()?;
        Some(scheme::encode_bytes(&mac.chain_update(challenge.binding()).finalize().into_bytes()))
    }

    pub(super) fn realm<'a>(&'a self, head: &'a Parts) -> &'a str {
        let host = || head.headers.get(header::HOST)?.to_str().ok();
        self.options.realm.as_deref().or_else(host).unwrap_or("localhost")
    }
}

/// Marks a response as paid for, so that no shared cache gives it to anyone else.
pub(super) fn stamp(response: &mut Response, sale: &Sale) {
    let is_success = response.status().is_success();
    let headers = response.headers_mut();
    let lines = headers.get_all(header::CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
    let kept = lines.flat_map(|line| line.split(',')).map(str::trim).filter(|directive| {
        let name = directive.split('=').next().unwrap_or_default().to_ascii_lowercase();
        !["public", "private", "s-maxage"].contains(&name.as_str())
    });
    let cache = ["private"].into_iter().chain(kept).collect::<Vec<_>>().join(", ");
    set(headers, header::CACHE_CONTROL, cache);
    if is_success {
        let receipt = json!({
            "status": "success",
            "method": scheme::METHOD,
            "timestamp": Timestamp::now(),
            "reference": sale.request_id,
            "channelId": sale.channel,
            "amount": sale.credit.amount,
            "total": sale.credit.total,
            "spent": sale.credit.spent,
        });
        set(headers, RECEIPT, scheme::encode(&receipt));
    }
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
