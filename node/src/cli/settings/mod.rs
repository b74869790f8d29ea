//! Reads a node's settings into a builder. Each comes from a flag, else a `NITRO_*` variable, else
//! the configuration file. `table` lists them all.

mod file;
mod table;
mod writing;

use clap::ArgAction;
use nitro_protocols::text::without_bom;
use table::{
    DATA_DIR, GROUPS, GUARDING_GROUP, LISTEN, LOG_FORMAT, NO_LISTEN, PASSPHRASE_FILE, Setting,
    TLS_CERT, TLS_KEY, Takes, Unset, WALLET,
};

use super::logs::Format;
use crate::{
    cli::prelude::*,
    data_dir::{Passphrase, Prompt},
};

pub(super) use file::read_toml;

const CONFIG: &str = "config";

/// Where a value came from. A later variant overrides an earlier one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Default,
    File(PathBuf),
    Variable,
    Flag,
}

impl Source {
    fn spell(&self, name: &str) -> String {
        match self {
            Self::File(path) => format!("{name} in {}", path.display()),
            Self::Variable => variable_name(name),
            Self::Flag | Self::Default => format!("--{name}"),
        }
    }
}

pub(super) struct Settings {
    /// The text given for each setting.
    given: BTreeMap<&'static str, (Source, Vec<String>)>,
    /// Why the data directory's own file cannot be read. A command that only looks for the
    /// running node must still work.
    unread: Option<String>,
}

/// `--config`, and the flags of the settings that `wanted` names.
pub(super) fn flags(wanted: impl Fn(&str) -> bool) -> Vec<Arg> {
    let config = Arg::new(CONFIG).long(CONFIG).value_name("FILE").help_heading("Node");
    let mut flags =
        vec![config.help(
            "A TOML file of the node's settings [default: nitro.toml in the data directory]",
        )];
    for (heading, settings) in GROUPS.into_iter().filter(|(it, _)| *it != GUARDING_GROUP) {
        let settings = settings.iter().filter(|setting| wanted(setting.name));
        flags.extend(settings.map(|setting| flag(setting).help_heading(heading)));
    }
    flags
}

/// The flags that only `nitro guardian` takes.
pub(super) fn guarding_flags() -> impl Iterator<Item = Arg> {
    let settings = GROUPS.into_iter().filter(|(heading, _)| *heading == GUARDING_GROUP);
    settings.flat_map(|(heading, all)| all.iter().map(move |it| flag(it).help_heading(heading)))
}

fn flag(setting: &Setting) -> Arg {
    let default = match setting.default {
        Unset::Nothing => String::new(),
        Unset::Apply(value) => format!(" [default: {value}]"),
        Unset::Builtin(show) => format!(" [default: {}]", show(&Builder::new(""))),
    };
    let flag = Arg::new(setting.name).long(setting.name);
    let (flag, repeats) = match setting.takes {
        Takes::One(value) => (flag.value_name(value), ""),
        Takes::Many(value) => (flag.value_name(value).action(ArgAction::Append), "; repeatable"),
        Takes::Urls => (flag.value_name("URL").action(ArgAction::Append), "; repeatable"),
        Takes::Amounts => (flag.value_name("AMOUNT").action(ArgAction::Append), "; one per asset"),
        Takes::Switch => {
            let optional = flag.value_name("BOOL").num_args(0..=1).require_equals(true);
            (optional.default_missing_value("true"), "")
        }
    };
    flag.help(format!("{}{repeats}{default}", setting.help))
}

fn all() -> impl Iterator<Item = &'static Setting> {
    GROUPS.into_iter().flat_map(|(_, settings)| settings)
}

fn variable_name(name: &str) -> String {
    format!("NITRO_{}", name.to_uppercase().replace('-', "_"))
}

impl Settings {
    pub(super) fn read(matches: &ArgMatches) -> Result<Self> {
        let (mut settings, names_file) = Self::read_named(matches)?;
        if !names_file && let Err(fault) = settings.add_own_file() {
            settings.unread = Some(format!("{fault:#}"));
        }
        Ok(settings)
    }

