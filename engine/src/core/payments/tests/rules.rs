//! A token's cap, lists and approvals, and the record of what it buys.

use super::*;
use crate::api::{
    Authorization, DecideApproval, ListPurchases, Period, Purchase, SignTransfer, SignedRequest,
};

const TOKEN: Hash = Hash([7; 32]);
const URL: &str = "https://api.one.test/a";

struct Buyer {
    env: Env,
    payments: Payments,
    channel: ChannelId,
}

impl Buyer {
    fn with(limit: SpendingLimit, more: impl FnOnce(CreateToken) -> CreateToken) -> Self {
        let ([mut env, _], _, channel) = pair(&MemoryStore::default());
        let params = CreateToken::new("agent".into(), vec![Scope::Pay]).limits(vec![limit]);
        env.tokens.create_token(&env.config, &more(params), TOKEN, NOW).unwrap();
        Self { payments: Payments::restore(&mut env).unwrap(), env, channel }
    }

    fn request(&self, amount: u64, url: &str) -> SignRequest {
        SignRequest::new(self.channel, amount.into(), "text".into(), Timestamp(NOW)).url(url)
    }

    fn sign(&mut self, request: &SignRequest) -> Result<SignedRequest, Fault> {
        self.payments.sign_request(&mut self.env, Some(TOKEN), request)
    }

    fn buy(&mut self, amount: u64, url: &str) -> Result<SignedRequest, Fault> {
        self.sign(&self.request(amount, url))
    }

    fn pay(&mut self, amount: u64) -> Result<Paid, Fault> {
        self.payments.pay(&mut self.env, Some(TOKEN), &Pay::new(self.channel).amount(amount))
    }

    fn decide(&mut self, refusal: &Error, approve: bool) {
        assert_eq!(refusal.kind, ErrorKind::ApprovalNeeded);
        let id = refusal.data["approvalId"].as_str().unwrap().into();
        self.env.tokens.decide(&DecideApproval::new(id, approve), self.env.ctx.now).unwrap();
    }

    fn purchases(&mut self) -> Vec<Purchase> {
        self.payments.flush(&mut self.env.storage.batch);
        commit(&mut self.env);
        granted(self.payments.purchases.list(&self.env, &ListPurchases::new(), 0, 100)).items
    }
}

fn fifty() -> SpendingLimit {
    SpendingLimit::new(50.into())
}

#[test]
fn a_cap_holds_for_plain_payments_and_for_a_request_with_its_top_ups() {
    let mut buyer = Buyer::with(fifty().max_payment(5), |it| it);
    assert_eq!(refused(buyer.pay(6)).data["maxPayment"], "5");
    assert_eq!(refused(buyer.buy(6, URL)).kind, ErrorKind::SpendingLimit);
    let whole = granted(buyer.buy(3, URL)).purchase_id.unwrap();
    let top_up = buyer.request(2, URL).part_of(whole);
    granted(buyer.sign(&top_up));
    assert_eq!(refused(buyer.sign(&top_up)).data["amount"], "7");
    assert_eq!(granted(buyer.pay(5)).paid, 10.into());
}

#[test]
fn only_the_listed_payees_and_hosts_are_paid() {
    let mut buyer = Buyer::with(fifty(), |it| it.payees(vec![address(3)]));
    assert_eq!(refused(buyer.pay(1)).kind, ErrorKind::NotAllowed);
    assert_eq!(refused(buyer.buy(1, URL)).kind, ErrorKind::NotAllowed);
    let mut buyer =
        Buyer::with(fifty(), |it| it.payees(vec![address(2)]).hosts(vec!["*.one.test".into()]));
    assert_eq!(refused(buyer.pay(1)).kind, ErrorKind::NotAllowed);
    assert_eq!(refused(buyer.buy(1, "https://api.one.test@two.test/")).kind, ErrorKind::NotAllowed);
    assert_eq!(granted(buyer.buy(1, URL)).voucher.total, 1.into());
}

#[test]
fn an_approval_pays_once_for_what_was_asked() {
    let mut buyer = Buyer::with(fifty().ask_above(5), |it| it);
    granted(buyer.buy(5, URL));
    let asked = refused(buyer.buy(9, URL));
    assert_eq!(refused(buyer.buy(9, URL)), asked);
    buyer.decide(&asked, true);
    for (amount, url) in [(10, URL), (9, "https://api.one.test/b")] {
        assert_eq!(refused(buyer.buy(amount, url)).kind, ErrorKind::ApprovalNeeded);
    }
    let plain = refused(buyer.pay(9));
    buyer.decide(&plain, false);
    assert_eq!(refused(buyer.pay(9)).kind, ErrorKind::NotAllowed);

    let first = granted(buyer.buy(9, URL));
    assert_eq!(refused(buyer.buy(9, URL)).kind, ErrorKind::ApprovalNeeded);
    // A refused request may be sent again, but not paid for again.
    let again = granted(buyer.sign(&buyer.request(9, URL).replaces(first.request_id)));
    assert_eq!(again.voucher.total, 14.into());
    let anew = buyer.request(9, URL).replaces(again.request_id).shortfall(9);
    assert_eq!(refused(buyer.sign(&anew)).kind, ErrorKind::ApprovalNeeded);
}

