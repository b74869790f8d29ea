//! Checks a challenge against the earlier payments for the same URL.
//!
//! A site answers each payment with terms of its choosing, so it could have us open channel after
//! channel. The node keeps no state for a URL: the caller hands back the last authorization, and
//! that names the payee and the channel that was opened.

use nitro_engine::api::types::*;
use serde::{Deserialize, Serialize};

use super::{invalid, unacceptable};
use crate::scheme::{self, Credential, Payload, Terms};

#[derive(Serialize, Deserialize)]
struct Noted<T> {
    #[serde(flatten)]
    rest: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    opened: Option<ChannelId>,
}

#[derive(Default)]
pub(super) struct Earlier {
    /// The payment that the challenge refused.
    pub(super) refused: Option<Payload>,
    pub(super) opened: Option<ChannelId>,
    terms: Option<Terms>,
}

/// The value of `Authorization`, with the channel that has been opened for its URL.
pub(super) fn header(credential: Credential, opened: Option<ChannelId>) -> String {
    format!("Payment {}", scheme::encode(&Noted { rest: credential, opened }))
}

impl Earlier {
    pub(super) fn read(params: &Authorize) -> Result<Self, CallError> {
        let (field, header) = match (&params.replaces, &params.follows) {
            (Some(header), _) => ("replaces", header),
            (None, Some(header)) => ("follows", header),
            (None, None) => return Ok(Self::default()),
        };
        let token = Credential::token(header.as_bytes()).unwrap_or_default();
        let read = || {
            let Credential { challenge, payload, .. } = scheme::decode(token)?;
            let Noted { rest: (), opened } = scheme::decode(token)?;
            let refused = params.replaces.is_some().then_some(payload);
            Ok(Self { refused, opened, terms: Some(challenge.terms()?) })
        };
        read().map_err(|fault: String| invalid(field, fault))
    }

    pub(super) fn check_payee(&self, terms: &Terms) -> Result<(), CallError> {
        match &self.terms {
            Some(earlier) if earlier.recipient != terms.recipient => Err(unacceptable(format!(
                "the site was paid at {}, and now names another payee, {}",
                earlier.recipient, terms.recipient
            ))),
            _ => Ok(()),
        }
    }

    /// One URL opens one channel, unless a long download uses that one up at an unchanged price.
    pub(super) fn check_opening(
        &self,
        params: &Authorize,
        terms: &Terms,
        open: &[PaymentChannel],
    ) -> Result<(), CallError> {
        let Some(opened) = self.opened else { return Ok(()) };
        let is_used_up = params.extends.is_some()
            && self.terms.as_ref().is_some_and(|earlier| earlier.amount == terms.amount)
            && open.iter().any(|channel| channel.channel_id == opened);
        if is_used_up {
            return Ok(());
        }
        Err(unacceptable(format!(
            "the site's new terms would take a second channel for one URL, after {opened}"
        )))
    }
}
