//! A token's limit bounds all that it can cost: payments, fees, locked funds and gas.

use nitro_protocols::Hash;

use crate::line::*;

const AGENT: Hash = Hash([7; 32]);

fn with_agent(limit: u64) -> Line {
    let mut line = Line::new(1);
    let params = CreateToken::new("agent".into(), vec![Scope::Pay])
        .limits([SpendingLimit::new(limit.into())]);
    line.call::<Box<AccessToken>>(A, Request::CreateToken { params, hash: AGENT }).unwrap();
    line
}

fn as_agent<T: TryFrom<Reply>>(line: &mut Line, request: Request) -> Result<T, Error> {
    line.call(A, Request::By(AGENT, request.into()))
}

fn open_as_agent(line: &mut Line, amount: u64) -> Result<ChannelId, Error> {
    let params = line.channel_along(&[A, I, B], amount).max_fee(0);
    let started: Started = as_agent(line, Request::CreatePaymentChannel(params))?;
    line.rest();
    Ok(started.channel_id)
}

#[test]
fn a_token_locks_no_more_than_its_limit() {
    let mut line = with_agent(10);
    assert_eq!(open_as_agent(&mut line, 100).unwrap_err().kind, ErrorKind::SpendingLimit);
    let id = open_as_agent(&mut line, 10).unwrap();
    assert_eq!(open_as_agent(&mut line, 1).unwrap_err().kind, ErrorKind::SpendingLimit);
    as_agent::<Paid>(&mut line, Request::Pay(Pay::new(id).amount(4))).unwrap();
    line.close_and_rest(A, id);
    assert_eq!(open_as_agent(&mut line, 7).unwrap_err().kind, ErrorKind::SpendingLimit);
    open_as_agent(&mut line, 6).unwrap();
}

#[test]
fn a_limited_tokens_close_sends_no_transaction_until_the_operator_closes_too() {
    let mut line = with_agent(10);
    let id = line.open_and_pay(3);
    line.hold(|mail| mail.from == A);
    as_agent::<Started>(&mut line, Request::ClosePaymentChannel(CloseChannel::new(id))).unwrap();
    let timeout = line.nodes[A].config.objective_timeout.as_millis() as u64;
    line.run_for(2 * timeout);
    assert_eq!((line.status(A, id), line.challenges().count()), (Some(Closing), 0));
    line.close(A, id).unwrap();
    line.wait_for(A, id, Disputed);
}

#[test]
fn credit_that_others_paid_for_counts_against_the_limit() {
    let mut line = with_agent(10);
    let id = line.open(50);
    let refunded = line.buy(id, 30);
    line.refund(B, &refunded).unwrap();
    line.refund(A, &refunded).unwrap();
    let mut sign = |amount| {
        let request = Request::sign(line.request(id, amount));
        as_agent::<Box<SignedRequest>>(&mut line, request).map(|it| it.added).map_err(|e| e.kind)
    };
    assert_eq!([sign(8), sign(8)], [Ok(Amount::ZERO), Err(ErrorKind::SpendingLimit)]);
}

fn allowance(line: &mut Line) -> [u64; 2] {
    let token: Box<AccessToken> = line.call(A, Request::GetToken(AGENT)).unwrap();
    let limit = token.limits.unwrap()[0];
    [limit.spent, limit.locked].map(|amount| amount.to_u64().unwrap())
}

#[test]
fn a_refund_frees_the_limit_for_that_seller_at_once_and_for_others_at_the_close() {
    let mut line = with_agent(10);
    let id = open_as_agent(&mut line, 10).unwrap();
    for price in [10, 3] {
        let request = Request::sign(line.request(id, price));
        let signed: Box<SignedRequest> = as_agent(&mut line, request).unwrap();
        line.charge(crate::credit::charge_of(&signed)).unwrap();
        if price == 10 {
            line.refund(B, &signed).unwrap();
        }
        line.settle();
        assert_eq!(allowance(&mut line), [10, 0]);
    }
    line.restart(A);
    line.close_and_rest(B, id);
    assert_eq!(allowance(&mut line), [3, 0]);
}

#[test]
fn a_channel_that_fails_to_open_locks_nothing() {
    let mut line = with_agent(60);
    line.crash(B);
    let params = line.channel_along(&[A, I, B], 50);
    let started: Started = as_agent(&mut line, Request::CreatePaymentChannel(params)).unwrap();
    assert_eq!(allowance(&mut line)[1], 50);
    line.wait_for(A, started.channel_id, Failed);
    line.settle();
    assert_eq!(allowance(&mut line), [0, 0]);
}

#[test]
fn requests_that_are_signed_and_held_back_count_against_the_limit() {
    let mut line = with_agent(10);
    let id = line.open(50);
    let signed = [(); 2].map(|()| {
        let request = Request::sign(line.request(id, 10));
        let signed = as_agent::<Box<SignedRequest>>(&mut line, request);
        line.run_for(6 * SECOND);
        signed.err().map(|error| error.kind)
    });
    assert_eq!(signed, [None, Some(ErrorKind::SpendingLimit)]);
}

#[test]
fn a_sellers_refund_counts_against_its_tokens_limit() {
    let mut line = Line::new(1);
    let params = CreateToken::new("till".into(), vec![Scope::Pay, Scope::Receive])
        .limits([SpendingLimit::new(10.into())]);
    line.call::<Box<AccessToken>>(B, Request::CreateToken { params, hash: AGENT }).unwrap();
    let id = line.open(50);
    let refunded = [(); 2].map(|()| {
        let refund = Request::Refund(Refund::new(id, line.buy(id, 8).request_id));
        line.call::<Credit>(B, Request::By(AGENT, refund.into())).err().map(|error| error.kind)
    });
    assert_eq!(refunded, [None, Some(ErrorKind::SpendingLimit)]);
}
