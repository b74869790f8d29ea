//! Lets a steady stream of calls gather before the next step, so that more of them share a commit.
//!
//! Calls that arrive one by one, as vouchers do once their signatures are checked, would otherwise
//! be committed a few at a time. A commit takes as much CPU as several calls.

use std::time::Duration;

/// Calls are a stream once this many have come during each of this many steps in a row.
const STREAM_CALLS: usize = 2;
const STREAM_STEPS: u32 = 2;
/// So many calls make a commit's cost negligible.
const ENOUGH_CALLS: usize = 128;
const PAUSE: Duration = Duration::from_micros(500);
const MOST_PAUSES: u32 = 6;

#[derive(Default)]
pub(super) struct Gathering {
    busy_steps: u32,
}

impl Gathering {
    /// Call it after each step. In a stream, it pauses for as long as each pause brings more calls.
    pub(super) fn wait(&mut self, queued: impl Fn() -> usize, mut pause: impl FnMut(Duration)) {
        let mut count = queued();
        self.busy_steps = if count < STREAM_CALLS { 0 } else { self.busy_steps.saturating_add(1) };
        if self.busy_steps < STREAM_STEPS {
            return;
        }
        for _ in 0..MOST_PAUSES {
            if count >= ENOUGH_CALLS {
                break;
            }
            pause(PAUSE);
            if std::mem::replace(&mut count, queued()) == count {
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// How often it pauses after a step that leaves `queued` calls, if each pause brings `more`.
    fn pauses(gathering: &mut Gathering, queued: usize, more: usize) -> usize {
        let count = Cell::new(0);
        gathering.wait(|| queued + count.get() * more, |_| count.set(count.get() + 1));
        count.get()
    }

    #[test]
    fn only_a_stream_is_held_up_and_only_while_it_flows() {
        let mut gathering = Gathering::default();
        let steps = [(1, 9), (1, 9), (5, 9), (5, 9), (5, 0), (5, 70), (500, 9), (0, 9), (5, 9)];
        let counts = steps.map(|(queued, more)| pauses(&mut gathering, queued, more));
        assert_eq!(counts, [0, 0, 0, 6, 1, 2, 0, 0, 0]);
    }
}
