//! Reads and writes the seller's challenge, `WWW-Authenticate: Payment …`.

use std::collections::BTreeMap;

use nitro_engine::api::Timestamp;
use serde::{Deserialize, Serialize};

use super::{INTENT, METHOD, Terms, decode, encode, encode_bytes};

/// How long the paywall's challenges last, and by default those of mppx.
pub const LIFETIME_MS: u64 = 300_000;

/// A challenge's parameters, as a credential echoes them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub id: String,
    pub realm: String,
    pub method: String,
    pub intent: String,
    pub request: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The header that is to carry the credential, if that is not `Authorization`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opaque {
    issued_at: Timestamp,
}

impl Challenge {
    /// A challenge without its id, which the seller then sets from [`Self::id_from`].
    pub fn new(realm: &str, terms: &Terms, issued_at: Timestamp, expires: Timestamp) -> Self {
        Self {
            id: String::new(),
            realm: realm.into(),
            method: METHOD.into(),
            intent: INTENT.into(),
            request: encode(terms),
            expires: Some(expires.to_string()),
            digest: None,
            opaque: Some(encode(&Opaque { issued_at })),
            description: None,
            header: None,
        }
    }

    /// The first challenge in a header that has our method and intent.
    pub fn find(header: &str) -> Option<Self> {
        let mut payments = challenges(header).into_iter();
        payments.find_map(|(scheme, params)| {
            let challenge: Self = serde_json::from_value(serde_json::json!(params)).ok()?;
            let is_ours = challenge.method == METHOD && challenge.intent == INTENT;
            (scheme == "payment" && is_ours && !challenge.id.is_empty()).then_some(challenge)
        })
    }

    pub fn terms(&self) -> Result<Terms, String> {
        decode(&self.request).map_err(|fault| format!("the terms cannot be read: {fault}"))
    }

    pub fn issued_at(&self) -> Result<Timestamp, String> {
        let opaque = decode::<Opaque>(self.opaque.as_deref().unwrap_or_default());
        Ok(opaque.map_err(|fault| format!("the challenge has no issuedAt: {fault}"))?.issued_at)
    }

    /// The id and the time that the payer signs. Other servers' challenges, such as mppx's, have no
    /// `issuedAt` and do not end their id with the realm, so both are supplied here.
    pub fn to_sign(&self, now: Timestamp) -> Result<(String, Timestamp), String> {
        let fault = match self.issued_at() {
            Ok(issued_at) => return Ok((self.id.clone(), issued_at)),
            Err(fault) => fault,
        };
        let expires = serde_json::from_value::<Timestamp>(self.expires.clone().into());
        let issued_at =
            expires.map_err(|_| format!("{fault}, and no expiry"))?.0.saturating_sub(LIFETIME_MS);
        Ok((format!("{}@{}", self.id, self.realm), now.min(Timestamp(issued_at))))
    }

    /// The text whose HMAC goes into the challenge's id.
    pub fn binding(&self) -> String {
        let required = [&self.realm, &self.method, &self.intent, &self.request].map(String::as_str);
        let optional = [&self.expires, &self.digest, &self.opaque];
        let optional = optional.map(|slot| slot.as_deref().unwrap_or_default());
        [&required[..], &optional].concat().join("|")
    }

    /// The id for the HMAC of [`Self::binding`]. It ends with the realm, because the payer signs the
    /// id alone and cannot check the HMAC: another site could otherwise copy it under its own realm.
    pub fn id_from(&self, hmac: &[u8]) -> String {
        format!("{}@{}", encode_bytes(hmac), self.realm)
    }

    /// The realm, and the one that the id names. Both must be the site that is asked.
    pub fn realms(&self) -> impl Iterator<Item = &str> {
        let in_id = self.id.split_once('@').map(|(_, realm)| realm);
        in_id.into_iter().chain([self.realm.as_str()])
    }

    pub fn header(&self) -> String {
        let params = [
            ("id", Some(&self.id)),
            ("realm", Some(&self.realm)),
            ("method", Some(&self.method)),
            ("intent", Some(&self.intent)),
            ("request", Some(&self.request)),
            ("expires", self.expires.as_ref()),
            ("digest", self.digest.as_ref()),
            ("opaque", self.opaque.as_ref()),
            ("header", self.header.as_ref()),
            ("description", self.description.as_ref()),
        ];
        let params = params.into_iter().filter_map(|(name, value)| {
            Some(format!("{name}=\"{}\"", value?.replace('\\', r"\\").replace('"', "\\\"")))
        });
        format!("Payment {}", params.collect::<Vec<_>>().join(", "))
    }
}

