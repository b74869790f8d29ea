use nitro_store::MemoryStore;

use super::*;
use crate::{
    api::{Authorization, Delivery, ListSales, Settlement, Signature, StoreAuthorization},
    core::testing::*,
};

fn charge(request_id: &str, amount: u64) -> Charge {
    Charge::new(ChannelId::ZERO, request_id.into(), amount.into())
}

fn sell(sales: &mut Sales, env: &mut Env, charge: &Charge) -> u64 {
    let id = sales.note_charge(env, charge, address(2), Hash::ZERO).unwrap();
    flush(sales, env);
    id
}

fn flush(sales: &mut Sales, env: &mut Env) {
    sales.flush(&mut env.storage.batch);
    commit(env);
}

fn amounts(sales: &Sales, env: &Env, filter: &ListSales) -> Vec<u64> {
    let (mut all, mut first) = (Vec::new(), 0);
    loop {
        let page = granted(sales.list(env, filter, first, 2));
        all.extend(page.items.iter().map(|sale| sale.amount.to_u64().unwrap()));
        let Some(next) = page.next else { return all };
        first = next.parse::<u64>().unwrap() + 1;
    }
}

#[test]
fn sales_stay_in_order_of_time_when_the_clock_goes_back_across_a_restart() {
    let mut env = env(1);
    for (amount, offset) in [(1, 0), (2, 5000), (3, 1000), (4, 9000), (5, 9001)] {
        env.ctx.now = NOW + offset;
        let mut sales = Sales::restore(&mut env).unwrap();
        sell(&mut sales, &mut env, &charge("r", amount));
    }
    let sales = Sales::restore(&mut env).unwrap();
    assert_eq!(amounts(&sales, &env, &ListSales::new()), [1, 2, 3, 4, 5]);
    let period = ListSales::new().since(Timestamp(NOW + 5000)).until(Timestamp(NOW + 9001));
    assert_eq!(amounts(&sales, &env, &period), [2, 3, 4]);
}

#[test]
fn top_ups_add_to_their_sale_and_a_request_that_cost_nothing_is_none() {
    let mut env = env(1);
    let mut sales = Sales::restore(&mut env).unwrap();
    let id = sell(&mut sales, &mut env, &charge("first", 5).hold("h"));
    assert_eq!(sell(&mut sales, &mut env, &charge("more", 20).part_of(id)), id);
    assert_ne!(sell(&mut sales, &mut env, &charge("other", 7).part_of(id).asset(address(1))), id);
    let failed = sell(&mut sales, &mut env, &charge("failed", 9).hold("h"));
    sales.note_cost(&mut env, id, "more", 8.into()).unwrap();
    assert_eq!(granted(sales.get(&env, id)).status, SaleStatus::Held);
    sales.note_cost(&mut env, id, "first", 0.into()).unwrap();
    sales.note_cost(&mut env, failed, "failed", 9.into()).unwrap();
    flush(&mut sales, &mut env);
    assert_eq!(granted(sales.get(&env, id)).status, SaleStatus::Paid);
    assert_eq!(amounts(&sales, &env, &ListSales::new()), [17, 7]);
}

#[test]
fn the_retention_prunes_old_sales() {
    let day = std::time::Duration::from_secs(86_400);
    let mut env = env_on(1, &MemoryStore::default(), |config| config.retention = Some(day));
    let mut sales = Sales::restore(&mut env).unwrap();
    sell(&mut sales, &mut env, &charge("old", 1));
    env.ctx.now += millis(day);
    sell(&mut sales, &mut env, &charge("new", 2));
    sales.expire(&env).unwrap();
    flush(&mut sales, &mut env);
    assert_eq!(amounts(&sales, &env, &ListSales::new()), [2]);
}

#[test]
fn an_authorization_is_one_sale_until_it_is_final_and_has_expired() {
    let mut env = env(1);
    let mut sales = Sales::restore(&mut env).unwrap();
    let it = Authorization::new(
        address(1),
        address(2),
        5.into(),
        0,
        NOW / 1000 + 60,
        Hash::ZERO,
        Signature::ZERO,
    );
    let begin = |hold: &str| Settlement::Begin {
        params: StoreAuthorization::new(it.clone(), hold.into()).into(),
        block: 1,
    };
    let sale_id = granted(sales.settle(&mut env, &begin("a"))).sale_id;
    let paid = |is_final| Settlement::Paid {
        sale_id,
        transaction: Hash::ZERO,
        gas_spent: 1.into(),
        is_final,
    };
    // After a restore it is neither sent nor refunded, until the seller asks for it.
    sales.forget_deliveries();
    let delivery = sales.collection(&it.request_id()).unwrap().1.delivery;
    assert!(!delivery.is_refundable() && !delivery.is_expected());
    let steps = [
        (Settlement::Deliver { sale_id, delivery: Delivery::Promised }, SaleStatus::Collecting, 0),
        (paid(false), SaleStatus::Paid, 5),
        (Settlement::Pending { sale_id }, SaleStatus::Collecting, 0),
        (paid(true), SaleStatus::Paid, 5),
        (Settlement::Void { sale_id }, SaleStatus::Paid, 5),
    ];
    for (step, status, amount) in steps {
        let sale = granted(sales.settle(&mut env, &step));
        assert_eq!((sale.status, sale.amount), (status, amount.into()));
        assert_eq!(sales.collection(&it.request_id()).unwrap().1.delivery, Delivery::Promised);
        flush(&mut sales, &mut env);
        sales = Sales::restore(&mut env).unwrap();
        sales.expire(&env).unwrap();
        assert_eq!(granted(sales.settle(&mut env, &begin("a"))).sale_id, sale_id);
        assert_eq!(refused(sales.settle(&mut env, &begin("b"))).kind, ErrorKind::AlreadyCharged);
    }
    env.ctx.now += HOLD_LIFETIME;
    sales.expire(&env).unwrap();
    assert_eq!(sales.collection(&it.request_id()), None);
}
