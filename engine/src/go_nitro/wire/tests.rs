use base64::{Engine, prelude::BASE64_STANDARD};
use proptest::prelude::*;

use super::*;

const ALICE: Address = Address([0xaa; 20]);
const BOB: Address = Address([0xbb; 20]);
/// More than a float or a `u128` holds.
const HUGE: &str = "1000000000000000000000000000000000000000001";

fn fixed() -> FixedPart {
    let participants = vec![ALICE, BOB];
    FixedPart { participants, nonce: u64::MAX, app: Address::ZERO, challenge_duration: 3600 }
}

/// Fills in the long hex strings, and takes out the space that is there for the reader.
fn fill(text: &str) -> String {
    let names = [
        ("$alice", format!("0x{}", "aa".repeat(20))),
        ("$bob", format!("0x{}", "bb".repeat(20))),
        ("$none", format!("0x{}", "00".repeat(20))),
        ("$left", ALICE.to_word().to_string()),
        ("$right", BOB.to_word().to_string()),
        ("$zero", Hash::ZERO.to_string()),
        ("$id", fixed().id().to_string()),
        ("$ledger", Hash([0x1e; 32]).to_string()),
        ("$signature", Signature([0x51; 65]).to_string()),
        ("$huge", HUGE.into()),
    ];
    let text: String = text.split_whitespace().collect();
    names.iter().fold(text, |text, (name, value)| text.replace(name, value))
}

fn line([payloads, proposals, payments, rejections]: [&str; 4]) -> String {
    fill(&format!(
        r#"{{"To": "$bob", "From": "$alice", "ObjectivePayloads": {payloads},
        "LedgerProposals": {proposals}, "Payments": {payments}, "RejectedObjectives": {rejections}}}"#
    ))
}

fn payload(prefix: &str, kind: &str, data: &str) -> String {
    let data = BASE64_STANDARD.encode(fill(data));
    let list =
        format!(r#"[{{"PayloadData":"{data}","ObjectiveId":"{prefix}-$id","Type":"{kind}"}}]"#);
    line([&list, "null", "null", "null"])
}

const STATE: &str = r#"{"State": {"Participants": ["$alice", "$bob"],
    "ChannelNonce": 18446744073709551615, "AppDefinition": "$none", "ChallengeDuration": 3600,
    "AppData": null,
    "Outcome": [{"Asset": "$none", "AssetMetadata": {"AssetType": 0, "Metadata": null},
        "Allocations": [
            {"Destination": "$left", "Amount": $huge, "AllocationType": 0, "Metadata": null},
            {"Destination": "$right", "Amount": 0, "AllocationType": 1, "Metadata": "AQID"}]}],
    "TurnNum": 2, "IsFinal": true}, "Sigs": {"0": "$signature", "1": "$signature"}}"#;
const ADD: &str = r#"{"Signature": "$signature", "Proposal": {"LedgerID": "$ledger",
    "ToAdd": {"Guarantee": {"Amount": $huge, "Target": "$id", "Left": "$left", "Right": "$right"},
        "LeftDeposit": $huge},
    "ToRemove": {"Target": "$zero", "LeftAmount": null}}, "TurnNum": 2}"#;
const REMOVE: &str = r#"{"Signature": "$signature", "Proposal": {"LedgerID": "$ledger",
    "ToAdd": {"Guarantee": {"Amount": null, "Target": "$zero", "Left": "$zero", "Right": "$zero"},
        "LeftDeposit": null},
    "ToRemove": {"Target": "$id", "LeftAmount": 0}}, "TurnNum": 3}"#;
const VOUCHERS: &str = r#"[{"ChannelId": "$id", "Amount": $huge, "Signature": "$signature"}]"#;

fn samples() -> Vec<String> {
    let prefixes = ["DirectFunding", "DirectDefunding", "VirtualFund", "VirtualDefund"];
    let states = prefixes.map(|prefix| payload(prefix, "SignedStatePayload", STATE));
    let proposals = [ADD, REMOVE].map(|one| line(["null", &format!("[{one}]"), "null", "null"]));
    let others = [
        payload("VirtualDefund", "RequestFinalStatePayload", r#""$id""#),
        line(["null", "null", VOUCHERS, "null"]),
        line(["null", "null", "null", r#"["VirtualFund-$id"]"#]),
    ];
    [&states[..], &proposals, &others].concat()
}

#[test]
fn every_shape_is_written_back_byte_for_byte() {
    for sample in samples() {
        let items = decode(ALICE, BOB, sample.as_bytes()).unwrap();
        assert_eq!(items.len(), 1);
        assert_eq!(str::from_utf8(&encode(ALICE, BOB, &items[0])).unwrap(), sample);
        let stored = nitro_store::codec::encode(&items[0]).unwrap();
        assert_eq!(nitro_store::codec::decode::<Item>(&stored).unwrap(), items[0]);
    }
}

#[test]
fn a_line_may_hold_a_whole_queue_and_exact_amounts() {
    let line = line(["[]", &format!("[{ADD},{REMOVE}]"), VOUCHERS, "null"]);
    let items = decode(ALICE, BOB, line.as_bytes()).unwrap();
    let [Item::Proposal(add), Item::Proposal(remove), Item::Voucher(voucher)] = &items[..] else {
        panic!("{items:?}");
    };
    assert_eq!((add.turn, remove.turn, voucher.total.to_string()), (2, 3, HUGE.into()));
    assert_eq!(remove.step, Step::Remove { target: fixed().id(), left_amount: Amount::ZERO });
}

#[test]
fn a_bad_line_names_its_fault() {
    let vouchers =
        |amount: &str| line(["null", "null", &VOUCHERS.replace("$huge", amount), "null"]);
    let both = format!("[{}]", ADD.replace(r#""LeftAmount": null"#, r#""LeftAmount": 1"#));
    let state = |data: &str| payload("VirtualFund", "SignedStatePayload", data);
    for (line, fault) in [
        (vouchers("-1"), "whole number"),
        (vouchers("1.5"), "whole number"),
        (vouchers(&"9".repeat(78)), "256 bits"),
        (vouchers("1").replace("aaaa", "cccc"), "claims to be from"),
        (line(["null", &both, "null", "null"]), "either adds or removes"),
        (line(["null", "null", "null", r#"["Swap-$id"]"#]), "objective id"),
        (state(&STATE.replace("3600", "60")), "its objective's channel"),
        (state(&STATE.replace("AQID", &"AQID".repeat(3000))), "at most"),
    ] {
        let error = decode(ALICE, BOB, line.as_bytes()).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_line_that_is_cut_short_is_refused_in_bounded_memory(
        sample in prop::sample::select(samples()),
        end: prop::sample::Index,
        noise: Vec<u8>,
    ) {
        let cut = &sample.as_bytes()[..end.index(sample.trim_end().len())];
        for line in [cut, &noise, &[cut, &noise].concat()] {
            let used = allocation_counter::measure(|| drop(decode(ALICE, BOB, line))).bytes_max;
            prop_assert!(used <= 16_384 + 32 * line.len() as u64, "{used} for {}", line.len());
        }
        prop_assert!(decode(ALICE, BOB, cut).is_err());
    }

    #[test]
    fn a_damaged_line_is_refused_or_read_whole(
        sample in prop::sample::select(samples()),
        at: prop::sample::Index,
        byte: u8,
    ) {
        let mut line = sample.into_bytes();
        *at.get_mut(&mut line) = byte;
        for item in decode(ALICE, BOB, &line).into_iter().flatten() {
            prop_assert_eq!(decode(ALICE, BOB, &encode(ALICE, BOB, &item)), Ok(vec![item]));
        }
    }
}
