//! Owns the subscribers, and hands them committed events. It never waits for one: a subscriber that
//! falls behind is dropped.

use std::{collections::VecDeque, sync::OnceLock, time::Instant};

use tokio::sync::mpsc::error::TrySendError;

use super::{Handle, merging::Merging};
use crate::{core::Backlog, prelude::*};

/// Events that one subscriber may fall behind before it is dropped.
const QUEUE: usize = 4096;
const MAX_SUBSCRIBERS: usize = 16_384;

/// Why a subscriber's queue was closed: the `shutdown` event, or none if the subscriber fell behind.
/// It is kept outside the queue, which may be full.
type EndReason = Arc<OnceLock<Option<Arc<Event>>>>;

struct Subscriber {
    queue: mpsc::Sender<Arc<Event>>,
    end_reason: EndReason,
}

/// Owned by the engine's thread, which is the only sender. Closing consumes it, so nothing can be
/// sent afterwards; dropping it, even in a panic, ends every subscription.
#[derive(Default)]
pub(super) struct Notifier {
    /// By topic, or under none for those who want everything.
    subscribers: HashMap<Option<Topic>, Vec<Subscriber>>,
    /// At least the number of subscribers: one that has left counts until it is swept.
    count: usize,
    merging: Merging,
}

/// Past events, and the live queue if they reach the present.
pub(super) struct Attachment {
    backlog: Backlog,
    live: Option<(mpsc::Receiver<Arc<Event>>, EndReason)>,
}

impl Notifier {
    pub(super) fn attach(
        &mut self,
        topic: Option<Topic>,
        backlog: Backlog,
    ) -> Result<Attachment, Error> {
        if !backlog.is_current {
            return Ok(Attachment { backlog, live: None });
        }
        // The new subscriber's backlog already covers the held events, so they go out before it joins.
        self.release();
        if self.count >= MAX_SUBSCRIBERS {
            self.sweep();
        }
        if self.count >= MAX_SUBSCRIBERS {
            let error = Error::new(ErrorKind::Busy, "the node has too many subscribers");
            return Err(error.with("limit", MAX_SUBSCRIBERS));
        }
        let (queue, receiver) = mpsc::channel(QUEUE);
        let end_reason = EndReason::default();
        let subscriber = Subscriber { queue, end_reason: end_reason.clone() };
        self.subscribers.entry(topic).or_default().push(subscriber);
        self.count += 1;
        Ok(Attachment { backlog, live: Some((receiver, end_reason)) })
    }

    /// Takes one commit's events, of which there may be none.
    pub(super) fn publish(&mut self, events: Vec<Arc<Event>>) {
        let now = Instant::now();
        let due = self.merging.offer(events, now);
        let audiences: Vec<_> = due.iter().map(|event| self.deliver(event)).collect();
        self.merging.pause_after(audiences, now);
    }

    /// How soon to publish again, even without an event.
    pub(super) fn due_in(&self) -> Option<Duration> {
        self.merging.deadline().map(|at| at.saturating_duration_since(Instant::now()))
    }

    fn release(&mut self) {
        for event in self.merging.take() {
            self.deliver(&event);
        }
    }

    /// Returns how many subscribers it went to.
    fn deliver(&mut self, event: &Arc<Event>) -> usize {
        let mut deliveries = 0;
        for key in [None].into_iter().chain(event.topic().map(Some)) {
            let Some(subscribers) = self.subscribers.get_mut(&key) else { continue };
            subscribers.retain(|subscriber| match subscriber.queue.try_send(event.clone()) {
                Ok(()) => true,
                Err(TrySendError::Closed(_)) => false,
                Err(TrySendError::Full(_)) => subscriber.end_reason.set(None).is_err(),
            });
            deliveries += subscribers.len();
        }
        deliveries
    }

    pub(super) fn close(mut self, shutdown: &Arc<Event>) {
        self.release();
        for subscriber in self.subscribers.into_values().flatten() {
            subscriber.end_reason.get_or_init(|| Some(shutdown.clone()));
        }
    }

    fn sweep(&mut self) {
        self.subscribers.retain(|_, subscribers| {
            subscribers.retain(|subscriber| !subscriber.queue.is_closed());
            !subscribers.is_empty()
        });
        self.count = self.subscribers.values().map(Vec::len).sum();
    }
}

/// A stream of events. It always ends, with a `shutdown` event or with an error.
pub struct Subscription {
    handle: Handle,
    params: Subscribe,
    past: VecDeque<Arc<Event>>,
    live: Option<(mpsc::Receiver<Arc<Event>>, EndReason)>,
    /// Once `past` is empty, every event up to this `seq` has been delivered.
    seq: u64,
    ended: bool,
}

impl Subscription {
    pub(super) fn new(handle: Handle, params: Subscribe, attachment: Attachment) -> Self {
        let Attachment { backlog, live } = attachment;
        Self { handle, params, past: backlog.events.into(), live, seq: backlog.seq, ended: false }
    }

    /// The next event, or none after the end. Dropping this future loses nothing.
    ///
    /// A subscriber that falls too far behind gets [`ErrorKind::SubscriberLagged`], whose `after`
    /// is where to resume.
    pub async fn next(&mut self) -> Option<Result<Arc<Event>, Error>> {
        while !self.ended {
            if let Some(event) = self.past.pop_front() {
                return Some(Ok(event));
            }
            if let Some((queue, end_reason)) = &mut self.live {
                if let Some(event) = queue.recv().await {
                    self.seq = event.seq;
                    return Some(Ok(event));
                }
                self.ended = true;
                return Some(match end_reason.get().cloned() {
                    Some(Some(shutdown)) => Ok(shutdown),
                    Some(None) => Err(self.lagged()),
                    None => Ok(self.cut_short()),
                });
            }
            let params = self.params.clone().after(self.seq);
            match self.handle.attach(params.clone()).await {
                Ok(attachment) => *self = Self::new(self.handle.clone(), params, attachment),
                Err(error) => {
                    self.ended = true;
                    let stopping = error.kind == ErrorKind::ShuttingDown;
                    return Some(if stopping { Ok(self.cut_short()) } else { Err(error) });
                }
            }
        }
        None
    }

    fn lagged(&self) -> Error {
        let message =
            format!("the subscriber fell {QUEUE} events behind; resume after {}", self.seq);
        Error::new(ErrorKind::SubscriberLagged, message).with("after", self.seq)
    }

    /// A `shutdown` that repeats the last `seq`, so that resuming after it skips nothing.
    fn cut_short(&self) -> Arc<Event> {
        Arc::new(Event::new(self.seq, EventData::Shutdown { reason: "the node stopped".into() }))
    }
}

impl std::fmt::Debug for Subscription {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").field("seq", &self.seq).finish_non_exhaustive()
    }
}
