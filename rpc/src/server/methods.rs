//! Registers every method in the table of `engine/src/api/methods.rs`, and implements those of its
//! `server` section and subscriptions. The rest go to the engine's handle.

use std::sync::LazyLock;

use jsonrpsee::{
    Methods, PendingSubscriptionSink, RpcModule, SubscriptionMessage, SubscriptionSink,
    core::RegisterMethodError,
};
use nitro_engine::api::{Method, NoParams, openrpc, rpc_methods};
use serde::de::DeserializeOwned;

use super::{Host, fault::error_object, prelude::*, switchboard::Switchboard};
use crate::{
    params::parse,
    scheme::buyer::{Buyer, Purchases},
    wire::{Dropped, SUBSCRIBE, UNSUBSCRIBE},
};

pub(super) const DISCOVER: &str = "rpc.discover";
const NOTIFICATION: &str = "nitro_subscription";

static DOCUMENT: LazyLock<serde_json::Value> = LazyLock::new(openrpc);

/// What the methods keep in memory, for all tokens together.
#[derive(Default)]
pub(super) struct Memory {
    purchases: Arc<Purchases>,
    switchboard: Switchboard,
}

struct Node {
    engine: Handle,
    host: Arc<dyn Host>,
    /// For the address and the network, which never change. The rest of it goes out of date.
    identity: Info,
    buyer: Buyer,
    memory: Arc<Memory>,
}

impl Node {
    async fn get_info(&self) -> Result<Info, CallError> {
        Ok(self.host.info())
    }

    async fn connect_peer(&self, params: ConnectPeer) -> Result<Connected, CallError> {
        self.host.connect_peer(&params.multiaddr).await.map(Connected::new)
    }

    async fn authorize(&self, params: Authorize) -> Result<Authorized, CallError> {
        self.buyer.authorize(&self.identity, params).await
    }

    async fn authorize_exact(&self, params: AuthorizeExact) -> Result<ExactPayment, CallError> {
        self.buyer.authorize_exact(&self.identity, params).await
    }

    async fn ask_paywalls(&self, params: AskPaywalls) -> Result<Answer, CallError> {
        self.memory.switchboard.ask(params).await
    }

    async fn await_questions(&self, params: AwaitQuestions) -> Result<Vec<Question>, CallError> {
        self.memory.switchboard.listen(params).await
    }

    async fn answer_question(&self, params: AnswerQuestion) -> Result<Answer, CallError> {
        Ok(self.memory.switchboard.answer(params))
    }
}

/// The scopes that may call a method. `Admin` may call every method.
pub(super) fn scopes(name: &str) -> &'static [Scope] {
    match Method::all().find(|method| method.name == name) {
        Some(method) => method.scopes,
        None if name == DISCOVER => &[Scope::Read, Scope::Receive, Scope::Pay],
        None => &[Scope::Admin],
    }
}

/// The methods, acting for the token of `engine`.
pub(super) fn of(engine: Handle, host: Arc<dyn Host>, memory: Arc<Memory>) -> Methods {
    let buyer = Buyer::new(engine.clone(), memory.purchases.clone());
    let mut module = RpcModule::new(Node { engine, identity: host.info(), host, buyer, memory });
    if let Err(error) = register_all(&mut module) {
        tracing::error!(%error, "two RPC methods have the same name");
    }
    module.into()
}

type ParamsOrNone<T = NoParams> = T;

macro_rules! register_table {
    (@callee server $node:ident) => { $node };
    (@callee $section:ident $node:ident) => { $node.engine };
    ($($section:ident {$(
        $(#[doc = $doc:literal])* $name:literal $effect:ident for $($scope:ident)|+:
        fn $function:ident($($arg:ident: $params:ty)?) -> $result:ty $(=> $variant:ident)?;
    )*})*) => {
        fn register_table(module: &mut RpcModule<Node>) -> Result<(), RegisterMethodError> {
            $($(register(module, $name, |node, _params: ParamsOrNone<$($params)?>| async move {
                $(let $arg = _params;)?
                register_table!(@callee $section node).$function($($arg)?).await
            })?;)*)*
            Ok(())
        }
    };
}
rpc_methods!(register_table);

fn register_all(module: &mut RpcModule<Node>) -> Result<(), RegisterMethodError> {
    register_table(module)?;
    register(module, DISCOVER, |_, _: NoParams| async { Ok(&*DOCUMENT) })?;
    module.register_subscription(
        SUBSCRIBE,
        NOTIFICATION,
        UNSUBSCRIBE,
        |json, pending, node, _| {
            let params = parse(json.as_str().unwrap_or_default());
            async move { subscribe(&node.engine, pending, params).await }
        },
    )?;
    Ok(())
}

fn register<P, R, F>(
    module: &mut RpcModule<Node>,
    name: &'static str,
    run: fn(Arc<Node>, P) -> F,
) -> Result<(), RegisterMethodError>
where
    P: DeserializeOwned + 'static,
    R: Serialize + Clone + 'static,
    F: Future<Output = Result<R, CallError>> + Send + 'static,
{
    module.register_async_method(name, move |json, node, _| {
        let call = parse(json.as_str().unwrap_or_default()).map(|params| run(node, params));
        async move { call.map_err(error_object)?.await.map_err(error_object) }
    })?;
    Ok(())
}

async fn subscribe(
    engine: &Handle,
    pending: PendingSubscriptionSink,
    params: Result<Subscribe, CallError>,
) {
    let after = params.as_ref().ok().and_then(|params| params.after);
    let events = match async { engine.subscribe(params?).await }.await {
        Ok(events) => events,
        Err(error) => return pending.reject(error_object(error)).await,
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
            Err(error) => return notify(sink, Dropped { seq, data: error_object(error) }).await,
        }
    }
}

async fn notify(sink: &SubscriptionSink, result: impl Serialize) -> Option<()> {
    let message = SubscriptionMessage::new(sink.method_name(), sink.subscription_id(), &result);
    sink.send(message.ok()?).await.ok()
}