    /// Reads the settings without the data directory's `nitro.toml`, and returns whether `--config`
    /// named a file.
    pub(super) fn read_named(matches: &ArgMatches) -> Result<(Self, bool)> {
        let outside = |name: &str| {
            let flag = matches.try_get_many::<String>(name).ok().flatten();
            flag.map(|values| (Source::Flag, values.cloned().collect::<Vec<_>>()))
                .or_else(|| Some((Source::Variable, vec![variable(&variable_name(name))?])))
        };
        let mut given = BTreeMap::new();
        for setting in all() {
            if let Unset::Apply(value) = setting.default {
                given.insert(setting.name, (Source::Default, vec![value.to_owned()]));
            }
        }
        let named = outside(CONFIG).and_then(|(_, mut paths)| paths.pop());
        if let Some(path) = &named {
            let path = expand_home(path)?;
            for (name, values) in file::read(&path)? {
                given.insert(name, (Source::File(path.clone()), values));
            }
        }
        given.extend(all().filter_map(|setting| Some((setting.name, outside(setting.name)?))));
        Ok((Self { given, unread: None }, named.is_some()))
    }

    fn add_own_file(&mut self) -> Result<()> {
        let dir = self.data_dir()?;
        let path = DataDir::new(&dir).config_file();
        if !path.exists() {
            return Ok(());
        }
        let mut values = file::read(&path)?;
        if let Some(named) = values.remove(DATA_DIR).and_then(|mut paths| paths.pop())
            && dir.join(expand_home(trim(&named))?).canonicalize().ok() != dir.canonicalize().ok()
        {
            // The file names another data directory, so it configures another node.
            return Ok(());
        }
        for (name, values) in values {
            if self.given.get(name).is_none_or(|(source, _)| *source == Source::Default) {
                self.given.insert(name, (Source::File(path.clone()), values));
            }
        }
        Ok(())
    }

    /// The log format. A malformed value counts as the default here; [`Settings::builder`] refuses
    /// it.
    pub(super) fn log_format(&self) -> Format {
        self.one(LOG_FORMAT).and_then(|(_, text)| text.parse().ok()).unwrap_or_default()
    }

    /// Spaces may be part of a passphrase, so only a line's end is taken off.
    pub(super) fn passphrase(&self) -> Result<Passphrase> {
        let variable = std::env::var_os("NITRO_KEY_PASSPHRASE").map(|text| text.into_string());
        let variable =
            variable.transpose().map_err(|_| anyhow!("NITRO_KEY_PASSPHRASE is not UTF-8"));
        let variable = variable?.map(Zeroizing::new);
        let is_flag = self.one(PASSPHRASE_FILE).is_some_and(|(source, _)| *source == Source::Flag);
        let has_variable = variable.as_ref().is_some_and(|text| !text.is_empty());
        let given = match self.path(PASSPHRASE_FILE)?.filter(|_| is_flag || !has_variable) {
            None => variable,
            Some(path) => {
                let bytes = std::fs::read(&path).map(Zeroizing::new);
                // The path is not shown, as a passphrase is easily given in its place.
                let unread = || format!("cannot read the {PASSPHRASE_FILE}");
                let bytes = bytes.with_context(unread)?;
                let text = str::from_utf8(without_bom(&bytes)).with_context(unread)?;
                let line = text.lines().next().unwrap_or_default();
                Some(Zeroizing::new(line.to_owned()))
            }
        };
        let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
        let prompt: Prompt = |question| rpassword::prompt_password(question);
        Ok(Passphrase { given, prompt: has_terminal.then_some(prompt) })
    }

    /// The multiaddrs of the nodes to stay connected to.
    pub(super) fn peers(&self) -> impl Iterator<Item = &str> {
        let given = ["peer", "mediator"].into_iter().filter_map(|name| self.given.get(name));
        given.flat_map(|(_, values)| values).map(|multiaddr| trim(multiaddr))
    }

    pub(super) fn is_wallet(&self) -> bool {
        self.one(WALLET).is_some_and(|(_, text)| table::switch(text) == Ok(true))
    }

    /// The file that `--config` names, or else the data directory's own, if it has settings.
    pub(super) fn file(&self) -> Option<&Path> {
        self.given.values().find_map(|(source, _)| match source {
            Source::File(path) => Some(path.as_path()),
            _ => None,
        })
    }

    /// Whether the user chose the data directory, in any way.
    pub(super) fn names_data_dir(&self) -> bool {
        self.given.contains_key(DATA_DIR)
    }

    pub(super) fn data_dir(&self) -> Result<PathBuf> {
        self.path(DATA_DIR)?.map_or_else(|| expand_home("~/.nitro"), Ok)
    }

    fn path(&self, name: &str) -> Result<Option<PathBuf>> {
        let Some((source, path)) = self.one(name) else { return Ok(None) };
        if path.is_empty() {
            bail!("{} is empty", source.spell(name));
        }
        // A relative path in a configuration file is relative to that file.
        let base = if let Source::File(path) = source { path.parent() } else { None };
        Ok(Some(base.unwrap_or(Path::new("")).join(expand_home(path)?)))
    }

