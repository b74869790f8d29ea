//! Single messages: watching, holding, dropping and forging them.

use std::collections::{BTreeMap, BTreeSet};

use nitro_engine::wire::{Finding, Frame, Letter, Query};
use nitro_protocols::Message;

use super::World;
use crate::{NodeId, trace};

/// No node's own numbers get this far.
const FIRST_FORGED: u64 = 1 << 60;

/// A message from one node to another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mail {
    pub from: NodeId,
    pub to: NodeId,
    /// Its sender never uses it for another.
    pub number: u64,
    pub message: Message,
}

type Filter = Box<dyn Fn(&Mail) -> bool>;

#[derive(Default)]
pub(super) struct Post {
    queued: Vec<Mail>,
    filters: Vec<Filter>,
    held: Vec<Mail>,
    /// By sender and number, the messages that no filter stops any more.
    passed: BTreeSet<(NodeId, u64)>,
    /// The sender and number of a message to lose the next time that it is sent.
    doomed: Option<(NodeId, u64)>,
    forged: u64,
    queries: Vec<Query>,
    findings: Vec<(NodeId, Finding)>,
    /// By number, the answer to each forgery that has had one.
    verdicts: BTreeMap<u64, Result<(), String>>,
}

impl World {
    /// Every message that a core has committed to its outbox, oldest first.
    pub fn mail(&self) -> &[Mail] {
        &self.post.queued
    }

    /// Every query for a route that a core has sent, oldest first.
    pub fn queries(&self) -> &[Query] {
        &self.post.queries
    }

    /// Every answer to one, with the node that it is for.
    pub fn findings(&self) -> &[(NodeId, Finding)] {
        &self.post.findings
    }

    /// From now on, keeps back the messages that match, unless they go through a mediator.
    pub fn hold(&mut self, filter: impl Fn(&Mail) -> bool + 'static) {
        self.post.filters.push(Box::new(filter));
    }

    pub fn held(&self) -> &[Mail] {
        &self.post.held
    }

    /// Delivers the first held message that matches, and settles.
    #[track_caller]
    pub fn deliver(&mut self, pick: impl Fn(&Mail) -> bool) {
        let index = self.post.held.iter().position(pick).expect("no such message is held");
        let mail = self.post.held.remove(index);
        self.pass(&mail);
        self.settle();
    }

    /// Stops holding, and sends what was held on its way.
    pub fn release_held(&mut self) {
        self.post.filters.clear();
        std::mem::take(&mut self.post.held).iter().for_each(|mail| self.pass(mail));
    }

    /// Stops holding, and loses what was held. Only its senders can bring it back.
    pub fn drop_held(&mut self) -> Vec<Mail> {
        self.post.filters.clear();
        std::mem::take(&mut self.post.held)
    }

    /// Loses a message once, on a connection that stays open.
    pub fn lose(&mut self, from: NodeId, number: u64) {
        self.post.doomed = Some((from, number));
    }

    pub fn is_yet_to_lose(&self) -> bool {
        self.post.doomed.is_some()
    }

    /// Sends a message that the core of `from` never wrote, which makes `from` a liar.
    pub fn forge(&mut self, from: NodeId, to: NodeId, message: Message) -> u64 {
        log!(self, "n{from} forges for n{to} {}", trace::message(&message));
        self.judge.nodes[from].lies = true;
        self.judge.shown(from, &message);
        self.post.forged += 1;
        let number = FIRST_FORGED + self.post.forged;
        self.pass(&Mail { from, to, number, message });
        number
    }

    /// Forges a message and settles. Gives its acknowledgement, or none while it is parked.
    pub fn tell(
        &mut self,
        from: NodeId,
        to: NodeId,
        message: Message,
    ) -> Option<Result<(), String>> {
        let number = self.forge(from, to, message);
        self.settle();
        self.post.verdicts.get(&number).cloned()
    }

    fn pass(&mut self, mail: &Mail) {
        self.post.passed.insert((mail.from, mail.number));
        let letters = vec![Letter::new(mail.number, &mail.message)];
        self.inject(mail.from, mail.to, Frame { letters, ..Frame::default() }.encode());
    }

    /// Shows the judge what a node's last commit added to its outbox.
    pub(super) fn read_outbox(&mut self, from: NodeId) {
        let node = &self.nodes[from];
        let mut messages = Vec::new();
        for (to, letter) in node.disk.outbox(node.unread_letter) {
            let (to, number, message) =
                (self.judge.node_of(to), letter.number, letter.message().unwrap());
            let name = || to.map_or("a stranger".into(), trace::name);
            log!(self, "n{from} queues for {} {}", name(), trace::message(&message));
            self.nodes[from].unread_letter = number + 1;
            self.post.queued.extend(to.map(|to| Mail {
                from,
                to,
                number,
                message: message.clone(),
            }));
            self.judge.stored(from, letter);
            messages.push(message);
        }
        if let Some(tamper) = &self.nodes[from].planted.queued {
            tamper(self, &mut messages);
        }
        self.judge.queued(from, &messages);
    }

    /// Takes out of a frame the messages to hold, and the answers to forgeries.
    pub(super) fn intercept(&mut self, from: NodeId, to: NodeId, frame: &mut Frame) {
        for ack in &frame.acks {
            if let Some(reason) = &ack.refusal {
                log!(self, "n{from} refuses a message of n{to}: {reason}");
            }
        }
        let post = &mut self.post;
        post.queries.extend_from_slice(&frame.queries);
        post.findings.extend(frame.findings.iter().map(|finding| (to, finding.clone())));
        for ack in frame.acks.extract_if(.., |ack| ack.number >= FIRST_FORGED) {
            post.verdicts.insert(ack.number, ack.refusal.map_or(Ok(()), Err));
        }
        frame.letters.retain(|letter| {
            if post.doomed.take_if(|doomed| *doomed == (from, letter.number)).is_some() {
                return false;
            }
            if post.filters.is_empty() || post.passed.contains(&(from, letter.number)) {
                return true;
            }
            let mail = Mail { from, to, number: letter.number, message: letter.message().unwrap() };
            let is_held = post.filters.iter().any(|filter| filter(&mail));
            if is_held && !post.held.contains(&mail) {
                post.held.push(mail);
            }
            !is_held
        });
    }

    /// Shows the judge a frame that has reached `to`.
    pub(super) fn witness(&mut self, from: NodeId, to: NodeId, connection: usize, frame: &Frame) {
        self.judge.received(to, connection, frame);
        for letter in &frame.letters {
            self.witness_letter(from, to, letter);
        }
        for envelope in &frame.mail {
            let parcel = envelope.open(&self.nodes[to].signer, &self.signing_network);
            let letter = parcel.ok().and_then(|parcel| parcel.letter);
            if let Some((sender, letter)) = self.judge.node_of(envelope.label.from).zip(letter) {
                self.judge.check_stored(sender, &letter);
                self.witness_letter(sender, to, &letter);
            }
        }
    }

    fn witness_letter(&mut self, from: NodeId, to: NodeId, letter: &Letter) {
        let Ok(message) = letter.message() else { return };
        if !message.is_payment() {
            self.nodes[from].past.note_released(letter.number);
        }
        log!(self, "n{to} gets from n{from} {}", trace::message(&message));
        self.judge.shown(to, &message);
    }
}