/// Each scheme with its parameters. Names are in lower case.
fn challenges(header: &str) -> Vec<(String, BTreeMap<String, String>)> {
    let mut found: Vec<(String, BTreeMap<_, _>)> = Vec::new();
    for (head, value) in elements(header) {
        let mut words: Vec<_> = head.split_whitespace().map(str::to_ascii_lowercase).collect();
        let param = value.and_then(|value| Some((words.pop()?, value)));
        found.extend(words.into_iter().next().map(|scheme| (scheme, BTreeMap::new())));
        if let Some((_, params)) = found.last_mut() {
            params.extend(param);
        }
    }
    found
}

/// What lies between the commas: the text before `=`, and the unquoted value after it.
fn elements(header: &str) -> Vec<(String, Option<String>)> {
    let (mut all, mut head, mut value) = (Vec::new(), String::new(), None::<String>);
    let (mut chars, mut is_quoted) = (header.chars(), false);
    while let Some(c) = chars.next() {
        match (c, &mut value) {
            (',', _) if !is_quoted => all.push((std::mem::take(&mut head), value.take())),
            ('=', None) => value = Some(String::new()),
            (_, None) => head.push(c),
            ('"', Some(_)) => is_quoted = !is_quoted,
            ('\\', Some(text)) if is_quoted => text.extend(chars.next()),
            (_, Some(text)) if is_quoted || !c.is_whitespace() => text.push(c),
            (_, Some(_)) => {}
        }
    }
    all.push((head, value));
    all
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;
    use crate::{
        Address,
        scheme::{Credential, Details, Price, Unit, encode_bytes},
    };

    fn sample(realm: &str) -> Challenge {
        let price = Price {
            asset: Address::ZERO,
            per_request: 5.into(),
            per_unit: 2.into(),
            unit: Unit::Byte,
            is_ceiling: false,
        };
        let terms = Terms::new(price, Address([1; 20]), Details::default());
        Challenge { id: "x".into(), ..Challenge::new(realm, &terms, Timestamp(7), Timestamp(9)) }
    }

    #[test]
    fn ours_is_found_among_other_schemes_and_methods() {
        let ours = sample(r#"a, "b" \ Payment id=c"#);
        let others = r#"Negotiate YII=, Basic realm="x, Payment id=1", Bearer,
            PAYMENT id=a, realm=r, method=tempo, intent=session, request=e30"#;
        let header = format!("{others}, {}, new = 1, Digest realm=z", ours.header());
        assert_eq!(Challenge::find(&header.replace("method=", "Method = ")), Some(ours.clone()));
        assert_eq!(Challenge::find(others), None);
        assert_eq!(Challenge::find(&Challenge { id: String::new(), ..ours }.header()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_header_that_ends_in_noise_is_read_whole_or_not_at_all(end: Index, noise in "\\PC{0,40}") {
            let header = sample("r").header();
            let header = format!("{}{noise}", &header[..end.index(header.len() + 1)]);
            if let Some(found) = Challenge::find(&header) {
                drop((found.terms(), found.issued_at()));
                prop_assert_eq!(Challenge::find(&found.header()), Some(found));
            }
            prop_assert!(decode::<Credential>(&noise).is_err());
            prop_assert!(decode::<Credential>(encode_bytes(header.as_bytes())).is_err());
        }
    }

    #[test]
    fn a_challenge_without_a_time_is_signed_with_its_realm_and_its_expiry() {
        let expires = Some(Timestamp(LIFETIME_MS + 40).to_string());
        let theirs = Challenge { opaque: None, expires, ..sample("shop.example") };
        assert_eq!(theirs.to_sign(Timestamp(50)), Ok(("x@shop.example".into(), Timestamp(40))));
        assert_eq!(theirs.to_sign(Timestamp(30)).unwrap().1, Timestamp(30));
        assert_eq!(sample("shop.example").to_sign(Timestamp(50)), Ok(("x".into(), Timestamp(7))));
        assert!(Challenge { expires: None, ..theirs }.to_sign(Timestamp(50)).is_err());
    }

    #[test]
    fn the_terms_are_canonical_json() {
        let challenge = sample("r");
        let mut sorted: serde_json::Value = decode(&challenge.request).unwrap();
        sorted.sort_all_objects();
        assert_eq!(encode(&sorted), challenge.request);
        assert_eq!(challenge.terms().unwrap().price().of(10), 25.into());
        assert_eq!(challenge.issued_at(), Ok(Timestamp(7)));
    }
}
