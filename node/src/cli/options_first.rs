//! Lets a command's options come before it, as in `alias bob='nitro --data-dir bob'`.

use std::ffi::OsString;

use clap::Command;

use super::prelude::*;

/// An alias passes these options to every command, so they are dropped for one that does not take
/// them, such as `completions`.
const NAMES_A_NODE: [&str; 2] = ["data-dir", "config"];

/// Moves the options that come before the command's last word to just after it.
pub(super) fn reorder(cli: &Command, args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut args = args.into_iter().peekable();
    let mut words: Vec<_> = args.next().into_iter().collect();
    let (mut command, mut options) = (cli, Vec::new());
    let mut known: Vec<&Arg> = Vec::new();
    while command.has_subcommands()
        && let Some(text) = args.peek().map(|arg| arg.to_string_lossy().into_owned())
    {
        if let Some(inner) = command.find_subcommand(&text) {
            command = inner;
            known.extend(command.get_arguments());
            words.extend(args.next());
        } else if let Some(option) = text.strip_prefix("--").filter(|option| !option.is_empty()) {
            let name = option.split_once('=').map_or(option, |(name, _)| name);
            let length = if name == option && takes_value(command, name) { 2 } else { 1 };
            options.push((name.to_owned(), args.by_ref().take(length).collect::<Vec<_>>()));
        } else {
            break;
        }
    }
    let is_known = |name: &str| known.iter().any(|arg| arg.get_long() == Some(name));
    options.retain(|(name, _)| is_known(name) || !NAMES_A_NODE.contains(&name.as_str()));
    words.into_iter().chain(options.into_iter().flat_map(|(_, args)| args)).chain(args).collect()
}

/// Whether the next word is the option's value, to this command or one beneath it.
fn takes_value(command: &Command, name: &str) -> bool {
    let has_value = |arg: &Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
    command.get_arguments().any(|arg| arg.get_long() == Some(name) && has_value(arg))
        || command.get_subcommands().any(|inner| takes_value(inner, name))
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;
    use crate::cli::command;

    fn reordered(line: &str) -> Vec<OsString> {
        reorder(&command(), line.split(' ').map(OsString::from))
    }

    fn leaves(command: &Command, before: &str) -> Vec<String> {
        let line = format!("{before} {}", command.get_name());
        let inner = command.get_subcommands().flat_map(|inner| leaves(inner, &line));
        if command.has_subcommands() { inner.collect() } else { vec![line.clone()] }
    }

    #[test]
    fn a_value_is_never_taken_for_the_command() {
        let moved = reordered("nitro --data-dir demo --json peer --token list list");
        assert_eq!(moved.join(" ".as_ref()), "nitro peer list --data-dir demo --json --token list");
        let moved = reordered("nitro --standby run --no-listen");
        assert_eq!(moved.join(" ".as_ref()), "nitro run --standby --no-listen");
    }

    #[test]
    fn every_command_may_follow_the_options_that_name_a_node() {
        let cli = command();
        let lines =
            cli.get_subcommands().flat_map(|it| leaves(it, "nitro --data-dir a --config=b"));
        for line in lines {
            let error = command().try_get_matches_from(reordered(&format!("{line} --help")));
            assert_eq!(error.unwrap_err().kind(), ErrorKind::DisplayHelp, "{line}");
        }
    }
}
