//! Everything that anyone has signed, and who has been shown it.
//!
//! The book builds each ledger state itself, from the changes that an update names, so that it
//! does not share a mistake with the engine.

use std::collections::BTreeMap;

use nitro_protocols::{
    Address, Allocation, Amount, Billing, CashOut, Change, ChannelId, FixedPart, Hash, Message,
    Outcome, Owed, Recovery, Signature, Signed, TopUpStep, VariablePart, Voucher,
    adjudicator::{Recorded, SignedPart, Status},
};

use crate::NodeId;

/// A set of nodes, one bit each.
type Nodes = u64;
/// Signatures, each by its channel, the place of its state and its signer.
pub(super) type Shown = Vec<(ChannelId, usize, usize)>;

#[derive(Debug)]
pub struct State {
    pub part: VariablePart,
    pub hash: Hash,
    /// For a ledger, what led here from the turn before.
    pub changes: Vec<Change>,
    pub step: Option<TopUpStep>,
    /// By participant: a valid signature, and the nodes that have been shown it.
    signatures: Vec<Option<(Signature, Nodes)>>,
}

impl State {
    pub fn is_signed_by(&self, index: usize) -> bool {
        self.signatures[index].is_some()
    }

    /// The signature of participant `index`, if `node` has been shown it.
    pub fn shown(&self, node: NodeId, index: usize) -> Option<Signature> {
        self.signatures[index].filter(|(_, nodes)| nodes & (1 << node) != 0).map(|(s, _)| s)
    }

    /// Whether `node` has been shown everyone's signature.
    pub fn is_whole_at(&self, node: NodeId) -> bool {
        (0..self.signatures.len()).all(|index| self.shown(node, index).is_some())
    }

    pub fn amount(&self, allocation: usize) -> Amount {
        self.part.outcome.allocations().get(allocation).map_or(Amount::ZERO, |a| a.amount)
    }

    pub fn total(&self) -> Amount {
        Amount::saturating_sum(self.part.outcome.allocations().iter().map(|a| a.amount))
    }

    /// What a payment channel's state gives the payee.
    pub fn paid(&self) -> Amount {
        self.amount(1)
    }

    /// A ledger state's guarantees.
    pub fn guarantees(&self) -> &[Allocation] {
        let all = self.part.outcome.allocations();
        &all[..all.iter().take_while(|entry| entry.kind != Allocation::SIMPLE).count()]
    }

    /// A ledger state's last allocation, while a top-up is not merged.
    pub fn top_up(&self) -> Option<&Allocation> {
        self.part.outcome.allocations().get(self.guarantees().len() + 2)
    }

    /// The fee that this turn moves with the guarantee for `target`, and whether it goes back.
    pub fn fee(&self, target: ChannelId) -> Option<(Amount, bool)> {
        self.changes.iter().filter(|change| change.target() == target).find_map(|change| {
            match *change {
                Change::Add { fee, .. } => Some((fee, false)),
                Change::Unwind { fee, .. } => Some((fee, true)),
                Change::Remove { .. } => None,
            }
        })
    }

    /// What a ledger state gives participant `index` outside its guarantees.
    pub fn balance(&self, index: usize) -> Amount {
        self.amount(self.guarantees().len() + index)
    }

    pub fn funds(&self, target: ChannelId) -> bool {
        self.guarantees().iter().any(|guarantee| guarantee.destination == target.to_word())
    }
}

#[derive(Debug)]
pub struct Channel {
    pub id: ChannelId,
    pub fixed: FixedPart,
    pub is_ledger: bool,
    /// What a ledger's leader offers for the follower's deposit.
    pub capacity_fee: Amount,
    /// The ledger that is to conclude into this one.
    pub predecessor: Option<ChannelId>,
    /// The newest turn of that ledger when this one was proposed, or last signed.
    pub follows_turn: u64,
    /// A participant has sent an abort.
    pub is_given_up: bool,
    /// Its payee has cashed out without the payer's last voucher.
    pub is_evicted: bool,
    pub states: Vec<State>,
    /// The payee's statements by amount, and the nodes that have been shown each.
    statements: BTreeMap<Amount, (Owed, Nodes)>,
    /// The payer's vouchers by total, and the nodes that have been shown each.
    vouchers: BTreeMap<Amount, (Voucher, Nodes)>,
}

