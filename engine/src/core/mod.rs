#![allow(unused)]
use crate::{api::*, chain::*, link::*, *};
use bytes::Bytes;
use nitro_protocols::*;
use nitro_store::*;
use std::sync::Arc;
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);
pub enum Input {
    Call(CallId, Request),
    Link(LinkEvent),
    Chain(ChainEvent),
    Journal(Bytes),
}
#[derive(Default)]
pub struct Effects {
    pub chain: Vec<ChainCommand>,
    pub link: Vec<LinkCommand>,
    pub events: Vec<Arc<Event>>,
    pub replies: Vec<(CallId, Result<Reply, Error>)>,
}
pub struct Backlog {
    pub events: Vec<Arc<Event>>,
    pub seq: u64,
    pub is_current: bool,
}
pub struct Core(Box<dyn Store>);
impl Core {
    pub fn open(
        config: Config,
        signer: Signer,
        store: Box<dyn Store>,
        entropy: [u8; 32],
        now: Millis,
    ) -> Result<Self, StoreError> {
        Ok(Self(store))
    }
    pub fn chain_progress(&self) -> Result<(Option<u64>, Bytes), StoreError> {
        Ok((None, Bytes::new()))
    }
    pub fn step(&mut self, now: Millis, inputs: Vec<Input>) -> Result<Effects, StoreError> {
        let replies = inputs
            .into_iter()
            .filter_map(|i| match i {
                Input::Call(id, _) => {
                    Some((id, Err(Error::new(ErrorKind::Busy, "the engine has no core yet"))))
                }
                _ => None,
            })
            .collect();
        Ok(Effects { replies, ..Default::default() })
    }
    pub fn shut_down(&mut self, now: Millis) -> Result<Arc<Event>, StoreError> {
        Ok(Arc::new(Event::new(1, EventData::Shutdown { reason: "stopped".into() })))
    }
    pub fn deadline(&self) -> Option<Millis> {
        None
    }
    pub fn committed_seq(&self) -> u64 {
        0
    }
    pub fn interest(&self, ids: &[ChannelId]) -> Result<Vec<(ChannelId, Address)>, StoreError> {
        Ok(vec![])
    }
    pub fn backlog(&self, p: &Subscribe) -> Result<Result<Backlog, Error>, StoreError> {
        Ok(Ok(Backlog { events: vec![], seq: 0, is_current: true }))
    }
}
