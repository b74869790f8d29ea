//! Random calls, valid and not, to the model and to the contracts.

use std::collections::{BTreeMap, BTreeSet};

use nitro_protocols::{
    Address, Allocation, ChannelId, Outcome, Signer, Voucher,
    adjudicator::{Call, Recorded, Support},
};
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::{
    channel::{Channel, concluded},
    twin::{CHALLENGE_DURATION, NATIVE, Twin, addresses, balances, payment},
};

const WALKS: u64 = 30;
const STEPS: usize = 80;
/// Where in a walk's channels the one with a claim window is.
const WINDOWED: usize = 1;

/// A ledger, and two payment channels that it may fund: one under each payment app.
struct Walk<'a> {
    twin: &'a mut Twin,
    rng: ChaCha8Rng,
    asset: Address,
    channels: [Channel; 3],
    /// What each channel's status last committed to.
    recorded: BTreeMap<ChannelId, Recorded>,
}

impl Walk<'_> {
    fn rarely(&mut self) -> bool {
        self.rng.random_ratio(1, 8)
    }

    fn outcome(&mut self, which: usize) -> Outcome {
        let mut outcome = if which == 0 {
            let [payer, hub, _] = addresses();
            let targets = &self.channels[1..=self.rng.random_range(0..3)];
            let guarantees =
                targets.iter().map(|t| Allocation::guarantee(t.id(), 100.into(), payer, hub));
            let shares = [payer, hub].map(|to| (to, self.rng.random_range(0..40).into()));
            Outcome::ledger(self.asset, guarantees, shares)
        } else {
            payment(self.asset, self.rng.random_range(0..=100))
        };
        let asset = &mut outcome.0[0];
        match self.rng.random_range(0..24) {
            0..3 => asset.allocations.reverse(),
            3 => asset.allocations[0].kind = Allocation::SIMPLE,
            4 => asset.allocations[1].destination = self.twin.refuser.to_word(),
            5 => asset.allocations[1].amount = 101.into(),
            6 => asset.allocations.truncate(1),
            7 => asset.asset = Address([7; 20]),
            8 => asset.asset_type = 4,
            9 => outcome.0.extend(balances(self.twin.token, 1, 2).0),
            _ => {}
        }
        outcome
    }

    fn support(&mut self, which: usize) -> Support {
        let channel = self.channels[which].clone();
        let mut support = if which == WINDOWED && !self.rarely() {
            let total = self.twin.model.window(channel.id()).total.to_u64().unwrap();
            let is_wrong = self.rarely() || total > 100;
            let outcome = if is_wrong { self.outcome(which) } else { payment(self.asset, total) };
            channel.unsigned(outcome)
        } else if which > 0 && self.rng.random() {
            let voucher = channel.voucher(self.rng.random_range(0..110));
            channel.redemption(&payment(self.asset, 0), voucher, |_| ())
        } else {
            channel.agreed(&self.outcome(which), self.rng.random_range(0..3))
        };
        match self.rng.random_range(0..24) {
            0 => support.candidate.signatures.truncate(1),
            1 => support.candidate.signatures.iter_mut().for_each(|it| it.0[64] = 29),
            2 => support.candidate.state.turn += 1,
            3..6 => support.proof.push(support.candidate.clone()),
            _ => {}
        }
        support
    }

    fn claim(&mut self) -> Call {
        let channel = self.channels[WINDOWED].clone();
        let funded = if self.rarely() { self.outcome(WINDOWED) } else { payment(self.asset, 0) };
        let turn = *[0, 1, 1, 1, 1, 1, 1, 2].choose(&mut self.rng).unwrap();
        let mut opening = channel.opening(&funded, turn);
        let (payer, stranger) = (&channel.keys[0], &Signer::from_bytes(&[9; 32]).unwrap());
        let [beginner, issuer] = [(); 2].map(|()| if self.rarely() { stranger } else { payer });
        let begin = self.rng.random_ratio(2, 3).then(|| channel.begin_by(beginner));
        let voucher = Voucher::sign(channel.id(), self.rng.random_range(0..110).into(), issuer);
        match self.rng.random_range(0..24) {
            0 => opening.signatures.truncate(2),
            1 => opening.signatures.reverse(),
            2 => opening.signatures[1].0[64] = 29,
            _ => {}
        }
        channel.claim_with(opening, begin, self.rng.random_ratio(3, 4).then_some(voucher))
    }

    fn known(&mut self, which: usize) -> Recorded {
        let known = self.recorded.get(&self.channels[which].id()).cloned();
        known.filter(|_| !self.rarely()).unwrap_or_else(|| concluded(&self.outcome(which)))
    }

    fn call(&mut self) -> Call {
        let which = *[0, 0, 1, 2].choose(&mut self.rng).unwrap();
        let channel = self.channels[which].clone();
        match self.rng.random_range(0..18) {
            14.. => self.claim(),
            0..2 => {
                let held = self.twin.model.holdings(self.asset, channel.id());
                let expected_held = if self.rarely() { 1.into() } else { held };
                let amount = self.rng.random_range(0..200).into();
                Call::Deposit { asset: self.asset, channel: channel.id(), expected_held, amount }
            }
            2..5 if self.rarely() => {
                channel.challenge_by(&self.support(which), &Signer::from_bytes(&[9; 32]).unwrap())
            }
            2..5 => channel.challenge(&self.support(which)),
            5 => channel.checkpoint(&self.support(which)),
            kind @ 6..8 => {
                let mut candidate = channel.final_state(&self.outcome(which), 2);
                candidate.state.is_final = !self.rarely();
                candidate.signatures.truncate(if self.rarely() { 1 } else { 3 });
                match kind {
                    6 => Call::Conclude { fixed: channel.fixed, candidate },
                    _ => Call::ConcludeAndTransferAll { fixed: channel.fixed, candidate },
                }
            }
            8 => channel.transfer_all(&self.known(which)),
            9..11 => {
                let mut indices: Vec<_> = (0..4).filter(|_| self.rng.random_ratio(1, 3)).collect();
                if self.rarely() {
                    indices.reverse();
                }
                channel.transfer(&self.known(which), &indices)
            }
            _ => {
                let index = self.rng.random_range(0..2);
                let (source, target) = (self.known(0), self.known(index + 1));
                self.channels[0].reclaim(&source, index as u64, &target)
            }
        }
    }

    /// Names the call if it succeeded, and otherwise why not.
    async fn step(&mut self) -> String {
        let call = self.call();
        if let Err(reason) = self.twin.send(&call).await {
            return reason;
        }
        let done = self.twin.model.transactions().next_back().unwrap();
        let channel = self.channels.iter().find(|channel| channel.id() == done.channel).unwrap();
        let recorded = match &call {
            Call::Challenge { support, .. } => Some(channel.recorded(support)),
            Call::Conclude { candidate, .. } => Some(concluded(&candidate.state.outcome)),
            _ => done.remainder.clone(),
        };
        self.recorded.extend(recorded.map(|recorded| (done.channel, recorded)));
        self.compare().await;
        match call {
            Call::Claim { begin: None, .. } => "a higher claim".into(),
            Call::Challenge { fixed, .. } if fixed == self.channels[WINDOWED].fixed => {
                "a settlement".into()
            }
            call => call.name().into(),
        }
    }

    async fn compare(&self) {
        self.twin.paid_out(self.asset).await;
        for id in self.channels.iter().map(Channel::id) {
            self.twin.holdings(self.asset, id).await;
            assert_eq!(self.twin.model.status(id), self.twin.status(id).await);
            assert_eq!(self.twin.model.window(id), self.twin.window(id).await);
        }
    }

    /// Takes a few steps, and reorganises them away.
    async fn detour(&mut self) {
        let snapshot = self.twin.anvil.snapshot().await.unwrap();
        let (height, recorded) = (self.twin.model.height(), self.recorded.clone());
        for _ in 0..3 {
            self.step().await;
        }
        // A transaction can linger in anvil's pool after its receipt, and be mined again.
        self.twin.anvil.request::<()>("anvil_dropAllTransactions", json!([])).await.unwrap();
        self.twin.anvil.revert(snapshot).await.unwrap();
        self.twin.model.reorg(self.twin.model.height() - height);
        self.recorded = recorded;
        self.twin.wait(1).await;
        self.compare().await;
    }
}

