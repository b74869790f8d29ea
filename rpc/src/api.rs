//! The API as one trait, from which jsonrpsee generates the server's methods and the client's.

use ::jsonrpsee::{proc_macros::rpc, types::ErrorObjectOwned};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    params::{NoParams, Params},
    *,
};

#[rpc(server, client, namespace = "nitro")]
pub(crate) trait Api {
    #[method(name = "getInfo")]
    async fn get_info(&self, params: Params<NoParams>) -> Result<Info, Refusal>;

    #[method(name = "connectPeer")]
    async fn connect_peer(&self, params: Params<ConnectPeer>) -> Result<Connected, Refusal>;

    #[method(name = "listPeers")]
    async fn list_peers(&self, params: Params<NoParams>) -> Result<Vec<Peer>, Refusal>;

    #[method(name = "createLedgerChannel")]
    async fn create_ledger_channel(
        &self,
        params: Params<CreateLedgerChannel>,
    ) -> Result<Started, Refusal>;

    #[method(name = "createPaymentChannel")]
    async fn create_payment_channel(
        &self,
        params: Params<CreatePaymentChannel>,
    ) -> Result<Started, Refusal>;

    #[method(name = "closeLedgerChannel")]
    async fn close_ledger_channel(&self, params: Params<CloseChannel>) -> Result<Started, Refusal>;

    #[method(name = "closePaymentChannel")]
    async fn close_payment_channel(&self, params: Params<CloseChannel>)
    -> Result<Started, Refusal>;

    #[method(name = "getObjective")]
    async fn get_objective(&self, params: Params<GetObjective>) -> Result<Objective, Refusal>;

    #[method(name = "waitObjective")]
    async fn wait_objective(&self, params: Params<WaitObjective>) -> Result<Objective, Refusal>;

    #[method(name = "cancelObjective")]
    async fn cancel_objective(&self, params: Params<CancelObjective>)
    -> Result<Objective, Refusal>;

    #[method(name = "pay")]
    async fn pay(&self, params: Params<Pay>) -> Result<Paid, Refusal>;

    #[method(name = "createVoucher")]
    async fn create_voucher(&self, params: Params<CreateVoucher>) -> Result<Voucher, Refusal>;

    #[method(name = "receiveVoucher")]
    async fn receive_voucher(&self, params: Params<ReceiveVoucher>) -> Result<Received, Refusal>;

    #[method(name = "charge")]
    async fn charge(&self, params: Params<Charge>) -> Result<Credit, Refusal>;

    #[method(name = "finishCharge")]
    async fn finish_charge(&self, params: Params<FinishCharge>) -> Result<Credit, Refusal>;

    #[method(name = "refund")]
    async fn refund(&self, params: Params<Refund>) -> Result<Credit, Refusal>;

    #[method(name = "signRequest")]
    async fn sign_request(&self, params: Params<SignRequest>) -> Result<SignedRequest, Refusal>;

    #[method(name = "listPayments")]
    async fn list_payments(&self, params: Params<ListPayments>) -> Result<Page<Payment>, Refusal>;

    #[method(name = "authorize")]
    async fn authorize(&self, params: Params<Authorize>) -> Result<Authorized, Refusal>;

    #[method(name = "getPaymentChannel")]
    async fn get_payment_channel(
        &self,
        params: Params<GetChannel>,
    ) -> Result<PaymentChannel, Refusal>;

    #[method(name = "getLedgerChannel")]
    async fn get_ledger_channel(
        &self,
        params: Params<GetChannel>,
    ) -> Result<LedgerChannel, Refusal>;

    #[method(name = "listPaymentChannels")]
    async fn list_payment_channels(
        &self,
        params: Params<List<ChannelStatus>>,
    ) -> Result<Page<PaymentChannel>, Refusal>;

    #[method(name = "listLedgerChannels")]
    async fn list_ledger_channels(
        &self,
        params: Params<List<ChannelStatus>>,
    ) -> Result<Page<LedgerChannel>, Refusal>;

