use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::{CreateToken, RevokeToken, Scope, Seconds, SpendingLimit},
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
    *tokens = Tokens::restore(store).unwrap();
}

#[test]
fn a_debit_outlasts_a_restart_and_an_asset_without_a_limit_allows_nothing() {
    let mut store = MemoryStore::default();
    let mut tokens = Tokens::restore(&store).unwrap();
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
    let mut tokens = Tokens::restore(&store).unwrap();
    let id = create(&mut tokens, &limited_to_ten(), HASH).unwrap().token_id;
    tokens.revoke_token(&RevokeToken::new(id)).unwrap();
    restart(&mut tokens, &mut store);
    let grants = tokens.new_grants().unwrap();
    assert!(grants.all.is_empty() && grants.has_had_any);
}

#[test]
fn only_the_tokens_of_an_old_copy_are_revoked_with_it() {
    let (mut store, new) = (MemoryStore::default(), Hash([8; 32]));
    let mut tokens = Tokens::restore(&store).unwrap();
    create(&mut tokens, &limited_to_ten(), HASH).unwrap();
    restart(&mut tokens, &mut store);
    let params = CreateToken::new("reader".into(), vec![Scope::Read]).expires_in(Seconds(60));
    create(&mut tokens, &params, new).unwrap();
    tokens.revoke_inherited();
    assert!(tokens.valid(HASH, NOW).is_err());
    assert!(tokens.valid(new, NOW + 59_999).is_ok());
    assert!(tokens.valid(new, NOW + 60_000).is_err());
}