#[tokio::test]
async fn the_model_does_what_the_contracts_do() {
    let mut twin = Twin::start().await;
    let mut seen = BTreeSet::new();
    for seed in 0..WALKS {
        let mut walk = Walk {
            rng: ChaCha8Rng::seed_from_u64(seed),
            asset: if seed % 2 == 0 { NATIVE } else { twin.token },
            channels: [twin.ledger(), twin.payment_channel(), twin.first_app_channel()],
            recorded: BTreeMap::new(),
            twin: &mut twin,
        };
        for _ in 0..STEPS {
            match walk.rng.random_range(0..30) {
                0 => walk.detour().await,
                1..4 => walk.twin.wait(CHALLENGE_DURATION / 2).await,
                _ => drop(seen.insert(walk.step().await)),
            }
        }
    }

    // Or the walks have stopped reaching part of the contracts.
    for expected in [
        "deposit",
        "challenge",
        "checkpoint",
        "conclude",
        "concludeAndTransferAllAssets",
        "transfer",
        "transferAllAssets",
        "reclaim",
        "claim",
        "a higher claim",
        "a settlement",
        "begin not by a participant",
        "not signed by all",
        "nothing to claim",
        "opening is not turn 0 or 1",
        "outcome is not the total moved",
        "voucher exceeds the funds",
        "voucher needs turn 1",
        "voucher not signed by payer",
        "window has not begun",
        "window is still open",
        "!unanimous",
        "|proof|!=0",
        "Challenger is not a participant",
        "Channel finalized.",
        "Channel not finalized.",
        "Indices must be sorted",
        "Invalid signature",
        "State must be final",
        "cannot transfer a guarantee",
        "held != expectedHeld",
        "incorrect fingerprint",
        "not a guarantee allocation",
        "turnNumRecord not increased.",
    ] {
        assert!(seen.contains(expected), "no walk met {expected:?}; they met {seen:?}");
    }
}