    /// Fails if the data directory's own file could not be read.
    pub(super) fn check_read(&self) -> Result<()> {
        self.unread.as_ref().map_or(Ok(()), |fault| bail!("{fault}"))
    }

    pub(super) fn builder(&self) -> Result<Builder> {
        self.check_read()?;
        let mut builder = Builder::new(self.data_dir()?);
        builder.passphrase = self.passphrase()?;
        (builder.tls_cert, builder.tls_key) = (self.path(TLS_CERT)?, self.path(TLS_KEY)?);
        let listens = self.listens()?;
        for setting in all().filter(|setting| listens || setting.name != LISTEN) {
            let Some((source, values)) = self.given.get(setting.name) else { continue };
            for value in values.iter().flat_map(|text| split(text, setting.takes)) {
                builder = (setting.apply)(builder, value).map_err(|fault| {
                    anyhow!("invalid value '{value}' for {}: {fault}", source.spell(setting.name))
                })?;
            }
        }
        // An empty variable is refused, not ignored: it is a script's mistake, and the node must
        // not start with a new key instead.
        for (name, slot) in
            [("NITRO_KEY", &mut builder.key), ("NITRO_GAS_KEY", &mut builder.gas_key)]
        {
            let Some(key) = std::env::var_os(name) else { continue };
            let key = slot.insert(Zeroizing::new(key.to_string_lossy().into_owned()));
            key.parse::<nitro_protocols::Signer>().with_context(|| format!("{name} is invalid"))?;
        }
        Ok(builder)
    }

    /// Whether to listen for peers. If both `listen` and `no-listen` are given, the source with the
    /// higher precedence decides.
    fn listens(&self) -> Result<bool> {
        let off = self.one(NO_LISTEN).filter(|(_, text)| table::switch(text) == Ok(true));
        match (self.given.get(LISTEN), off) {
            (Some((on, _)), Some((off, _))) if on == off => {
                bail!("{} contradicts {}", on.spell(LISTEN), off.spell(NO_LISTEN))
            }
            (Some((on, _)), Some((off, _))) => Ok(on > off),
            _ => Ok(true),
        }
    }

    fn one(&self, name: &str) -> Option<(&Source, &str)> {
        let (source, values) = self.given.get(name)?;
        Some((source, trim(values.last()?)))
    }
}

/// The values in one text, which commas separate where a setting repeats.
fn split(text: &str, takes: Takes) -> Vec<&str> {
    let digit = |c: char| c.is_ascii_digit();
    let in_number = |at: usize| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit);
    let ends_url = |at: usize| {
        let rest = trim(&text[at + 1..]);
        let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphabetic());
        rest.is_empty() || rest.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
    };
    let separates = |at: &usize| match takes {
        Takes::Amounts => !in_number(*at),
        Takes::Urls => ends_url(*at),
        _ => true,
    };
    if matches!(takes, Takes::One(_) | Takes::Switch) {
        return vec![trim(text)];
    }
    let (mut values, mut start) = (Vec::new(), 0);
    for end in text.match_indices(',').map(|(at, _)| at).filter(separates).chain([text.len()]) {
        values.push(trim(&text[start..end]));
        start = end + 1;
    }
    values.retain(|value| !value.is_empty());
    values
}

/// Expands a leading `~`, which a shell does not do in a file, in quotes or after `=`.
fn expand_home(path: &str) -> Result<PathBuf> {
    let Ok(rest) = Path::new(path).strip_prefix("~") else { return Ok(path.into()) };
    let home = std::env::home_dir().with_context(|| format!("no home directory for {path}"))?;
    Ok(home.join(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thousands_comma_never_makes_two_amounts() {
        assert_eq!(split("1eth,5usdc, 7,", Takes::Amounts), ["1eth", "5usdc", "7"]);
        assert_eq!(split("1,000eth", Takes::Amounts), ["1,000eth"]);
        assert_eq!(split("0x1,0x2", Takes::Many("")), ["0x1", "0x2"]);
    }

    #[test]
    fn a_comma_inside_a_url_stays_in_it() {
        let urls = split("wss://a/?k=1,2, HTTPS://u:p,w@b,", Takes::Urls);
        assert_eq!(urls, ["wss://a/?k=1,2", "HTTPS://u:p,w@b"]);
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let manual = include_str!("../../../../docs/reference/configuration.md");
        for setting in all() {
            assert!(manual.contains(&format!("| `--{}", setting.name)), "{}", setting.name);
        }
    }
}
