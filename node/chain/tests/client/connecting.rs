//! Deploying, and the checks made before a node starts.

use nitro_chain::{
    evm::{self, Client, Existing, KnownAddresses, Options, Token},
    tools::{Anvil, Artifacts, FIRST_PAYMENT_APP, fixtures},
};
use nitro_protocols::{Address, Amount, Network};
use serde_json::json;

use crate::{proxy::Filter, rig::*};

async fn refusal(options: Options) -> String {
    Client::connect(options, us()).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_missing_or_wrong_contract_is_named_and_nothing_is_sent() {
    let chain = Chain::start().await;
    let other = chain.deploy(fixtures::TOKEN).await.unwrap();
    let good = chain.options(chain.ws_url());
    let nowhere = Address([7; 20]);

    assert_eq!(
        refusal(Options { adjudicator: nowhere, ..good.clone() }).await,
        format!("there is no contract at the adjudicator address {nowhere} on chain 31337")
    );
    let swapped = refusal(Options { consensus_app: good.payment_app, ..good.clone() }).await;
    assert!(swapped.ends_with("the pinned consensus app, but the payment app"), "{swapped}");
    let foreign = refusal(Options { payment_app: other, ..good.clone() }).await;
    assert!(foreign.contains("the pinned payment app, but other code"), "{foreign}");
    let free = refusal(Options { max_fee_per_gas: Some(Amount::ZERO), ..good.clone() }).await;
    assert!(free.contains("fee per gas is zero"), "{free}");

    let client = Client::connect(good, us()).await.unwrap();
    assert_eq!(client.network(), chain.network);
    assert_eq!(client.wallet().balance(ETH).await, chain.balance(ETH, us().address()).await.ok());
    assert_eq!(chain.paid_for().await, 0);
}

#[tokio::test]
async fn a_bad_provider_is_named_without_its_key() {
    // Bound, so that it is ours, and not listening, so that it refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let options = |url| Options::new(url, ETH, ETH, ETH);
    for scheme in ["ws", "http"] {
        let options = options(format!("{scheme}://user:secretword@{address}/v3/secretpath"));
        assert!(!format!("{options:?}").contains("secret"));
        let text = refusal(options).await;
        assert!(text.contains(&format!("{scheme}://{address} failed")), "{text}");
        assert!(text.contains("refused") && !text.contains("secret"), "{text}");
    }
    for url in [String::new(), format!("{address}/secret"), format!("ftp://{address}/secret")] {
        let text = refusal(options(url)).await;
        assert!(text.contains("not a ws://") && !text.contains("secret"), "{text}");
    }
}

#[tokio::test]
async fn credentials_in_a_url_are_sent_as_curl_sends_them() {
    use tokio::io::AsyncReadExt;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    // "ann:p@ss/word", "key:" and ":secret".
    let cases = [
        ("ann:p%40ss%2Fword", "YW5uOnBAc3Mvd29yZA=="),
        ("key", "a2V5Og=="),
        (":secret", "OnNlY3JldA=="),
    ];
    for ((credentials, sent), scheme) in cases.into_iter().flat_map(|it| [(it, "ws"), (it, "http")])
    {
        let request = async {
            let (mut stream, mut head) = (listener.accept().await.unwrap().0, String::new());
            while !head.ends_with("\r\n\r\n") {
                head.push(stream.read_u8().await.unwrap().into());
            }
            head
        };
        let url = format!("{scheme}://{credentials}@{address}/v2/path?id=1");
        let (head, _) = tokio::join!(request, refusal(Options::new(url, ETH, ETH, ETH)));
        assert!(
            head.contains(" /v2/path?id=1 ") && head.contains(&format!("Basic {sent}\r\n")),
            "{head}"
        );
    }
}

#[tokio::test]
async fn providers_on_different_chains_are_refused() {
    let chain = Chain::start().await;
    let filter = Filter::start(&chain).await;
    filter.answer(|method, _| (method == "eth_chainId").then(|| Ok("0x6".into())));
    let text =
        refusal(Options { more_urls: vec![filter.url()], ..chain.options(chain.ws_url()) }).await;
    assert!(text.contains(&filter.url()) && text.contains("on chain 6, and ws://"), "{text}");
}

#[tokio::test]
async fn deploy_adds_only_what_is_missing_and_checks_the_rest_first() {
    let chain = Chain::with(&["--disable-default-create2-deployer"]).await;
    let Network { adjudicator, consensus_app, payment_app, .. } = chain.network;
    let deploy = async |existing, dir| evm::deploy(&chain.ws_url(), &us(), existing, dir).await;

    let wrong = Existing { payment_app: Some(adjudicator), ..Existing::default() };
    let text = deploy(wrong, None).await.unwrap_err().to_string();
    assert!(text.ends_with("but the adjudicator"), "{text}");

    let dir = tempfile::tempdir().unwrap();
    let code = const_hex::encode(Artifacts::fetch().await.unwrap().consensus_app);
    for name in ["NitroAdjudicator.json", "ConsensusApp.json"] {
        std::fs::write(dir.path().join(name), format!(r#"{{"bytecode": "{code}"}}"#)).unwrap();
    }
    let text = deploy(Existing::default(), Some(dir.path())).await.unwrap_err().to_string();
    assert_eq!(text, "the adjudicator was not deployed: its artifact is not the pinned one");
    assert_eq!(chain.paid_for().await, 0);

    let (adjudicator, consensus_app) = (Some(adjudicator), Some(consensus_app));
    let published = Existing { adjudicator, consensus_app, payment_app: None };
    let network = deploy(published, None).await.unwrap();
    assert_eq!(Network { payment_app, ..network }, chain.network);
    let options = Options { payment_app: network.payment_app, ..chain.options(chain.http_url()) };
    assert_eq!(Client::connect(options, us()).await.unwrap().network(), network);
    assert_eq!(chain.paid_for().await, 1);

    chain.set_balance(us().address(), Amount::ZERO).await.unwrap();
    let text = deploy(published, None).await.unwrap_err().to_string();
    assert!(text.contains(&format!("{} holds 0 wei", us().address())), "{text}");
}

#[tokio::test]
async fn the_first_app_is_accepted_and_deploying_leads_away_from_it() {
    let chain = Chain::start().await;
    let (current, first) = (chain.network.payment_app, KnownAddresses::first_payment_app());
    assert_eq!(Ok(first), "0x86E03DcD3F0FFDaE4057a1c08cb00Dd4fd17810b".parse());
    let set_code = async |address: Address, code: &[u8]| {
        chain.ask("anvil_setCode", json!([address, const_hex::encode_prefixed(code)])).await;
    };
    let network_with = async |payment_app| {
        let options = Options { payment_app, ..chain.options(chain.http_url()) };
        Client::connect(options, us()).await.unwrap().network()
    };
    set_code(first, FIRST_PAYMENT_APP.runtime).await;
    let on_first = Network { payment_app: first, takes_claims: false, ..chain.network };
    assert_eq!(network_with(first).await, on_first);
    assert!(network_with(current).await.takes_claims);

    let existing = Existing { payment_app: Some(first), ..Existing::default() };
    assert_eq!(evm::deploy(&chain.ws_url(), &us(), existing, None).await.unwrap(), chain.network);

    // A node that names no app goes on with the first, until someone deploys the current one.
    set_code(current, &[]).await;
    assert_eq!(network_with(current).await, on_first);
}

#[tokio::test]
async fn only_a_token_that_the_adjudicator_can_hold_is_allowed() {
    let chain = Chain::start().await;
    let allowing =
        |url, tokens: &[Address]| Options { tokens: tokens.into(), ..chain.options(url) };
    // We hold none of any: a node that deposits nothing must refuse them too.
    for (code, reason) in [
        (fixtures::FEE_TOKEN, "it delivers less than was sent"),
        (fixtures::SILENT_TOKEN, "its `transfer` returns no value"),
        (fixtures::REFUSER, "it is not an ERC-20 token"),
    ] {
        let token = chain.deploy(code).await.unwrap();
        let text = refusal(allowing(chain.ws_url(), &[token])).await;
        assert!(text.contains(reason) && text.contains(&token.to_string()), "{text}");
    }
    let text = refusal(allowing(chain.ws_url(), &[Anvil::key(3).address()])).await;
    assert!(text.contains("there is no contract"), "{text}");

    let address = chain.deploy(fixtures::TOKEN).await.unwrap();
    chain.mint(address, us().address(), 5.into()).await.unwrap();
    let filter = Filter::start(&chain).await;
    filter.refuse(|method, _| (method == "eth_simulateV1").then_some("no such method"));
    for url in [chain.ws_url(), filter.url()] {
        let client = Client::connect(allowing(url, &[address, address]), us()).await.unwrap();
        assert_eq!(client.tokens(), [Token { address, symbol: "USDC".into(), decimals: 6 }]);
        assert_eq!(client.wallet().balance(address).await, Some(5.into()));
    }
}
