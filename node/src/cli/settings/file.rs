//! The configuration file. Its errors quote no value, as a provider's URL may be a secret.

use toml::{Table, Value};

use super::table::{Setting, Takes};
use crate::cli::prelude::*;

type Values = BTreeMap<&'static str, Vec<String>>;

/// The text of each setting in the file, as its flag would take it.
pub(super) fn read(path: &Path) -> Result<Values> {
    values(read_toml(path)?).with_context(|| path.display().to_string())
}

pub(in crate::cli) fn read_toml(path: &Path) -> Result<Table> {
    let shown = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {shown}"))?;
    table(&text).with_context(|| shown.to_string())
}

fn table(text: &str) -> Result<Table> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
    })
}

fn values(table: Table) -> Result<Values> {
    let mut values = Values::new();
    for (key, value) in table {
        let setting = setting(&key)?;
        let items = match (value, setting.takes) {
            (Value::Array(items), Takes::Many(_) | Takes::Amounts | Takes::Urls) => items,
            (value, _) => vec![value],
        };
        let texts = items.into_iter().map(|item| scalar(&key, item)).collect::<Result<_, _>>()?;
        if values.insert(setting.name, texts).is_some() {
            bail!("{} is set twice", setting.name);
        }
    }
    Ok(values)
}

/// The setting that `key` names. `chain_url` and `chainUrl` both mean `chain-url`.
fn setting(key: &str) -> Result<&'static Setting> {
    let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    let closeness = |setting: &&Setting| strsim::jaro_winkler(&plain(setting.name), &plain(key));
    match super::all().max_by(|a, b| closeness(a).total_cmp(&closeness(b))) {
        Some(setting) if plain(setting.name) == plain(key) => Ok(setting),
        Some(near) if closeness(&near) > 0.85 => {
            bail!("'{key}' is not a setting; did you mean '{}'?", near.name)
        }
        _ => bail!("'{key}' is not a setting; the keys are the options of `nitro run --help`"),
    }
}

fn scalar(key: &str, value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Boolean(switch) => Ok(switch.to_string()),
        Value::Float(_) => bail!("{key} cannot be a float: quote it with a unit, like \"0.5eth\""),
        other => bail!("{key} takes a string, not this {}", other.type_str()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> anyhow::Result<Values> {
        values(table(text)?)
    }

    #[test]
    fn a_file_is_read_as_editors_save_it() {
        let text =
            "\u{feff}# a hub\r\nServe_Mailbox = true\r\npeer = ['a', 'b']\r\nconfirmations = 3";
        let expected = [
            ("confirmations", vec!["3".to_owned()]),
            ("peer", vec!["a".to_owned(), "b".to_owned()]),
            ("serve-mailbox", vec!["true".to_owned()]),
        ];
        assert_eq!(parse(text).unwrap(), Values::from(expected));
    }

    #[test]
    fn a_fault_is_named_and_its_line_is_not_quoted() {
        for (text, fault) in [
            ("max-deposits = '1eth'", "did you mean 'max-deposit'"),
            ("key = 'secret'", "'key' is not a setting"),
            ("\nchain-url = https://secret", "line 2"),
            ("store = ['secret']", "not this array"),
            ("chain-url = 'a'\nchain_url = 'secret'", "set twice"),
            ("max-deposit = 0.5", "with a unit"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(fault) && !error.contains("secret"), "{error}");
        }
    }
}
