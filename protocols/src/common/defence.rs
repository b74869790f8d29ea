//! What the on-chain defence of both kinds of channel shares.
//!
//! Defence never negotiates or sends a message. It reads the chain's reports, keeps any newer state
//! that they show, and names the next call toward getting our money out.

use super::Context;
use crate::{
    adjudicator::{Call, Evidence, Report, Support},
    state::{FixedPart, challenge_hash},
};

pub(crate) const CHALLENGED: &str = "it was challenged on chain";

pub(crate) fn challenge(ctx: &Context, fixed: &FixedPart, support: Support) -> Call {
    let challenger = ctx.signer.sign(challenge_hash(support.candidate.state.hash(fixed.id())));
    Call::Challenge { fixed: fixed.clone(), support, challenger }
}

pub(crate) fn shown_states(report: &Report) -> impl Iterator<Item = &Support> {
    report.evidence.iter().filter_map(|evidence| match evidence {
        Evidence::State(support) => Some(support),
        Evidence::Remainder(_) => None,
    })
}
