//! Keeps one guardian's copy of the store up to date, and owns how far that has got.
//!
//! On each connection it looks at the copy, claims it, and then appends. It believes only what this
//! node's own key has sealed, so a guardian can hold a node up, but cannot stop it.

use std::collections::VecDeque;

use bytes::Bytes;
use nitro_protocols::{Address, Millis};
use nitro_store::{
    Store, StoreError,
    replica::{Cipher, Feed, Piece},
};

use super::lineage::{Lineage, Relation};
use crate::guardian::wire::{Claim, CopyAnswer, CopyRequest, Refusal};

/// The least time between appends that nothing waits for. Payments in between share one.
const APPEND_GAP: Millis = 50;
/// The most requests that are unanswered at once.
const WINDOW: usize = 16;
const RETRY_REFUSED: Millis = 10_000;
const RETRY_UNCLAIMED: Millis = 1000;

/// How far this run has got with a majority of its guardians.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// It may be an old copy, whose claim would stop the true node.
    Unchecked,
    /// They hold nothing newer, so it may claim.
    Checked,
    /// They have taken its claim, so no rival can have a majority, and it may append.
    Elected,
}

/// What the node's copies have in common.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) lineage: &'a Lineage,
    pub(super) cipher: &'a Cipher,
    pub(super) standing: Standing,
    /// Something is being kept back until the guardians have a commit.
    pub(super) is_urgent: bool,
}

#[derive(Default)]
enum Stage {
    #[default]
    New,
    Refused {
        retry_at: Millis,
    },
    Asking,
    /// It holds nothing newer than this store.
    Checked,
    Claimed(Box<Feed>),
}

#[derive(Clone, Copy)]
enum Asked {
    Look,
    Claim,
    /// With the commit and the time of its head, if it has one.
    Append(Option<(u64, Millis)>),
    /// It followed a request that was refused.
    Void,
}

#[derive(Default)]
pub(super) struct Copy {
    stage: Stage,
    queued: VecDeque<(CopyRequest, Asked)>,
    unanswered: VecDeque<Asked>,
    /// When the last answer came, or the wait for the next began.
    heard_at: Millis,
    next_append: Millis,
    /// The commit of this store that it holds, by its last word.
    held: Option<u64>,
    /// The last commit that it has acknowledged in this run.
    pub(super) acknowledged: Option<u64>,
    /// It has shown its copy in this run.
    pub(super) has_shown: bool,
    /// It has taken or refused this run's claim.
    pub(super) has_answered: bool,
    pub(super) has_been_claimed: bool,
    behind_since: Option<Millis>,
    pub(super) refusal: Option<Refusal>,
    /// It lacks the room for the next pass over the store.
    pub(super) is_nearly_full: bool,
}

impl Copy {
    pub(super) fn disconnect(&mut self) {
        (self.stage, self.queued, self.unanswered, self.next_append) = Default::default();
    }

    pub(super) fn note_commit(&mut self, now: Millis) {
        self.behind_since.get_or_insert(now);
    }

    pub(super) fn is_whole(&self) -> bool {
        self.held.is_some()
    }

    pub(super) fn lag(&self, now: Millis) -> Millis {
        self.behind_since.map_or(0, |since| now.saturating_sub(since))
    }

    /// The first commit whose keys it may yet need.
    pub(super) fn needs_from(&self) -> u64 {
        match &self.stage {
            Stage::Claimed(feed) if !feed.is_whole() => feed.needs_from(),
            _ => self.held.unwrap_or_default(),
        }
    }

    pub(super) fn waiting_since(&self) -> Option<Millis> {
        (!self.unanswered.is_empty()).then_some(self.heard_at)
    }

