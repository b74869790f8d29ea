//! A line of go-nitro's peer protocol, and the items in it.

mod scalars;
mod shapes;
#[cfg(test)]
mod tests;

use nitro_protocols::{FixedPart, Voucher};

use self::shapes::{Payload, PayloadType, SignedState};
use crate::prelude::*;

pub use self::scalars::{Bare, Base64, Lower, Objective};

/// A leader sends its whole queue in one line, and 256 proposals take about 200 KiB.
pub const MAX_LINE_BYTES: usize = 512 * 1024;
/// Several times a state with the most participants. It bounds what an early item can hold.
const MAX_PAYLOAD_BYTES: usize = 8 * 1024;
const MAX_FAULT_CHARS: usize = 200;

/// One entry of a go-nitro message, which may carry several. It is part of the store format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    State { objective: Objective, fixed: FixedPart, signed: Signed },
    CloseRequest(ChannelId),
    Proposal(Proposal),
    Voucher(Voucher),
    Rejection(Objective, ChannelId),
}

/// A ledger's next turn, signed by its leader or countersigned by its follower.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub ledger: ChannelId,
    pub turn: u64,
    pub signature: Signature,
    pub step: Step,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Add { target: ChannelId, amount: Amount, left: Hash, right: Hash, left_deposit: Amount },
    Remove { target: ChannelId, left_amount: Amount },
}

impl Item {
    /// The channel that it is about.
    pub fn channel(&self) -> ChannelId {
        match self {
            Self::State { fixed, .. } => fixed.id(),
            Self::CloseRequest(channel) | Self::Rejection(_, channel) => *channel,
            Self::Proposal(proposal) => proposal.ledger,
            Self::Voucher(voucher) => voucher.channel,
        }
    }

    pub(crate) fn is_turn_0(&self) -> bool {
        matches!(
            self,
            Self::State { objective: Objective::DirectFund | Objective::VirtualFund, signed, .. }
                if signed.state.turn == 0
        )
    }
}

/// A line with one item, without its newline.
pub fn encode(from: Address, to: Address, item: &Item) -> Bytes {
    let mut message = shapes::Message {
        to: Lower(to),
        from: Lower(from),
        objective_payloads: None,
        ledger_proposals: None,
        payments: None,
        rejected_objectives: None,
    };
    let id = |objective: Objective| format!("{objective}{}", item.channel());
    let payload = |objective, r#type, data| {
        Some(vec![Payload { payload_data: Base64(data), objective_id: id(objective), r#type }])
    };
    match item {
        Item::State { objective, fixed, signed } => {
            let data = json(&SignedState::new(fixed, signed));
            message.objective_payloads = payload(*objective, PayloadType::SignedStatePayload, data);
        }
        Item::CloseRequest(channel) => {
            let kind = PayloadType::RequestFinalStatePayload;
            message.objective_payloads = payload(Objective::VirtualDefund, kind, json(channel));
        }
        Item::Proposal(proposal) => message.ledger_proposals = Some(vec![(*proposal).into()]),
        &Item::Voucher(Voucher { channel: channel_id, total, signature, .. }) => {
            let voucher = shapes::Voucher { channel_id, amount: Bare(total), signature };
            message.payments = Some(vec![voucher]);
        }
        Item::Rejection(objective, _) => message.rejected_objectives = Some(vec![id(*objective)]),
    }
    json(&message)
}

/// The items of a line that `from`, who has proved its key, sent to `to`.
pub fn decode(from: Address, to: Address, line: &[u8]) -> Result<Vec<Item>, String> {
    let message: shapes::Message = parse(line)?;
    if (message.from.0, message.to.0) != (from, to) {
        return Err(format!("it claims to be from {} to {}", message.from.0, message.to.0));
    }
    let payloads = message.objective_payloads.into_iter().flatten().map(payload_item);
    let proposals = message.ledger_proposals.into_iter().flatten();
    let proposals = proposals.map(|proposal| proposal.try_into().map(Item::Proposal));
    let rejections = message.rejected_objectives.into_iter().flatten();
    let rejections = rejections.map(|id| objective_id(&id).map(|(o, id)| Item::Rejection(o, id)));
    let vouchers = message.payments.into_iter().flatten().map(|voucher| {
        let shapes::Voucher { channel_id: channel, amount: Bare(total), signature } = voucher;
        Ok(Item::Voucher(Voucher::new(channel, total, signature)))
    });
    payloads.chain(proposals).chain(rejections).chain(vouchers).collect()
}

fn payload_item(payload: Payload) -> Result<Item, String> {
    let (objective, channel) = objective_id(&payload.objective_id)?;
    let Base64(data) = payload.payload_data;
    if data.len() > MAX_PAYLOAD_BYTES {
        return Err(format!("a payload may be {MAX_PAYLOAD_BYTES} bytes at most"));
    }
    let item = match payload.r#type {
        PayloadType::RequestFinalStatePayload => Item::CloseRequest(parse(&data)?),
        PayloadType::SignedStatePayload => {
            let (fixed, signed) = parse::<SignedState>(&data)?.into_parts();
            Item::State { objective, fixed, signed }
        }
    };
    if item.channel() != channel {
        return Err("a payload is not about its objective's channel".into());
    }
    Ok(item)
}

fn objective_id(text: &str) -> Result<(Objective, ChannelId), String> {
    let read = |kind: Objective| Some((kind, text.strip_prefix(&kind.to_string())?.parse().ok()?));
    Objective::ALL.into_iter().find_map(read).ok_or_else(|| "an objective id is malformed".into())
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|e| e.to_string().chars().take(MAX_FAULT_CHARS).collect())
}

#[expect(clippy::expect_used, reason = "the shapes hold only strings, numbers and lists")]
fn json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value).expect("a shape that can be written").into()
}

impl From<Proposal> for shapes::SignedProposal {
    fn from(Proposal { ledger, turn, signature, step }: Proposal) -> Self {
        let (target, left, right) = Default::default();
        let guarantee = shapes::Guarantee { amount: None, target, left, right };
        let mut proposal = shapes::Proposal {
            ledger_id: ledger,
            to_add: shapes::Add { guarantee, left_deposit: None },
            to_remove: shapes::Remove { target, left_amount: None },
        };
        match step {
            Step::Add { target, amount, left, right, left_deposit } => {
                let guarantee =
                    shapes::Guarantee { amount: Some(Bare(amount)), target, left, right };
                proposal.to_add = shapes::Add { guarantee, left_deposit: Some(Bare(left_deposit)) };
            }
            Step::Remove { target, left_amount } => {
                proposal.to_remove =
                    shapes::Remove { target, left_amount: Some(Bare(left_amount)) };
            }
        }
        Self { signature, proposal, turn_num: turn }
    }
}

impl TryFrom<shapes::SignedProposal> for Proposal {
    type Error = String;

    fn try_from(signed: shapes::SignedProposal) -> Result<Self, String> {
        let shapes::Proposal { ledger_id: ledger, to_add, to_remove } = signed.proposal;
        let shapes::Guarantee { amount, target, left, right } = to_add.guarantee;
        let step = match (amount, to_add.left_deposit, to_remove.left_amount) {
            (Some(Bare(amount)), Some(Bare(left_deposit)), None) => {
                Step::Add { target, amount, left, right, left_deposit }
            }
            (None, None, Some(Bare(left_amount))) => {
                Step::Remove { target: to_remove.target, left_amount }
            }
            _ => return Err("a proposal either adds or removes a guarantee".into()),
        };
        Ok(Self { ledger, turn: signed.turn_num, signature: signed.signature, step })
    }
}
