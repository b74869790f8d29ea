//! The paywall's TOML file. Its keys are the command's options, and tables describe the upstreams and
//! the facilitator. No error quotes a value of those tables, which hold secrets.

use clap::{Parser, error::ContextKind};
use http::{HeaderMap, HeaderName, HeaderValue};
use toml::{Table, Value};
use url::Url;

use super::settings::{Flags, Settings};
use crate::{
    cli::{prelude::*, settings::read_toml},
    paywall::{Facilitator, Upstream},
};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Keys {
    #[command(flatten)]
    flags: Flags,
}

pub(super) fn read(path: &Path, units: &Units) -> Result<Settings> {
    let folder = path.parent().unwrap_or(Path::new(""));
    settings(read_toml(path)?, folder, units).with_context(|| path.display().to_string())
}

fn settings(table: Table, folder: &Path, units: &Units) -> Result<Settings> {
    let (mut words, mut upstreams, mut facilitator) = (Vec::new(), Vec::new(), None);
    for (key, value) in table {
        let key = key.replace('_', "-").to_lowercase();
        let items = if let Value::Array(items) = value { items } else { vec![value] };
        for item in items {
            match (key.as_str(), item) {
                ("upstream", Value::Table(table)) => {
                    let place = upstreams.len() + 1;
                    upstreams.push(upstream(table).with_context(|| format!("upstream {place}"))?);
                }
                ("facilitator", Value::Table(table)) => {
                    let (url, headers) = server(table, "url and headers").context("facilitator")?;
                    facilitator = Some(Facilitator { url, headers });
                }
                (_, Value::String(text)) => words.push(format!("--{key}={text}")),
                (_, Value::Integer(number)) => words.push(format!("--{key}={number}")),
                (_, Value::Boolean(is_on)) => words.extend(is_on.then(|| format!("--{key}"))),
                (_, other) => bail!("{key} takes a string, not this {}", other.type_str()),
            }
        }
    }
    let mut flags = Keys::try_parse_from(words).map_err(explained)?.flags;
    flags.resolve_paths(folder);
    flags.settings(units, upstreams, facilitator)
}

fn explained(error: clap::Error) -> anyhow::Error {
    let key = |kind| error.get(kind).map(|it| it.to_string().trim_start_matches('-').to_owned());
    match (error.kind(), key(ContextKind::InvalidArg), key(ContextKind::SuggestedArg)) {
        (clap::error::ErrorKind::UnknownArgument, Some(key), Some(near)) => {
            anyhow!("'{key}' is not a setting; did you mean '{near}'?")
        }
        (clap::error::ErrorKind::UnknownArgument, Some(key), None) => {
            anyhow!("'{key}' is not a setting; the keys are the options of `nitro paywall --help`")
        }
        _ => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("{}", cause.split_whitespace().collect::<Vec<_>>().join(" "))
        }
    }
}

fn upstream(mut table: Table) -> Result<Upstream> {
    if table.get("url").and_then(Value::as_str).is_some_and(|url| url.contains("${")) {
        bail!(
            "a variable in the url could reach buyers in the upstream's error pages: put it in headers"
        );
    }
    let mount = table.remove("mount").unwrap_or("/".into());
    let (url, headers) =
        server(table, "url, mount and headers, and other settings go above the first table")?;
    Upstream::new(url, trim(mount.as_str().context("mount takes a string")?), headers)
        .map_err(anyhow::Error::msg)
}

fn server(mut table: Table, keys: &str) -> Result<(Url, HeaderMap)> {
    let (url, given) =
        (table.remove("url"), table.remove("headers").unwrap_or(Table::new().into()));
    if let Some(key) = table.keys().next() {
        bail!("'{key}' does not belong in this table: it takes {keys}");
    }
    let url =
        expanded(url.as_ref().and_then(Value::as_str).context("it needs a url, as a string")?)?;
    let given = given
        .as_table()
        .context("headers is a table, like { Authorization = \"Bearer ${KEY}\" }")?;
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let name: HeaderName =
            name.parse().ok().context("a header's name has only letters, digits and hyphens")?;
        let text =
            expanded(value.as_str().with_context(|| format!("the header {name} takes a string"))?)?;
        let mut value: HeaderValue =
            trim(&text).parse().with_context(|| format!("the header {name} must be one line"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok((web::url(&url).context("url")?, headers))
}

/// `text` with each `${NAME}` replaced by that environment variable.
fn expanded(text: &str) -> Result<String> {
    let mut pieces = text.split("${");
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').context("a ${ lacks its }")?;
        whole += &variable(name)
            .with_context(|| format!("the environment variable {name} is not set"))?;
        whole += rest;
    }
    Ok(whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings> {
        settings(text.parse()?, Path::new(""), &Units::default())
    }

    #[test]
    fn a_file_is_read_as_editors_save_it() {
        let text = "\u{feff}Status_Listen = ' 127.0.0.1:1 '\r\nprice = '/*=5'\r\ncors = true\r\nupstream-timeout = 9\r\n\
            [upstream]\r\nurl = 'localhost:1'\r\nheaders = { X-Path = '${PATH}' }\r\n";
        let Settings { ports, options } = parse(text).unwrap();
        assert_eq!(ports.status_listen.unwrap(), "127.0.0.1:1");
        assert_eq!((options.cors, options.upstream_timeout.unwrap().as_secs()), (true, 9));
    }

    #[test]
    fn a_fault_is_named_and_no_secret_is_quoted() {
        let upstream = "price = ['/*=5']\n[[upstream]]\nurl = 'http://localhost/secret'\n";
        for (text, fault) in [
            ("prices = ['secret']".into(), "did you mean 'price'"),
            ("key = 'secret'".into(), "'key' is not a setting"),
            ("price = ['/*=5/kib']".into(), "per request, byte"),
            ("price = ['/*=5']".into(), "name an upstream"),
            ("upstream = 'localhost/secret'".into(), "at least one price"),
            (format!("{upstream}headers = 'Bearer secret'"), "headers is a table"),
            (format!("{upstream}headers = {{ 'Key: secret' = '' }}"), "a header's name"),
            (format!("{upstream}headers = {{ Key = \"secret\\nmore\" }}"), "one line"),
            (
                format!("{upstream}headers = {{ Key = 'secret${{NITRO_UNSET}}' }}"),
                "NITRO_UNSET is not set",
            ),
            (upstream.replace("/secret", "/${PATH}"), "put it in headers"),
            (format!("{upstream}realm = 'secret'"), "above the first table"),
            (format!("{upstream}mount = '/v1/*'"), "no *"),
        ] {
            let error = format!("{:#}", parse(&text).err().unwrap());
            assert!(error.contains(fault) && !error.contains("secret"), "{error}");
        }
    }
}