#[test]
fn approvals_are_few_and_lapse() {
    let mut buyer = Buyer::with(fifty().ask_above(0), |it| it);
    let asked: Vec<_> = (1..=17).map(|amount| refused(buyer.pay(amount))).collect();
    assert_eq!(asked[16].kind, ErrorKind::Busy);
    buyer.decide(&asked[0], true);
    buyer.env.ctx.now += 24 * 3_600_000;
    assert_eq!(refused(buyer.pay(1)).kind, ErrorKind::ApprovalNeeded);
}

#[test]
fn a_purchase_is_one_row_with_its_retries_top_ups_and_refunds() {
    let mut buyer = Buyer::with(fifty(), |it| it);
    let url = "https://me:secret@api.one.test/a?key=secret";
    let first = granted(buyer.buy(4, url));
    let second = granted(buyer.sign(&buyer.request(4, url).replaces(first.request_id)));
    let top_up = granted(buyer.sign(&buyer.request(6, url).part_of(first.purchase_id.unwrap())));
    let failed = granted(buyer.buy(3, url));
    for (request, amount) in [(top_up, 1), (failed, 3)] {
        let refund = Refund::new(buyer.channel, request.request_id).amount(amount);
        granted(buyer.payments.refund(&mut buyer.env, Some(TOKEN), &refund));
    }
    let [purchase] = &buyer.purchases()[..] else { panic!("more than one purchase") };
    assert_eq!((purchase.amount, &purchase.request_id), (9.into(), &second.request_id));
    assert_eq!((purchase.url.as_deref(), purchase.token.as_deref()), (Some(URL), Some("agent")));
}

#[test]
fn what_a_channel_paid_yesterday_does_not_count_today() {
    let mut buyer = Buyer::with(SpendingLimit::new(10.into()).period(Period::Day), |it| it);
    for _ in 0..3 {
        granted(buyer.pay(1));
        granted(buyer.buy(9, URL));
        assert!(refused(buyer.pay(1)).data.contains_key("renewsAt"));
        buyer.env.ctx.now += 24 * 3_600_000;
    }
}

fn transfer(amount: u64) -> SignTransfer {
    SignTransfer {
        asset: Address::ZERO,
        domain: ["Dollar", "2"].map(String::from),
        payee: address(9),
        amount: amount.into(),
        seconds_valid: 60,
        method: "GET".into(),
        url: URL.into(),
    }
}

impl Buyer {
    fn transfer(&mut self, amount: u64) -> Result<Authorization, Fault> {
        self.payments.sign_transfer(&mut self.env, Some(TOKEN), &transfer(amount))
    }

    /// Ends the oldest debit.
    fn end_debit(&mut self, was_used: bool) {
        let first = self.payments.end_debits(&mut self.env, &[]).unwrap()[0];
        self.payments.end_debits(&mut self.env, &[(first, was_used); 2]).unwrap();
    }

    fn left(&self) -> Amount {
        self.env.tokens.left(Some(TOKEN), Address::ZERO, self.env.ctx.now).unwrap().unwrap()
    }
}

#[test]
fn a_transfer_keeps_to_the_rules_of_any_other_payment() {
    let mut buyer = Buyer::with(fifty().max_payment(30).ask_above(25), |it| it);
    assert_eq!(refused(buyer.transfer(31)).kind, ErrorKind::SpendingLimit);
    let refusal = refused(buyer.transfer(26));
    buyer.decide(&refusal, true);
    granted(buyer.transfer(26));
    granted(buyer.pay(20));
    assert_eq!(refused(buyer.transfer(5)).data["remaining"], "4");

    let mut buyer = Buyer::with(fifty(), |it| it.hosts(vec!["other.test".into()]));
    assert_eq!(refused(buyer.transfer(1)).kind, ErrorKind::NotAllowed);
    let mut buyer = Buyer::with(fifty(), |it| it.payees(vec![address(2)]));
    assert_eq!(refused(buyer.transfer(1)).kind, ErrorKind::NotAllowed);
}

#[test]
fn a_token_without_a_limit_cannot_reach_the_wallet() {
    let mut buyer = Buyer::with(fifty(), |mut it| {
        it.limits = None;
        it
    });
    assert_eq!(refused(buyer.transfer(1)).kind, ErrorKind::Forbidden);
}

#[test]
fn only_a_transfer_that_expired_unused_goes_back_and_only_to_its_own_period() {
    let mut buyer = Buyer::with(fifty().period(Period::Day), |it| it);
    for amount in [10, 5, 20] {
        granted(buyer.transfer(amount));
    }
    buyer.purchases();
    buyer.payments = Payments::restore(&mut buyer.env).unwrap();
    buyer.end_debit(true);
    buyer.end_debit(false);
    assert_eq!(buyer.left(), 20.into());

    buyer.env.ctx.now += 24 * 3_600_000;
    granted(buyer.transfer(45));
    buyer.end_debit(false);
    assert_eq!(buyer.left(), 5.into());
    let amounts: Vec<_> = buyer.purchases().iter().map(|it| it.amount).collect();
    assert_eq!(amounts, [10.into(), 45.into()]);
}
