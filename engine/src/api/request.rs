//! A call in the form that the core takes, and what identifies it under an idempotency key.

use nitro_protocols::{Hash, keccak};
use serde::{Deserialize, Serialize};

use super::{schema::Params, *};

pub(crate) const DEFAULT_PAGE: usize = 100;
pub(crate) const MAX_PAGE: usize = 1000;

macro_rules! requests {
    (core {$(
        $(#[doc = $doc:literal])* $name:literal $effect:ident for $($scope:ident)|+:
        fn $function:ident($($arg:ident: $params:ty)?) -> $result:ty => $variant:ident;
    )*} $($other_sections:tt)*) => {
        /// A variant for each `core` row of the table of methods, then those that the methods in its
        /// `handle` section build.
        #[derive(Debug, Clone)]
        pub enum Request {
            $($(#[doc = $doc])* $variant $(($params))?,)*
            /// `wallet` is what the account holds of the asset, if the chain could say.
            CreateLedger { params: CreateLedgerChannel, wallet: Option<Amount> },
            Deposit { params: DepositToLedger, wallet: Option<Amount> },
            /// `signer` is recovered by [`Request::receive_voucher`], off the engine's thread.
            ReceiveVoucher { params: ReceiveVoucher, signer: Option<Address> },
            /// The signers are recovered by [`Request::charge`].
            Charge {
                params: Box<Charge>,
                voucher_signer: Option<Address>,
                proof_signer: Option<Address>,
            },
            SignRequest(Box<SignRequest>),
            /// `hash` is the hash of the new secret, which the core never sees.
            CreateToken { params: CreateToken, hash: Hash },
            GetToken(Hash),
            /// Whether the caller could sign this request, once it had a channel to `payee`.
            CheckPurchase { payee: Address, asset: Address, request: Box<SignRequest> },
            ListPositions,
            FeesAtStake(ChannelId),
            FreeReplacements { payee: Address, asset: Address },
            RefundSale(RefundSale),
            Settle(Settlement),
            GetSelling,
            /// By its request id.
            GetCollection(String),
            ListUnsettled,
            SignTransfer(Box<SignTransfer>),
            /// Ends these debits, each of which was used or not, and gives those that expire next.
            EndDebits(Vec<(Debit, bool)>),
            /// A call by the holder of the token with this hash. Any other call is the operator's.
            By(Hash, Box<Request>),
        }

        impl Request {
            /// The caller's idempotency key, and the hash that a retry under that key must match.
            pub(crate) fn idempotency(&self) -> Option<(&str, Hash)> {
                match self {
                    $(Self::$variant $(($arg))? => None$(.or(keyed(stringify!($variant), $arg)))?,)*
                    Self::CreateLedger { params, .. } => keyed("CreateLedger", params),
                    Self::Deposit { params, .. } => keyed("Deposit", params),
                    Self::ReceiveVoucher { params, .. } => keyed("ReceiveVoucher", params),
                    Self::Charge { params, .. } => keyed("Charge", &**params),
                    Self::SignRequest(params) => keyed("SignRequest", &**params),
                    Self::CreateToken { params, .. } => keyed("CreateToken", params),
                    Self::GetToken(_) | Self::CheckPurchase { .. } | Self::ListPositions => None,
                    Self::FeesAtStake(_) | Self::FreeReplacements { .. } => None,
                    Self::RefundSale(_) | Self::Settle(_) | Self::GetSelling => None,
                    Self::GetCollection(_) | Self::ListUnsettled => None,
                    Self::SignTransfer(_) | Self::EndDebits(_) => None,
                    Self::By(_, request) => request.idempotency(),
                }
            }
        }
    };
}
rpc_methods!(requests);

/// The hash covers the variant's name and is stored, so a renamed variant keeps its old name here.
fn keyed<'a>(variant: &str, params: &'a impl Params) -> Option<(&'a str, Hash)> {
    let key = params.key()?;
    let method = match variant {
        "CreatePaymentChannel" => "createPayment".into(),
        "ClosePaymentChannel" => "closePayment".into(),
        _ => variant[..1].to_lowercase() + &variant[1..],
    };
    Some((key, keccak(&serde_json::to_vec(&(method, params)).unwrap_or_default())))
}

impl Request {
    /// Its weight in the engine's queue: about how many records it may read.
    pub(crate) fn weight(&self) -> u32 {
        let page = |limit: Option<usize>| limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE) as u32;
        match self {
            Self::ListPaymentChannels(list) | Self::ListLedgers(list) => match list.status {
                // Open channels are in memory.
                Some(ChannelStatus::Open) => page(list.limit) / 10,
                _ => page(list.limit),
            },
            Self::ListPayments(list) => page(list.limit),
            Self::ListSales(_) | Self::ListPurchases(_) => MAX_PAGE as u32,
            Self::ListEntries(_) | Self::GetTotals(_) => MAX_PAGE as u32,
            Self::ListObjectives(list) => page(list.limit),
            _ => 1,
        }
    }

    pub fn sign(params: SignRequest) -> Self {
        Self::SignRequest(params.into())
    }

    pub fn charge(params: Charge) -> Self {
        let id = params.channel_id;
        let voucher_signer = params.voucher.as_ref().and_then(|voucher| {
            voucher.signature.recover(nitro_protocols::Voucher::hash(id, voucher.total))
        });
        let proof = params.proof.as_ref();
        let proof_signer = proof.and_then(|p| p.signature.recover(p.hash(id, &params.request_id)));
        Self::Charge { params: params.into(), voucher_signer, proof_signer }
    }

    pub fn receive_voucher(params: ReceiveVoucher) -> Self {
        let hash = nitro_protocols::Voucher::hash(params.channel_id, params.total);
        Self::ReceiveVoucher { signer: params.signature.recover(hash), params }
    }
}

/// What a node has in its ledgers, and has earned, in one asset.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Position {
    pub asset: Address,
    /// What new payment channels could draw on.
    pub spendable: Amount,
    /// What its neighbours could lock in new payment channels to it.
    pub receivable: Amount,
    /// This node's money in payment channels or in ledgers that are opening or closing.
    pub locked: Amount,
    /// This node's money in a ledger or payment channel that is being settled on chain.
    pub in_dispute: Amount,
    /// Earned as a hub, by the payment channels that have ended.
    pub channel_fees: Amount,
    /// Earned by depositing into ledgers that peers proposed.
    pub capacity_fees: Amount,
    /// Since the books began, before refunds.
    pub sales: SignedAmount,
    pub refunds: SignedAmount,
    /// For each ledger that may need defending, the guarantees that it holds or has promised.
    pub guarantees: Vec<usize>,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stores hold these hashes, so with another name a retry across an upgrade would be refused.
    #[test]
    fn a_request_is_hashed_under_the_name_that_released_versions_used() {
        let (id, peer, one) = (ChannelId::ZERO, Address::ZERO, Amount::from(1));
        let objective = format!("VirtualFund-{id}").parse().unwrap();
        macro_rules! check {
            ($($name:literal: $params:expr => $request:expr;)*) => {$(
                let params = $params.idempotency_key("k");
                let json = format!("[{:?},{}]", $name, serde_json::to_string(&params).unwrap());
                let build: fn(_) -> Request = $request;
                assert_eq!(build(params).idempotency(), Some(("k", keccak(json.as_bytes()))), $name);
            )*};
        }
        check! {
            "createLedger": CreateLedgerChannel::new(peer, one)
                => |params| Request::CreateLedger { params, wallet: None };
            "createPayment": CreatePaymentChannel::new(peer, one) => Request::CreatePaymentChannel;
            "closeLedger": CloseChannel::new(id) => Request::CloseLedger;
            "closePayment": CloseChannel::new(id) => Request::ClosePaymentChannel;
            "cancel": CancelObjective::new(objective) => Request::Cancel;
            "deposit": DepositToLedger::new(id, one)
                => |params| Request::Deposit { params, wallet: None };
            "withdraw": WithdrawFromLedger::new(id) => Request::Withdraw;
            "setTerms": SetTerms::new(peer) => Request::SetTerms;
            "pay": Pay::new(id) => Request::Pay;
            "createVoucher": CreateVoucher::new(id, one) => Request::CreateVoucher;
            "receiveVoucher": ReceiveVoucher::new(id, one, Signature::ZERO) => Request::receive_voucher;
            "charge": Charge::new(id, "r".into(), one) => Request::charge;
            "finishCharge": FinishCharge::new(id, "r".into(), "h".into(), one) => Request::FinishCharge;
            "refund": Refund::new(id, "r".into()) => Request::Refund;
            "signRequest": SignRequest::new(id, one, "r".into(), Timestamp(0)) => Request::sign;
            "createToken": CreateToken::new("t".into(), Vec::new())
                => |params| Request::CreateToken { params, hash: Hash::ZERO };
            "revokeToken": RevokeToken::new("t".into()) => Request::RevokeToken;
        }
    }
}
