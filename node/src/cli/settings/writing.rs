//! Adds to the settings and writes them as TOML, for `nitro init`.

use std::fmt::Write;

use toml::Value;

use super::{
    Settings, Source, all, split,
    table::{self, DATA_DIR, LISTEN, NO_LISTEN, PASSPHRASE_FILE, TLS_CERT, TLS_KEY, Takes},
};
use crate::cli::prelude::*;

impl Settings {
    /// Whether the user gave it, in any way.
    pub(in crate::cli) fn has(&self, name: &str) -> bool {
        self.given.get(name).is_some_and(|(source, _)| *source != Source::Default)
    }

    /// Sets it, unless the user has.
    pub(in crate::cli) fn suggest(&mut self, name: &'static str, value: impl ToString) {
        if !self.has(name) {
            self.given.insert(name, (Source::Flag, vec![value.to_string()]));
        }
    }

    /// Adds a value to a setting that repeats.
    pub(in crate::cli) fn add(&mut self, name: &'static str, value: String) {
        let (_, values) = self.given.entry(name).or_insert((Source::Flag, Vec::new()));
        if !values.contains(&value) {
            values.push(value);
        }
    }

    /// The settings as the data directory's `nitro.toml`, with absolute paths to other files.
    pub(in crate::cli) fn to_toml(&self) -> Result<String> {
        let outvoted = if self.listens()? { NO_LISTEN } else { LISTEN };
        let mut file = format!("{DATA_DIR} = \".\"");
        for setting in all().filter(|it| ![DATA_DIR, outvoted].contains(&it.name)) {
            let name = setting.name;
            let Some((_, texts)) = self.given.get(name).filter(|_| self.has(name)) else {
                continue;
            };
            let texts: Vec<_> = texts.iter().flat_map(|text| split(text, setting.takes)).collect();
            let last = texts.last().copied().unwrap_or_default();
            let value: Value = match setting.takes {
                _ if [PASSPHRASE_FILE, TLS_CERT, TLS_KEY].contains(&name) => {
                    let path = std::path::absolute(self.path(name)?.unwrap_or_default())?;
                    path.to_str()
                        .with_context(|| format!("the path of {name} is not UTF-8"))?
                        .into()
                }
                Takes::One(_) => last.into(),
                Takes::Urls if texts.len() == 1 => last.into(),
                Takes::Switch => (table::switch(last) == Ok(true)).into(),
                Takes::Many(_) | Takes::Amounts | Takes::Urls => texts.into(),
            };
            write!(file, "\n{name} = {value}")?;
        }
        Ok(file)
    }
}
