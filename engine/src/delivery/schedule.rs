//! When to try again: a clock that never runs backward, and the back-offs for dials and for
//! unacknowledged messages.

use rand::Rng;

use crate::{link::ConnectionId, prelude::*, timers::Timers};

pub(super) const SECOND: Millis = 1000;
pub(super) const MINUTE: Millis = 60 * SECOND;

/// The wall clock without its steps backward, each of which would stall every timer.
pub(super) struct Clock {
    wall: Millis,
    set_back: Millis,
}

impl Clock {
    pub(super) fn new(wall: Millis) -> Self {
        Self { wall, set_back: 0 }
    }

    pub(super) fn set(&mut self, wall: Millis) {
        self.set_back += self.wall.saturating_sub(wall);
        self.wall = wall;
    }

    pub(super) fn now(&self) -> Millis {
        self.wall + self.set_back
    }

    pub(super) fn to_wall(&self, at: Millis) -> Millis {
        at.saturating_sub(self.set_back)
    }
}

/// Paces an attempt that gets no answer when it fails. Each pause is about a quarter of the time
/// spent failing, so a peer that restarts is found again quickly.
#[derive(Default)]
pub(super) struct Backoff {
    failing_since: Option<Millis>,
    soonest: Millis,
    next: Millis,
}

impl Backoff {
    const SHORTEST: Millis = 200;

    /// Whether to try now. If so, the attempt is counted.
    pub(super) fn attempt(&mut self, now: Millis, longest: Millis, rng: &mut impl Rng) -> bool {
        if now < self.next {
            return false;
        }
        let failing = now - *self.failing_since.get_or_insert(now);
        let pause = (failing / 4).clamp(Self::SHORTEST, longest);
        self.soonest = now + Self::SHORTEST;
        // Jitter, or all of a hub's clients would return at the same moment.
        self.next = now + pause - rng.random_range(0..=pause / 4);
        true
    }

    pub(super) fn next(&self) -> Millis {
        self.next
    }

    pub(super) fn reset(&mut self) {
        self.failing_since = None;
        self.next = self.next.min(self.soonest);
    }
}

/// Says which of a queue's numbered items to send next. All are due, in order, on each new route;
/// after that each has a timer of its own, so one that is never answered holds up no other.
#[derive(Default)]
pub(super) struct Resends {
    route: Option<ConnectionId>,
    due: BTreeSet<u64>,
    first_sent: BTreeMap<u64, Millis>,
    timers: Timers<u64>,
}

impl Resends {
    const SHORTEST: Millis = 2 * SECOND;

    pub(super) fn add(&mut self, number: u64) {
        self.due.insert(number);
    }

    /// Forgets an item, and says whether it had been sent on the current route.
    pub(super) fn remove(&mut self, number: u64) -> bool {
        self.due.remove(&number);
        self.timers.set(number, None);
        self.first_sent.remove(&number).is_some()
    }

    pub(super) fn follow(&mut self, route: Option<ConnectionId>, now: Millis) {
        if std::mem::replace(&mut self.route, route) != route {
            self.due.extend(std::mem::take(&mut self.first_sent).into_keys());
            self.timers = Timers::default();
        }
        self.due.extend(self.timers.take_due(now));
    }

    /// Restarts every back-off at its shortest pause. Nothing is sent at once, since
    /// acknowledgements may be on their way.
    pub(super) fn restart_backoffs(&mut self, now: Millis) {
        for (number, first) in &mut self.first_sent {
            *first = now;
            if !self.due.contains(number) {
                self.timers.set(*number, Some(now + Self::SHORTEST));
            }
        }
    }

    pub(super) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Takes the next item to send. The pause before its next turn doubles each time.
    pub(super) fn pop(&mut self, now: Millis) -> Option<u64> {
        let number = self.due.pop_first()?;
        let age = now - *self.first_sent.entry(number).or_insert(now);
        self.timers.set(number, Some(now + age.clamp(Self::SHORTEST, 30 * SECOND)));
        Some(number)
    }

    /// Waits longer before repeating an item that a mediator has accepted. A repeat is needed only
    /// if the mediator loses the item or its acknowledgement.
    pub(super) fn postpone(&mut self, number: u64, now: Millis) {
        if let Some(first) = self.first_sent.get(&number) {
            self.due.remove(&number);
            self.timers.set(number, Some(now + (now - first).clamp(5 * SECOND, 10 * MINUTE)));
        }
    }

    pub(super) fn deadline(&self) -> Option<Millis> {
        self.timers.next()
    }
}
