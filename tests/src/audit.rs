//! The end of a run: heal every fault, close everything, and count the money.

use nitro_engine::api::{
    ChannelStatus, CloseChannel, GetChannel, LedgerChannel, ObjectiveStatus, PaymentChannel,
    Request, Subscribe,
};
use nitro_protocols::{Address, Amount, ChannelId, Message, TopUpStep, adjudicator::Call};

use crate::{NodeId, SECOND, TOKEN, WALLET, Weather, World, judge::rule, trace, world::log};

/// A channel that a liar has opened meanwhile takes another round of closing.
const MAX_ROUNDS: usize = 8;

fn small(amount: Amount) -> i128 {
    amount.to_string().parse().unwrap()
}

impl World {
    /// The nodes that follow the rules and are not gone.
    pub fn honest(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len()).filter(|node| self.is_honest(*node))
    }

    /// What a node's wallet holds beyond what it started with.
    pub fn gain(&self, node: NodeId, asset: Address) -> i128 {
        small(self.chain.balance(asset, self.address(node))) - i128::from(WALLET)
    }

    /// Ends every fault, apart from the nodes that lie or are gone.
    pub fn heal(&mut self) {
        log!(self, "everything heals");
        self.weather = Weather::default();
        self.mend();
        self.revive_guardians();
        (0..self.nodes.len()).for_each(|node| self.revive(node));
        self.release_held();
    }

    /// Runs until no honest node is in the middle of anything.
    #[track_caller]
    pub fn rest(&mut self) {
        self.wait_out_untraced_deposits();
        self.run_until("every objective to end", Self::is_resting);
    }

    pub(crate) fn is_resting(&self) -> bool {
        self.is_silent() && !self.has_pool() && self.honest().all(|node| self.is_at_rest(node))
    }

    /// Heals, closes every channel and ledger of the honest nodes, and checks that each has got
    /// what it is owed and that nothing is stuck.
    #[track_caller]
    pub fn finish(&mut self) {
        self.heal();
        self.rest_with_operators();
        self.check_agreement();
        for node in self.honest().collect::<Vec<_>>() {
            [Address::ZERO, TOKEN].into_iter().for_each(|asset| self.check_open_books(node, asset));
        }
        let challenges = self.challenges().count();
        for _ in 0..MAX_ROUNDS {
            if !self.close_what_is_open() {
                break;
            }
            self.rest_with_operators();
        }
        let is_peaceful = !self.is_all_honest() || self.challenges().count() == challenges;
        assert!(is_peaceful, "honest nodes on a sound network needed a challenge to close");
        self.run_for(3 * SECOND);
        self.check_agreement();
        for node in self.honest().collect::<Vec<_>>() {
            self.check_ended(node);
            self.check_backlog(node);
            for asset in [Address::ZERO, TOKEN] {
                self.check_funds(node, asset);
                self.check_closed_books(node, asset);
            }
        }
    }

    /// Brings back a wallet that was away, closes its ledgers by force, and checks that it has lost no
    /// more than the vouchers and fees that it signed.
    #[track_caller]
    pub fn audit_absence(&mut self, wallet: NodeId) {
        self.nodes[wallet].is_gone = false;
        self.heal();
        self.run_for(3 * SECOND);
        for _ in 0..MAX_ROUNDS {
            let live = self.nodes[wallet].ledgers.values().filter(|it| !it.status.is_final());
            let Some(ledger) = live.map(|it| it.channel_id).next() else { break };
            _ = self.force(wallet, ledger);
            self.rest_with_operators();
        }
        self.rest_with_operators();
        self.check_ended(wallet);
        for asset in [Address::ZERO, TOKEN] {
            self.check_closed_books(wallet, asset);
            let channels = self.nodes[wallet].payments.values().filter(|it| it.asset == asset);
            let authorised = &self.judge.nodes[wallet].authorised;
            let vouchers =
                channels.filter_map(|it| authorised.get(&it.channel_id)).map(|it| small(*it));
            let signed_away = vouchers.sum::<i128>() - self.fees(wallet, asset).0;
            let lost = -self.gain(wallet, asset);
            assert!(
                lost <= signed_away,
                "rule 25: the absent n{wallet} loses {lost} of {asset}, and has signed away {signed_away}"
            );
        }
    }

    /// What each honest node has not finished, in its own words.
    pub fn unfinished(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for id in self.honest() {
            let node = &self.nodes[id];
            for (channel, last) in &self.judge.nodes[id].channels {
                if !is_steady(last.status) {
                    lines.push(format!("n{id} {} is {}", trace::short(*channel), last.status));
                }
            }
            for view in node.objectives.values().filter(|o| o.status == ObjectiveStatus::Running) {
                let (channel, what) = (trace::short(view.channel_id), view.waiting_for.as_deref());
                lines.push(format!(
                    "n{id} {channel} {} waits for {}",
                    view.kind,
                    what.unwrap_or("?")
                ));
            }
            lines.extend(
                self.unanswered(id).map(|r| format!("n{id} has yet to {}", trace::request(r))),
            );
            lines.extend(self.locked_in_vain(id).map(|ledger| {
                format!("n{id} {} locks funds for no open channel", trace::short(ledger))
            }));
            lines.extend(self.wants(id).map(|call| format!("n{id} wants {}", trace::call(call))));
            lines.extend(node.has_mail().then(|| format!("n{id} has unacknowledged messages")));
        }
        lines
    }

    pub(crate) fn is_honest(&self, node: NodeId) -> bool {
        let lies = self.judge.nodes[node].lies && self.dialect.is_native();
        !lies && !self.nodes[node].is_gone
    }

    pub(crate) fn is_all_honest(&self) -> bool {
        self.honest().count() == self.nodes.len()
    }

    fn is_at_rest(&self, id: NodeId) -> bool {
        let node = &self.nodes[id];
        node.objectives.values().all(|objective| objective.status != ObjectiveStatus::Running)
            && self.judge.nodes[id].channels.values().all(|last| is_steady(last.status))
            && self.locked_in_vain(id).next().is_none()
            && self.unanswered(id).next().is_none()
            && self.wants(id).next().is_none()
            && !(self.is_all_honest() && node.has_mail())
            // Until it has read the chain, a node that has just started parks what its peers send.
            && (self.is_all_honest() && self.judge.nodes[id].stale.is_empty() || self.judge.nodes[id].has_read_chain())
    }

    /// The open ledgers that lock more, or less, than their open channels hold.
    pub(crate) fn locked_in_vain(&self, id: NodeId) -> impl Iterator<Item = ChannelId> {
        let node = &self.nodes[id];
        let open = node.ledgers.values().filter(|ledger| ledger.status == ChannelStatus::Open);
        let is_wrong = |ledger: &&LedgerChannel| {
            let funded = node.payments.values().filter(|view| {
                view.status == ChannelStatus::Open && view.ledger_ids.contains(&ledger.channel_id)
            });
            ledger.locked
                != Amount::saturating_sum(funded.flat_map(|view| [view.paid, view.remaining]))
        };
        open.filter(is_wrong).map(|ledger| ledger.channel_id)
    }

    /// Asks to close the payment channels that are open, or if there are none, the ledgers.
    fn close_what_is_open(&mut self) -> bool {
        let open = |is_ledger: bool| -> Vec<(NodeId, ChannelId)> {
            let channels =
                |node: NodeId| self.judge.nodes[node].channels.iter().map(move |c| (node, c));
            (self.honest().flat_map(channels))
                .filter(|(_, (_, last))| last.status == ChannelStatus::Open)
                .map(|(node, (id, _))| (node, *id))
                .filter(|(node, id)| self.nodes[*node].ledgers.contains_key(id) == is_ledger)
                .collect()
        };
        let mut closes =
            Some(open(false)).filter(|open| !open.is_empty()).unwrap_or_else(|| open(true));
        rand::seq::SliceRandom::shuffle(&mut closes[..], &mut self.rng);
        // Every participant asks, each a moment after the last, and a refusal is for the next round.
        for &(node, channel) in &closes {
            self.poll(node);
            self.submit(node, self.closing(node, CloseChannel::new(channel)));
            self.run_for(1);
        }
        !closes.is_empty()
    }

    /// At rest, the honest participants of a channel have the same picture of it.
    fn check_agreement(&self) {
        for channel in self.judge.book.channels.values() {
            let nodes = channel.fixed.participants.iter().map(|party| self.judge.node_of(*party));
            let nodes: Option<Vec<_>> =
                nodes.map(|node| node.filter(|n| self.is_honest(*n))).collect();
            match nodes {
                Some(nodes) if channel.is_ledger => self.check_ledger_agreement(channel.id, &nodes),
                Some(nodes) => self.check_payment_agreement(channel.id, &nodes),
                None => {}
            }
        }
    }

    fn check_ledger_agreement(&self, id: ChannelId, nodes: &[NodeId]) {
        let open = |node: NodeId| {
            self.nodes[node].ledgers.get(&id).filter(|l| l.status == ChannelStatus::Open)
        };
        let leader = open(nodes[0]).map(|l| (l.my_balance, l.their_balance, l.locked));
        let follower = open(nodes[1]).map(|l| (l.their_balance, l.my_balance, l.locked));
        rule!(leader == follower, nodes[0], id, "holds {leader:?}, and its peer {follower:?}");
    }

    fn check_payment_agreement(&self, id: ChannelId, nodes: &[NodeId]) {
        let views =
            || nodes.iter().filter_map(|node| Some((*node, self.nodes[*node].payments.get(&id)?)));
        let is_uneven = self.judge.may_be_uneven(id);
        let mut ended = views().filter(|(_, view)| view.status.is_final() && !is_uneven);
        // A payee that has never sold counts no prepayment, a restored node may have lost one,
        // and in a dispute the close may not reach everyone. An eviction voids late vouchers.
        let is_exempt = nodes.iter().map(|node| &self.judge.nodes[*node]).any(|dossier| {
            dossier.stale.contains(&id)
                || self.channel(id).is_evicted
                || dossier.channels.get(&id).is_some_and(|it| it.was_disputed)
        });
        let counts_all = |view: &PaymentChannel, node: NodeId| {
            !is_exempt && (view.payee != self.address(node) || self.judge.has_sold_on(id))
        };
        if let Some((first, theirs)) = ended.next() {
            for (node, view) in ended {
                let (ours, theirs) = match counts_all(view, node) {
                    true => ((view.paid, view.returned), (theirs.paid, theirs.returned)),
                    false => ((payout(view), Amount::ZERO), (payout(theirs), Amount::ZERO)),
                };
                rule!(ours == theirs, node, id, "rule 7: ends at {ours:?}, n{first} at {theirs:?}");
            }
        }
        let open = views().filter(|(_, view)| view.status == ChannelStatus::Open).count();
        rule!(open == 0 || open == nodes.len(), nodes[0], id, "rule 12: open for only some");
        if open > 0 && self.is_all_honest() && !self.judge.nodes[nodes[0]].stale.contains(&id) {
            let payee = nodes[nodes.len() - 1];
            let sent = self.mail().iter().filter_map(|mail| match mail.message {
                Message::Voucher(voucher) if voucher.channel == id => Some(voucher.total),
                _ => None,
            });
            let (sent, counted) =
                (sent.max().unwrap_or_default(), self.nodes[payee].payments[&id].paid);
            rule!(counted >= sent, payee, id, "has counted {counted} of the {sent} sent to it");
        }
    }

    /// Every channel has ended, and a query shows what the last notification did.
    fn check_ended(&mut self, node: NodeId) {
        for (id, last) in self.nodes[node].payments.clone() {
            rule!(last.status.is_final(), node, id, "rule 12: is left {}", last.status);
            let view: Box<PaymentChannel> =
                self.call(node, Request::GetPaymentChannel(GetChannel::new(id))).unwrap();
            rule!(*view == last, node, id, "shows {view:?} after reporting {last:?}");
        }
        for (id, last) in self.nodes[node].ledgers.clone() {
            rule!(last.status.is_final(), node, id, "rule 12: is left {}", last.status);
            let view: Box<LedgerChannel> =
                self.call(node, Request::GetLedger(GetChannel::new(id))).unwrap();
            rule!(*view == last, node, id, "shows {view:?} after reporting {last:?}");
        }
        let wants: Vec<&Call> = self.wants(node).collect();
        assert!(wants.is_empty(), "n{node} has closed everything and still wants {wants:?}");
    }

    /// A subscriber that resumes late reads what a live one did.
    fn check_backlog(&self, id: NodeId) {
        let (node, live) = (&self.nodes[id], &self.nodes[id].events);
        let retained = &live[live.len().saturating_sub(node.config.retained_events as usize)..];
        let Some(from) = retained.get(retained.len() / 2) else { return };
        let backlog = node.core().backlog(&Subscribe::new().after(from.seq)).unwrap().unwrap();
        let mut missed = retained.iter().skip(retained.len() / 2 + 1);
        for event in &backlog.events {
            let expected = missed.next().map(|live| (live.seq, &live.data));
            assert_eq!(Some((event.seq, &event.data)), expected, "n{id} replays another event");
        }
        assert!(!backlog.is_current || missed.next().is_none(), "n{id} replays too little");
    }

    fn check_funds(&self, node: NodeId, asset: Address) {
        let (me, dossier) = (self.address(node), &self.judge.nodes[node]);
        let (mut expected, mut dust, mut gifts) =
            (0, 0, self.gifts.get(&asset).copied().map_or(0, small));
        // Only the others remember a channel that began and ended in what a node has lost.
        let mut views = self.nodes[node].payments.clone();
        for &id in &dossier.stale {
            if let Some(view) = self.nodes.iter().find_map(|other| other.payments.get(&id)) {
                views.entry(id).or_insert_with(|| view.clone());
            }
        }
        for (&id, view) in views.iter().filter(|(_, view)| view.asset == asset) {
            let paid = payout(view);
            let waived = if dossier.may_have_waived_dust(id) {
                dossier.most_dust(asset)
            } else {
                Amount::ZERO
            };
            if view.payee == me {
                let owed = self.judge.least_owed(node, id).saturating_sub(waived);
                rule!(paid >= owed, node, id, "ends with {paid} of the {owed} that it was paid");
                expected += small(paid);
            } else if view.payer == me {
                let most = dossier.authorised.get(&id).copied().unwrap_or_default();
                rule!(paid <= most, node, id, "pays {paid}, and its callers asked for {most}");
                expected -= small(paid);
            } else if self.judge.may_be_uneven(id) {
                // A window may pay this hub a whole voucher, after it has paid less by a cash-out.
                (dust, gifts) = (dust + small(waived), gifts + small(paid));
            } else if dossier.unwound.contains(&id) && self.liars().next().is_some() {
                // A liar has waived what this hub owed it, and the payer's side has paid all the same.
                gifts += small(paid);
            }
        }
        let (gain, (least, most)) = (self.gain(node, asset), self.fees(node, asset));
        let adds_up = (expected + least - dust..=expected + most + gifts).contains(&gain);
        assert!(
            adds_up,
            "n{node} gains {gain} of {asset}, and its channels come to {expected} with fees of {least} to {most}"
        );
    }

    /// The least and the most that fees can have brought a node. In peace it is what the node
    /// reports. Otherwise a payer may lose a fee that it signed, and a hub may keep one.
    fn fees(&self, node: NodeId, asset: Address) -> (i128, i128) {
        let me = self.address(node);
        let is_peaceful = self.is_all_honest() && self.challenges().next().is_none();
        let mut spans = Vec::new();
        for (&id, view) in self.nodes[node].payments.iter().filter(|(_, view)| view.asset == asset)
        {
            // The fee may have moved in a predecessor of the ledger that the view names.
            let named = view.ledger_ids.first().and_then(|id| self.judge.book.channels.get(id));
            let parties = named.map(|ledger| &ledger.fixed.participants);
            let ledgers = parties.into_iter().flat_map(|it| self.judge.book.ledgers(it[0], it[1]));
            let signed = ledgers.flat_map(|it| it.signed_by(it.fixed.index_of(me).unwrap()));
            let signed =
                signed.filter_map(|state| Some(state.fee(id)?.0)).max().unwrap_or_default();
            let sign = if view.payer == me { -1 } else { 1 };
            spans.push(match is_peaceful {
                true => [sign * small(view.fee); 2],
                false => [0, sign * small(signed)],
            });
        }
        for (id, view) in self.nodes[node].ledgers.iter().filter(|(_, view)| view.asset == asset) {
            let Some(ledger) = self.judge.book.channels.get(id) else { continue };
            let sign = if ledger.fixed.participants[0] == me { -1 } else { 1 };
            let fee = sign * small(view.capacity_fee);
            let has_opened = self.judge.nodes[node].channels[id].was_open;
            // A follower that is honest earns the fee only by depositing.
            let follower = self.judge.node_of(ledger.fixed.participants[1]).unwrap();
            let is_signed = ledger.signed_by(1).any(|state| state.part.turn == 1);
            let may_move = is_signed || !self.is_honest(follower);
            // A follower that cheats with turn 0 while the leader is away forgoes its fee.
            let is_certain = has_opened && (sign > 0 || self.is_honest(follower));
            spans.push([if is_certain { fee } else { 0 }, if may_move { fee } else { 0 }]);
        }
        for (fee, is_cosigned) in self.purchase_fees(node, asset) {
            spans.push([if is_peaceful && is_cosigned { fee } else { 0 }, fee]);
        }
        spans.extend(self.forgotten_fees(node, asset).map(|fee| [0, fee]));
        let sum = |pick: fn(i128, i128) -> i128| spans.iter().map(|[a, b]| pick(*a, *b)).sum();
        (sum(i128::min), sum(i128::max))
    }

    /// Each fee for a top-up that a node has signed to itself or away, and whether its peer has too.
    fn purchase_fees(&self, node: NodeId, asset: Address) -> Vec<(i128, bool)> {
        let (me, mut fees) = (self.address(node), Vec::new());
        for ledger in self.judge.book.channels.values().filter(|it| it.asset() == asset) {
            let Some(index) = ledger.fixed.index_of(me) else { continue };
            for state in ledger.signed_by(index) {
                let Some(TopUpStep::Sell { fee }) = state.step else { continue };
                let bought = ledger.turn(state.part.turn - 1).and_then(|it| it.top_up()).unwrap();
                let sign = if bought.destination == me.to_word() { 1 } else { -1 };
                fees.push((sign * small(fee), state.is_signed_by(1 - index)));
            }
        }
        fees
    }

    /// The fees that a node signed, to itself or away, for channels that it has since forgotten.
    /// Its neighbours' own sums hold it to the exact figure.
    fn forgotten_fees(&self, node: NodeId, asset: Address) -> impl Iterator<Item = i128> {
        let (me, book, dossier) = (self.address(node), &self.judge.book, &self.judge.nodes[node]);
        let lost = dossier.stale.iter().filter(|id| !dossier.channels.contains_key(id));
        let lost = lost.filter_map(|id| book.channels.get(id));
        lost.filter(move |channel| channel.asset() == asset).map(move |channel| {
            let parties = &channel.fixed.participants;
            let index = channel.fixed.index_of(me).unwrap();
            let ledgers = book.ledgers(me, parties[if index == 0 { 1 } else { index - 1 }]);
            let fees =
                ledgers.flat_map(|ledger| &ledger.states).filter_map(|it| it.fee(channel.id));
            let fee = fees.map(|(fee, _)| fee).max().unwrap_or(channel.capacity_fee);
            small(fee) * if index == 0 { -1 } else { 1 }
        })
    }
}

fn payout(view: &PaymentChannel) -> Amount {
    view.paid.saturating_sub(view.returned)
}

pub(crate) fn is_steady(status: ChannelStatus) -> bool {
    status == ChannelStatus::Open || status.is_final()
}
