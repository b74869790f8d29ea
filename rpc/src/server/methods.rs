//! The API's methods, each a call on the engine or the host.

use std::{pin::pin, sync::Arc};

use jsonrpsee::{
    Methods, PendingSubscriptionSink, SubscriptionMessage, SubscriptionSink, core::async_trait,
};
use nitro_engine::Handle;
use serde::Serialize;

use super::{
    Host,
    buyer::{Buyer, Turns},
    discover::Document,
};
use crate::{
    api::{ApiServer, DiscoveryServer, Dropped, Refusal},
    params::{NoParams, Params},
    *,
};

pub(super) fn of(engine: Handle, host: Arc<dyn Host>, turns: Arc<Turns>) -> Methods {
    let node = Node { buyer: Buyer::new(engine.clone(), turns), engine, host };
    let mut methods: Methods = node.into_rpc().into();
    // It fails only for a name that is taken, and all the others start with `nitro_`.
    methods.merge(Document.into_rpc()).ok();
    methods
}

struct Node {
    engine: Handle,
    host: Arc<dyn Host>,
    buyer: Buyer,
}

/// Implements the API: the methods listed go to the engine's of the same name, the rest follow.
macro_rules! implement {
    ($($name:ident($params:ty) -> $result:ty;)* { $($rest:item)* }) => {
        #[async_trait]
        impl ApiServer for Node {
            $(async fn $name(&self, params: Params<$params>) -> Result<$result, Refusal> {
                Ok(self.engine.$name(params.0?).await?)
            })*
            $($rest)*
        }
    };
}

implement! {
    create_ledger_channel(CreateLedgerChannel) -> Started;
    create_payment_channel(CreatePaymentChannel) -> Started;
    close_ledger_channel(CloseChannel) -> Started;
    close_payment_channel(CloseChannel) -> Started;
    get_objective(GetObjective) -> Objective;
    wait_objective(WaitObjective) -> Objective;
    cancel_objective(CancelObjective) -> Objective;
    pay(Pay) -> Paid;
    create_voucher(CreateVoucher) -> Voucher;
    receive_voucher(ReceiveVoucher) -> Received;
    charge(Charge) -> Credit;
    finish_charge(FinishCharge) -> Credit;
    refund(Refund) -> Credit;
    sign_request(SignRequest) -> SignedRequest;
    list_payments(ListPayments) -> Page<Payment>;
    get_payment_channel(GetChannel) -> PaymentChannel;
    get_ledger_channel(GetChannel) -> LedgerChannel;
    list_payment_channels(List<ChannelStatus>) -> Page<PaymentChannel>;
    list_ledger_channels(List<ChannelStatus>) -> Page<LedgerChannel>;
    list_objectives(List<ObjectiveStatus>) -> Page<Objective>;
    deposit_to_ledger(DepositToLedger) -> Started;
    withdraw_from_ledger(WithdrawFromLedger) -> Started;
    quote_channel(QuoteChannel) -> Quote;
    get_terms(GetTerms) -> Terms;
    set_terms(SetTerms) -> Terms;
    request_terms(RequestTerms) -> Terms;
    send_from_wallet(SendFromWallet) -> Transfer;
    get_transfer(GetTransfer) -> Transfer;
    create_token(CreateToken) -> CreatedToken;
    revoke_token(RevokeToken) -> AccessToken;
    {
        async fn get_info(&self, params: Params<NoParams>) -> Result<Info, Refusal> {
            params.0?;
            Ok(self.host.info())
        }

        async fn connect_peer(&self, params: Params<ConnectPeer>) -> Result<Connected, Refusal> {
            Ok(Connected { address: self.host.connect_peer(&params.0?.multiaddr).await? })
        }

        async fn authorize(&self, params: Params<Authorize>) -> Result<Authorized, Refusal> {
            Ok(self.buyer.authorize(self.host.info(), params.0?).await?)
        }

        async fn list_peers(&self, params: Params<NoParams>) -> Result<Vec<Peer>, Refusal> {
            params.0?;
            Ok(self.engine.list_peers().await?)
        }

        async fn get_balance(&self, params: Params<NoParams>) -> Result<Balance, Refusal> {
            params.0?;
            Ok(self.engine.get_balance().await?)
        }

        async fn get_earnings(&self, params: Params<NoParams>) -> Result<Earnings, Refusal> {
            params.0?;
            Ok(self.engine.get_earnings().await?)
        }

        async fn list_tokens(&self, params: Params<NoParams>) -> Result<Vec<AccessToken>, Refusal> {
            params.0?;
            Ok(self.engine.list_tokens().await?)
        }

        async fn get_access(&self, params: Params<NoParams>) -> Result<Access, Refusal> {
            params.0?;
            Ok(self.engine.get_access().await?)
        }

        async fn subscribe_events(&self, pending: PendingSubscriptionSink, params: Params<Subscribe>) {
            subscribe(&self.engine, pending, params).await;
        }
    }
}

async fn subscribe(engine: &Handle, pending: PendingSubscriptionSink, params: Params<Subscribe>) {
    let after = params.0.as_ref().ok().and_then(|params| params.after);
    let events = match async { engine.subscribe(params.0?).await }.await {
        Ok(events) => events,
        Err(error) => return pending.reject(Refusal(error)).await,
    };
    if let Ok(sink) = pending.accept().await {
        tokio::select! {
            biased;
            _ = forward(engine, events, &sink, after.unwrap_or_default()) => {}
            () = sink.closed() => {}
        }
    }
}

/// Waits for a slow client, which delays only this task: the engine drops whoever falls behind.
async fn forward(
    engine: &Handle,
    mut events: nitro_engine::Subscription,
    sink: &SubscriptionSink,
    mut seq: u64,
) -> Option<()> {
    let mut lapsed = pin!(engine.lapsed());
    loop {
        let next = tokio::select! {
            biased;
            error = &mut lapsed => Err(error),
            next = events.next() => next?,
        };
        match next {
            Ok(event) => {
                seq = event.seq;
                notify(sink, event.json()).await?;
            }
            Err(error) => return notify(sink, Dropped { seq, data: Refusal(error).into() }).await,
        }
    }
}

async fn notify(sink: &SubscriptionSink, result: impl Serialize) -> Option<()> {
    let message = SubscriptionMessage::new(sink.method_name(), sink.subscription_id(), &result);
    sink.send(message.ok()?).await.ok()
}
