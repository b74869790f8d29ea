//! One websocket: a loop that reads and runs calls, and a task that writes.

use futures::{
    Stream,
    stream::{self, FuturesUnordered},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use soketto::{
    Incoming,
    connection::{Builder, Error, Mode},
};
use tokio::{
    io::BufStream,
    time::{Instant, MissedTickBehavior, interval_at},
};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

use super::{
    Limits, STOP_DEADLINE, Shared,
    answers::ListRoom,
    dispatch::{self, Answer, Dispatcher, Session},
    fault::Fault,
    id::CallId,
    prelude::*,
    request::Request,
};

/// Answers and events waiting for the socket. When it is full, their senders wait.
const QUEUE: usize = 256;
/// A large request counts as one call in flight for each of these.
const BYTES_PER_CALL: usize = 4096;
/// soketto loses its place in the stream when it skips an oversized message that is in fragments,
/// as a browser's are. So it is left to skip only those of this many times the limit.
const OVERSIZE_READ: usize = 16;
/// After closing, how long to read on from a client that has gone quiet without closing too.
const LINGER: Duration = Duration::from_millis(200);

type Socket = Compat<BufStream<TokioIo<Upgraded>>>;
type Sender = soketto::Sender<Socket>;
type Receiver = soketto::Receiver<Socket>;
type Message = Result<Vec<u8>, Fault>;

/// The queue of what to send, the task that sends it, and what the client sends.
pub(super) fn open(
    socket: Upgraded,
    limits: Limits,
) -> (mpsc::Sender<Box<RawValue>>, AbortOnDropHandle<()>, impl Stream<Item = Message>) {
    let mut builder = Builder::new(BufStream::new(TokioIo::new(socket)).compat(), Mode::Server);
    builder.set_max_message_size(limits.request_bytes.saturating_mul(OVERSIZE_READ));
    let (sender, receiver) = builder.finish();
    let (queue, queued) = mpsc::channel(QUEUE);
    let writer = AbortOnDropHandle::new(tokio::spawn(write(sender, queued, limits)));
    let messages = stream::unfold(receiver, move |mut receiver| async move {
        Some((read(&mut receiver, limits).await?, receiver))
    });
    (queue, writer, messages)
}

/// When its token lapses, the connection ends as it does when the server stops.
pub(super) async fn serve(socket: Upgraded, shared: &Shared, dispatcher: &Dispatcher) {
    // The loop locks the cancellation token for every message. A child token has its own lock, so
    // connections do not contend.
    let stopping = shared.stopping.child_token();
    if dispatcher.engine.pass().is_none() {
        return converse(socket, shared, dispatcher, &stopping).await;
    }
    let lapse = async {
        dispatcher.engine.lapsed().await;
        stopping.cancel();
        tokio::time::sleep(STOP_DEADLINE).await;
    };
    tokio::select! {
        biased;
        () = lapse => {}
        () = converse(socket, shared, dispatcher, &stopping) => {}
    }
}

async fn converse(
    socket: Upgraded,
    shared: &Shared,
    dispatcher: &Dispatcher,
    stopping: &CancellationToken,
) {
    let limits = shared.limits;
    let (queue, mut writer, messages) = open(socket, limits);
    let mut messages = pin!(messages);
    let session = dispatcher.session(queue, limits.subscriptions);
    tokio::select! {
        biased;
        end = run_calls(&mut messages, shared, dispatcher, session, stopping) => if end == End::ClientLeft { return },
        _ = &mut writer => return,
    }
    // The writer closes once the last call and subscription have let go of its queue. Closing the
    // socket on unread input would reset it, and could cost the client what it has yet to read.
    writer.await.ok();
    while let Ok(Some(_)) = timeout(LINGER, messages.next()).await {}
}

#[derive(PartialEq)]
enum End {
    ClientLeft,
    Stopping,
}

async fn run_calls(
    messages: impl Stream<Item = Message>,
    shared: &Shared,
    dispatcher: &Dispatcher,
    session: Session,
    stopping: &CancellationToken,
) -> End {
    let room = Arc::new(Semaphore::new(shared.limits.calls_in_flight as usize));
    let lists = ListRoom::new(shared.limits.list_bytes);
    let mut calls = FuturesUnordered::new();
    // This block drops `admitted` when the loop ends. A refusal still waiting in it would otherwise
    // hold its turn in the send queue, and block the answers behind it.
    {
        let mut admitted = pin!(
            messages.then(|message| admit(message, shared, dispatcher, &session, &room, &lists))
        );
        let mut stopping = pin!(stopping.cancelled());
        loop {
            tokio::select! {
                biased;
                Some(()) = calls.next() => {}
                () = &mut stopping => break,
                next = admitted.next() => match next {
                    Some(Some((answer, room))) => calls.push(finish(answer, &session, Some(room))),
                    Some(None) => {}
                    None => return End::ClientLeft,
                },
            }
        }
    }
    while calls.next().await.is_some() {}
    End::Stopping
}

/// Starts a request once there is room for it. Nothing more is read meanwhile, nor while a refusal
/// waits for the socket, so a client that sends faster than it reads is slowed down.
async fn admit(
    message: Message,
    shared: &Shared,
    dispatcher: &Dispatcher,
    session: &Session,
    room: &Arc<Semaphore>,
    lists: &ListRoom,
) -> Option<(Answer, OwnedSemaphorePermit)> {
    let limit = shared.limits.calls_in_flight as usize;
    let (request, bytes) = match message {
        Ok(ref bytes) => (Request::read(bytes, limit), bytes.len()),
        Err(fault) => (Request::Single(Err((CallId::NULL, fault))), 0),
    };
    let weight = request.calls().max(bytes / BYTES_PER_CALL).min(limit);
    let place = room.clone().acquire_many_owned(weight as u32);
    if let Ok(Ok(place)) = timeout(shared.limits.wait_for_room, place).await {
        return Some((dispatcher.answer(request, Some(session), lists), place));
    }
    let too_many = |_| Err(Fault::TooMany { what: "calls in flight on this connection", limit });
    finish(dispatch::each(request, too_many), session, None).await;
    None
}

/// A call counts as in flight until its answer is in the queue.
async fn finish(answer: Answer, session: &Session, _place: Option<OwnedSemaphorePermit>) {
    if let Some(answered) = answer.await {
        session.send(answered).await;
    }
}

/// None once the client has closed, broken the protocol, or been silent for too long.
async fn read(receiver: &mut Receiver, limits: Limits) -> Option<Message> {
    let limit = limits.request_bytes;
    let mut bytes = Vec::new();
    loop {
        match timeout(limits.silence(), receiver.receive(&mut bytes)).await.ok()? {
            Ok(Incoming::Pong(_)) => {}
            Ok(Incoming::Data(_)) if bytes.len() <= limit => return Some(Ok(bytes)),
            Ok(Incoming::Data(_)) => return Some(Err(Fault::TooLarge { limit })),
            Err(Error::MessageTooLarge { .. }) if bytes.is_empty() => {
                return Some(Err(Fault::TooLarge { limit }));
            }
            Ok(Incoming::Closed(_)) | Err(_) => return None,
        }
    }
}

async fn write(mut sender: Sender, mut queued: mpsc::Receiver<Box<RawValue>>, limits: Limits) {
    let mut pings = interval_at(Instant::now() + limits.ping_interval, limits.ping_interval);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut batch = Vec::new();
    loop {
        let is_ping_due = tokio::select! {
            _ = pings.tick() => true,
            count = queued.recv_many(&mut batch, QUEUE) => if count == 0 { break } else { false },
        };
        let sending = send(&mut sender, &mut batch, is_ping_due);
        if !matches!(timeout(limits.silence(), sending).await, Ok(Ok(()))) {
            return;
        }
    }
    sender.close().await.ok();
}

/// Flushes once for all that has queued up, so that one commit's answers share their packets.
async fn send(
    sender: &mut Sender,
    batch: &mut Vec<Box<RawValue>>,
    ping: bool,
) -> Result<(), Error> {
    if ping && let Ok(empty) = [].as_slice().try_into() {
        sender.send_ping(empty).await?;
    }
    for json in batch.drain(..) {
        sender.send_text(json.get()).await?;
    }
    sender.flush().await
}
