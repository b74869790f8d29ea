//! Opens a ledger (direct fund): both sign turn 0, deposit in order, and sign turn 1. It owns the
//! signatures on those two turns, and asks for our first deposit.

use super::{Guarantees, Ledger, LedgerState, Related};
use crate::{
    adjudicator::Call,
    amount::Amount,
    common::{Context, Lifecycle, Plan, SignatureSet, Terms, Waiting, Watch},
    ids::Address,
    message::{Message, Signed},
    outcome::Outcome,
    state::FixedPart,
};

impl Ledger {
    /// A ledger that nobody has signed yet. `shares` are the deposits, the leader's first.
    pub fn new(
        ctx: &Context,
        terms: &Terms,
        fixed: FixedPart,
        asset: Address,
        shares: [Amount; 2],
    ) -> Result<Self, String> {
        Self::with_opening(ctx, terms, fixed, asset, LedgerState::opening(0, shares))
    }

    /// The ledger whose turn 0 a peer has shown. Only a successor may have guarantees in it.
    pub(super) fn shown(
        ctx: &Context,
        terms: &Terms,
        fixed: &FixedPart,
        outcome: &Outcome,
    ) -> Result<Self, String> {
        let ([asset], [guarantees @ .., leader, follower]) =
            (&outcome.0[..], outcome.allocations())
        else {
            return Err("a ledger channel opens with one asset and two allocations".into());
        };
        let plain = LedgerState::opening(0, [leader.amount, follower.amount]);
        let opening = match guarantees.is_empty() || fixed.participants.len() != 2 {
            true => plain,
            false => LedgerState::read(fixed, asset.asset, 0, outcome)
                .filter(|state| state.top_up.is_none())
                .ok_or("a ledger channel opens with one asset and two allocations")?,
        };
        Self::with_opening(ctx, terms, fixed.clone(), asset.asset, opening)
    }

    pub(super) fn with_opening(
        ctx: &Context,
        terms: &Terms,
        fixed: FixedPart,
        asset: Address,
        opening: LedgerState,
    ) -> Result<Self, String> {
        let shares = opening.balances;
        terms.check(&fixed, terms.network.consensus_app, asset)?;
        if fixed.participants.len() != 2 {
            return Err("a ledger channel has two participants".into());
        }
        let me = fixed.index_of(ctx.me()).ok_or("the recipient is not a participant")?;
        shares[0].checked_add(shares[1]).ok_or("the deposits' sum exceeds 256 bits")?;
        if opening.total().is_zero() {
            return Err("a ledger channel needs an amount above zero from one side".into());
        }
        Ok(Self {
            id: fixed.id(),
            fixed,
            me,
            asset,
            dialect: terms.network.dialect(),
            life: Lifecycle::new(ctx.now),
            shares,
            carried: opening.guarantees.clone(),
            capacity_fee: Amount::ZERO,
            accepted_fee: Default::default(),
            state: opening,
            signatures: SignatureSet::new(2),
            funded: SignatureSet::new(2),
            pending: None,
            reserved: Guarantees::new(),
            fees: Default::default(),
            top_ups: Default::default(),
            loan: Default::default(),
            standing_order: None,
            predecessor: None,
            successor: None,
            pause: None,
            evictions: Vec::new(),
            removed_on_chain: Vec::new(),
            final_signatures: SignatureSet::new(2),
            deposited: false,
            unopened: Default::default(),
            abort_told: false,
            asked_to_close: false,
            payout_refused: false,
            watch: Watch::default(),
            finalized_state: None,
        })
    }

    /// Checks a leader's proposal whole. Nothing is signed until the ledger is cranked.
    pub fn from_proposal(
        ctx: &Context,
        terms: &Terms,
        from: Address,
        fixed: &FixedPart,
        signed: &Signed,
    ) -> Result<Self, String> {
        let mut ledger = Self::proposed(ctx, terms, from, fixed, signed)?;
        if !ledger.my_share().is_zero() {
            ledger.loan.period = ctx.free_idle_after;
        }
        if ledger.carries() {
            return Err("a ledger channel opens with one asset and two allocations".into());
        }
        Ok(ledger)
    }

    pub(super) fn proposed(
        ctx: &Context,
        terms: &Terms,
        from: Address,
        fixed: &FixedPart,
        signed: &Signed,
    ) -> Result<Self, String> {
        if fixed.participants.first() != Some(&from) || from == ctx.me() {
            return Err("only its leader proposes a ledger channel".into());
        }
        let mut ledger = Self::shown(ctx, terms, fixed, &signed.state.outcome)?;
        let state = ledger.variable_part(&ledger.state);
        ledger.signatures = ledger.with_peer(&ledger.signatures, signed, &state)?;
        Ok(ledger)
    }

