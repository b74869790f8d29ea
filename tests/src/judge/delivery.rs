//! What may go on the wire, and what must.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use nitro_engine::wire::{Frame, Label, Letter};
use nitro_protocols::Hash;

use super::Judge;
use crate::NodeId;

#[derive(Debug, Default)]
pub(super) struct Post {
    /// By number, every message that has been in its stored outbox.
    stored: BTreeMap<u64, Bytes>,
    /// The connections that it has been told of, oldest first.
    links: Vec<Link>,
    /// What its clients have collected since it started. It may not be deleted from disk yet.
    pub(super) collected: Vec<Label>,
}

#[derive(Debug)]
struct Link {
    connection: usize,
    peer: NodeId,
    is_greeted: bool,
    /// The slot and number of each envelope passed on along it.
    mailed: BTreeSet<(Hash, u64)>,
}

impl Post {
    fn link(&mut self, connection: usize) -> Option<&mut Link> {
        self.links.iter_mut().find(|link| link.connection == connection)
    }
}

impl Judge {
    pub(crate) fn stored(&mut self, node: NodeId, letter: Letter) {
        self.nodes[node].post.stored.insert(letter.number, letter.body);
    }

    pub(crate) fn check_stored(&self, node: NodeId, letter: &Letter) {
        let is_stored = self.nodes[node].post.stored.get(&letter.number) == Some(&letter.body);
        let message = || crate::trace::message(&letter.message().unwrap());
        assert!(is_stored, "n{node} sent what it has not committed: {}", message());
    }

    pub(crate) fn connected(&mut self, node: NodeId, peer: NodeId, connection: usize) {
        let link = Link { connection, peer, is_greeted: false, mailed: BTreeSet::new() };
        self.nodes[node].post.links.push(link);
    }

    pub(crate) fn disconnected(&mut self, node: NodeId, connection: usize) {
        self.nodes[node].post.links.retain(|link| link.connection != connection);
    }

    pub(crate) fn sent(&mut self, node: NodeId, connection: usize, frame: &Frame) {
        frame.letters.iter().for_each(|letter| self.check_stored(node, letter));
        if let Some(link) = self.nodes[node].post.link(connection) {
            link.mailed.extend(frame.mail.iter().map(|mail| (mail.label.slot, mail.label.number)));
        }
    }

    pub(crate) fn received(&mut self, node: NodeId, connection: usize, frame: &Frame) {
        self.nodes[node].post.collected.extend(&frame.collected);
        if let Some(link) = self.nodes[node].post.link(connection) {
            link.is_greeted |= frame.greeting.is_some();
        }
    }

    /// After each of its steps, a mediator has passed on all that it holds for whoever is there.
    pub(crate) fn check_flushed(&self, mediator: NodeId, mailbox: &[Label]) {
        let post = &self.nodes[mediator].post;
        for label in mailbox.iter().filter(|label| !post.collected.contains(label)) {
            let mut links = post.links.iter();
            let newest = links.rfind(|link| self.nodes[link.peer].address == label.to);
            let Some(link) = newest.filter(|link| link.is_greeted) else { continue };
            let is_sent = link.mailed.contains(&(label.slot, label.number));
            assert!(
                is_sent,
                "n{mediator} holds back the mail of n{}, who has connected",
                link.peer
            );
        }
    }
}
