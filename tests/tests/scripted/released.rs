//! A store that a release wrote opens, whole, in this version.

use std::{fs, path::Path};

use nitro_chain::sim::Chain;
use nitro_engine::{CallId, Config, Core, Input};
use nitro_protocols::{Hash, Network, Signer};
use nitro_store::{Batch, Identity, SledStore, Store, Table};
use serde_json::{Value, json};

use crate::line::*;

struct Reopened {
    core: Core,
    now: u64,
    /// What the node that wrote the store last answered.
    listed: Value,
}

impl Reopened {
    /// `add` gives it more records than the fixture has.
    fn new(dir: &Path, network: Network, add: impl FnOnce(&mut Batch)) -> Self {
        let read = |name: &str| fs::read_to_string(dir.join(name)).unwrap();
        let signer: Signer = read("node.key").parse().unwrap();
        let listed: Value = serde_json::from_str(&read("listed.json")).unwrap();
        let Timestamp(now) = serde_json::from_value(listed["now"].clone()).unwrap();
        let identity = Identity { address: signer.address(), network };
        let mut store = SledStore::open(dir.join("store"), identity).unwrap();
        let mut batch = Batch::default();
        add(&mut batch);
        store.commit(batch).unwrap();
        let core = Core::open(Config::new(network), signer, Box::new(store), [0; 32], now).unwrap();
        Self { core, now, listed }
    }

    fn call<T: TryFrom<Reply>>(&mut self, request: Request) -> T {
        let mut effects = self.core.step(self.now, vec![Input::Call(CallId(0), request)]).unwrap();
        effects.replies.remove(0).1.unwrap().try_into().ok().unwrap()
    }

    /// Later versions may add fields, and the next step is worked out afresh from the chain.
    fn assert_lists(&self, what: &str, found: Value) {
        let listed = self.listed[what].as_array().unwrap();
        assert!(!listed.is_empty() && found.as_array().unwrap().len() == listed.len(), "{what}");
        for (index, item) in listed.iter().enumerate() {
            for (field, value) in item.as_object().unwrap() {
                if !["waitingFor", "dispute", "updatedAt"].contains(&field.as_str()) {
                    assert_eq!(found[index][field], *value, "{field} of {item}");
                }
            }
        }
    }
}

#[test]
fn stores_of_format_1_open_with_their_channels_events_and_keys() {
    reopen(include_bytes!("../../fixtures/format-1.tgz"), first_app(), |_| {});
}

#[test]
fn stores_of_format_2_also_keep_their_tokens_terms_and_earnings() {
    reopen(include_bytes!("../../fixtures/format-2.tgz"), first_app(), |node| {
        let tokens: Vec<AccessToken> = node.call(Request::ListTokens);
        node.assert_lists("tokens", json!(tokens));
        let peer = serde_json::from_value::<Address>(node.listed["peer"].clone()).unwrap();
        let terms: Terms = node.call(Request::GetTerms(GetTerms::new().peer(peer)));
        assert_eq!(json!(terms.assets[0].channel_fee), node.listed["channelFee"]);
        let earned = node.call::<Vec<Position>>(Request::ListPositions).remove(0);
        assert_eq!(json!([earned.channel_fees, earned.capacity_fees]), node.listed["earned"]);
    });
}

#[test]
fn credit_from_format_2_can_be_spent_and_counts_as_a_plain_payment() {
    #[derive(serde::Serialize)]
    struct Charged {
        amount: Amount,
        refunded: Option<Amount>,
        latest_issue: u64,
    }
    #[derive(serde::Serialize)]
    struct Entry {
        key: Hash,
        value: Charged,
    }
    for has_sold in [false, true] {
        let dir = unpack(include_bytes!("../../fixtures/format-2.tgz"));
        let mut bob = Reopened::new(&dir.path().join("bob"), first_app(), |batch| {
            let value = Charged { amount: 1.into(), refunded: None, latest_issue: 0 };
            has_sold.then(|| batch.put(Table::Charge, 0, &Entry { key: Hash::ZERO, value }));
        });
        let open: Page<PaymentChannel> =
            bob.call(Request::ListPaymentChannels(List::new().status(Open)));
        let channel = open.items.iter().find(|channel| !channel.paid.is_zero()).unwrap();
        let credit = if has_sold { channel.paid } else { Amount::ZERO };
        assert_eq!((channel.prepaid, channel.credit), (Amount::ZERO, credit));
        if has_sold {
            let charge = Charge::new(channel.channel_id, "new".into(), credit).asset(channel.asset);
            assert_eq!(bob.call::<Credit>(Request::charge(charge)).credit, Amount::ZERO);
        }
    }
}

