//! What a step takes, and the queue of calls and peers' frames that come while a start waits for the
//! node's guardians.

use bytes::Bytes;

use super::reply::CallId;
use crate::{
    api::{Entry, Request},
    chain::ChainEvent,
    link::LinkEvent,
};

/// Past this, the start waits no longer.
const MAX_BYTES: usize = 8 << 20;
/// What an input costs besides its frame.
const INPUT_BYTES: usize = 512;

#[derive(Debug)]
pub enum Input {
    Call(CallId, Request),
    Link(LinkEvent),
    Chain(ChainEvent),
    /// The chain client's record of its transactions.
    Journal(Bytes),
    /// What a confirmed transaction took from the wallet. It comes with the record that notes this.
    Spent(Entry),
}

#[derive(Default)]
pub(super) struct Early {
    inputs: Vec<Input>,
    bytes: usize,
}

impl Early {
    pub(super) fn push(&mut self, input: Input) {
        if let Input::Link(LinkEvent::Frame { frame, .. }) = &input {
            self.bytes += frame.len();
        }
        self.bytes += INPUT_BYTES;
        self.inputs.push(input);
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// In the order in which they came.
    pub(super) fn into_inputs(self) -> Vec<Input> {
        self.inputs
    }
}
