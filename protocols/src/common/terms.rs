//! Checks a new channel's fixed part and asset against the node's limits. It changes nothing.

use std::ops::RangeInclusive;

use crate::{
    ids::Address,
    network::Network,
    state::{FixedPart, MAX_PARTICIPANTS},
};

/// Far below the 48 bits at which the adjudicator's `challenge` overflows and leaves no way out.
const LONGEST_CHALLENGE_SECONDS: u64 = u32::MAX as u64;

/// What every channel must meet before this node signs it, whoever proposes it.
#[derive(Debug, Clone)]
pub struct Terms {
    pub network: Network,
    pub challenge_seconds: RangeInclusive<u64>,
    /// Allowed besides the native asset.
    pub tokens: Vec<Address>,
    /// Whether a new payment channel may use the first payment app.
    pub allows_first_app: bool,
}

impl Terms {
    /// Refuses a new payment channel under the first app, whose payee depends on its payer.
    pub(crate) fn check_payment_app(&self) -> Result<(), String> {
        let network = &self.network;
        if network.takes_claims || !network.dialect().is_native() || self.allows_first_app {
            return Ok(());
        }
        Err(format!(
            "{} is the first payment app, which takes no new channels: restart the node with \
             --payment-app set to the claim app that its hub uses, or that `nitro deploy` adds",
            network.payment_app
        ))
    }

    pub(crate) fn check(
        &self,
        fixed: &FixedPart,
        app: Address,
        asset: Address,
    ) -> Result<(), String> {
        if fixed.app != app {
            return Err(format!("the app is {}, not {app}", fixed.app));
        }
        check_participants(&fixed.participants)?;
        let least = (*self.challenge_seconds.start()).max(1);
        let most = (*self.challenge_seconds.end()).min(LONGEST_CHALLENGE_SECONDS);
        let seconds = fixed.challenge_duration;
        if !(least..=most).contains(&seconds) {
            return Err(format!(
                "a challenge duration of {seconds} s is outside the allowed {least} to {most} s"
            ));
        }
        if asset != Address::ZERO && !self.tokens.contains(&asset) {
            return Err(format!("the asset {asset} is not an allowed token"));
        }
        Ok(())
    }
}

fn check_participants(participants: &[Address]) -> Result<(), String> {
    let count = participants.len();
    if !(2..=MAX_PARTICIPANTS).contains(&count) {
        return Err(format!("a channel has 2 to {MAX_PARTICIPANTS} participants, not {count}"));
    }
    for (index, participant) in participants.iter().enumerate() {
        if *participant == Address::ZERO {
            return Err("the zero address cannot be a participant".into());
        }
        if participants[..index].contains(participant) {
            return Err(format!("{participant} is a participant twice"));
        }
    }
    Ok(())
}
