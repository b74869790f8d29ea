//! The table of RPC methods. From it come the server's dispatch and its check of scopes, the methods
//! of the Rust client and of the engine's `Handle`, [`Request`], and the OpenRPC document.

use serde::{Deserialize, Serialize};

use super::*;

/// Hands the table to the macro `$generate`.
///
/// A row has the method's doc comment and name; whether it `reads` or `writes`; the scopes that may
/// call it, besides `Admin`; and its Rust signature. Clients retry a method that `writes` only if
/// its parameters have an `idempotency_key`. The section says who answers:
///
/// - `core`: the engine's core. The row ends with the name of a new variant of [`Request`], which
///   needs an arm in `core/calls/dispatch.rs`. Most methods belong here.
/// - `handle`: a method of that name on `Handle`, written in `runtime/`. It is for work that must
///   stay off the engine's thread, such as asking the chain or recovering a signature.
/// - `server`: a method of that name in `rpc/src/server/methods.rs`.
#[macro_export]
macro_rules! rpc_methods {
    ($generate:ident) => { $generate! {
        core {
            /// Starts to open a payment channel. The ledgers on its path fund it, with no
            /// transaction.
            "nitro_createPaymentChannel" writes for Pay:
            fn create_payment_channel(params: CreatePaymentChannel) -> Started
                => CreatePaymentChannel;

            /// Starts to close a payment channel.
            "nitro_closePaymentChannel" writes for Receive | Pay:
            fn close_payment_channel(params: CloseChannel) -> Started => ClosePaymentChannel;

            /// Starts to close a ledger and withdraw from it.
            "nitro_closeLedgerChannel" writes for Admin:
            fn close_ledger_channel(params: CloseChannel) -> Started => CloseLedger;

            /// Starts to take money out of a ledger. The result names the ledger that replaces it.
            "nitro_withdrawFromLedger" writes for Admin:
            fn withdraw_from_ledger(params: WithdrawFromLedger) -> Started => Withdraw;

            /// Starts to buy receiving capacity: a deposit by the other party into an open ledger.
            /// The fee comes out of this node's balance there, once the deposit is confirmed.
            "nitro_buyCapacity" writes for Admin:
            fn buy_capacity(params: BuyCapacity) -> Started => BuyCapacity;

            /// Has the node buy receiving capacity in a ledger whenever it runs low. It replaces
            /// any earlier order, and passes to the ledger's successors.
            "nitro_setStandingOrder" writes for Admin:
            fn set_standing_order(params: SetStandingOrder) -> LedgerChannel => SetStandingOrder;

            /// Ends a ledger's standing order. A purchase that is under way goes on.
            "nitro_cancelStandingOrder" writes for Admin:
            fn cancel_standing_order(params: CancelStandingOrder) -> LedgerChannel
                => CancelStandingOrder;

            /// Gives a payment channel as it stands.
            "nitro_getPaymentChannel" reads for Read | Receive | Pay:
            fn get_payment_channel(params: GetChannel) -> PaymentChannel => GetPaymentChannel;

            /// Gives a ledger as it stands.
            "nitro_getLedgerChannel" reads for Read:
            fn get_ledger_channel(params: GetChannel) -> LedgerChannel => GetLedger;

            /// Gives a page of payment channels.
            "nitro_listPaymentChannels" reads for Read | Receive | Pay:
            fn list_payment_channels(params: List<ChannelStatus>) -> Page<PaymentChannel>
                => ListPaymentChannels;

            /// Gives a page of ledgers. A seller needs it to name its hubs to buyers.
            "nitro_listLedgerChannels" reads for Read | Receive:
            fn list_ledger_channels(params: List<ChannelStatus>) -> Page<LedgerChannel>
                => ListLedgers;

            /// Gives an objective as it stands.
            "nitro_getObjective" reads for Read | Receive | Pay:
            fn get_objective(params: GetObjective) -> Objective => GetObjective;

            /// Gives an objective once it has ended, or as it stands at the timeout.
            "nitro_waitObjective" reads for Read | Receive | Pay:
            fn wait_objective(params: WaitObjective) -> Objective => WaitObjective;

            /// Gives up opening a channel, and releases whatever it has locked.
            "nitro_cancelObjective" writes for Receive | Pay:
            fn cancel_objective(params: CancelObjective) -> Objective => Cancel;

            /// Gives a page of objectives.
            "nitro_listObjectives" reads for Read:
            fn list_objectives(params: List<ObjectiveStatus>) -> Page<Objective> => ListObjectives;

            /// Pays, by exactly one of `amount` and `total`. It answers once the payment is on the
            /// node's disk, or on the payee's if asked.
            "nitro_pay" writes for Pay:
            fn pay(params: Pay) -> Paid => Pay;

            /// Pays, and leaves it to the caller to bring the voucher to the payee.
            "nitro_createVoucher" writes for Pay:
            fn create_voucher(params: CreateVoucher) -> Voucher => CreateVoucher;

            /// Gives a page of the payments received with a reference.
            "nitro_listPayments" reads for Read | Receive:
            fn list_payments(params: ListPayments) -> Page<Payment> => ListPayments;

            /// States the final cost of a request that was charged under a hold, or may have been.
            "nitro_finishCharge" writes for Receive:
            fn finish_charge(params: FinishCharge) -> Credit => FinishCharge;

            /// Gives a charge back to the channel's credit, once.
            "nitro_refund" writes for Receive | Pay:
            fn refund(params: Refund) -> Credit => Refund;

            /// Gives a page of sales, oldest first.
            "nitro_listSales" reads for Read | Receive:
            fn list_sales(params: ListSales) -> Page<Sale> => ListSales;

            /// Gives a sale as it stands.
            "nitro_getSale" reads for Read | Receive:
            fn get_sale(params: GetSale) -> Sale => GetSale;

            /// Gives a page of the requests that this node has bought, oldest first.
            "nitro_listPurchases" reads for Read | Pay:
            fn list_purchases(params: ListPurchases) -> Page<Purchase> => ListPurchases;

            /// Gives a page of the journal of all movements of money, oldest first.
            "nitro_listEntries" reads for Read:
            fn list_entries(params: ListEntries) -> Journal => ListEntries;

            /// Adds up the journal over a period, by asset, and ranks its sales by path and by payer.
            "nitro_getTotals" reads for Read:
            fn get_totals(params: GetTotals) -> Totals => GetTotals;

            /// Asks the hubs what a payment channel would cost. They are not bound by it, so pass
            /// `fee` as `maxFee`.
            "nitro_quoteChannel" reads for Read | Pay:
            fn quote_channel(params: QuoteChannel) -> Quote => Quote;

            /// Gives the terms that this node offers as a hub.
            "nitro_getTerms" reads for Read:
            fn get_terms(params: GetTerms) -> Terms => GetTerms;

            /// Overrides this node's terms for one peer in one asset, and gives the new terms.
            "nitro_setTerms" writes for Admin:
            fn set_terms(params: SetTerms) -> Terms => SetTerms;

            /// Asks a hub what terms it offers this node.
            "nitro_requestTerms" reads for Read:
            fn request_terms(params: RequestTerms) -> Terms => RequestTerms;

            /// Lists the peers that are connected or remembered.
            "nitro_listPeers" reads for Read:
            fn list_peers() -> Vec<Peer> => ListPeers;

            /// Lists the tokens, oldest first, including those that have expired.
            "nitro_listTokens" reads for Admin:
            fn list_tokens() -> Vec<AccessToken> => ListTokens;

            /// Deletes a token, and closes the connections that were opened with it.
            "nitro_revokeToken" writes for Admin:
            fn revoke_token(params: RevokeToken) -> AccessToken => RevokeToken;

            /// Approves or denies a payment that a token has asked to make.
            "nitro_decideApproval" writes for Admin:
            fn decide_approval(params: DecideApproval) -> Approval => DecideApproval;
        }
        handle {
            /// Starts to open a ledger, with deposits on chain.
            "nitro_createLedgerChannel" writes for Admin:
            fn create_ledger_channel(params: CreateLedgerChannel) -> Started;

            /// Starts to add to an open ledger. Its payment channels go on meanwhile.
            "nitro_depositToLedger" writes for Admin:
            fn deposit_to_ledger(params: DepositToLedger) -> Started;

            /// Counts a voucher at its payee.
            "nitro_receiveVoucher" writes for Receive:
            fn receive_voucher(params: ReceiveVoucher) -> Received;

            /// Pays what the channel's credit lacks for a request, and signs that request.
            "nitro_signRequest" writes for Pay:
            fn sign_request(params: SignRequest) -> SignedRequest;

            /// Spends a channel's credit on a request, once for each request id.
            "nitro_charge" writes for Receive:
            fn charge(params: Charge) -> Credit;

            /// Gives a sale's money back: as credit while its channel is open, and otherwise by a
            /// transfer from the wallet.
            "nitro_refundSale" writes for Admin:
            fn refund_sale(params: RefundSale) -> Sale;

            /// Gives the key for a seller's challenges, and the tokens that x402 buyers can pay in.
            "nitro_getSellerTerms" reads for Receive:
            fn get_seller_terms() -> SellerTerms;

            /// Checks an x402 authorization on chain, and keeps other requests from using it.
            "nitro_reserveAuthorization" writes for Receive:
            fn reserve_authorization(params: ReserveAuthorization) -> Reservation;

            /// Frees a reserved authorization, because its request was not served.
            "nitro_releaseAuthorization" writes for Receive:
            fn release_authorization(params: ReleaseAuthorization) -> Reservation;

            /// Checks an x402 authorization again, and stores it as a sale, so that it buys nothing
            /// else. It is safe to repeat with the same `hold`.
            "nitro_storeAuthorization" writes for Receive:
            fn store_authorization(params: StoreAuthorization) -> Sale;

            /// Takes a stored authorization to the chain. Serve the request unless the node refuses
            /// the call or the sale is `Unpaid`. It is safe to repeat.
            "nitro_collectAuthorization" writes for Receive:
            fn collect_authorization(params: CollectAuthorization) -> Sale;

            /// Gives what the node has, by asset. The ledgers' figures come even if the chain does
            /// not answer.
            "nitro_getBalance" reads for Read:
            fn get_balance() -> Balance;

            /// Gives the node's sales, the fees that it has earned, and the gas that its channels
            /// have cost.
            "nitro_getEarnings" reads for Read:
            fn get_earnings() -> Earnings;

            /// Starts a transfer on chain, of exactly one of `amount` and `all`. Its id is the
            /// idempotency key.
            "nitro_sendFromWallet" writes for Admin:
            fn send_from_wallet(params: SendFromWallet) -> Transfer;

            /// Gives a transfer as it stands.
            "nitro_getTransfer" reads for Read:
            fn get_transfer(params: GetTransfer) -> Transfer;

            /// Makes a token. Its secret is in this answer and nowhere else.
            "nitro_createToken" writes for Admin:
            fn create_token(params: CreateToken) -> CreatedToken;

            /// Says what the caller's token may do, and what it has spent.
            "nitro_getAccess" reads for Read | Receive | Pay:
            fn get_access() -> Access;
        }
        server {
            /// Says who the node is, and which chain it works on.
            "nitro_getInfo" reads for Read | Receive | Pay:
            fn get_info() -> Info;

            /// Dials a peer and remembers where it is. It answers once the peer has proved its
            /// address.
            "nitro_connectPeer" writes for Admin:
            fn connect_peer(params: ConnectPeer) -> Connected;

            /// Answers a 402: opens or reuses a channel, pays, and gives the header to send.
            "nitro_authorize" writes for Pay:
            fn authorize(params: Authorize) -> Authorized;

            /// Answers an x402 offer with a transfer from the wallet, and gives the header to send.
            "nitro_authorizeExact" writes for Pay:
            fn authorize_exact(params: AuthorizeExact) -> ExactPayment;

            /// For `nitro paywall`: puts a question to the node's other paywalls.
            "nitro_askPaywalls" writes for Receive:
            fn ask_paywalls(params: AskPaywalls) -> Answer;

            /// For `nitro paywall`: waits up to 5 s for other paywalls' questions.
            "nitro_awaitQuestions" writes for Receive:
            fn await_questions(params: AwaitQuestions) -> Vec<Question>;

            /// For `nitro paywall`: answers another paywall's question.
            "nitro_answerQuestion" writes for Receive:
            fn answer_question(params: AnswerQuestion) -> Answer;
        }
    } };
}
pub use rpc_methods;

