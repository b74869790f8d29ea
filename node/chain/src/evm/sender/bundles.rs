//! Sends the claims of many channels in one transaction.
//!
//! The wants of a bundle share one action and its digest, so the journal and the queue see a single
//! call. A bundle never gains members, since each change would have to outbid the last. If it fails
//! for any reason its claims go alone, so that no claim is lost for another's sake.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Amount, ChannelId, Hash, adjudicator::Call};

use super::{Sender, Want};
use crate::evm::{abi, eth::Action};

/// With eight participants each, these stay well below the usual limit of 128 KiB.
const MOST_CLAIMS: usize = 32;

/// Whether a want shares its transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Company {
    /// A claim that has not been tried yet.
    Undecided,
    Bundled,
    Alone,
}

impl Company {
    pub(super) fn of(call: &Call) -> Self {
        if matches!(call, Call::Claim { .. }) { Self::Undecided } else { Self::Alone }
    }
}

/// What the transaction of a want, or of its bundle, is sent by.
pub(super) struct Terms {
    pub deadline: Option<u64>,
    pub worth: Option<Amount>,
    pub budget: Option<Amount>,
}

impl Sender<'_> {
    /// Bundles the new claims among `candidates`, and leaves only the first want of each bundle.
    pub(super) fn bundle(&mut self, candidates: &mut Vec<ChannelId>) {
        let mut alike = BTreeMap::<_, Vec<ChannelId>>::new();
        for &channel in &*candidates {
            let Some(want) = self.wants.get_mut(&channel) else { continue };
            // After a restart, it may be in the mempool already.
            let is_new = self.journal.pending_with(want.digest).is_none();
            if want.company == Company::Undecided {
                want.company = Company::Alone;
                let kind = (want.action.to, want.deadline.is_some(), want.budget().is_some());
                alike.entry(kind).or_default().extend(is_new.then_some(channel));
            }
        }
        let bundles = alike.values().flat_map(|channels| channels.chunks(MOST_CLAIMS));
        for members in bundles.filter(|members| members.len() > 1) {
            let data = abi::encode_claims(members.iter().map(|channel| &self.wants[channel].call));
            let action = Action { data, ..self.wants[&members[0]].action.clone() };
            for channel in members {
                let joins = |want: &mut Want| want.go_as(Company::Bundled, action.clone());
                self.wants.entry(*channel).and_modify(joins);
            }
        }
        let mut seen = BTreeSet::new();
        candidates.retain(|channel| seen.insert(self.wants[channel].digest));
    }

    /// Has each claim of the bundle with this digest go alone, from the next round on.
    pub(super) fn unbundle(&mut self, digest: Hash) {
        for want in self.wants.values_mut().filter(|want| want.digest == digest) {
            let action = Action { data: abi::encode(&want.call), ..want.action.clone() };
            want.go_as(Company::Alone, action);
        }
        self.planned = None;
    }

    pub(super) fn terms(&self, want: &Want) -> Terms {
        let members: Vec<_> = match want.company {
            Company::Bundled => self.wants.values().filter(|it| it.digest == want.digest).collect(),
            Company::Undecided | Company::Alone => vec![want],
        };
        let sum = |part: fn(&Want) -> Option<Amount>| {
            members.iter().try_fold(Amount::ZERO, |sum, want| Some(sum.saturating_add(part(want)?)))
        };
        Terms {
            deadline: members.iter().filter_map(|want| want.deadline).min(),
            worth: sum(|want| want.worth),
            budget: sum(Want::budget),
        }
    }
}

impl Want {
    fn go_as(&mut self, company: Company, action: Action) {
        (self.company, self.digest, self.action) = (company, action.digest(), action);
    }
}