    /// Takes the peer's signature on turn 0 or 1, even after giving up, since we need it to get a
    /// deposit back on chain.
    pub(super) fn receive_opening(&mut self, signed: &Signed) -> Result<(), String> {
        if self.is_preparing() && !self.signatures.has(self.me) {
            return Err("this node has not proposed that ledger yet".into());
        }
        let turn = signed.state.turn.min(1);
        let state = self.variable_part(&self.opening(turn));
        if self.state.turn > 0 {
            return signed.state.must_be(&state);
        }
        if turn == 0 {
            self.signatures = self.with_peer(&self.signatures, signed, &state)?;
        } else {
            self.funded = self.with_peer(&self.funded, signed, &state)?;
        }
        Ok(())
    }

    pub(super) fn fund(&mut self, ctx: &mut Context, others: &dyn Related, plan: &mut Plan) {
        if self.awaits_predecessor(plan) {
            return;
        }
        if !self.signatures.has(self.me) && !self.is_preparing() {
            self.sign_turn_0(ctx);
        }
        if !self.can_challenge() {
            let turn_0 = || self.signatures.waiting(&self.fixed, self.me, "turn 0");
            plan.waiting = Some(self.predecessors_wait(others).unwrap_or_else(turn_0));
        } else if self.awaits_payout() {
            plan.waiting =
                Some(self.final_signatures.waiting(&self.fixed, self.me, "the final state"));
        } else if !self.funded.has(self.me) && !self.awaits_capacity_fee() {
            self.deposit(ctx, plan);
        }
        if self.state.turn == 0 && self.funded.is_complete() {
            self.move_to(ctx, self.opening(1), self.funded.clone());
        }
        // A leader that pays a fee has signed turn 1 before the follower's deposit.
        if self.state.turn > 0 && (self.capacity_fee.is_zero() || self.is_safely_held()) {
            *plan = Plan::default();
            self.wake_targets(ctx);
            return self.life.open(ctx);
        }
        plan.waiting.get_or_insert_with(|| self.funded.waiting(&self.fixed, self.me, "turn 1"));
        if !self.must_open() && plan.is_due(ctx, ctx.expiry(self.opening_since(), ctx.timeout)) {
            self.life.abort(ctx, &plan.timed_out(ctx));
        }
    }

    pub(super) fn sign_turn_0(&mut self, ctx: &mut Context) {
        let state = self.variable_part(&self.state);
        if !self.leads() {
            return self.signatures = self.sign_and_send(ctx, &self.signatures, state);
        }
        self.signatures.sign(self.me, &ctx.signer, self.id, &state);
        let (fixed, state) = (self.fixed.clone(), self.signatures.signed(state, 0..1));
        let proposal = match self.predecessor() {
            Some(ledger) => Message::Succeed { fixed, state, ledger },
            None => Message::Propose {
                fixed,
                state,
                ledger: None,
                fee: self.capacity_fee,
                replaces: None,
            },
        };
        ctx.send(self.counterparty(), proposal);
    }

    /// What the adjudicator holds at both the newest and the confirmed block.
    pub(super) fn safely_held(&self) -> Amount {
        self.watch.latest.holdings.min(self.watch.confirmed.holdings)
    }

    pub(super) fn is_safely_held(&self) -> bool {
        self.safely_held() >= self.opening(0).total()
    }

    pub(super) fn sign_turn_1(&mut self, ctx: &mut Context) {
        self.funded = self.sign_and_send(ctx, &self.funded, self.variable_part(&self.opening(1)));
    }

    /// Deposits our share when it is our turn, and signs turn 1 once both shares are confirmed.
    ///
    /// The adjudicator pays the leader first, so a follower who deposited before the leader's share
    /// was confirmed could end up funding that share.
    fn deposit(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let (held, safely_held) = (self.watch.latest.holdings, self.safely_held());
        let before = Amount::saturating_sum(self.shares[..self.me].iter().copied());
        let missing = before.saturating_add(self.my_share()).saturating_sub(held);
        let pays_first = self.leads() && !self.capacity_fee.is_zero();
        // If only the leader deposits, a reorganisation can hurt only the follower. So once the
        // follower has signed turn 1, the leader need not wait for confirmations.
        let is_all_ours = self.leads() && self.shares[1].is_zero() && self.predecessor.is_none();
        let is_accepted = is_all_ours && missing.is_zero() && self.funded.has(self.peer());

        if ctx.blind {
            plan.waiting = Some(Waiting::Chain);
        } else if self.is_safely_held()
            || is_accepted
            || (pays_first && safely_held >= self.my_share())
        {
            self.sign_turn_1(ctx);
        } else if self.predecessor.is_some() {
            self.life.abort(ctx, "the ledger before it was paid out, and not into this one");
        } else if safely_held >= before && !missing.is_zero() {
            self.deposited = true;
            let (asset, channel) = (self.asset, self.id);
            plan.want(Call::Deposit { asset, channel, expected_held: held, amount: missing }, 0);
        } else if held < before || (self.leads() && safely_held == held) {
            plan.waiting = Some(Waiting::Deposit { from: self.counterparty() });
        } else {
            plan.waiting = Some(Waiting::Confirmations);
        }
    }
}
