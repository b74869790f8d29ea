//! Checks each call's scope and starts its method, whether it came by HTTP or on a websocket. It owns
//! one token's methods, and knows no sockets.

use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{
    FutureExt,
    future::{BoxFuture, join_all, ready},
};
use jsonrpsee::{
    BoundedSubscriptions, ConnectionId, Extensions, MethodCallback, MethodResponse, MethodSink,
    Methods, SubscriptionState,
    server::RandomIntegerIdProvider,
    types::{Params, SubscriptionId},
};
use nitro_engine::api::Unsubscribe;

use super::{
    Host,
    answers::{Answered, ListRoom},
    fault::{Fault, error_object},
    id::CallId,
    methods::{self, Memory},
    prelude::*,
    request::{Call, Entry, Request},
};
use crate::params;

/// Responses need no limit of their own, since lists come in pages.
const ANY_SIZE: usize = usize::MAX;

/// The response, unless there is none to send.
pub(super) type Answer = BoxFuture<'static, Option<Answered>>;

/// The methods as one token may call them.
pub(super) struct Dispatcher {
    methods: Methods,
    pub(super) engine: Handle,
    host: Arc<dyn Host>,
    memory: Arc<Memory>,
    sessions: AtomicUsize,
}

/// What subscriptions need of their websocket.
pub(super) struct Session {
    id: ConnectionId,
    queue: mpsc::Sender<Box<RawValue>>,
    subscriptions: BoundedSubscriptions,
}

impl Dispatcher {
    pub(super) fn new(engine: Handle, host: Arc<dyn Host>, memory: Arc<Memory>) -> Self {
        let methods = methods::of(engine.clone(), host.clone(), memory.clone());
        Self { methods, engine, host, memory, sessions: AtomicUsize::new(1) }
    }

    /// The dispatcher for a caller. The operator's connections share one, and any other token gets
    /// its own, whose methods all act for that token.
    pub(super) fn for_caller(self: &Arc<Self>, engine: &Handle) -> Arc<Self> {
        match engine.pass() {
            None => self.clone(),
            Some(_) => Self::new(engine.clone(), self.host.clone(), self.memory.clone()).into(),
        }
    }

    pub(super) fn session(
        &self,
        queue: mpsc::Sender<Box<RawValue>>,
        subscriptions: u32,
    ) -> Session {
        let id = self.sessions.fetch_add(1, Ordering::Relaxed).into();
        Session { id, queue, subscriptions: BoundedSubscriptions::new(subscriptions) }
    }

    pub(super) fn answer(
        &self,
        request: Request<'_>,
        session: Option<&Session>,
        room: &ListRoom,
    ) -> Answer {
        // A subscription answers by itself, so it cannot be part of a batch's answer.
        let is_alone = matches!(request, Request::Single(_));
        each(request, |call| self.start(call, session.filter(|_| is_alone), room))
    }

    fn start(
        &self,
        call: Call<'_>,
        session: Option<&Session>,
        room: &ListRoom,
    ) -> Result<Answer, Fault> {
        if let Some(pass) = self.engine.pass()
            && self.methods.method(&call.method).is_some()
        {
            pass.check(&call.method, methods::scopes(&call.method))?;
        }
        let is_answered = call.id.is_some();
        let (id, number) = call.id.unwrap_or(CallId::NULL).split();
        let id = id.into_owned();
        let is_list = call.method.starts_with("nitro_list") || call.method == methods::DISCOVER;
        let list = is_list.then(|| (room.clone(), id.clone()));
        let (none, unlimited) = (Extensions::new(), ANY_SIZE);
        let response = match (self.methods.method(&call.method), session.filter(|_| is_answered)) {
            (Some(MethodCallback::Async(method)), _) => {
                let params = Params::new(Some(call.params)).into_owned();
                method(id, params, ConnectionId::default(), unlimited, none)
            }
            (Some(MethodCallback::Subscription(method)), Some(session)) => {
                let state = session.subscribe()?;
                let queue = match number.clone() {
                    Some(number) => number.relay_to(session.queue.clone()),
                    None => session.queue.clone(),
                };
                method(id, Params::new(Some(call.params)), MethodSink::new(queue), state, none)
            }
            (Some(MethodCallback::Unsubscription(method)), Some(session)) => {
                let response = match subscription_id(call.params).map(|id| format!("[{id}]")) {
                    Ok(params) => {
                        method(id, Params::new(Some(&params)), session.id, unlimited, none)
                    }
                    Err(error) => MethodResponse::error(id, error_object(error)),
                };
                ready(response).boxed()
            }
            (Some(_), _) => {
                let cause = format!("{} needs a websocket, outside any batch", call.method);
                return Err(Fault::Invalid(cause));
            }
            (None, _) => return Err(Fault::NoMethod(clip(&call.method).to_owned())),
        };
        let json = move |response: MethodResponse| {
            let mut answered = (is_answered && response.is_method_call()).then(|| match list {
                Some((room, id)) => room.admit(id, response.into_json()),
                None => Answered::from(response.into_json()),
            })?;
            if let Some(number) = number {
                answered.json = number.put_into(answered.json);
            }
            Some(answered)
        };
        // If tokio's cooperative scheduling made a call yield, a later call could reach the engine first.
        Ok(tokio::task::unconstrained(response.map(json)).boxed())
    }
}