#[test]
fn stores_of_format_3_also_keep_their_credit_charges_and_numbered_keys() {
    reopen(include_bytes!("../../fixtures/format-3.tgz"), first_app(), check_sales);
}

#[test]
fn stores_of_format_4_open_with_their_channels_under_the_claim_app() {
    reopen(include_bytes!("../../fixtures/format-4.tgz"), Chain::new(0).network(), check_sales);
}

fn check_sales(node: &mut Reopened) {
    let tokens: Vec<AccessToken> = node.call(Request::ListTokens);
    node.assert_lists("tokens", json!(tokens));
    if let Some(refund) = node.listed.get("refund").cloned() {
        let refund: Refund = serde_json::from_str(&refund.to_string()).unwrap();
        let repeat = Request::Refund(refund.clone().idempotency_key("auto:shop:0"));
        let [first, again] = [repeat, Request::Refund(refund)].map(|it| node.call::<Credit>(it));
        assert_eq!((first.repeated, again.repeated, again.credit), (false, true, 9.into()));
        let list = Request::ListPayments(ListPayments::new("order".into()));
        assert_eq!(node.call::<Page<Payment>>(list).items[0].amount, 2.into());
    }
}

/// The books begin with what the channels hold, less the fees that a hub has yet to earn.
fn check_opening_balance(node: &mut Reopened) {
    let held = node.call::<Vec<Position>>(Request::ListPositions).remove(0);
    let held = Amount::saturating_sum([held.spendable, held.locked, held.in_dispute]);
    let channels: Page<PaymentChannel> = node.call(Request::ListPaymentChannels(List::new()));
    let is_hub = channels.items[0].ledger_ids.len() == 2;
    let routed = channels.items.iter().filter(|it| is_hub && !it.status.is_final());
    let expected = held.saturating_sub(Amount::saturating_sum(routed.map(|it| it.fee)));
    let journal: Journal = node.call(Request::ListEntries(ListEntries::new()));
    assert!(!expected.is_zero() && journal.items.is_empty(), "{journal:?}");
    assert_eq!(journal.balances[0].opening, expected.into());
}

pub(crate) fn unpack(archive: &[u8]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(dir.path()).unwrap();
    dir
}

fn first_app() -> Network {
    Chain::new(0).first_network()
}

fn reopen(archive: &[u8], network: Network, check_more: impl Fn(&mut Reopened)) {
    let dir = unpack(archive);
    for name in ["alice", "irene", "bob"] {
        let mut node = Reopened::new(&dir.path().join(name), network, |_| {});
        let ledgers: Page<LedgerChannel> = node.call(Request::ListLedgers(List::new()));
        node.assert_lists("ledgers", json!(ledgers.items));
        let channels: Page<PaymentChannel> = node.call(Request::ListPaymentChannels(List::new()));
        node.assert_lists("channels", json!(channels.items));
        let objectives: Page<Objective> = node.call(Request::ListObjectives(List::new()));
        node.assert_lists("objectives", json!(objectives.items));

        check_opening_balance(&mut node);
        check_more(&mut node);

        let events = node.core.backlog(&Subscribe::new().after(0_u64)).unwrap().unwrap().events;
        for channel in &channels.items {
            assert!(events.iter().any(|event| event.channel_id() == Some(channel.channel_id)));
        }
        if name == "alice" {
            let first = Pay::new(channels.items[0].channel_id)
                .amount(7)
                .idempotency_key("first")
                .wait_for_payee(false);
            assert_eq!(node.call::<Paid>(Request::Pay(first)).paid, 7.into());
        }
    }
}
