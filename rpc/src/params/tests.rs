use std::fmt::Debug;

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde::Serialize;

use super::*;
use crate::{text::QUOTED_CHARS, *};

fn with_ids(json: &str) -> String {
    json.replace("$ID", &format!("\"{}\"", ChannelId([0xAB; 32])))
        .replace("$OBJECTIVE", &format!("\"VirtualFund-{}\"", ChannelId([0xAB; 32])))
        .replace("$ADDRESS", &format!("\"{}\"", Address([0xCD; 20])))
        .replace("$SIGNATURE", &format!("\"{}\"", Signature([27; 65])))
}

fn pay(json: &str) -> Result<Pay, CallError> {
    parse(&with_ids(json))
}

/// Whether `json` is read. What is read can be written again, and a refusal is short.
fn reads<T: Serialize + DeserializeOwned + PartialEq + Debug>(json: &str) -> bool {
    let used = allocation_counter::measure(|| drop(parse::<T>(json))).bytes_max;
    assert!(used <= 4096 + 16 * json.len() as u64, "{used} bytes for {}", json.len());
    match parse::<T>(json) {
        Ok(params) => {
            assert_eq!(parse(&serde_json::to_string(&params).unwrap()), Ok(params));
            true
        }
        Err(error) => {
            assert_eq!(error.kind, ErrorKind::InvalidParams);
            assert!((1..3 * QUOTED_CHARS).contains(&error.message.chars().count()), "{error}");
            false
        }
    }
}

type Decoder = fn(&str) -> bool;