    /// Gives false if no honest guardian would have sent it, and an error if it proves that this
    /// node has been replaced.
    pub(super) fn take(
        &mut self,
        (guardian, answer): (Address, CopyAnswer),
        origin: Origin<'_>,
        now: Millis,
    ) -> Result<bool, StoreError> {
        let Some(asked) = self.unanswered.pop_front() else { return Ok(false) };
        self.heard_at = now;
        match (asked, answer) {
            (Asked::Void, _) => {}
            (_, CopyAnswer::Refused(refusal)) => self.refused(refusal, now),
            (Asked::Look | Asked::Claim, CopyAnswer::Held { proof, head }) => {
                let (is_ours, feed) = self.check(guardian, proof, head, origin)?;
                match asked {
                    Asked::Look => (self.stage, self.has_shown) = (Stage::Checked, true),
                    _ if !is_ours => self.refused(Refusal::Invalid, now),
                    _ => {
                        self.stage = Stage::Claimed(feed.into());
                        (self.has_answered, self.has_been_claimed) = (true, true);
                        if self.held != Some(origin.lineage.changes.newest()) {
                            self.note_commit(now);
                        }
                    }
                }
            }
            (Asked::Append(head), CopyAnswer::Stored { room }) => {
                if let Stage::Claimed(feed) = &self.stage {
                    self.is_nearly_full = room < 2 * feed.bytes();
                }
                if let Some((commit, time)) = head {
                    (self.held, self.acknowledged, self.refusal) =
                        (Some(commit), Some(commit), None);
                    self.behind_since = (commit < origin.lineage.changes.newest()).then_some(time);
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn refused(&mut self, refusal: Refusal, now: Millis) {
        let pause = if refusal == Refusal::NotClaimed { RETRY_UNCLAIMED } else { RETRY_REFUSED };
        self.stage = Stage::Refused { retry_at: now + pause };
        (self.refusal, self.has_answered) = (Some(refusal), true);
        self.queued.clear();
        self.unanswered.iter_mut().for_each(|asked| *asked = Asked::Void);
    }

    /// Says whether the highest claim is this run's, and how to go on from the head.
    fn check(
        &mut self,
        guardian: Address,
        proof: Option<Bytes>,
        head: Option<Bytes>,
        Origin { lineage, cipher, .. }: Origin<'_>,
    ) -> Result<(bool, Feed), StoreError> {
        let claimed = proof.and_then(|proof| cipher.open_epoch(&proof));
        let head = head.map(|head| cipher.open_head(&head)).transpose()?.flatten();
        let relation = head.as_ref().map(|head| lineage.relation(&head.stamp));
        if claimed > Some(lineage.epoch()) || relation == Some(Relation::Rival) {
            return Err(StoreError::Superseded(format!(
                "this store is an old copy, and must sign nothing: guardian {guardian} shows that \
                 the node has since run or been restored elsewhere. If that node is lost, run \
                 `nitro restore --guardian` with an empty data-dir"
            )));
        }
        let head = head.filter(|_| relation == Some(Relation::Ancestor));
        self.held = head.as_ref().map(|head| head.stamp.commit);
        // A guardian that has lost what it acknowledged must not count toward a majority.
        self.acknowledged = self.acknowledged.filter(|commit| self.held >= Some(*commit));
        Ok((claimed == Some(lineage.epoch()), Feed::after(head.as_ref())))
    }

    /// When [`Copy::flush`] next has something to send.
    pub(super) fn deadline(&self, origin: Origin<'_>) -> Option<Millis> {
        match &self.stage {
            _ if self.unanswered.len() >= WINDOW => None,
            _ if !self.queued.is_empty() => Some(0),
            Stage::New => Some(0),
            Stage::Checked => (origin.standing != Standing::Unchecked).then_some(0),
            Stage::Refused { retry_at } => Some(*retry_at),
            Stage::Claimed(feed) if origin.standing == Standing::Elected => {
                let lacks = feed.lacks(&origin.lineage.changes);
                let at = if lacks && origin.is_urgent { 0 } else { self.next_append };
                (lacks || feed.is_in_pass()).then_some(at)
            }
            Stage::Asking | Stage::Claimed(_) => None,
        }
    }

    /// The requests that are due. Call it after the step's commit, since it reads the store.
    pub(super) fn flush(
        &mut self,
        store: &dyn Store,
        origin: Origin<'_>,
        now: Millis,
    ) -> Result<Vec<CopyRequest>, StoreError> {
        if self.queued.is_empty() && self.deadline(origin).is_some_and(|at| at <= now) {
            self.queue_next(store, origin, now)?;
        }
        if self.unanswered.is_empty() {
            self.heard_at = now;
        }
        let count = self.queued.len().min(WINDOW.saturating_sub(self.unanswered.len()));
        let (requests, asked): (_, Vec<_>) = self.queued.drain(..count).unzip();
        self.unanswered.extend(asked);
        Ok(requests)
    }

    fn queue_next(
        &mut self,
        store: &dyn Store,
        Origin { lineage, cipher, .. }: Origin<'_>,
        now: Millis,
    ) -> Result<(), StoreError> {
        let Stage::Claimed(feed) = &mut self.stage else {
            let epoch = lineage.epoch();
            let next = match std::mem::replace(&mut self.stage, Stage::Asking) {
                Stage::Checked => {
                    let proof = cipher.seal_epoch(epoch)?.into();
                    (CopyRequest::Claim(Claim { epoch, proof }), Asked::Claim)
                }
                _ => (CopyRequest::Look, Asked::Look),
            };
            self.queued.push_back(next);
            return Ok(());
        };
        let stamp = lineage.stamp(now);
        for piece in feed.next(store, &lineage.changes, cipher, &stamp)? {
            let Piece { begins_pass, segment, head, ends_pass } = piece;
            let asked = Asked::Append(head.is_some().then_some((stamp.commit, now)));
            let (segment, head) = (segment.into(), head.map(Bytes::from));
            let request = CopyRequest::Append { begins_pass, segment, head, ends_pass };
            self.queued.push_back((request, asked));
        }
        self.next_append = if feed.lacks(&lineage.changes) { 0 } else { now + APPEND_GAP };
        Ok(())
    }
}
