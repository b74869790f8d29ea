//! Owns which signatures each neighbour has been sent, and sends the rest. Signatures travel hop by
//! hop, so a participant needs a connection only to its neighbours.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{PaymentChannel, Side};
use crate::{
    common::{Context, SignatureSet},
    message::{Message, Signed},
    state::VariablePart,
};

/// One state's signatures, and whether each neighbour has been sent its part of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Relay {
    #[serde(rename = "round")]
    pub(crate) signatures: SignatureSet,
    sent: [bool; 2],
    /// In go-nitro's dialect: how many participants, from the payer on, have our signature.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) reached: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Relay {
    pub(super) fn new(participants: usize) -> Self {
        Self { signatures: SignatureSet::new(participants), sent: [false; 2], reached: 0 }
    }

    /// The indices of the signatures to send toward `to`: ours and those from the other side. They
    /// are returned once, when we hold them all.
    pub(super) fn due(&mut self, me: usize, to: Side) -> Option<Range<usize>> {
        let indices = match to {
            Side::Left => me..self.signatures.len(),
            Side::Right => 0..me + 1,
        };
        let is_due = !self.sent[to as usize] && self.signatures.has_all(indices.clone());
        self.sent[to as usize] |= is_due;
        is_due.then_some(indices)
    }

    pub(super) fn skip(&mut self, to: Side) {
        self.sent[to as usize] = true;
    }

    pub(super) fn was_sent(&self, to: Side) -> bool {
        self.sent[to as usize]
    }
}

impl PaymentChannel {
    /// `relay` with the signatures that came from `side`, if they are on the state that we expect.
    ///
    /// Only the signatures of participants on that side are taken. So a full set has passed through
    /// both neighbours, and a ledger update that needs the full set will not wait for them.
    pub(super) fn absorbed(
        &self,
        relay: &Relay,
        side: Side,
        signed: &Signed,
        expected: &VariablePart,
    ) -> Result<Relay, String> {
        signed.state.must_be(expected)?;
        let indices = match side {
            Side::Left => 0..self.me,
            Side::Right => self.me + 1..self.len(),
        };
        let mut relay = relay.clone();
        let hash = expected.hash(self.id);
        relay.signatures.absorb(&self.fixed, hash, &signed.signatures, indices.clone())?;
        if relay.signatures.has_all(indices) {
            Ok(relay)
        } else {
            Err("a signature is missing".into())
        }
    }

    /// Sends each neighbour what it is due of the state that `select` picks.
    pub(super) fn pass_on(
        &mut self,
        ctx: &mut Context,
        select: fn(&mut Self) -> Option<&mut Relay>,
        state: impl Fn(&Self) -> VariablePart,
    ) {
        if self.is_go_nitro() {
            return self.broadcast(ctx, select, state);
        }
        for side in Side::BOTH {
            let me = self.me;
            let Some(hop) = self.hop(side).copied() else { continue };
            if side == Side::Left && !self.is_priced() {
                continue;
            }
            let Some(indices) = select(self).and_then(|relay| relay.due(me, side)) else {
                continue;
            };
            let state = state(self);
            let Some(state) = select(self).map(|relay| relay.signatures.signed(state, indices))
            else {
                continue;
            };
            let state = self.with_final_details(state);
            let (channel, fee) = (self.id, self.fees.on_hop(side));
            let message = match (side, state.state.turn) {
                (Side::Right, 0) => {
                    let (fixed, fee) = (self.fixed.clone(), self.proposed_allowance());
                    let replaces = self.replaces;
                    Message::Propose { fixed, state, ledger: Some(hop.ledger), fee, replaces }
                }
                (Side::Left, 0) if !fee.is_zero() => Message::Priced { channel, state, fee },
                _ => Message::Signatures { channel, state },
            };
            ctx.send(hop.peer, message);
        }
    }
}