impl Channel {
    /// The state at `turn` that has the most signatures.
    pub fn turn(&self, turn: u64) -> Option<&State> {
        let at_turn = self.states.iter().filter(|state| state.part.turn == turn);
        at_turn.max_by_key(|state| state.signatures.iter().flatten().count())
    }

    pub fn signed_by(&self, index: usize) -> impl Iterator<Item = &State> {
        self.states.iter().filter(move |state| state.is_signed_by(index))
    }

    /// The states of which `node` has been shown every signature.
    pub fn whole_at(&self, node: NodeId) -> impl Iterator<Item = &State> {
        self.states.iter().filter(move |state| state.is_whole_at(node))
    }

    /// Whether `node` has been shown everyone's signature on a final state that pays `paid`.
    pub fn is_agreed_at(&self, node: NodeId, paid: Amount) -> bool {
        self.whole_at(node).any(|state| state.part.is_final && state.paid() == paid)
    }

    pub fn newest_at(&self, node: NodeId) -> Option<&State> {
        self.whole_at(node).max_by_key(|state| state.part.turn)
    }

    /// The state that `status` commits to, and how.
    pub fn recorded(&self, status: &Status) -> Option<(&State, Recorded)> {
        self.states.iter().rev().find_map(|state| {
            [state.hash, Hash::ZERO]
                .map(|state_hash| Recorded { state_hash, outcome: state.part.outcome.clone() })
                .into_iter()
                .find(|recorded| recorded.fingerprint() == status.fingerprint)
                .map(|recorded| (state, recorded))
        })
    }

    /// The vouchers that `node` has been shown, lowest first.
    pub fn vouchers_at(&self, node: NodeId) -> impl Iterator<Item = Voucher> {
        let shown = self.vouchers.values().filter(move |(_, nodes)| nodes & (1 << node) != 0);
        shown.map(|(voucher, _)| *voucher)
    }

    /// The statements that `node` has been shown, lowest first.
    pub fn statements_at(&self, node: NodeId) -> impl Iterator<Item = Owed> {
        let shown = self.statements.values().filter(move |(_, nodes)| nodes & (1 << node) != 0);
        shown.map(|(owed, _)| *owed)
    }

    /// Whether it is a payment channel under the claim app.
    pub fn has_window(&self) -> bool {
        !self.is_ledger && self.turn(0).is_some_and(|state| !state.part.app_data.is_empty())
    }

    /// What a payment channel holds.
    pub fn size(&self) -> Amount {
        self.turn(0).map_or(Amount::ZERO, State::total)
    }

    pub fn asset(&self) -> Address {
        self.turn(0)
            .and_then(|state| state.part.outcome.0.first())
            .map_or(Address::ZERO, |a| a.asset)
    }

    fn enter(&mut self, part: &VariablePart) -> usize {
        self.states.iter().position(|state| state.part == *part).unwrap_or_else(|| {
            let signatures = vec![None; self.fixed.participants.len()];
            let hash = part.hash(self.id);
            self.states.push(State {
                part: part.clone(),
                hash,
                changes: Vec::new(),
                step: None,
                signatures,
            });
            self.states.len() - 1
        })
    }

    /// Notes that `node` holds `signature`. Gives its signer's index, and whether it is new.
    fn show(&mut self, node: NodeId, state: usize, signature: Signature) -> Option<(usize, bool)> {
        let state = &mut self.states[state];
        let known = state.signatures.iter().position(|s| s.is_some_and(|(s, _)| s == signature));
        let index = known.or_else(|| self.fixed.index_of(signature.recover(state.hash)?))?;
        let is_new = state.signatures[index].is_none();
        state.signatures[index].get_or_insert((signature, 0)).1 |= 1 << node;
        Some((index, is_new))
    }
}

/// What a message or a call added to the book.
#[derive(Debug, Default)]
pub(super) struct Entry {
    /// Each signature not seen before, as its state's position and its signer's index.
    pub(super) fresh: Vec<(usize, usize)>,
    /// It holds a signature that is no participant's, or on no state that the book can build.
    pub(super) is_forged: bool,
}

#[derive(Debug)]
pub struct Book {
    consensus_app: Address,
    pub channels: BTreeMap<ChannelId, Channel>,
}

impl Book {
    pub(super) fn new(consensus_app: Address) -> Self {
        Self { consensus_app, channels: BTreeMap::new() }
    }

