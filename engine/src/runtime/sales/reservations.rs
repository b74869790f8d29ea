//! The authorizations whose requests are under way, and the allowance of checks on chain.
//!
//! Anyone can sign an authorization for free, and each check costs requests to the provider, which
//! the node needs for its defence. So checks are rationed, and those that end in payment earn more.

use crate::prelude::*;

const MAX_RESERVED: usize = 1024;
const MAX_PER_PAYER: usize = 64;
const MOST_CHECKS: u64 = 600;
const ONE_MORE_CHECK_EVERY: Millis = 60_000;
const CHECKS_FOR_A_PAYMENT: u64 = 6;
/// An authorization that fails after it was sent has cost gas, so few of them use up the allowance.
const CHECKS_FOR_A_FAILURE: u64 = 60;
/// Such failures can overdraw the allowance, by as much as a day brings back.
const MOST_OVERDRAWN: u64 = 1440;

struct Reserved {
    hold: Hash,
    payer: (Address, Address),
    value: Amount,
    /// None once it is being collected, since only the chain then ends it.
    until: Option<Millis>,
    /// A block at which it was unused.
    checked_at: Option<u64>,
}

#[derive(Default)]
pub(super) struct Reservations {
    /// By request id.
    reserved: HashMap<String, Reserved>,
    /// When the allowance will be whole again.
    replenished_at: Millis,
}

fn busy(message: &str, limit: impl Serialize) -> Error {
    Error::new(ErrorKind::Busy, message).with("limit", limit)
}

impl Reserved {
    fn of(authorization: &Authorization, hold: Hash, until: Option<Millis>) -> Self {
        let Authorization { asset, from, value, .. } = *authorization;
        Self { hold, payer: (asset, from), value, until, checked_at: None }
    }
}

impl Reservations {
    /// Reserves an authorization until it expires, and takes one check unless `hold` has it already.
    pub(super) fn reserve(
        &mut self,
        authorization: &Authorization,
        hold: Hash,
        now: Millis,
    ) -> Result<(), Error> {
        self.reserved.retain(|_, it| it.until.is_none_or(|until| until > now));
        match self.reserved.get(&authorization.request_id()) {
            Some(earlier) if earlier.hold == hold => return Ok(()),
            Some(_) => return Err(Error::authorization_used()),
            None => {}
        }
        if self.reserved.len() >= MAX_RESERVED {
            return Err(busy("too many x402 payments are under way", MAX_RESERVED));
        }
        if self.of_payer(authorization).count() >= MAX_PER_PAYER {
            return Err(busy("this payer has too many x402 payments under way", MAX_PER_PAYER));
        }
        if self.replenished_at > now.saturating_add((MOST_CHECKS - 1) * ONE_MORE_CHECK_EVERY) {
            let message = "too many x402 payments have failed lately: try again later";
            return Err(busy(message, MOST_CHECKS));
        }
        self.take_checks(1, now);
        let until = authorization.valid_before.saturating_mul(1000);
        self.reserved
            .insert(authorization.request_id(), Reserved::of(authorization, hold, Some(until)));
        Ok(())
    }

    pub(super) fn note_check(&mut self, authorization: &Authorization, block: u64) {
        self.reserved
            .entry(authorization.request_id())
            .and_modify(|it| it.checked_at = Some(block));
    }

    pub(super) fn checked_at(&self, authorization: &Authorization, hold: Hash) -> Option<u64> {
        self.reserved.get(&authorization.request_id()).filter(|it| it.hold == hold)?.checked_at
    }

    fn of_payer(&self, authorization: &Authorization) -> impl Iterator<Item = &Reserved> {
        let payer = (authorization.asset, authorization.from);
        self.reserved.values().filter(move |it| it.payer == payer)
    }

    /// What the payer's balance must cover, this authorization included.
    pub(super) fn promised(&self, authorization: &Authorization) -> Amount {
        Amount::saturating_sum(self.of_payer(authorization).map(|it| it.value))
    }

    /// Frees an authorization, unless it is being collected or another hold has it.
    pub(super) fn release(&mut self, request_id: &str, hold: Hash) {
        if self.reserved.get(request_id).is_some_and(|it| it.hold == hold && it.until.is_some()) {
            self.reserved.remove(request_id);
        }
    }

    pub(super) fn begin_collection(&mut self, collection: &Collection) {
        let Collection { authorization, hold, .. } = collection;
        self.reserved.insert(authorization.request_id(), Reserved::of(authorization, *hold, None));
    }

    /// Frees the payer's balance, once the chain has taken the money or refused to.
    pub(super) fn end_collection(
        &mut self,
        authorization: &Authorization,
        is_paid: bool,
        now: Millis,
    ) {
        match self.reserved.remove(&authorization.request_id()) {
            Some(_) if is_paid => {
                let earned = CHECKS_FOR_A_PAYMENT * ONE_MORE_CHECK_EVERY;
                self.replenished_at = self.replenished_at.saturating_sub(earned);
            }
            Some(_) => self.take_checks(CHECKS_FOR_A_FAILURE, now),
            None => {}
        }
    }

    fn take_checks(&mut self, count: u64, now: Millis) {
        let latest = now.saturating_add((MOST_CHECKS + MOST_OVERDRAWN) * ONE_MORE_CHECK_EVERY);
        let later = self.replenished_at.max(now).saturating_add(count * ONE_MORE_CHECK_EVERY);
        self.replenished_at = later.min(latest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOLD: Hash = Hash([1; 32]);

    fn authorization(payer: u8, nonce: u64) -> Authorization {
        let (from, nonce) = (Address([payer; 20]), Amount::from(nonce).to_word());
        Authorization::new(Address::ZERO, from, 5.into(), 0, 1000, nonce, Signature::ZERO)
    }

    fn kind(result: Result<(), Error>) -> Option<ErrorKind> {
        result.err().map(|error| error.kind)
    }

    #[test]
    fn one_hold_at_a_time_has_an_authorization() {
        let (mut all, it, other) = (Reservations::default(), authorization(1, 1), Hash([2; 32]));
        all.reserve(&it, HOLD, 0).unwrap();
        all.reserve(&it, HOLD, 0).unwrap();
        all.release(&it.request_id(), other);
        assert_eq!(kind(all.reserve(&it, other, 0)), Some(ErrorKind::AlreadyCharged));
        all.release(&it.request_id(), HOLD);
        all.reserve(&it, other, 0).unwrap();
        all.reserve(&authorization(1, 2), HOLD, 0).unwrap();
        all.reserve(&authorization(2, 2), HOLD, 0).unwrap();
        assert_eq!(all.promised(&it), 10.into());
    }

    #[test]
    fn checks_that_bring_nothing_run_out_and_payments_never_do() {
        let mut all = Reservations::default();
        let mut attempt = |nonce, is_paid, now| {
            let it = authorization(1, nonce);
            all.reserve(&it, HOLD, now)?;
            match is_paid {
                true => all.end_collection(&it, true, now),
                false => all.release(&it.request_id(), HOLD),
            }
            Ok(())
        };
        (0..5000).for_each(|nonce| attempt(nonce, true, 0).unwrap());
        (0..MOST_CHECKS).for_each(|nonce| attempt(nonce, false, 0).unwrap());
        assert_eq!(kind(attempt(0, false, 0)), Some(ErrorKind::Busy));
        assert_eq!(kind(attempt(0, false, ONE_MORE_CHECK_EVERY)), None);
    }
}
