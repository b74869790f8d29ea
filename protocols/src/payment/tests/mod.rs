//! Vouchers, credit and the stages of a hop.

mod cash_outs;

use super::hop::{Hop, HopEvent};
use crate::{channel::tests::*, *};

const PAYER: usize = LEADER;
const PAYEE: usize = FOLLOWER;

/// A channel of 30, whose payee sells requests.
fn shop() -> (Pair, ChannelId) {
    let mut pair = Pair::new();
    pair.ctx[PAYEE].sales.has_charged = true;
    let id = pair.open(30);
    (pair, id)
}

fn count(
    pair: &mut Pair,
    voucher: Voucher,
    source: VoucherSource,
) -> Result<[u64; 2], VoucherError> {
    let (payee, ctx) = pair.payment(PAYEE, voucher.channel);
    let Counted { plain, prepaid } = payee.count(ctx, &voucher, voucher.signer(), source)?;
    Ok([plain, prepaid].map(|amount| amount.to_u64().unwrap()))
}

fn voucher(pair: &Pair, id: ChannelId, total: u64) -> Voucher {
    Voucher::sign(id, total.into(), &pair.ctx[PAYER].signer)
}

/// Prepays 10 with a request, of which the payee charges 4.
fn prepay(pair: &mut Pair, id: ChannelId) -> Voucher {
    let (payer, ctx) = pair.payment(PAYER, id);
    payer.issue(10.into()).unwrap();
    payer.prepay(10.into());
    let voucher = payer.voucher_for(payer.paid(), &ctx.signer);
    let source = VoucherSource::Request { limit: Some(10.into()) };
    assert_eq!(count(pair, voucher, source), Ok([0, 10]));
    let (payee, ctx) = pair.payment(PAYEE, id);
    payee.set_credit(ctx, 6.into());
    voucher
}

#[test]
fn a_voucher_counts_only_for_what_it_adds() {
    let (mut pair, id) = shop();
    for (total, added) in [(5, 5), (5, 0), (3, 0), (30, 25)] {
        let voucher = voucher(&pair, id, total);
        assert_eq!(count(&mut pair, voucher, VoucherSource::Payer), Ok([added, 0]));
    }
}

#[test]
fn a_voucher_that_could_not_be_enforced_is_not_counted() {
    let (mut pair, id) = shop();
    let (good, too_large) = (voucher(&pair, id, 5), voucher(&pair, id, 31));
    let forged = Voucher::sign(id, 5.into(), &pair.ctx[PAYEE].signer);
    let error = |pair: &mut Pair, voucher| count(pair, voucher, VoucherSource::Payer).unwrap_err();
    assert_eq!(error(&mut pair, forged), VoucherError::WrongSigner);
    assert!(matches!(error(&mut pair, too_large), VoucherError::TooLarge { .. }));
    pair.ctx[PAYEE].blind = true;
    assert_eq!(error(&mut pair, good), VoucherError::Blind);
    pair.ctx[PAYEE].blind = false;
    pair.with(PAYEE, id, |channel, ctx, _| channel.close(ctx, true));
    assert_eq!(error(&mut pair, good), VoucherError::Closed);
}

#[test]
fn a_payer_issues_only_within_an_open_channel() {
    let mut pair = Pair::new();
    let id = pair.propose(30);
    let issue = |pair: &mut Pair, amount: u64| pair.payment(PAYER, id).0.issue(amount.into());
    assert_eq!(issue(&mut pair, 1), Err(VoucherError::NotYetOpen));
    pair.settle();
    assert_eq!(issue(&mut pair, 29), Ok(()));
    assert!(matches!(issue(&mut pair, 2), Err(VoucherError::TooLarge { .. })));
    pair.close(id);
    assert_eq!(issue(&mut pair, 1), Err(VoucherError::Closed));
}

#[test]
fn a_final_state_below_the_vouchers_starts_a_dispute() {
    let mut pair = Pair::new();
    pair.takes_claims = false;
    let id = pair.open(30);
    let unrecorded = voucher(&pair, id, 9);
    count(&mut pair, unrecorded, VoucherSource::Payer).unwrap();
    pair.pay_and_close(id, 8);
    let call = pair.crank(PAYEE, id).call;
    let Some(adjudicator::Call::Challenge { support, .. }) = call else { panic!("{call:?}") };
    assert_eq!(support.candidate.state.app_data, unrecorded.app_data());
    assert_eq!(pair.balances(), [70, 50, 30]);
}

#[test]
fn unspent_credit_goes_back_at_an_agreed_close() {
    let (mut pair, id) = shop();
    prepay(&mut pair, id);
    pair.pay_and_close(id, 3);
    assert_eq!(pair.balances(), [93, 57, 0]);
    let (payer, _) = pair.payment(PAYER, id);
    assert_eq!((payer.paid(), payer.returned()), (13.into(), 6.into()));
}

#[test]
fn replaying_a_requests_voucher_does_not_turn_credit_into_a_payment() {
    let (mut pair, id) = shop();
    let seen = prepay(&mut pair, id);
    for prepaid in [None, Some(Amount::ZERO)] {
        assert_eq!(count(&mut pair, seen, VoucherSource::Caller { prepaid }), Ok([0, 0]));
    }
    assert_eq!(pair.payment(PAYEE, id).0.credit(), 6.into());
}

#[test]
fn a_reference_can_claim_only_plain_payments_and_only_once() {
    let (mut pair, id) = shop();
    prepay(&mut pair, id);
    let plain = Voucher { prepaid: 10.into(), ..voucher(&pair, id, 15) };
    assert_eq!(count(&mut pair, plain, VoucherSource::Payer), Ok([5, 0]));
    let (payee, _) = pair.payment(PAYEE, id);
    assert_eq!(payee.claim_for_reference(6.into()), Err(5.into()));
    assert_eq!(payee.claim_for_reference(4.into()), Ok(()));
    assert_eq!(payee.claim_for_reference(4.into()), Err(1.into()));
}

#[test]
fn a_hop_goes_by_the_chain_unless_both_signed_its_removal() {
    let (signed, on_chain) = (Amount::from(3), Amount::from(9));
    let mut hop = Hop::unknown(Address::ZERO);
    assert_eq!(hop.paid(Some(on_chain)), Amount::ZERO);
    for (event, paid) in [
        (HopEvent::AdditionSigned, on_chain),
        (HopEvent::RemovalSigned(signed), on_chain),
        (HopEvent::RemovalSigned(signed), signed),
        (HopEvent::RemovalCosigned(signed), signed),
        (HopEvent::AdditionSigned, signed),
    ] {
        hop.advance(event);
        assert_eq!((hop.paid(Some(on_chain)), reloaded(&hop)), (paid, hop), "{event:?}");
    }
    assert!(hop.is_removed());
}
