//! Payments that need the owner's approval. A token's call is refused and leaves a request behind.
//! Once the owner has approved that, the same call succeeds, once.

use nitro_protocols::{Amount, Millis};
use rand::Rng;

use super::{Caller, Spend, Tokens, periods::DAY};
use crate::{
    api::{Approval, ApprovalStatus, DecideApproval, Error, ErrorKind, Timestamp},
    core::reply::busy,
};

/// For each token, so that one cannot flood its owner or the store.
const MAX_APPROVALS: usize = 16;

impl Tokens {
    /// The id of the approval that `spend` must use up, if it needs one. Without one, it asks the
    /// owner and refuses the payment.
    pub(crate) fn find_approval(
        &mut self,
        caller: Caller,
        spend: &Spend,
        rng: &mut impl Rng,
        now: Millis,
    ) -> Result<Option<String>, Error> {
        let Spend { payee, asset, amount, .. } = *spend;
        let threshold = self.get(caller).and_then(|token| token.limit_for(asset)?.ask_above);
        if threshold.is_none_or(|threshold| amount <= threshold.max(spend.approved)) {
            return Ok(None);
        }
        let Some(token) = self.change(caller, now) else { return Ok(None) };
        let url = spend.page();
        let covers = |it: &&Approval| {
            (it.payee, it.asset, &it.url) == (payee, asset, &url) && amount <= it.amount
        };
        let is_approved = |it: &&Approval| it.status == ApprovalStatus::Approved;
        let approval = match token.approvals.iter().filter(covers).max_by_key(is_approved) {
            Some(approval) => approval.clone(),
            None if token.approvals.len() >= MAX_APPROVALS => {
                let why = format!(
                    "the token has asked for {MAX_APPROVALS} approvals that it has not used: each lapses after a day"
                );
                return Err(busy(why, MAX_APPROVALS));
            }
            None => {
                let approval_id = format!("{:016x}", rng.random::<u64>());
                let (status, expires_at) = (ApprovalStatus::Pending, Timestamp(now + DAY));
                let new = Approval { approval_id, status, payee, asset, amount, url, expires_at };
                tracing::warn!(
                    token = token.name,
                    "a payment waits for `nitro approval approve {}`",
                    new.approval_id
                );
                token.approvals.push(new.clone());
                new
            }
        };
        let id = approval.approval_id;
        let error = match approval.status {
            ApprovalStatus::Approved => return Ok(Some(id)),
            ApprovalStatus::Denied => {
                Error::new(ErrorKind::NotAllowed, "the node's owner has denied this payment")
            }
            ApprovalStatus::Pending => Error::new(
                ErrorKind::ApprovalNeeded,
                format!(
                    "this payment needs approval: try again once the node's owner has run `nitro approval approve {id}`"
                ),
            ),
        };
        Err(error.with("approvalId", id))
    }

    /// Removes the approval, and gives its amount.
    pub(crate) fn use_approval(
        &mut self,
        caller: Caller,
        id: Option<String>,
        now: Millis,
    ) -> Amount {
        let used = id.and_then(|id| {
            let approvals = &mut self.change(caller, now)?.approvals;
            let at = approvals.iter().position(|approval| approval.approval_id == id)?;
            Some(approvals.remove(at).amount)
        });
        used.unwrap_or_default()
    }

    /// A decision can be changed until the token has used it.
    pub(crate) fn decide(
        &mut self,
        params: &DecideApproval,
        now: Millis,
    ) -> Result<Approval, Error> {
        let id = params.approval_id.trim().to_ascii_lowercase();
        let is_it = |approval: &Approval| approval.approval_id == id;
        let holder = self.records.values().find(|it| it.token.approvals.iter().any(is_it));
        let token = self.change(holder.map(|record| record.hash), now);
        let approval = token.and_then(|token| token.approvals.iter_mut().find(|it| is_it(it)));
        let approval = approval.ok_or_else(|| {
            let message =
                "there is no approval with that id: it may have been used, or have lapsed";
            Error::new(ErrorKind::UnknownApproval, message)
        })?;
        approval.status =
            if params.approve { ApprovalStatus::Approved } else { ApprovalStatus::Denied };
        Ok(approval.clone())
    }
}
