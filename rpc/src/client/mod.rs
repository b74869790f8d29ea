//! The typed client.

mod error;
mod socket;
mod subscription;

use std::{fmt, sync::Arc, time::Duration};

use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use jsonrpsee::{
    core::ClientError,
    ws_client::{PingConfig, WsClient, WsClientBuilder},
};
use nitro_protocols::text::trim;
use url::Url;

pub use self::{error::Error, subscription::Subscription};
use crate::{
    api::ApiClient,
    params::{NoParams, Params},
    *,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A call may wait for as long as its objective does. Pings are what notice a dead node.
const CALL_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const UNREAD_EVENTS: usize = 16_384;

/// One websocket to a node. Clones share it, and calls on it may overlap.
///
/// It does not reconnect. A call that ends in [`Error::Connection`], or is dropped, may still have
/// taken effect: give it an idempotency key, and it is safe to repeat on a new client.
#[derive(Clone)]
pub struct Client {
    socket: Arc<WsClient>,
}

macro_rules! calls {
    ($($(#[$doc:meta])* $name:ident($params:ty) -> $result:ty;)*) => {$(
        $(#[$doc])*
        pub async fn $name(&self, params: $params) -> Result<$result, Error> {
            self.socket.$name(Params::from(params)).await.map_err(Error::of)
        }
    )*};
}

impl Client {
    /// Connects to a `ws://` or `wss://` URL. An `http(s)://` URL or a bare `host:port` works too.
    pub async fn connect(url: &str, token: &str) -> Result<Self, Error> {
        let url = websocket_url(url)?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", trim(token)))
            .map_err(|_| Error::Unauthorized)?;
        bearer.set_sensitive(true);
        let builder = WsClientBuilder::new()
            .set_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            // One attempt, so that the token never follows a redirection.
            .max_redirections(1)
            .request_timeout(CALL_TIMEOUT)
            .max_buffer_capacity_per_subscription(UNREAD_EVENTS)
            .enable_ws_ping(PingConfig::new().max_failures(3));
        let connecting = async {
            if url.scheme() == "wss" {
                return builder.build(&url).await;
            }
            let socket = socket::connect(&url).await;
            let socket = socket.map_err(|error| ClientError::Transport(error.into()))?;
            builder.build_with_stream(&url, socket).await
        };
        match tokio::time::timeout(CONNECT_TIMEOUT, connecting).await {
            Ok(Ok(socket)) => Ok(Self { socket: Arc::new(socket) }),
            Ok(Err(error)) => Err(Error::of_handshake(&url, error)),
            Err(_) => Err(Error::Connection(format!("{url} does not answer"))),
        }
    }

    /// Waits until the connection has ended.
    pub async fn closed(&self) {
        self.socket.on_disconnect().await;
    }

    pub async fn get_info(&self) -> Result<Info, Error> {
        self.socket.get_info(NoParams {}.into()).await.map_err(Error::of)
    }

    pub async fn list_peers(&self) -> Result<Vec<Peer>, Error> {
        self.socket.list_peers(NoParams {}.into()).await.map_err(Error::of)
    }

    /// What the node has, by asset. The ledgers' figures come even if the chain does not answer.
    pub async fn get_balance(&self) -> Result<Balance, Error> {
        self.socket.get_balance(NoParams {}.into()).await.map_err(Error::of)
    }

    /// The fees that the node has earned, and the gas that its channels have cost.
    pub async fn get_earnings(&self) -> Result<Earnings, Error> {
        self.socket.get_earnings(NoParams {}.into()).await.map_err(Error::of)
    }

    /// Oldest first, with those that have expired.
    pub async fn list_tokens(&self) -> Result<Vec<AccessToken>, Error> {
        self.socket.list_tokens(NoParams {}.into()).await.map_err(Error::of)
    }

    /// What this client's token may do, and what it has spent.
    pub async fn get_access(&self) -> Result<Access, Error> {
        self.socket.get_access(NoParams {}.into()).await.map_err(Error::of)
    }

    calls! {
        /// Dials a peer, and answers once it has proved its address.
        connect_peer(ConnectPeer) -> Connected;
        /// Starts opening a ledger channel, funded on chain.
        create_ledger_channel(CreateLedgerChannel) -> Started;
        /// Starts opening a payment channel, funded by the ledgers on its path.
        create_payment_channel(CreatePaymentChannel) -> Started;
        close_ledger_channel(CloseChannel) -> Started;
        close_payment_channel(CloseChannel) -> Started;
        get_objective(GetObjective) -> Objective;
        /// The objective once it has ended, or as it stands at the timeout.
        wait_objective(WaitObjective) -> Objective;
        /// Gives up opening a channel. Whatever it has locked is released.
        cancel_objective(CancelObjective) -> Objective;
        /// Answers once the payment is on the node's disk, or on the payee's if asked.
        pay(Pay) -> Paid;
        /// Pays, but hands the voucher to the caller instead of sending it.
        create_voucher(CreateVoucher) -> Voucher;
        receive_voucher(ReceiveVoucher) -> Received;
        /// Spends of a channel's credit, once for each request id.
        charge(Charge) -> Credit;
        /// States the final cost of a charge that was made under a hold.
        finish_charge(FinishCharge) -> Credit;
        /// Credits a charge back, once.
        refund(Refund) -> Credit;
        /// Pays what the channel's credit lacks for a request, and signs that request.
        sign_request(SignRequest) -> SignedRequest;
        /// The payments received with a reference.
        list_payments(ListPayments) -> Page<Payment>;
        /// Answers a 402: opens or reuses a channel, pays, and gives the header to send.
        authorize(Authorize) -> Authorized;
        get_payment_channel(GetChannel) -> PaymentChannel;
        get_ledger_channel(GetChannel) -> LedgerChannel;
        list_payment_channels(List<ChannelStatus>) -> Page<PaymentChannel>;
        list_ledger_channels(List<ChannelStatus>) -> Page<LedgerChannel>;
        list_objectives(List<ObjectiveStatus>) -> Page<Objective>;
        /// Starts adding to an open ledger, whose payment channels go on meanwhile.
        deposit_to_ledger(DepositToLedger) -> Started;
        /// Starts taking money out of a ledger. The answer names the ledger that replaces it.
        withdraw_from_ledger(WithdrawFromLedger) -> Started;
        /// Asks the hubs what a payment channel would cost.
        quote_channel(QuoteChannel) -> Quote;
        /// What the node offers.
        get_terms(GetTerms) -> Terms;
        /// Overrides the node's terms for one peer, and gives them as they now are.
        set_terms(SetTerms) -> Terms;
        /// Asks a hub what it offers the node.
        request_terms(RequestTerms) -> Terms;
        /// Starts a transfer to an outside address, once for each idempotency key.
        send_from_wallet(SendFromWallet) -> Transfer;
        get_transfer(GetTransfer) -> Transfer;
        /// Makes a token. Its secret is in this answer and nowhere else.
        create_token(CreateToken) -> CreatedToken;
        /// Deletes a token, and closes the connections that were opened with it.
        revoke_token(RevokeToken) -> AccessToken;
    }

    pub async fn subscribe(&self, params: Subscribe) -> Result<Subscription, Error> {
        let after = params.after;
        let events = self.socket.subscribe_events(params.into()).await.map_err(Error::of)?;
        Ok(Subscription::new(self.socket.clone(), events, after))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

/// The URL without its query and credentials, which would reach logs and error messages.
fn websocket_url(text: &str) -> Result<Url, Error> {
    let text = trim(text);
    let (scheme, rest) = text.split_once("://").unwrap_or(("ws", text));
    let invalid = |cause: &dyn fmt::Display| {
        Error::Connection(format!("the node's URL is not like ws://127.0.0.1:4005: {cause}"))
    };
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "ws" | "http" => "ws",
        "wss" | "https" => "wss",
        _ => return Err(invalid(&"unknown scheme")),
    };
    let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| invalid(&error))?;
    url.set_query(None);
    url.set_password(None).and(url.set_username("")).map_err(|()| invalid(&"no host"))?;
    Ok(url)
}

/// The URL of `path` at the node that [`Client::connect`] finds at `node`.
pub fn http_url(node: &str, path: &str) -> Result<String, Error> {
    let mut url = websocket_url(node)?;
    url.set_fragment(None);
    Ok(format!("{}/{path}", url.as_str().replacen("ws", "http", 1).trim_end_matches('/')))
}
