//! Calls and their answers as the core takes and gives them.

use nitro_protocols::Hash;
use serde::{Deserialize, Serialize};

use super::*;

pub(crate) const DEFAULT_PAGE: usize = 100;
pub(crate) const MAX_PAGE: usize = 1000;

#[derive(Debug, Clone)]
pub enum Request {
    /// `wallet` is what the account holds of the asset, if the chain could say.
    CreateLedger {
        params: CreateLedgerChannel,
        wallet: Option<Amount>,
    },
    CreatePayment(CreatePaymentChannel),
    CloseLedger(CloseChannel),
    ClosePayment(CloseChannel),
    Cancel(CancelObjective),
    Deposit {
        params: DepositToLedger,
        wallet: Option<Amount>,
    },
    Withdraw(WithdrawFromLedger),
    Quote(QuoteChannel),
    GetTerms(GetTerms),
    SetTerms(SetTerms),
    RequestTerms(RequestTerms),
    ListPositions,
    FeesAtStake(ChannelId),
    Pay(Pay),
    CreateVoucher(CreateVoucher),
    /// `signer` is recovered by [`Request::receive_voucher`], off the engine's thread.
    ReceiveVoucher {
        params: ReceiveVoucher,
        signer: Option<Address>,
    },
    /// The signers are recovered by [`Request::charge`].
    Charge {
        params: Box<Charge>,
        voucher_signer: Option<Address>,
        proof_signer: Option<Address>,
    },
    FinishCharge(FinishCharge),
    Refund(Refund),
    SignRequest(Box<SignRequest>),
    ListReferenced(ListPayments),
    GetPayment(GetChannel),
    GetLedger(GetChannel),
    GetObjective(GetObjective),
    WaitObjective(WaitObjective),
    ListPayments(List<ChannelStatus>),
    ListLedgers(List<ChannelStatus>),
    ListObjectives(List<ObjectiveStatus>),
    ListPeers,
    /// `hash` is of the secret, which the core never sees.
    CreateToken {
        params: CreateToken,
        hash: Hash,
    },
    RevokeToken(RevokeToken),
    GetToken(Hash),
    ListTokens,
    /// A call by the holder of the token with this hash. Any other is the operator's.
    By(Hash, Box<Request>),
}

impl Request {
    /// About how many records it may read, which is what it weighs in the engine's queue.
    pub(crate) fn weight(&self) -> u32 {
        let page = |limit: Option<usize>| limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE) as u32;
        match self {
            Self::ListPayments(list) | Self::ListLedgers(list) => match list.status {
                // These are in memory, and a buyer lists them for every request.
                Some(ChannelStatus::Open) => page(list.limit) / 10,
                _ => page(list.limit),
            },
            Self::ListReferenced(list) => page(list.limit),
            Self::ListObjectives(list) => page(list.limit),
            _ => 1,
        }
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

macro_rules! replies {
    ($($variant:ident($type:ty),)*) => {
        /// Stored under idempotency keys, so its variants' names are part of the store format.
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Reply {
            $($variant($type),)*
        }

        $(impl TryFrom<Reply> for $type {
            type Error = Reply;

            fn try_from(reply: Reply) -> Result<Self, Reply> {
                match reply {
                    Reply::$variant(value) => Ok(value),
                    other => Err(other),
                }
            }
        })*
    };
}

replies! {
    Started(Started),
    Paid(Paid),
    Voucher(Voucher),
    Received(Received),
    Credit(Credit),
    SignedRequest(Box<SignedRequest>),
    Referenced(Page<Payment>),
    Payment(Box<PaymentChannel>),
    Ledger(Box<LedgerChannel>),
    Objective(Box<Objective>),
    Payments(Page<PaymentChannel>),
    Ledgers(Page<LedgerChannel>),
    Objectives(Page<Objective>),
    Peers(Vec<Peer>),
    Token(Box<AccessToken>),
    Tokens(Vec<AccessToken>),
    Quote(Quote),
    Fees(Amount),
    Terms(Terms),
    Positions(Vec<Position>),
}
