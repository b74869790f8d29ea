//! Gets a backup's passphrase from `NITRO_BACKUP_PASSPHRASE` or a prompt.

use crate::cli::prelude::*;

const VARIABLE: &str = "NITRO_BACKUP_PASSPHRASE";

/// The passphrase of an existing backup.
pub(super) fn ask() -> Result<Zeroizing<String>> {
    variable(VARIABLE).map_or_else(|| prompt("The backup's passphrase: "), |text| Ok(text.into()))
}

/// The passphrase for a new backup. At a prompt it must be typed twice.
pub(super) fn choose() -> Result<Zeroizing<String>> {
    let passphrase = ask()?;
    if variable(VARIABLE).is_none() {
        ensure!(prompt("The same again: ")? == passphrase, "the passphrases differ");
    }
    Ok(passphrase)
}

/// The answer is trimmed as the variable is, so that both give the same passphrase.
fn prompt(question: &str) -> Result<Zeroizing<String>> {
    let advice = || format!("a backup needs a passphrase: set {VARIABLE}, or use a terminal");
    ensure!(std::io::IsTerminal::is_terminal(&std::io::stdin()), advice());
    let typed = Zeroizing::new(rpassword::prompt_password(question).with_context(advice)?);
    ensure!(!trim(&typed).is_empty(), "the passphrase is empty");
    Ok(trim(&typed).to_owned().into())
}
