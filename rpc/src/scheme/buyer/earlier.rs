//! Checks a challenge against the earlier payments for the same URL.
//!
//! A site answers each payment with terms of its choosing, so it could have us open channel after
//! channel. The node keeps no state for a URL: the caller hands back the last authorization, and
//! that names the payee, the channel that was opened and what the request has prepaid.

use nitro_engine::api::types::*;
use serde::{Deserialize, Serialize};

use super::{invalid, unacceptable};
use crate::scheme::{self, Credential, Payload, Terms};

/// How often one URL may replace a channel that it opened and that has closed.
const MAX_REOPENED: u8 = 2;

/// What an authorization carries for the next call about its URL.
#[derive(Default, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Notes {
    /// The channel that was last opened for the URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) opened: Option<ChannelId>,
    pub(super) reopened: u8,
    /// What the request and those that it replaces have added to its channel.
    pub(super) prepaid: Amount,
    /// The purchase to which a top-up or a retry belongs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) purchase: Option<u64>,
}

#[derive(Serialize)]
struct Noted {
    #[serde(flatten)]
    credential: Credential,
    #[serde(flatten)]
    notes: Notes,
}

#[derive(Default)]
pub(super) struct Earlier {
    /// The payment that the challenge refused.
    pub(super) refused: Option<Payload>,
    pub(super) notes: Notes,
    terms: Option<Terms>,
}

/// The value of `Authorization`.
pub(super) fn header(credential: Credential, notes: Notes) -> String {
    format!("Payment {}", scheme::encode(&Noted { credential, notes }))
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
            let notes = scheme::decode(token)?;
            let refused = params.replaces.is_some().then_some(payload);
            Ok(Self { refused, notes, terms: Some(challenge.terms()?) })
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

    /// What the refused payment has added to `channel`.
    pub(super) fn prepaid_in(&self, channel: ChannelId) -> Amount {
        let refused = self.refused.as_ref().filter(|refused| refused.channel_id == channel);
        refused.map_or(Amount::ZERO, |_| self.notes.prepaid)
    }

    /// One URL opens one channel. At an unchanged price it may open another if a long download has
    /// used that one up, or a few times if that one has closed. Gives the new count of those.
    pub(super) fn check_opening(
        &self,
        params: &Authorize,
        terms: &Terms,
        opened: Option<PaymentChannel>,
        reopened: u8,
    ) -> Result<u8, CallError> {
        let Some(PaymentChannel { channel_id, status, .. }) = opened else { return Ok(reopened) };
        let is_same_price = self.terms.as_ref().is_none_or(|it| it.amount == terms.amount);
        match (status, is_same_price) {
            (ChannelStatus::Open, true) if params.extends.is_some() => Ok(reopened),
            (ChannelStatus::Open, _) | (_, false) => Err(unacceptable(format!(
                "the site's new terms would take a second channel for one URL, after {channel_id}"
            ))),
            _ if reopened < MAX_REOPENED => Ok(reopened + 1),
            _ => Err(unacceptable(format!(
                "the seller has closed {} channels that were opened for one URL, the last {channel_id}",
                MAX_REOPENED + 1
            ))),
        }
    }
}
