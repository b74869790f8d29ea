use nitro_store::MemoryStore;

use super::{request::Stage, *};
use crate::{
    api::{CreatePaymentChannel, ErrorKind},
    core::testing::*,
    delivery::wire::{Finding, Gaps, Route},
    link::{ConnectionId, LinkEvent},
};

/// Node 1 wants a channel of 20 to node 4, and is connected to its one neighbour, node 2.
struct Payer {
    env: Env,
    routing: Routing,
    keys: Keys,
}

impl Payer {
    fn new(is_quote: bool) -> Self {
        let ([mut env, _], ..) = pair(&MemoryStore::default());
        let connected = LinkEvent::Connected { peer: address(2), connection: ConnectionId(1) };
        env.transport.native().unwrap().handle(NOW, connected);
        let params = CreatePaymentChannel::new(address(4), 20.into()).max_fee(2);
        let (mut routing, call) =
            (Routing::default(), RoutedCall { caller: None, params, is_quote, key: None });
        routing.seek_route(&env, CallId(1), call, RouteNeeded::default()).unwrap();
        let mut payer = Self { keys: Keys::restore(env.store(), 10).unwrap(), env, routing };
        payer.advance();
        payer
    }

    fn advance(&mut self) -> Option<Stage> {
        self.routing.advance(&mut self.env, &mut self.keys).unwrap();
        self.routing.requests.get(&CallId(1)).map(|request| request.stage)
    }

    /// Node 2 answers each query of a pass, the first one with `first`.
    fn answer(&mut self, mut first: Finding) -> Option<Stage> {
        while let Some(&id) = self.routing.searches.keys().next() {
            let finding = Finding { id, ..std::mem::take(&mut first) };
            self.routing.take_finding(&mut self.env, address(2), finding);
            self.advance();
        }
        self.advance()
    }

    fn reply(&mut self) -> Result<Reply, ErrorKind> {
        self.env.replies.pop().unwrap().1.map_err(|error| error.kind)
    }
}

fn route(hub: u8, fee: u64) -> Finding {
    let route = Route { hubs: vec![address(hub)], is_payee_away: false, fees: vec![fee.into()] };
    Finding { routes: vec![route], ..Finding::default() }
}

#[test]
fn a_route_is_quoted_unless_it_costs_too_much_or_is_not_its_senders() {
    let answer = |finding| {
        let mut payer = Payer::new(true);
        assert_eq!(payer.answer(finding), None);
        payer.reply()
    };
    assert!(matches!(answer(route(2, 2)), Ok(Reply::Quote(quote)) if quote.fee == 2.into()));
    assert_eq!(answer(route(2, 3)), Err(ErrorKind::PriceTooHigh));
    assert_eq!(answer(route(3, 0)), Err(ErrorKind::NoRoute));
}

#[test]
fn a_busy_hub_is_asked_again_after_a_pause() {
    let mut payer = Payer::new(true);
    let busy = Finding { gaps: Gaps::ANSWER, ..Finding::default() };
    assert_eq!(payer.answer(busy), Some(Stage::Paused { until: NOW + 100 }));
    payer.env.ctx.now = payer.routing.deadline().unwrap();
    assert_eq!(payer.advance(), Some(Stage::Searching));
}

#[test]
fn a_stalled_channel_is_given_to_the_caller_if_there_is_no_other_route() {
    let mut payer = Payer::new(false);
    assert_eq!(payer.answer(route(2, 0)), Some(Stage::Opening { until: NOW + 5000 }));
    payer.env.ctx.now += 5000;
    assert_eq!(payer.advance(), Some(Stage::Searching));
    assert_eq!(payer.answer(Finding::default()), None);
    assert!(matches!(payer.reply(), Ok(Reply::Started(_))));
}
