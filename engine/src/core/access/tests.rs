use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::{CreateToken, Period, RevokeToken, Scope, Seconds, SpendingLimit},
    config::Config,
    core::testing::*,
};

const HASH: Hash = Hash([7; 32]);

fn create(tokens: &mut Tokens, params: &CreateToken, hash: Hash) -> Result<AccessToken, Error> {
    tokens.create_token(&Config::new(NETWORK), params, hash, NOW)
}

fn limited_to_ten() -> CreateToken {
    CreateToken::new("buyer".into(), vec![Scope::Pay]).limits(vec![SpendingLimit::new(10.into())])
}

fn restart(tokens: &mut Tokens, store: &mut MemoryStore) {
    let mut batch = Batch::default();
    tokens.flush(&mut batch);
    store.commit(batch).unwrap();
    *tokens = Tokens::restore(store, Default::default()).unwrap();
}

#[test]
fn a_debit_outlasts_a_restart_and_an_asset_without_a_limit_allows_nothing() {
    let mut store = MemoryStore::default();
    let mut tokens = Tokens::restore(&store, Default::default()).unwrap();
    create(&mut tokens, &limited_to_ten(), HASH).unwrap();
    tokens.debit(Some(HASH), Address::ZERO, 7.into(), NOW);
    restart(&mut tokens, &mut store);
    let check = |asset, amount: u64| {
        tokens.check(Some(HASH), asset, amount.into(), NOW).map_err(|it| it.kind)
    };
    assert_eq!(check(Address::ZERO, 3), Ok(()));
    assert_eq!(check(Address::ZERO, 4), Err(ErrorKind::SpendingLimit));
    assert_eq!(check(Address([9; 20]), 1), Err(ErrorKind::SpendingLimit));
}

#[test]
fn revoking_the_last_token_does_not_open_the_node() {
    let mut store = MemoryStore::default();
    let mut tokens = Tokens::restore(&store, Default::default()).unwrap();
    let id = create(&mut tokens, &limited_to_ten(), HASH).unwrap().token_id;
    tokens.revoke_token(&RevokeToken::new(id)).unwrap();
    restart(&mut tokens, &mut store);
    let grants = tokens.new_grants().unwrap();
    assert!(grants.all.is_empty() && grants.has_had_any);
}

#[test]
fn only_the_tokens_of_an_old_copy_are_revoked_with_it() {
    let (mut store, new) = (MemoryStore::default(), Hash([8; 32]));
    let mut tokens = Tokens::restore(&store, Default::default()).unwrap();
    create(&mut tokens, &limited_to_ten(), HASH).unwrap();
    restart(&mut tokens, &mut store);
    let params = CreateToken::new("reader".into(), vec![Scope::Read]).expires_in(Seconds(60));
    create(&mut tokens, &params, new).unwrap();
    tokens.revoke_inherited();
    assert!(tokens.valid(HASH, NOW).is_err());
    assert!(tokens.valid(new, NOW + 59_999).is_ok());
    assert!(tokens.valid(new, NOW + 60_000).is_err());
}

fn at(time: &str) -> Millis {
    serde_json::from_value::<Timestamp>(time.into()).unwrap().0
}

#[test]
fn a_period_ends_with_the_calendar_in_utc() {
    for (period, now, end) in [
        (Period::Hour, "2028-02-28T23:00:00Z", "2028-02-29T00:00:00Z"),
        (Period::Day, "2028-02-28T23:59:59.999Z", "2028-02-29T00:00:00Z"),
        (Period::Week, "2027-01-03T23:59:59Z", "2027-01-04T00:00:00Z"),
        (Period::Week, "2027-01-04T00:00:00Z", "2027-01-11T00:00:00Z"),
        (Period::Month, "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"),
        (Period::Month, "2027-12-31T12:00:00Z", "2028-01-01T00:00:00Z"),
    ] {
        assert_eq!(periods::end_of(period, at(now)).0, at(end), "{period} of {now}");
    }
}

#[test]
fn a_budget_renews_once_for_each_period_whatever_the_restarts_and_the_clock() {
    let mut store = MemoryStore::default();
    let mut tokens = Tokens::restore(&store, Default::default()).unwrap();
    let daily = vec![SpendingLimit::new(10.into()).period(Period::Day)];
    let token = create(&mut tokens, &limited_to_ten().limits(daily), HASH).unwrap();
    let midnight = token.limits.unwrap()[0].renews_at.unwrap().0;
    let left = |tokens: &Tokens, now| tokens.left(Some(HASH), Address::ZERO, now).unwrap().unwrap();
    tokens.debit(Some(HASH), Address::ZERO, 7.into(), NOW);
    restart(&mut tokens, &mut store);
    assert_eq!([left(&tokens, midnight - 1), left(&tokens, midnight)], [3.into(), 10.into()]);
    // Days in which nothing was spent add nothing.
    let later = midnight + 5 * periods::DAY;
    tokens.debit(Some(HASH), Address::ZERO, 4.into(), later);
    restart(&mut tokens, &mut store);
    for now in [later, NOW, midnight, later + periods::DAY - 1] {
        assert_eq!(left(&tokens, now), 6.into());
    }
}

#[test]
fn a_host_is_read_as_people_write_it_and_matches_only_whole_names() {
    let mut tokens = Tokens::restore(&MemoryStore::default(), Default::default()).unwrap();
    let mut with = |hosts: &[&str]| {
        let hosts: Vec<String> = hosts.iter().map(|host| (*host).into()).collect();
        create(&mut tokens, &limited_to_ten().hosts(hosts), HASH)
    };
    for bad in ["", "*", "a.test/v1", "a.test:8080", "me@a.test", "a.*.test", "a b"] {
        assert_eq!(with(&[bad]).unwrap_err().kind, ErrorKind::InvalidParams, "{bad}");
    }
    let token =
        with(&[" HTTPS://Api.One.test/\r\n", "*.two.test.", "bücher.test", "[::1]"]).unwrap();
    for host in ["api.one.test", "api.one.test.", "a.b.two.test", "xn--bcher-kva.test", "[::1]"] {
        assert!(token.allows_host(host), "{host}");
    }
    for host in ["", "one.test", "xapi.one.test", "two.test", "nottwo.test", "a.two.test.evil.test"]
    {
        assert!(!token.allows_host(host), "{host}");
    }
}
