//! Rebuilds a node's store from its guardians, and fences the old node off. It has no socket: the
//! caller supplies a way to ask each guardian.

use std::collections::VecDeque;

use nitro_store::{
    replica::{Cipher, Epoch, Head, Stamp},
    restoring::mark_outdated,
};

use super::wire::{Claim, CopyAnswer, CopyRequest, Refusal};
use crate::prelude::*;

/// The key in [`Table::Recovery`] of [`Marker`].
pub(crate) const MARKER: u64 = 4;

/// Tells the engine, at its first start, that the store came from guardians.
#[derive(Serialize, Deserialize)]
pub(crate) struct Marker {
    pub(crate) restores: u64,
}

/// The guardians to restore from.
pub trait Sources {
    fn addresses(&self) -> Vec<Address>;

    /// Waits for the answer. An error says in words why there is none.
    fn ask(&mut self, guardian: Address, request: CopyRequest) -> Result<CopyAnswer, String>;
}

/// What a restore would give, or has given.
#[derive(Debug, Clone)]
pub struct Found {
    pub head: Head,
    pub source: Address,
    /// No signature that the node has let go is missing, so its channels stay open.
    pub is_exact: bool,
    /// The highest that any claim has had.
    restores: u64,
}

pub struct Restore<'a, S> {
    pub cipher: &'a Cipher,
    pub sources: &'a mut S,
    /// Take a copy that no majority vouches for, as if it were a backup.
    pub is_forced: bool,
}

impl<S: Sources> Restore<'_, S> {
    /// Finds the newest copy, and changes nothing.
    pub fn look(&mut self) -> Result<Found, StoreError> {
        self.survey(None)
    }

    /// Fences the old node off, and then fills an empty store with the newest copy. In that order,
    /// no commit can be acknowledged that the copy lacks.
    pub fn run(&mut self, seen: &Found, store: &mut dyn Store) -> Result<Found, StoreError> {
        let epoch = Epoch { restores: seen.restores.saturating_add(1), run: 0 };
        let found = self.survey(Some(epoch))?;
        let (source, mut skip, mut fetched) = (found.source, 0, VecDeque::new());
        let next = || {
            if fetched.is_empty() {
                let answer = self.sources.ask(source, CopyRequest::Read { skip });
                if let CopyAnswer::Segments(more) = answer.map_err(StoreError::Backup)? {
                    skip += more.len() as u64;
                    fetched.extend(more);
                }
            }
            let short = || StoreError::Backup("its copy is cut short".into());
            fetched.pop_front().map(Vec::from).ok_or_else(short)
        };
        found.head.rebuild(self.cipher, next, store).map_err(|error| match error {
            StoreError::Backup(cause) => unusable(source, &cause),
            error => error,
        })?;
        let mut batch = Batch::default();
        batch.put(Table::Recovery, MARKER, &Marker { restores: epoch.restores });
        if !found.is_exact {
            mark_outdated(&mut batch, found.head.stamp.time);
        }
        store.commit(batch).map(|()| found)
    }

    /// Asks every guardian, since one that lies may be the only link between two majorities.
    fn survey(&mut self, claim: Option<Epoch>) -> Result<Found, StoreError> {
        let (mut heads, mut restores) = (Vec::new(), 0);
        for guardian in self.sources.addresses() {
            let (epoch, head) = self.ask(guardian, claim)?;
            let epochs = epoch.into_iter().chain(head.as_ref().map(|head| head.stamp.epoch));
            restores = epochs.map(|epoch| epoch.restores).fold(restores, u64::max);
            heads.extend(head.map(|head| (guardian, head)));
        }
        let newest = heads.iter().max_by_key(|(_, it)| (it.stamp.epoch, it.stamp.commit));
        let (source, head) = newest.cloned().ok_or_else(|| {
            let cause = "no guardian that was named has a copy of this key's store: check the key, \
                         or restore a backup";
            StoreError::Refused(cause.into())
        })?;
        let Stamp { members, .. } = &head.stamp;
        let is_apart = |others: &[Address]| {
            !others.is_empty() && !others.iter().any(|other| members.contains(other))
        };
        let apart = heads.iter().find(|(_, it)| is_apart(&it.stamp.members));
        if let Some((other, _)) = apart.filter(|_| !members.is_empty() && !self.is_forced) {
            return Err(StoreError::Refused(format!(
                "guardian {source} holds a later copy than {other}, but the two were made with no \
                 guardian in common: name only those that the lost node was using"
            )));
        }
        let holders = heads.iter().filter(|(guardian, _)| members.contains(guardian)).count();
        let is_exact = 2 * holders > members.len();
        if !is_exact && !self.is_forced {
            return Err(StoreError::Refused(no_majority(members, holders)));
        }
        Ok(Found { head, source, is_exact, restores })
    }

    fn ask(
        &mut self,
        guardian: Address,
        claim: Option<Epoch>,
    ) -> Result<(Option<Epoch>, Option<Head>), StoreError> {
        let request = match claim {
            Some(epoch) => {
                CopyRequest::Claim(Claim { epoch, proof: self.cipher.seal_epoch(epoch)?.into() })
            }
            None => CopyRequest::Look,
        };
        let answer = self.sources.ask(guardian, request).map_err(|it| unusable(guardian, &it))?;
        let (proof, head) = match answer {
            CopyAnswer::Held { proof, head } => (proof, head),
            CopyAnswer::Refused(Refusal::NotGuarded) => {
                let cause = "it does not guard this key: check the key, and its operator's --guard";
                return Err(unusable(guardian, cause));
            }
            _ => return Err(unusable(guardian, "its answer makes no sense")),
        };
        let epoch = proof.and_then(|proof| self.cipher.open_epoch(&proof));
        if claim.is_some() && epoch != claim {
            return Err(unusable(guardian, "it did not fence the old node off"));
        }
        Ok((epoch, head.map(|head| self.cipher.open_head(&head)).transpose()?.flatten()))
    }
}

fn unusable(guardian: Address, cause: &str) -> StoreError {
    StoreError::Backup(format!(
        "cannot restore from guardian {guardian}: {cause}. Try again, or name only the others"
    ))
}

fn no_majority(members: &[Address], holders: usize) -> String {
    let force = "With --force you get a store whose channels can only be closed";
    if members.is_empty() {
        return format!("the node had only begun to rely on its guardians. {force}");
    }
    let names: Vec<_> = members.iter().map(Address::to_string).collect();
    format!(
        "only {holders} of the node's {} guardians have shown a copy, and another may hold a newer \
         one: name more of {}. {force}",
        members.len(),
        names.join(", ")
    )
}
