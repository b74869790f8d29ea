use super::*;

#[test]
fn a_value_keeps_every_digit() {
    for (amount, places, text) in
        [(0, 18, "0"), (1, 6, "0.000001"), (1500, 3, "1.5"), (1000, 2, "10"), (100, 0, "100")]
    {
        assert_eq!(Amount::from(amount as u64).to_decimal(places), text);
    }
    assert_eq!(Amount::MAX.to_decimal(18).replace('.', ""), Amount::MAX.to_string());
}

#[test]
fn a_symbol_stays_text_in_a_spreadsheet() {
    for (symbol, cell) in [
        ("USDC", "USDC"),
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2,\"a\"", "'-2,\"a\""),
        ("a;+1", "a;'+1"),
        ("\t=1\r\n=2", r"\t=1\r\n=2"),
    ] {
        let entry = Entry {
            settled_at: Timestamp(0),
            created_at: Timestamp(0),
            kind: "ledger",
            channel_id: ChannelId::ZERO,
            role: None,
            payer: None,
            payee: None,
            counterparty: None,
            asset: Address::ZERO,
            symbol: symbol.into(),
            paid: None,
            payout: Some(Amount::MAX),
            value: String::new(),
            fee: None,
            capacity_fee: None,
            successor: None,
        };
        let text = csv(vec![entry]).unwrap();
        let row = csv::Reader::from_reader(text.as_bytes()).records().next().unwrap().unwrap();
        assert_eq!((&row[9], &row[11]), (cell, &*Amount::MAX.to_string()));
    }
}
