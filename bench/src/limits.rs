//! Measures what bounds any node on this machine: signing, recovering a signer, one commit, and an
//! empty RPC call.

use std::hint::black_box;

use nitro_protocols::Voucher;
use nitro_store::{Batch, Identity, SledStore, Store, Table};

use super::{
    load::{Load, Sample},
    nodes::Nodes,
    work::PaymentPath,
};
use crate::prelude::*;

/// About what one payment writes.
const RECORD_BYTES: usize = 1500;

pub(super) struct Limits {
    pub(super) sign: Sample,
    pub(super) recover: Sample,
    pub(super) commit: Sample,
    /// One call at a time, and then as many at once as there are payments.
    pub(super) calls: [Sample; 2],
}

impl Limits {
    /// Vouchers a second, if all cores did nothing but sign and recover.
    pub(super) fn vouchers(&self) -> f64 {
        cores() as f64 / (self.sign.p50 + self.recover.p50).as_secs_f64()
    }
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub(super) async fn measure(nodes: &Nodes, dir: &Path, time: Duration) -> Result<Limits> {
    let signer = Signer::from_bytes(&rand::random())?;
    let sign = || Voucher::sign(ChannelId(rand::random()), 1.into(), &signer);
    let voucher = sign();

    let dir = TempDir::new_in(dir)?;
    let none = Address::ZERO;
    let network = Network {
        chain_id: 0,
        adjudicator: none,
        consensus_app: none,
        payment_app: none,
        takes_claims: false,
    };
    let mut store = SledStore::open(&dir, Identity { address: none, network })?;
    let record = "x".repeat(RECORD_BYTES);
    let commit = || {
        let mut batch = Batch::default();
        batch.put(Table::Channel, 0, &record);
        Ok(store.commit(batch)?)
    };

    let call = async |_| Ok(nodes.payer.get_info().await.map(drop)?);
    let pids = nodes.pids();
    Ok(Limits {
        sign: repeat(time / 4, || Ok(sign())).await?,
        recover: repeat(time / 4, || Ok(black_box(&voucher).signer())).await?,
        commit: repeat(time, commit).await?,
        calls: [
            Load::timed(1, time).run(&pids, &call).await?,
            Load::timed(Nodes::CONCURRENCY.payments, time).run(&pids, &call).await?,
        ],
    })
}

async fn repeat<T>(time: Duration, operation: impl FnMut() -> Result<T>) -> Result<Sample> {
    let operation = std::cell::RefCell::new(operation);
    let once = async |_| operation.borrow_mut()().map(black_box).map(drop);
    Load::timed(1, time).run(&[], once).await
}