    /// In order.
    pub(super) fn shown_to(&self, node: NodeId) -> Shown {
        let mut shown = Shown::new();
        for (id, channel) in &self.channels {
            for (at, state) in channel.states.iter().enumerate() {
                let signers =
                    (0..state.signatures.len()).filter(|it| state.shown(node, *it).is_some());
                shown.extend(signers.map(|signer| (*id, at, signer)));
            }
        }
        shown
    }

    /// Has `node` forget all signatures but these. One that nobody else holds was never made.
    pub(super) fn unshow(&mut self, node: NodeId, kept: &Shown) {
        for lost in self.shown_to(node).iter().filter(|it| kept.binary_search(it).is_err()) {
            let (id, at, signer) = *lost;
            let signature = &mut self.channels.get_mut(&id).unwrap().states[at].signatures[signer];
            *signature = signature.map(|(it, nodes)| (it, nodes & !(1 << node)));
            signature.take_if(|(_, nodes)| *nodes == 0);
        }
    }

    /// Notes that `node` has sent or received `message`.
    pub(super) fn read(&mut self, node: NodeId, id: ChannelId, message: &Message) -> Entry {
        match message {
            Message::Propose { fixed, state, .. } | Message::Succeed { fixed, state, .. } => {
                let (capacity_fee, predecessor) = match *message {
                    Message::Propose { ledger: None, fee, .. } => (fee, None),
                    Message::Succeed { ledger, .. } => (Amount::ZERO, Some(ledger)),
                    _ => (Amount::ZERO, None),
                };
                let old = predecessor.and_then(|id| self.channels.get(&id));
                let turns = old.into_iter().flat_map(|it| &it.states).map(|it| it.part.turn);
                let follows_turn = turns.max().unwrap_or_default();
                self.channels.entry(id).or_insert_with(|| Channel {
                    id,
                    fixed: fixed.clone(),
                    is_ledger: fixed.app == self.consensus_app,
                    capacity_fee,
                    predecessor,
                    follows_turn,
                    is_given_up: false,
                    is_evicted: false,
                    states: Vec::new(),
                    statements: BTreeMap::new(),
                    vouchers: BTreeMap::new(),
                });
                self.read_signed(node, id, state)
            }
            Message::Signatures { state, .. } | Message::Priced { state, .. } => {
                self.read_signed(node, id, state)
            }
            Message::Update(update) => {
                let Some(state) = self.apply(id, update.turn, &update.changes, update.top_up)
                else {
                    return Entry { is_forged: true, ..Entry::default() };
                };
                let signatures = vec![update.signature];
                let entry = self.read_part(node, id, &state, signatures);
                if let (Some(ledger), [(at, _)]) = (self.channels.get_mut(&id), &entry.fresh[..]) {
                    ledger.states[*at].changes = update.changes.clone();
                    ledger.states[*at].step = update.top_up;
                }
                entry
            }
            Message::Countersign { turn, signature, .. } => {
                let states = self.channels.get(&id).into_iter().flat_map(|ledger| &ledger.states);
                let proposed: Vec<_> = states
                    .filter(|state| state.part.turn == *turn && state.is_signed_by(0))
                    .map(|state| state.part.clone())
                    .collect();
                let mut tries = proposed.iter().map(|s| self.read_part(node, id, s, [*signature]));
                tries.find(|e| !e.is_forged).unwrap_or(Entry { is_forged: true, fresh: Vec::new() })
            }
            Message::Voucher(voucher)
            | Message::Referenced { voucher, .. }
            | Message::Billing { body: Billing::AskOwed { voucher }, .. } => {
                Entry { is_forged: !self.read_voucher(node, voucher), ..Entry::default() }
            }
            Message::Recovery(Recovery::Show { snapshot, .. }) => {
                let mut entry = Entry::default();
                snapshot.cash_out().into_iter().for_each(|it| self.read_cash_out(node, id, it));
                for signed in snapshot.states.iter().filter(|signed| !signed.signatures.is_empty())
                {
                    let Entry { fresh, is_forged } = self.read_signed(node, id, signed);
                    entry.fresh.extend(fresh);
                    entry.is_forged |= is_forged;
                }
                entry.is_forged |= snapshot.voucher.is_some_and(|v| !self.read_voucher(node, &v));
                entry
            }
            Message::Recovery(Recovery::Renew { turn, signature, .. }) => {
                let ledger = self.channels.get(&id).into_iter();
                let mut renewed = (ledger.flat_map(|ledger| ledger.whole_at(node)))
                    .map(|state| VariablePart { turn: *turn, ..state.part.clone() });
                let leader = self.channels.get(&id).map(|ledger| ledger.fixed.participants[0]);
                let state = renewed.find(|state| signature.recover(state.hash(id)) == leader);
                drop(renewed);
                match state {
                    Some(state) => self.read_part(node, id, &state, [*signature]),
                    None => Entry { is_forged: true, ..Entry::default() },
                }
            }
            // A hub passes these on unchecked, so a flaw in one is not its forgery.
            Message::Close { last: Some(last), .. } => {
                self.read_voucher(node, &last.voucher);
                self.read_statement(node, id, last.owed);
                Entry::default()
            }
            Message::CashOut { funded, cash_out, .. } => {
                self.read_cash_out(node, id, cash_out);
                self.read_signed(node, id, funded)
            }
            &Message::CashOutAccepted { owed, .. } => {
                self.read_statement(node, id, owed);
                Entry::default()
            }
            &Message::Billing { body: Billing::Owed(owed), .. } => {
                self.read_statement(node, id, Some(owed));
                Entry::default()
            }
            Message::Abort { .. } => {
                self.channels.get_mut(&id).into_iter().for_each(|it| it.is_given_up = true);
                Entry::default()
            }
            Message::CloseRequest { .. }
            | Message::Close { .. }
            | Message::MakeRoom { .. }
            | Message::Pause { .. }
            | Message::Paused { .. }
            | Message::Recovery(_)
            | Message::Cleared { .. }
            | Message::Billing { .. }
            | Message::TopUp { .. } => Entry::default(),
        }
    }

