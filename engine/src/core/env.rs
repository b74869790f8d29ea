//! The state that jobs share, and the operations that span several parts of it.
//!
//! Each part keeps its own fields private. State that one job alone needs is not here: that job
//! owns it, and its methods take an [`Env`] beside `self`.

use nitro_protocols::{
    Address, Amount, Channel, ChannelId, Context, Message, Millis, Prices, Receipt, Signer,
};
use nitro_store::{Batch, Store, StoreError};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::{
    config::{Config, millis},
    core::{
        access::{Caller, Tokens},
        books::Books,
        channels::{Channels, LoadedChannel, Use},
        policy::Policy,
        reply::{Fault, Replies, unknown_channel, wrong_kind},
        storage::{Log, Storage},
        transport::Transport,
    },
    go_nitro::wire::Proposal,
};

pub(crate) struct Env {
    pub(crate) config: Config,
    /// The signer, the time and the outgoing messages, as the protocols take them.
    pub(crate) ctx: Context,
    pub(crate) rng: ChaCha20Rng,
    pub(crate) storage: Storage,
    pub(crate) transport: Transport,
    pub(crate) channels: Channels,
    pub(crate) books: Books,
    pub(crate) policy: Policy,
    pub(crate) tokens: Tokens,
    pub(crate) replies: Replies,
}

impl Env {
    pub(crate) fn restore(
        config: Config,
        signer: Signer,
        store: Box<dyn Store>,
        entropy: [u8; 32],
        now: Millis,
    ) -> Result<Self, StoreError> {
        let (mut rng, log) =
            (ChaCha20Rng::from_seed(entropy), Log::restore(&*store, config.retained_events)?);
        Ok(Self {
            transport: Transport::restore(&config, signer.clone(), &*store, rng.random(), now)?,
            channels: Channels::restore(&*store, signer.address())?,
            ctx: Context {
                signer,
                now,
                awake_since: now,
                blind: true,
                times: None,
                timeout: millis(config.objective_timeout),
                close_idle_after: config.close_idle_after.map(millis),
                cash_out_idle_after: config.cash_out_idle_after.map(millis),
                free_idle_after: config.free_idle_after.map(millis),
                wait_for_absent: millis(config.wait_for_absent),
                is_wallet: config.is_wallet,
                prices: Prices {
                    gas: None,
                    coin: config.coin_prices.clone(),
                    claims_dust: config.claims_dust,
                },
                symbols: config.symbols.clone(),
                recovery: Default::default(),
                sales: Default::default(),
                outbox: Vec::new(),
                woken: Vec::new(),
            },
            books: Books::restore(&*store)?,
            tokens: Tokens::restore(&*store, config.symbols.clone())?,
            policy: Policy::restore(&*store, config.clone())?,
            storage: Storage { store, batch: Batch::default(), log },
            replies: Vec::new(),
            config,
            rng,
        })
    }

    /// Amounts in the units of a loaded channel's asset.
    pub(crate) fn show_in<const N: usize>(
        &self,
        id: ChannelId,
        amounts: [Amount; N],
    ) -> [String; N] {
        let asset = self.channels.get(id).map(|loaded| loaded.channel().asset());
        self.ctx.symbols.show_all(amounts, asset.unwrap_or_default())
    }

    /// What has been committed. It does not show this step's writes.
    pub(crate) fn store(&self) -> &dyn Store {
        &*self.storage.store
    }

    /// Looks at a channel that callers can see, without loading it.
    pub(crate) fn read<T>(
        &self,
        id: ChannelId,
        look: impl FnOnce(&LoadedChannel) -> T,
    ) -> Result<Option<T>, StoreError> {
        self.channels.read(&self.storage, id, look)
    }

    /// Loads a channel that a call names, if it is of the kind that the call is for.
    pub(crate) fn require(
        &mut self,
        id: ChannelId,
        is_ledger: bool,
    ) -> Result<&LoadedChannel, Fault> {
        self.channels.load(&self.storage, id)?;
        let loaded = self.channels.get(id).ok_or_else(|| unknown_channel(id))?;
        if loaded.channel().as_ledger().is_some() != is_ledger {
            return Err(wrong_kind(id, !is_ledger).into());
        }
        Ok(loaded)
    }

    /// Gives a message to its channel, which is in memory.
    pub(crate) fn receive(&mut self, from: Address, id: ChannelId, message: &Message) -> Receipt {
        let receipt = self.channels.change(id, &self.transport, |loaded, others| {
            loaded.record.channel.receive(&mut self.ctx, others, from, message)
        });
        receipt.unwrap_or(Receipt::Early(id))
    }

    /// Takes on a new channel. It is cranked at once, so that subscribers see it as proposed
    /// whatever else this step does to it.
    pub(crate) fn admit(&mut self, channel: Channel) {
        let id = channel.id();
        self.channels.add(&self.ctx, &mut self.storage, channel);
        self.crank(id);
    }

    /// Cranks a channel, after giving up a ledger whose deposit would pass the total limit.
    pub(crate) fn crank(&mut self, id: ChannelId) {
        self.policy.enforce_total_deposit(&self.ctx, &mut self.channels, id);
        self.channels.advance(&mut self.ctx, &mut self.storage, &self.transport, id);
    }

    /// Hands the channels' outgoing messages to the transport. `answered` is the go-nitro proposal
    /// that has just been taken, which a countersignature must repeat.
    pub(crate) fn dispatch(&mut self, answered: Option<&Proposal>) -> Result<(), StoreError> {
        let look_up = |id| self.channels.read(&self.storage, id, |it| it.channel().clone());
        let mut outbox = self.ctx.outbox.drain(..);
        outbox.try_for_each(|(to, message)| self.transport.send(to, message, answered, look_up))
    }

    /// Debits a limited token for what it has just done with a channel, in the same commit.
    pub(crate) fn note_use(&mut self, token: Caller, id: ChannelId, change: Use) {
        let Some(loaded) = self.channels.get_mut(id) else { return };
        if let Some(token) = token {
            let usage = loaded.record.usage.entry(token).or_default();
            *usage = usage.after(change);
        }
        self.tokens.book_usage(loaded, self.ctx.now);
    }
}