/// Every decoder, with an object that sets all of its fields.
const DECODERS: &[(Decoder, &str)] = &[
    (
        reads::<CreateLedgerChannel>,
        r#"{"counterparty":$ADDRESS,"amount":"5","theirAmount":7,"asset":$ADDRESS,
            "capacityFee":1,"challengeDuration":"24h","idempotencyKey":"k"}"#,
    ),
    (
        reads::<CreatePaymentChannel>,
        r#"{"payee":$ADDRESS,"amount":"0x5","intermediaries":[$ADDRESS],"asset":$ADDRESS,
            "challengeDuration":60,"maxFee":0,"idempotencyKey":"k"}"#,
    ),
    (reads::<CloseChannel>, r#"{"channelId":$ID,"force":true,"drain":true,"idempotencyKey":"k"}"#),
    (reads::<Pay>, r#"[{"channelId":$ID,"amount":1,"total":"2","waitForPayee":true}]"#),
    (reads::<CreateVoucher>, r#"{"channelId":$ID,"amount":1,"idempotencyKey":"é"}"#),
    (reads::<ReceiveVoucher>, r#"{"channelId":$ID,"total":1,"signature":$SIGNATURE}"#),
    (
        reads::<Charge>,
        r#"{"channelId":$ID,"requestId":"r","amount":1,"asset":$ADDRESS,"idempotencyKey":"k",
            "voucher":{"total":1,"signature":$SIGNATURE},
            "proof":{"request":"r","limit":1,"issuedAt":7,"signature":$SIGNATURE}}"#,
    ),
    (reads::<Refund>, r#"{"channelId":$ID,"requestId":"r","amount":1,"idempotencyKey":"k"}"#),
    (
        reads::<SignRequest>,
        r#"{"channelId":$ID,"amount":1,"request":"r","issuedAt":"2026-01-15T12:05:00.000Z",
            "maxPay":2,"replaces":"q","spent":3,"shortfall":4,"idempotencyKey":"k"}"#,
    ),
    (
        reads::<Authorize>,
        r#"{"challenge":"c","method":"GET","url":"u","maxPrice":1,"maxPay":2,"asset":$ADDRESS,
            "payee":$ADDRESS,"digest":"d","bytes":3,"extends":"e","replaces":"r","deposit":4,
            "budget":5}"#,
    ),
    (reads::<DepositToLedger>, r#"{"channelId":$ID,"amount":1,"idempotencyKey":"k"}"#),
    (
        reads::<WithdrawFromLedger>,
        r#"{"channelId":$ID,"amount":1,"drain":true,"idempotencyKey":"k"}"#,
    ),
    (
        reads::<QuoteChannel>,
        r#"{"payee":$ADDRESS,"amount":5,"intermediaries":[$ADDRESS],"asset":$ADDRESS,
            "challengeDuration":60}"#,
    ),
    (reads::<GetTerms>, r#"{"peer":$ADDRESS}"#),
    (
        reads::<SetTerms>,
        r#"{"peer":$ADDRESS,"asset":$ADDRESS,"maxDeposit":1,"channelFee":"2","channelFeePpm":3,
            "capacityFeePpm":4,"idempotencyKey":"k"}"#,
    ),
    (reads::<RequestTerms>, r#"{"hub":$ADDRESS}"#),
    (
        reads::<SendFromWallet>,
        r#"{"to":$ADDRESS,"amount":1,"all":false,"asset":$ADDRESS,"spendReserve":true,
            "fromGasAccount":true,"idempotencyKey":"k"}"#,
    ),
    (reads::<GetTransfer>, r#"{"transferId":"k"}"#),
    (reads::<ListPayments>, r#"{"reference":"order 42","after":"7","limit":5}"#),
    (reads::<GetChannel>, r#"{"channelId":$ID}"#),
    (reads::<GetObjective>, r#"{"objectiveId":$OBJECTIVE}"#),
    (reads::<WaitObjective>, r#"{"objectiveId":$OBJECTIVE,"timeoutMs":5}"#),
    (reads::<CancelObjective>, r#"{"objectiveId":$OBJECTIVE,"idempotencyKey":"k"}"#),
    (reads::<List<ChannelStatus>>, r#"{"status":"open","after":"7","limit":5}"#),
    (reads::<List<ObjectiveStatus>>, r#"{"status":"Running","after":"7","limit":5}"#),
    (reads::<Subscribe>, r#"{"channelId":$ID,"after":3}"#),
    (reads::<ConnectPeer>, r#"{"multiaddr":"/ip4/127.0.0.1/tcp/1","idempotencyKey":"k"}"#),
];

#[test]
fn every_decoder_reads_its_object_and_no_part_of_it() {
    for (reads, json) in DECODERS {
        let json = with_ids(json);
        assert!(reads(&json), "{json}");
        for (end, _) in json.char_indices().skip(1) {
            assert!(!reads(&json[..end]), "{}", &json[..end]);
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 2048,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn arbitrary_bytes_are_read_or_refused((reads, _) in select(DECODERS), bytes: Vec<u8>) {
        reads(&String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn an_altered_object_is_read_or_refused(
        (reads, json) in select(DECODERS),
        changes in vec(any::<(Index, u8)>(), 1..4),
    ) {
        let mut bytes = with_ids(json).into_bytes();
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        reads(&String::from_utf8_lossy(&bytes));
    }

    #[test]
    fn any_text_in_any_field_is_read_or_refused(
        (reads, json) in select(DECODERS),
        field: Index,
        text in "(0x)?[0-9a-f]{0,140}|[0-9]{1,25} ?[a-z]{1,6}|\\PC{0,70}",
    ) {
        let mut object: serde_json::Map<_, _> = parse(&with_ids(json)).unwrap();
        let field = field.index(object.len());
        *object.values_mut().nth(field).unwrap() = text.into();
        reads(&serde_json::to_string(&object).unwrap());
    }

    #[test]
    fn an_amount_is_exact_in_every_form(word: [u8; 32]) {
        let word = nitro_protocols::Hash(word);
        let amount = Amount::from_word(word);
        for form in [format!("{amount}"), format!("\"{amount}\""), format!("\"{word}\"")] {
            let read = pay(&format!(r#"[ {{"channelId":$ID,"amount":{form}}} ]"#));
            prop_assert_eq!(read.unwrap().amount, Some(amount));
        }
    }
}

#[test]
fn no_parameters_can_be_said_in_any_way() {
    for json in ["", "null", "{}", "[]", "[ ]", "[{}]", "[null]"] {
        assert_eq!(parse(json), Ok(Subscribe::new()), "{json}");
    }
}

#[test]
fn a_refusal_names_the_field_and_the_cause() {
    let too_large = format!(r#"{{"channelId":$ID,"total":{}0}}"#, Amount::MAX);
    for (json, field, cause) in [
        (r#"{"amount":1}"#, "channelId", "missing"),
        (r#"{"channelId":"0x12"}"#, "channelId", "64 hex digits, not 2"),
        (r#"{"channelId":$ID,"amount":-1}"#, "amount", "whole number"),
        (r#"{"channelId":$ID,"amount":1.5}"#, "amount", "whole number"),
        (r#"{"channelId":$ID,"amount":1e3}"#, "amount", "whole number"),
        (r#"{"channelId":$ID,"amount":1,"amount":2}"#, "amount", "duplicate"),
        (r#"{"channelId":$ID,"ammount":1}"#, "ammount", "unknown field"),
        (r#"{"channelId":$ID,"waitForPayee":"yes"}"#, "waitForPayee", "boolean"),
        (&too_large, "total", "256 bits"),
    ] {
        let error = pay(json).unwrap_err();
        assert!(error.message.contains(field) && error.message.contains(cause), "{error}");
        assert_eq!(error.data["field"], field);
    }
    for json in ["[$ID,1]", "[{},{}]", "5", "[[{}]]"] {
        assert!(pay(json).unwrap_err().message.contains("one object"), "{json}");
    }
}

#[test]
fn huge_or_deep_input_gets_a_short_refusal() {
    let long = "é".repeat(100_000);
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for json in [
        format!(r#"{{"{long}":1}}"#),
        format!(r#"{{"waitForPayee":"{long}"}}"#),
        format!(r#"{{"amount":{deep}}}"#),
        deep,
    ] {
        assert!(!reads::<Pay>(&json));
    }
}