    fn read_cash_out(&mut self, node: NodeId, id: ChannelId, cash_out: &CashOut) {
        cash_out.voucher.iter().for_each(|voucher| _ = self.read_voucher(node, voucher));
        self.read_statement(node, id, cash_out.owed);
        self.channels.get_mut(&id).into_iter().for_each(|it| it.is_evicted |= cash_out.is_eviction);
    }

    fn read_statement(&mut self, node: NodeId, id: ChannelId, owed: Option<Owed>) {
        let Some((channel, owed)) = self.channels.get_mut(&id).zip(owed) else { return };
        let is_known = channel.statements.get(&owed.amount).is_some_and(|(it, _)| *it == owed);
        if is_known || owed.signer(id) == channel.fixed.participants.last().copied() {
            channel.statements.entry(owed.amount).or_insert((owed, 0)).1 |= 1 << node;
        }
    }

    fn read_signed(&mut self, node: NodeId, id: ChannelId, signed: &Signed) -> Entry {
        self.read_part(node, id, &signed.state, signed.signatures.iter().map(|(_, s)| *s))
    }

    /// Notes that `node` has put `part` in a call, or has seen it in another's.
    pub(super) fn read_call(&mut self, node: NodeId, id: ChannelId, part: &SignedPart) -> Entry {
        self.read_part(node, id, &part.state, part.signatures.iter().copied())
    }

    fn read_part(
        &mut self,
        node: NodeId,
        id: ChannelId,
        part: &VariablePart,
        signatures: impl IntoIterator<Item = Signature>,
    ) -> Entry {
        let mut entry = Entry::default();
        let Some(channel) = self.channels.get_mut(&id) else {
            return Entry { is_forged: true, ..entry };
        };
        let state = channel.enter(part);
        for signature in signatures {
            match channel.show(node, state, signature) {
                Some((index, true)) => entry.fresh.push((state, index)),
                Some((_, false)) => {}
                None => entry.is_forged = true,
            }
        }
        entry
    }

    /// Notes that `node` holds `voucher`, and says whether the payer signed it.
    pub(super) fn read_voucher(&mut self, node: NodeId, voucher: &Voucher) -> bool {
        let Some(channel) = self.channels.get_mut(&voucher.channel) else { return false };
        let is_known = channel
            .vouchers
            .get(&voucher.total)
            .is_some_and(|(v, _)| v.signature == voucher.signature);
        let is_valid = is_known || voucher.signer() == channel.fixed.participants.first().copied();
        if is_valid {
            channel.vouchers.entry(voucher.total).or_insert((*voucher, 0)).1 |= 1 << node;
        }
        is_valid
    }