macro_rules! replies {
    ($($variant:ident($type:ty) $(as $unboxed:ty)?,)*) => {
        /// The core's answer to a [`Request`], with a variant for each type of result. The reply to a
        /// call with an idempotency key is stored, so its variant's name is part of the store format.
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

        $($(impl TryFrom<Reply> for $unboxed {
            type Error = Reply;

            fn try_from(reply: Reply) -> Result<Self, Reply> {
                Box::<Self>::try_from(reply).map(|boxed| *boxed)
            }
        })?)*
    };
}

replies! {
    Started(Started),
    Paid(Paid),
    Voucher(Voucher),
    Received(Received),
    Credit(Credit),
    SignedRequest(Box<SignedRequest>) as SignedRequest,
    Payments(Page<Payment>),
    PaymentChannel(Box<PaymentChannel>) as PaymentChannel,
    Ledger(Box<LedgerChannel>) as LedgerChannel,
    Objective(Box<Objective>) as Objective,
    PaymentChannels(Page<PaymentChannel>),
    Ledgers(Page<LedgerChannel>),
    Objectives(Page<Objective>),
    Peers(Vec<Peer>),
    Token(Box<AccessToken>) as AccessToken,
    Tokens(Vec<AccessToken>),
    Quote(Quote),
    Fees(Amount),
    Terms(Terms),
    Positions(Vec<Position>),
    Evictions(Vec<nitro_protocols::Eviction>),
    Sale(Box<Sale>) as Sale,
    Sales(Page<Sale>),
    Selling(Selling),
    Collection(Option<Box<(u64, Collection)>>),
    Unsettled(Unsettled),
    Purchases(Page<Purchase>),
    Approval(Box<Approval>) as Approval,
    LimitLeft(Option<Amount>),
    Authorization(Box<Authorization>) as Authorization,
    Debits(Vec<Debit>),
    Journal(Journal),
    Totals(Totals),
}
