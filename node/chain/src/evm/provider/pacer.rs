//! Spaces requests out to the rate that a provider turns out to allow.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

const FIRST_GAP: Duration = Duration::from_millis(50);
const LONGEST_GAP: Duration = Duration::from_secs(1);
const SHORTEST_GAP: Duration = Duration::from_millis(2);
/// A provider that limits requests for this long is short of budget, and has not just met a burst.
const RATIONED_AFTER: Duration = Duration::from_secs(600);
/// A spell of limits ends after this long without one.
const SPELL_ENDS_AFTER: Duration = Duration::from_secs(300);

pub(super) struct Pacer(Mutex<State>);

struct State {
    /// Between requests. It is zero until the provider first limits one.
    gap: Duration,
    next_at: Instant,
    slowed_at: Option<Instant>,
    /// The first limit of the last spell of them.
    spell_began: Instant,
}

impl Pacer {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self(State { gap: Duration::ZERO, next_at: now, slowed_at: None, spell_began: now }.into())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until a request may be sent.
    pub(super) async fn turn(&self) {
        let now = Instant::now();
        let at = {
            let mut state = self.state();
            let at = state.next_at.max(now);
            state.next_at = at + state.gap;
            at
        };
        if at > now {
            sleep_until(at).await;
        }
    }

    /// Requests that were queued at the old pace fail together, and count as one. So do the tries
    /// of one request.
    pub(super) fn slow_down(&self, queued_at: Instant) {
        let mut state = self.state();
        if state.slowed_at.is_none_or(|at| queued_at > at) {
            if state.slowed_at.is_none_or(|at| at.elapsed() >= SPELL_ENDS_AFTER) {
                state.spell_began = Instant::now();
            }
            state.gap = (2 * state.gap).clamp(FIRST_GAP, LONGEST_GAP);
            state.slowed_at = Some(Instant::now());
        }
    }

    pub(super) fn is_rationed(&self) -> bool {
        let State { slowed_at, spell_began, .. } = *self.state();
        slowed_at
            .is_some_and(|at| at.elapsed() < SPELL_ENDS_AFTER && at - spell_began >= RATIONED_AFTER)
    }

    pub(super) fn speed_up(&self) {
        let mut state = self.state();
        state.gap = if state.gap < SHORTEST_GAP { Duration::ZERO } else { state.gap * 15 / 16 };
    }
}