    /// The state of `ledger` at `turn` that `changes` lead to, if they can be made at all.
    pub fn apply(
        &self,
        ledger: ChannelId,
        turn: u64,
        changes: &[Change],
        step: Option<TopUpStep>,
    ) -> Option<VariablePart> {
        let ledger = self.channels.get(&ledger)?;
        let before = ledger.turn(turn.checked_sub(1)?)?;
        let parties: [Address; 2] = ledger.fixed.participants.as_slice().try_into().ok()?;
        let mut guarantees = before.guarantees().to_vec();
        let mut balances = parties.map(|party| (party, Amount::ZERO));
        (balances[0].1, balances[1].1) = (before.balance(0), before.balance(1));
        for change in changes {
            let target = self.channels.get(&change.target())?;
            let [leader, follower] = parties.map(|party| target.fixed.index_of(party));
            let (left, right) = if leader? < follower? { (0, 1) } else { (1, 0) };
            let held = guarantees.iter().position(|g| g.destination == target.id.to_word());
            let paid = match (*change, held) {
                (Change::Add { fee, .. }, None) => {
                    let amount = target.turn(0)?.total();
                    balances[left].1 = balances[left].1.checked_sub(amount)?.checked_sub(fee)?;
                    balances[right].1 = balances[right].1.checked_add(fee)?;
                    let (left, right) = (parties[left], parties[right]);
                    guarantees.push(Allocation::guarantee(target.id, amount, left, right));
                    continue;
                }
                (Change::Add { .. }, Some(_)) => return None,
                (Change::Remove { paid, .. }, _) => paid,
                (Change::Unwind { fee, .. }, _) => {
                    balances[right].1 = balances[right].1.checked_sub(fee)?;
                    balances[left].1 = balances[left].1.checked_add(fee)?;
                    Amount::ZERO
                }
            };
            let kept = guarantees.remove(held?).amount.checked_sub(paid)?;
            balances[left].1 = balances[left].1.checked_add(kept)?;
            balances[right].1 = balances[right].1.checked_add(paid)?;
        }
        guarantees.sort_by_key(|guarantee| guarantee.destination);
        let last = match (step, before.top_up()) {
            (None, last) => last.cloned(),
            (Some(TopUpStep::Announce { by_leader, amount }), None) => {
                Some(Allocation::simple(parties[usize::from(!by_leader)], amount))
            }
            (Some(step @ (TopUpStep::Merge | TopUpStep::Sell { .. })), Some(last)) => {
                let fee = if let TopUpStep::Sell { fee } = step { fee } else { Amount::ZERO };
                let at = parties.iter().position(|party| party.to_word() == last.destination)?;
                balances[at].1 = balances[at].1.checked_add(last.amount)?.checked_add(fee)?;
                balances[1 - at].1 = balances[1 - at].1.checked_sub(fee)?;
                None
            }
            (Some(TopUpStep::Drop), Some(_)) => None,
            _ => return None,
        };
        let mut outcome = Outcome::ledger(ledger.asset(), guarantees, balances);
        outcome.0[0].allocations.extend(last);
        Some(VariablePart::new(outcome, turn, false))
    }

    /// Whether `ledger` holds the guarantee for `target`, by what `node` has been shown. A successor
    /// takes its predecessor's guarantees over when it opens.
    pub fn holds(&self, node: NodeId, ledger: &Channel, target: ChannelId) -> bool {
        let has_opened = |it: &Channel| {
            it.whole_at(node).any(|state| state.part.turn > 0 && !state.part.is_final)
        };
        let states = ledger.whole_at(node).filter(|state| !state.part.is_final);
        states.max_by_key(|state| state.part.turn).is_some_and(|state| state.funds(target))
            && has_opened(ledger)
            && !self.successors(ledger.id).any(has_opened)
    }

    /// Every successor that has been proposed for a ledger.
    pub fn successors(&self, ledger: ChannelId) -> impl Iterator<Item = &Channel> {
        self.channels.values().filter(move |channel| channel.predecessor == Some(ledger))
    }

    /// The ledgers between two nodes.
    pub fn ledgers(&self, one: Address, other: Address) -> impl Iterator<Item = &Channel> {
        self.channels.values().filter(move |channel| {
            let parties = &channel.fixed.participants;
            channel.is_ledger && parties.contains(&one) && parties.contains(&other)
        })
    }
}
