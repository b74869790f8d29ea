use anyhow::{Context, ensure};
use nitro_protocols::text::trim;
use nitro_terminal::variable;
use zeroize::Zeroizing;

const VARIABLE: &str = "NITRO_BACKUP_PASSPHRASE";

/// That of an existing backup.
pub(super) fn ask() -> anyhow::Result<Zeroizing<String>> {
    variable(VARIABLE).map_or_else(|| prompt("The backup's passphrase: "), |text| Ok(text.into()))
}

/// That of a new backup. A typed one is typed twice.
pub(super) fn choose() -> anyhow::Result<Zeroizing<String>> {
    let passphrase = ask()?;
    if variable(VARIABLE).is_none() {
        ensure!(prompt("The same again: ")? == passphrase, "the passphrases differ");
    }
    Ok(passphrase)
}

/// Trimmed as the variable is, so that either opens what the other sealed.
fn prompt(question: &str) -> anyhow::Result<Zeroizing<String>> {
    let advice = || format!("a backup needs a passphrase: set {VARIABLE}, or use a terminal");
    ensure!(std::io::IsTerminal::is_terminal(&std::io::stdin()), advice());
    let typed = Zeroizing::new(rpassword::prompt_password(question).with_context(advice)?);
    ensure!(!trim(&typed).is_empty(), "the passphrase is empty");
    Ok(trim(&typed).to_owned().into())
}
