//! Finds the hubs for a payment channel whose caller names none.
//!
//! Nobody holds a map of the network. The payer asks its neighbours for routes of one hub, then
//! two, then three, until it has one that is free; each passes the question on. An answer is only a hint: the channel is
//! proposed and checked like any other, so a lie costs time and no money.

mod errand;
mod failure;
mod hub;
mod search;
mod stakes;
mod terms;

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{Address, Hash};
use nitro_store::StoreError;

pub(super) use self::errand::Outset;
use self::{errand::Errand, search::Search, terms::Inquiry};
use super::{CallId, Core};
use crate::Millis;

#[derive(Default)]
pub(super) struct Routing {
    /// Each under the first call that asked for it.
    errands: BTreeMap<CallId, Errand>,
    /// By the id of our query.
    searches: BTreeMap<u64, Search>,
    inquiries: BTreeMap<u64, Inquiry>,
    expiries: BTreeSet<(Millis, u64)>,
    /// The time that each neighbour's queries have used up.
    paced_to: BTreeMap<Address, Millis>,
    /// The same, for all that ask for terms.
    terms_paced_to: Millis,
    /// And for those that share the last byte of their address, so that one cannot use it all.
    askers_paced_to: BTreeMap<u8, Millis>,
    /// When each neighbour last said that it leads nowhere.
    leaves: BTreeMap<Address, Millis>,
}

impl Routing {
    pub(super) fn deadline(&self) -> Option<Millis> {
        let errands = self.errands.values().map(|errand| errand.wake_at);
        let inquiries = self.inquiries.values().map(|inquiry| inquiry.ask_at);
        errands.chain(inquiries).chain(self.expiries.first().map(|(at, _)| *at)).min()
    }

    /// The hash of the request that is being routed under this idempotency key.
    pub(super) fn request_under(&self, key: super::promises::Key) -> Option<Hash> {
        let mut keys = self.errands.values().filter_map(|errand| errand.key);
        keys.find(|(held, _)| *held == key).map(|(_, request)| request)
    }
}

impl Core {
    pub(super) fn advance_routing(&mut self) -> Result<(), StoreError> {
        while let Some(&(expires, id)) = self.routing.expiries.first()
            && expires <= self.ctx.now
        {
            self.end_search(id);
        }
        self.advance_inquiries();
        for (call, mut errand) in std::mem::take(&mut self.routing.errands) {
            match self.advance_errand(call, &mut errand)? {
                Some(answer) => self.end_errand(errand, answer),
                None => drop(self.routing.errands.insert(call, errand)),
            }
        }
        Ok(())
    }
}