    #[method(name = "listObjectives")]
    async fn list_objectives(
        &self,
        params: Params<List<ObjectiveStatus>>,
    ) -> Result<Page<Objective>, Refusal>;

    #[method(name = "depositToLedger")]
    async fn deposit_to_ledger(&self, params: Params<DepositToLedger>) -> Result<Started, Refusal>;

    #[method(name = "withdrawFromLedger")]
    async fn withdraw_from_ledger(
        &self,
        params: Params<WithdrawFromLedger>,
    ) -> Result<Started, Refusal>;

    #[method(name = "quoteChannel")]
    async fn quote_channel(&self, params: Params<QuoteChannel>) -> Result<Quote, Refusal>;

    #[method(name = "getTerms")]
    async fn get_terms(&self, params: Params<GetTerms>) -> Result<Terms, Refusal>;

    #[method(name = "setTerms")]
    async fn set_terms(&self, params: Params<SetTerms>) -> Result<Terms, Refusal>;

    #[method(name = "requestTerms")]
    async fn request_terms(&self, params: Params<RequestTerms>) -> Result<Terms, Refusal>;

    #[method(name = "getBalance")]
    async fn get_balance(&self, params: Params<NoParams>) -> Result<Balance, Refusal>;

    #[method(name = "getEarnings")]
    async fn get_earnings(&self, params: Params<NoParams>) -> Result<Earnings, Refusal>;

    #[method(name = "sendFromWallet")]
    async fn send_from_wallet(&self, params: Params<SendFromWallet>) -> Result<Transfer, Refusal>;

    #[method(name = "getTransfer")]
    async fn get_transfer(&self, params: Params<GetTransfer>) -> Result<Transfer, Refusal>;

    #[method(name = "createToken")]
    async fn create_token(&self, params: Params<CreateToken>) -> Result<CreatedToken, Refusal>;

    #[method(name = "listTokens")]
    async fn list_tokens(&self, params: Params<NoParams>) -> Result<Vec<AccessToken>, Refusal>;

    #[method(name = "revokeToken")]
    async fn revoke_token(&self, params: Params<RevokeToken>) -> Result<AccessToken, Refusal>;

    #[method(name = "getAccess")]
    async fn get_access(&self, params: Params<NoParams>) -> Result<Access, Refusal>;

    /// Each item is an [`Event`] or, as the last, a [`Dropped`].
    #[subscription(name = "subscribe" => "subscription", unsubscribe = "unsubscribe", item = Box<RawValue>)]
    async fn subscribe_events(&self, params: Params<Subscribe>);
}

#[rpc(server)]
pub(crate) trait Discovery {
    #[method(name = "rpc.discover")]
    async fn discover(&self, params: Params<NoParams>) -> Result<&'static RawValue, Refusal>;
}

/// A failed call on its way to becoming a JSON-RPC error.
pub(crate) struct Refusal(pub(crate) CallError);

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Self {
        Self(error)
    }
}

impl From<Refusal> for ErrorObjectOwned {
    fn from(Refusal(error): Refusal) -> Self {
        Self::owned(error.kind.code(), error.message, Some(error.data))
    }
}

/// Ends a subscription with an error. It has the shape of an event, as clients built on jsonrpsee
/// never get to see the `error` of a notification.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "error")]
pub(crate) struct Dropped {
    /// Of the last event sent.
    pub(crate) seq: u64,
    pub(crate) data: ErrorObjectOwned,
}

/// With debug assertions on, the generated server calls a function that jsonrpsee has only if it
/// was built with them too, and the dev profile turns them off for dependencies.
#[cfg(debug_assertions)]
mod jsonrpsee {
    pub(super) use ::jsonrpsee::*;

    pub(super) mod core {
        pub(crate) use ::jsonrpsee::core::*;

        pub(crate) mod __reexports {
            pub(crate) use ::jsonrpsee::core::__reexports::*;

            pub(crate) fn panic_fail_register() {
                unreachable!("two methods have the same name");
            }
        }
    }
}
