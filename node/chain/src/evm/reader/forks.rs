//! Notices when confirmed blocks are replaced. A live channel would be read again anyway, but one
//! that those blocks ended would not.

use std::collections::{BTreeMap, VecDeque};

use nitro_protocols::Hash;

use super::states::Target;
use crate::evm::{
    eth::{At, Header},
    provider::{Fault, Provider},
};

const MARKS: usize = 256;

/// A past confirmed block, and the channels reported with it.
struct Mark {
    number: u64,
    hash: Hash,
    channels: Vec<Target>,
}

#[derive(Default)]
pub(super) struct Forks {
    marks: VecDeque<Mark>,
    /// The newest block at the last check.
    checked: Option<Hash>,
}

impl Forks {
    pub(super) fn mark(&mut self, confirmed: &Header, reported: impl Iterator<Item = Target>) {
        let mut channels: BTreeMap<_, _> = reported.collect();
        if let Some(same) = self.marks.back().filter(|last| last.hash == confirmed.hash) {
            channels.extend(same.channels.iter().copied());
            self.marks.pop_back();
        } else if self.marks.len() == MARKS {
            self.marks.pop_front();
        }
        let channels = channels.into_iter().collect();
        self.marks.push_back(Mark { number: confirmed.number, hash: confirmed.hash, channels });
    }

    /// Takes back the newest mark if its block was replaced. It gives the block to go back to, and
    /// the channels to report again. Ask until it gives nothing.
    pub(super) async fn undo(
        &mut self,
        provider: &Provider,
        head: &Header,
    ) -> Result<Option<(u64, Vec<Target>)>, Fault> {
        let is_checked = self.checked.is_some_and(|it| it == head.hash || it == head.parent_hash);
        if let Some(&Mark { number, hash, .. }) = self.marks.back().filter(|_| !is_checked)
            && (number > head.number || provider.header(At::Block(number)).await?.hash != hash)
        {
            tracing::warn!(block = number, "a confirmed block was reorganised away");
            let channels = self.marks.pop_back().map(|mark| mark.channels).unwrap_or_default();
            let beyond_marks = number.saturating_sub(MARKS as u64);
            return Ok(Some((
                self.marks.back().map_or(beyond_marks, |mark| mark.number),
                channels,
            )));
        }
        self.checked = Some(head.hash);
        Ok(None)
    }
}
