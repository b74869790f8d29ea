//! `nitro key`: imports, encrypts and shows the keys in the data directory.

use crate::{
    cli::{
        prelude::*,
        settings::{self, Settings},
    },
    data_dir::KeyText,
};

const LARGEST_FILE_BYTES: u64 = 64 * 1024;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Command {
    /// Give a new node a key that you have: a keystore file, or a key in hex
    #[command(args = flags(), after_help = IMPORT_HELP)]
    Import {
        /// The file that holds it; standard input if this is - or left out
        file: Option<PathBuf>,
    },
    /// Encrypt the node's key and its gas key
    #[command(args = flags(), after_help = PASSPHRASE_HELP)]
    Encrypt,
    /// Print the node's address
    #[command(args = flags())]
    Address {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

const PASSPHRASE_HELP: &str =
    "The passphrase comes from --key-passphrase-file, NITRO_KEY_PASSPHRASE or a prompt.";

const IMPORT_HELP: &str = "\
The passphrase comes from --key-passphrase-file, NITRO_KEY_PASSPHRASE or a prompt. A keystore keeps \
its own. A key in hex is encrypted if there is one. No key is ever replaced.

Example:
  nitro key import ~/.foundry/keystores/shop";

fn flags() -> Vec<clap::Arg> {
    settings::flags(|name| matches!(name, "data-dir" | "key-passphrase-file"))
}

pub(super) fn run(command: Command, settings: &Settings) -> Result<()> {
    let builder = settings.builder()?;
    match command {
        Command::Import { file } => import(builder, file.filter(|file| file != Path::new("-"))),
        Command::Encrypt => encrypt(builder),
        Command::Address { json } => {
            let address = builder.address()?.with_context(|| no_key(&builder))?;
            if json { say_json(&json!({ "address": address })) } else { say(address) }
        }
    }
}

fn no_key(builder: &Builder) -> String {
    let dir = builder.data_dir.path().display();
    format!("there is no key in {dir}: `nitro init`, `nitro run` or `nitro key import` makes one")
}

fn import(mut builder: Builder, file: Option<PathBuf>) -> Result<()> {
    let dir = builder.data_dir.clone();
    let is_free = || match dir.saved_key_file() {
        Some(path) => bail!("{} exists already: import into a new data directory", path.display()),
        None => Ok(()),
    };
    is_free()?;
    let text = read(file.as_deref())?;
    let source = file.unwrap_or_else(|| "standard input".into());
    let faulty = |fault: String| anyhow!("{}: {fault}", source.display());
    let key = match KeyText::parse(&text).map_err(faulty)? {
        // Keep the keystore's own encryption, since its KDF may be stronger than ours.
        KeyText::Encrypted(keystore) => {
            let key = keystore.open(&builder.passphrase.of(&source)?).map_err(faulty)?;
            dir.unsaved_keystore(key, *keystore)
        }
        KeyText::Clear(key) => {
            builder.passphrase.choose()?;
            dir.unsaved_key(key, &builder.passphrase)?
        }
    };
    // Check again: a key may have appeared while the prompt waited.
    is_free()?;
    key.save()?;
    let path = dir.saved_key_file().unwrap_or_default();
    if path == dir.key_file() {
        note("The key is not encrypted. `nitro key encrypt` changes that.");
    }
    say(format_args!("Wrote the key of {} to {}.", key.value.address(), path.display()))
}

fn read(file: Option<&Path>) -> Result<Zeroizing<String>> {
    let source: Box<dyn Read> = match file {
        Some(path) => Box::new(File::open(path).map_err(|cause| {
            // The argument may be a key typed in place of a file name, so it is not quoted.
            let name = path.to_string_lossy();
            match name.split(|c: char| !c.is_ascii_hexdigit()).any(|digits| digits.len() > 40) {
                true => anyhow!(
                    "a key is never taken as an argument, where other users and the shell's \
                     history see it: give it in a file or on standard input"
                ),
                false => anyhow!("cannot read {name}: {cause}"),
            }
        })?),
        None if io::stdin().is_terminal() => {
            return Ok(Zeroizing::new(rpassword::prompt_password("Private key in hex: ")?));
        }
        None => Box::new(io::stdin()),
    };
    let mut text = Zeroizing::new(String::new());
    source.take(LARGEST_FILE_BYTES + 1).read_to_string(&mut text).context("cannot read the key")?;
    if text.len() as u64 > LARGEST_FILE_BYTES {
        bail!("this is no key: it is longer than {LARGEST_FILE_BYTES} bytes");
    }
    Ok(text)
}

fn encrypt(mut builder: Builder) -> Result<()> {
    let (dir, keystore) = (builder.data_dir.clone(), builder.data_dir.keystore_file());
    if dir.clear_key_files()?.is_empty() {
        let file = dir.saved_key_file().with_context(|| no_key(&builder))?;
        bail!("the key is encrypted already, in {}", file.display());
    }
    let passphrase = if keystore.exists() {
        builder.passphrase.of(&keystore)?
    } else {
        builder.passphrase.choose()?;
        let none = "there is no passphrase: give NITRO_KEY_PASSPHRASE or --key-passphrase-file";
        builder.passphrase.given.context(none)?
    };
    for file in dir.encrypt_keys(&passphrase)? {
        if file == dir.key_file() {
            say(format_args!("Replaced {} with {}.", file.display(), keystore.display()))?;
        } else {
            say(format_args!("Encrypted {}.", file.display()))?;
        }
    }
    say("The node now needs the passphrase to start. Without it, its money is lost.")
}
