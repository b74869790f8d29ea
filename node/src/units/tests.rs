use super::*;

const ETH: Address = Address::ZERO;
const USDC: Address = Address([1; 20]);

fn units(tokens: &[(Address, &str, u8)]) -> Units {
    tokens.iter().map(|(at, symbol, places)| Token::new(*at, (*symbol).into(), *places)).collect()
}

fn read(text: &str, asset: Address) -> Result<Amount, String> {
    units(&[(USDC, "USDC", 6)]).amount(&text.parse()?, asset)
}

#[test]
fn amounts_are_read_as_people_type_them() {
    for text in ["0.01eth", " .01 ETH\r\n", "0.0100Ether", "10_000_000gwei", "0x2386F26FC10000"] {
        assert_eq!(read(text, ETH), Ok(10_000_000_000_000_000.into()), "{text}");
    }
    for text in ["0.25usdc", "0.25\u{a0}USDC", "250000", "0.2500000000usdc"] {
        assert_eq!(read(text, USDC), Ok(250_000.into()), "{text}");
    }
}

#[test]
fn a_doubtful_amount_is_refused_with_its_fault() {
    let too_large = format!("{}eth", Amount::MAX);
    for (text, asset, fault) in [
        ("0.5", ETH, "add a unit"),
        ("1.000", ETH, "add a unit"),
        ("1,000eth", ETH, "comma"),
        ("1.5wei", ETH, "too fine"),
        ("0.0000001usdc", USDC, "6 decimals"),
        ("1eth", USDC, "an amount of ETH, but the asset here is USDC"),
        ("1usdc", ETH, "an amount of USDC, but the asset here is ETH"),
        ("1dai", ETH, "eth, gwei, wei, usdc"),
        ("1e18", ETH, "not a unit"),
        ("1 000", ETH, "not a unit"),
        ("-1eth", ETH, "a number and a unit"),
        ("1.2.3eth", ETH, "a number and a unit"),
        ("", ETH, "a number and a unit"),
        (&too_large, ETH, "256 bits"),
    ] {
        let error = read(text, asset).unwrap_err();
        assert!(error.contains(fault), "{text}: {error}");
    }
}

#[test]
fn what_is_shown_reads_back_exactly() {
    let units = units(&[(USDC, "USDC", 6)]);
    assert_eq!(units.show(250_000.into(), USDC), "0.25 USDC");
    assert_eq!(units.show(5_000_000_000.into(), ETH), "5 gwei");
    let powers = (0..19).flat_map(|n| [10u64.pow(n) - 1, 10u64.pow(n), 10u64.pow(n) + 1]);
    for amount in powers.map(Amount::from).chain([Amount::MAX]) {
        for asset in [ETH, USDC, Address([2; 20])] {
            assert_eq!(read(&units.show(amount, asset), asset), Ok(amount));
        }
    }
}

#[test]
fn a_token_cannot_pass_for_another_asset_by_its_symbol() {
    let units = units(&[(USDC, "ETH", 6)]);
    let one = "1eth".parse().unwrap();
    assert!(units.asset_of(&one).unwrap_err().contains("both"));
    assert_eq!(units.amount(&one, USDC), Ok(1_000_000.into()));
}

#[test]
fn tokens_with_one_symbol_are_told_apart_by_their_addresses() {
    let mut twin = USDC;
    twin.0[2] = 0xab;
    let units = units(&[(USDC, "USDC", 6), (twin, "usdc", 2)]);
    let read = |text: &str| {
        let quantity = text.parse()?;
        let asset = units.asset_of(&quantity)?.unwrap();
        units.amount(&quantity, asset).map(|amount| (asset, amount))
    };
    assert_eq!(units.show(150.into(), twin), "1.5 usdc@0x0101ab");
    for text in ["1.5 USDC@0x0101AB", &format!("{twin}:1.5usdc"), &format!("{twin}:150")] {
        assert_eq!(read(text), Ok((twin, 150.into())), "{text}");
    }
    assert_eq!(read(&units.show(7.into(), USDC)), Ok((USDC, 7.into())));
    for text in ["1usdc", "1usdc@0x0101"] {
        assert!(read(text).unwrap_err().contains("usdc@0x010101 or usdc@0x0101ab"));
    }
    assert!(read("1usdc@0x02").unwrap_err().contains("not a unit"));
    for text in ["1usdc@0x0101ab", &format!("{twin}:1usdc"), &format!("{twin}:1")] {
        let error = units.amount(&text.parse().unwrap(), USDC).unwrap_err();
        assert!(error.contains("but the asset here is USDC@0x010101"), "{error}");
    }
}

#[test]
fn a_currency_sign_in_a_symbol_may_be_typed_or_not() {
    let (tether, other) = (Address([2; 20]), Address([3; 20]));
    let alone = units(&[(tether, "USD₮0", 6)]);
    for name in ["USD₮0", "usd₮0", "USDT0", "usd0"] {
        assert_eq!(alone.asset_named(name), Ok(tether), "{name}");
    }
    let both = units(&[(tether, "USD₮0", 6), (other, "USD0", 18)]);
    assert_eq!(["USD₮0", "USD0"].map(|name| both.asset_named(name)), [Ok(tether), Ok(other)]);
}
