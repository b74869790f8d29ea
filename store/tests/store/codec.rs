use std::collections::BTreeMap;

use nitro_protocols::{Address, Amount, ChannelId, Hash, Message, Signature, Voucher};
use nitro_store::codec::{decode, encode};
use proptest::{collection::vec, option, prelude::*, sample::Index};
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::seeded;

/// Has every shape that stored records have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    number: u64,
    text: String,
    vouchers: Vec<Voucher>,
    balances: BTreeMap<Address, Option<Amount>>,
}

fn record() -> impl Strategy<Value = Record> {
    let amount = || any::<[u8; 32]>().prop_map(|word| Amount::from_word(Hash(word)));
    let voucher = (any::<[u8; 32]>(), amount(), any::<u8>())
        .prop_map(|(id, total, byte)| Voucher::new(ChannelId(id), total, Signature([byte; 65])));
    let balances = vec((any::<[u8; 20]>().prop_map(Address), option::of(amount())), 0..3);
    (any::<u64>(), any::<String>(), vec(voucher, 0..3), balances).prop_map(
        |(number, text, vouchers, balances)| {
            let balances = balances.into_iter().collect();
            Record { number, text, vouchers, balances }
        },
    )
}

/// Whatever is read must be a value that can be written and read again.
fn read_as_anything(bytes: &[u8]) {
    if let Ok(record) = decode::<Record>(bytes) {
        assert_eq!(decode::<Record>(&encode(&record).unwrap()).unwrap(), record);
    }
    if let Ok(message) = decode::<Message>(bytes) {
        decode::<Message>(&encode(&message).unwrap()).unwrap();
    }
    decode::<IgnoredAny>(bytes).ok();
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_record_is_read_back_whole_and_never_from_a_part(record in record(), cut: Index) {
        let bytes = encode(&record).unwrap();
        prop_assert_eq!(decode::<Record>(&bytes).unwrap(), record);
        prop_assert!(decode::<Record>(&bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn arbitrary_bytes_never_panic(bytes: Vec<u8>) {
        read_as_anything(&bytes);
    }

    #[test]
    fn an_altered_record_never_panics(record in record(), changes in vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = encode(&record).unwrap();
        for (at, byte) in changes {
            *at.get_mut(&mut bytes) = byte;
        }
        read_as_anything(&bytes);
    }
}

#[test]
fn a_claimed_length_is_not_allocated() {
    // An array, a map, a string and bytes, each said to be 2^32 - 1 long. Room for that many
    // records would be hundreds of gigabytes.
    for marker in [0xDD, 0xDF, 0xDB, 0xC6] {
        let bytes = [marker, 0xFF, 0xFF, 0xFF, 0xFF];
        assert!(decode::<Vec<Record>>(&bytes).is_err());
        assert!(decode::<String>(&bytes).is_err());
        assert!(decode::<IgnoredAny>(&bytes).is_err());
    }
}

#[test]
fn deep_nesting_is_refused() {
    let error = decode::<IgnoredAny>(&[0x91; 1 << 20]).unwrap_err();
    assert!(error.to_string().contains("depth"), "{error}");
}

#[test]
fn a_field_can_be_added_without_a_migration() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Old {
        total: u64,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        fee: Option<u64>,
        total: u64,
    }

    let (old, new) = (Old { total: 5 }, New { fee: Some(1), total: 5 });
    assert_eq!(decode::<New>(&encode(&old).unwrap()).unwrap(), New { fee: None, total: 5 });
    assert_eq!(decode::<Old>(&encode(&new).unwrap()).unwrap(), old);
}