impl Session {
    /// Queues a response. A list goes on counting against the client's limit until the writer has
    /// taken it from the queue.
    pub(super) async fn send(&self, Answered { json, lists }: Answered) {
        if self.queue.send(json).await.is_ok() && !lists.is_empty() {
            self.queue.reserve_many(self.queue.max_capacity()).await.ok();
        }
    }

    fn subscribe(&self) -> Result<SubscriptionState<'static>, Fault> {
        let limit = self.subscriptions.max() as usize;
        let too_many = Fault::TooMany { what: "subscriptions on this connection", limit };
        let subscription_permit = self.subscriptions.acquire().ok_or(too_many)?;
        let id_provider = &RandomIntegerIdProvider;
        Ok(SubscriptionState { conn_id: self.id, id_provider, subscription_permit })
    }
}

/// Starts each of the request's calls, all at once so that they share a commit.
pub(super) fn each<'a>(
    request: Request<'a>,
    start: impl Fn(Call<'a>) -> Result<Answer, Fault>,
) -> Answer {
    let answer = |entry: Entry<'a>| match entry {
        Ok(call) => {
            let id = call.id.clone();
            start(call).unwrap_or_else(|fault| ready(id.map(|id| id.refuse(&fault).into())).boxed())
        }
        Err((id, fault)) => ready(Some(id.refuse(&fault).into())).boxed(),
    };
    match request {
        Request::Single(entry) => answer(entry),
        Request::Batch(entries) => join_all(entries.into_iter().map(answer))
            .map(|answers| {
                let (all, lists): (Vec<_>, Vec<_>) =
                    answers.into_iter().flatten().map(|it| (it.json, it.lists)).unzip();
                let json = to_raw_value(&all).ok().filter(|_| !all.is_empty())?;
                Some(Answered { json, lists: lists.into_iter().flatten().collect() })
            })
            .boxed(),
    }
}

/// Reads `{"subscription": id}` like any parameters, or `[id]` as other servers take it.
fn subscription_id(json: &str) -> Result<String, CallError> {
    let bare = params::only_element(json);
    if serde_json::from_str::<SubscriptionId<'_>>(bare).is_ok() {
        return Ok(bare.to_owned());
    }
    params::parse(json).map(|Unsubscribe { subscription, .. }| subscription.to_string())
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use jsonrpsee::types::Id;

    use super::*;

    #[test]
    fn a_list_keeps_its_room_until_the_writer_has_taken_it() {
        let (queue, mut writer) = mpsc::channel(4);
        let session =
            Session { id: ConnectionId(1), queue, subscriptions: BoundedSubscriptions::new(1) };
        let room = ListRoom::new(8);
        let list = || room.clone().admit(Id::Null, to_raw_value(&[1, 2, 3]).unwrap());

        let mut sending = pin!(session.send(list()));
        assert!(sending.as_mut().now_or_never().is_none());
        assert!(list().json.get().contains("yet to read"));
        writer.try_recv().unwrap();
        assert!(sending.now_or_never().is_some());
        assert_eq!(list().json.get(), "[1,2,3]");
    }
}
