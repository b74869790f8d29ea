//! A provider's URL, which is also its password.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::evm::Error;

const LONGEST_MESSAGE_CHARS: usize = 200;
/// A part of the path or query this long may be a key.
const SHORTEST_SECRET: usize = 8;

pub(super) struct SecretUrl(Url);

/// Only the scheme, host and port.
impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

impl SecretUrl {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        let url = nitro_protocols::text::trim(url);
        let url = Url::parse(url).map_err(|error| Error::Url(error.to_string()))?;
        if !matches!(url.scheme(), "ws" | "wss" | "http" | "https") {
            return Err(Error::Url("it has another scheme".into()));
        }
        Ok(Self(url))
    }

    pub(super) fn is_websocket(&self) -> bool {
        self.0.scheme().starts_with("ws")
    }

    /// What to request. The credentials go in [`SecretUrl::authorization`].
    pub(super) fn target(&self) -> Url {
        let mut url = self.0.clone();
        url.set_username("").and(url.set_password(None)).ok();
        url.set_fragment(None);
        url
    }

    /// The header that curl would send. jsonrpsee's own leaves percent signs undecoded, and is
    /// missing for a user name without a password.
    pub(super) fn authorization(&self) -> Option<String> {
        Some(format!("Basic {}", self.credentials()?))
    }

    fn credentials(&self) -> Option<String> {
        let pair = format!("{}:{}", self.0.username(), self.0.password().unwrap_or(""));
        (pair != ":").then(|| STANDARD.encode(Vec::from_iter(percent_decode_str(&pair))))
    }

    /// Text from the provider, or from a contract, made fit for a log.
    pub(super) fn printable(&self, text: &str) -> String {
        let (url, credentials) = (&self.0, self.credentials().unwrap_or_default());
        let parts = url.path().split('/').chain(url.query().unwrap_or("").split(['&', '=']));
        let secrets = parts.filter(|part| part.len() >= SHORTEST_SECRET);
        let secrets = secrets.chain([&credentials, url.password().unwrap_or(""), url.username()]);
        let mut hidden = text.to_owned();
        for secret in secrets.filter(|secret| !secret.is_empty()) {
            let decoded = percent_decode_str(secret).decode_utf8_lossy();
            hidden = hidden.replace(secret, "***").replace(&*decoded, "***");
        }
        let shown = |c: char| if c.is_ascii_graphic() { c } else { ' ' };
        hidden.chars().take(LONGEST_MESSAGE_CHARS).map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_shows_no_key_and_no_control_character() {
        let text = " WSS://ann:hunter%402@127.0.0.1:9/v3/0123456789abcdef?key=fedcba9876543210\r\n";
        let url = SecretUrl::parse(text).unwrap();
        assert_eq!(url.to_string(), "wss://127.0.0.1:9");
        let echo = format!("\u{1b}[2J {} hunter@2 {}", text.trim(), url.authorization().unwrap());
        let shown = " [2J WSS://***:***@127.0.0.1:9/v3/***?key=*** *** Basic ***";
        assert_eq!(url.printable(&echo), shown);
    }
}
