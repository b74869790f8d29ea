//! Direct fund: turn 0, the deposits in order, then turn 1.

use super::{Book, Guarantees, Ledger};
use crate::{
    Address, Amount, Context, FixedPart, Life, Message, Plan, Signed, Terms, Waiting,
    adjudicator::Call,
    channel::{Round, Watch},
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
        terms.check(&fixed, terms.network.consensus_app, asset)?;
        if fixed.participants.len() != 2 {
            return Err("a ledger channel has two participants".into());
        }
        let me = fixed.index_of(ctx.me()).ok_or("the recipient is not a participant")?;
        let total = shares[0].checked_add(shares[1]).ok_or("the deposits' sum exceeds 256 bits")?;
        if total.is_zero() {
            return Err("a ledger channel needs an amount above zero from one side".into());
        }
        Ok(Self {
            id: fixed.id(),
            fixed,
            me,
            asset,
            dialect: terms.network.dialect(),
            life: Life::new(ctx.now),
            shares,
            book: Book::opening(0, shares),
            signatures: Round::new(2),
            funded: Round::new(2),
            pending: None,
            reserved: Guarantees::new(),
            finale: Round::new(2),
            deposited: false,
            abort_told: false,
            asked_to_close: false,
            payout_refused: false,
            watch: Watch::default(),
            settled: None,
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
        if fixed.participants.first() != Some(&from) || from == ctx.me() {
            return Err("only its leader proposes a ledger channel".into());
        }
        let outcome = &signed.state.outcome;
        let ([asset], [leader, follower]) = (&outcome.0[..], outcome.allocations()) else {
            return Err("a ledger channel opens with one asset and two allocations".into());
        };
        let shares = [leader.amount, follower.amount];
        let mut ledger = Self::new(ctx, terms, fixed.clone(), asset.asset, shares)?;
        let state = ledger.state(&ledger.book);
        ledger.signatures = ledger.with_peer(&ledger.signatures, signed, &state)?;
        Ok(ledger)
    }

    /// Takes the peer's signature on turn 0 or 1, also after giving up: it is the way out.
    pub(super) fn receive_opening(&mut self, signed: &Signed) -> Result<(), String> {
        let turn = signed.state.turn.min(1);
        let state = self.state(&Book::opening(turn, self.shares));
        if self.book.turn > 0 {
            return signed.state.must_be(&state);
        }
        if turn == 0 {
            self.signatures = self.with_peer(&self.signatures, signed, &state)?;
        } else {
            self.funded = self.with_peer(&self.funded, signed, &state)?;
        }
        Ok(())
    }

    pub(super) fn fund(&mut self, ctx: &mut Context, plan: &mut Plan) {
        if !self.signatures.has(self.me) {
            self.sign_turn_0(ctx);
        }
        if !self.signatures.is_complete() {
            plan.waiting = Some(self.signatures.waiting(&self.fixed, self.me, "turn 0"));
        } else if !self.funded.has(self.me) {
            self.deposit(ctx, plan);
        }
        if self.book.turn == 0 && self.funded.is_complete() {
            self.book.turn = 1;
            self.signatures = self.funded.clone();
        }
        if self.book.turn > 0 {
            *plan = Plan::default();
            return self.life.open(ctx);
        }
        plan.waiting.get_or_insert_with(|| self.funded.waiting(&self.fixed, self.me, "turn 1"));
        if plan.is_due(ctx, ctx.expiry(self.life.created_at, ctx.timeout)) {
            self.life.abort(ctx, &plan.timed_out(ctx));
        }
    }

    fn sign_turn_0(&mut self, ctx: &mut Context) {
        let state = self.state(&self.book);
        if !self.leads() {
            return self.signatures.put(self.me, self.sign_and_send(ctx, state));
        }
        self.signatures.put(self.me, ctx.signer.sign(state.hash(self.id)));
        let (fixed, state) = (self.fixed.clone(), self.signatures.signed(state, 0..1));
        ctx.send(self.counterparty(), Message::Propose { fixed, state, ledger: None });
    }

    /// The adjudicator pays the leader first, so a follower who deposited before the leader's
    /// share was safely held would be funding that share.
    fn deposit(&mut self, ctx: &mut Context, plan: &mut Plan) {
        let held = self.watch.latest.holdings;
        let safely_held = held.min(self.watch.confirmed.holdings);
        let before = Amount::saturating_sum(self.shares[..self.me].iter().copied());
        let missing = before.saturating_add(self.my_share()).saturating_sub(held);
        let total = Amount::saturating_sum(self.shares);

        if ctx.blind {
            plan.waiting = Some(Waiting::Chain);
        } else if safely_held >= total {
            let state = self.state(&Book::opening(1, self.shares));
            self.funded.put(self.me, self.sign_and_send(ctx, state));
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
