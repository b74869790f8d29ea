//! Finds the commands in the README and under `docs/`.

use std::{fs, mem, path::Path};

pub struct Page {
    pub name: String,
    /// The commands of each shell block. One that goes on over several lines is joined.
    pub blocks: Vec<Vec<String>>,
    /// What is set as code in the text, and begins with `nitro `.
    pub mentions: Vec<String>,
}

impl Page {
    /// The README comes first.
    pub fn all() -> Vec<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let (mut names, mut folders) = (vec!["README.md".to_owned()], vec!["docs".to_owned()]);
        while let Some(folder) = folders.pop() {
            for file in fs::read_dir(root.join(&folder)).unwrap() {
                let name = format!("{folder}/{}", file.unwrap().file_name().display());
                if root.join(&name).is_dir() {
                    folders.push(name);
                } else if name.ends_with(".md") {
                    names.push(name);
                }
            }
        }
        let read = |name: String| Self::read(&fs::read_to_string(root.join(&name)).unwrap(), name);
        names.into_iter().map(read).collect()
    }

    fn read(text: &str, name: String) -> Self {
        let (mut blocks, mut mentions) = (Vec::new(), Vec::new());
        for (at, part) in text.split("```").enumerate() {
            if at % 2 == 0 {
                let spans = part.split('`').skip(1).step_by(2).filter(|s| s.starts_with("nitro "));
                mentions.extend(spans.map(|span| span.replace('\n', " ").replace("\\|", "|")));
            } else if let Some(("sh" | "bash" | "shell", block)) = part.split_once('\n') {
                let block = block.replace("\\\n", " ");
                let lines = block.lines().map(str::trim).filter(|line| !words(line).is_empty());
                blocks.push(lines.map(String::from).collect());
            }
        }
        Self { name, blocks, mentions }
    }
}

/// The words of a line up to its comment, without their quotes. What ends a command is a `;`.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut depth = 0;
    for c in line.chars() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') if depth == 0 => quote = Some(c),
            (None, '#') if word.is_empty() => break,
            // `$(…)` is part of a word, unless it is what a variable is set to.
            (None, '(') if word.ends_with('$') && (words.len() > 1 || !word.ends_with("=$")) => {
                depth += 1;
            }
            (None, ')') if depth > 0 => depth -= 1,
            // As in `sim|anvil`.
            (None, '|') if !word.is_empty() => word.push(c),
            (None, ' ' | '|' | '&' | ';' | '<' | '>' | '(' | ')') if depth == 0 => {
                let is_descriptor = c == '>' && word == "2";
                words
                    .extend(Some(mem::take(&mut word)).filter(|w| !w.is_empty() && !is_descriptor));
                words.extend((c != ' ').then(|| ";".to_owned()));
            }
            _ => word.push(c),
        }
    }
    words.extend(Some(word).filter(|word| !word.is_empty()));
    words
}

/// The arguments of each `nitro` that the line runs, itself or through `sudo` or `cargo run`.
pub fn nitro_calls(line: &str) -> Vec<Vec<String>> {
    let words = words(line);
    let calls = words.split(|word| word == ";").filter_map(|command| {
        let mut rest = command;
        loop {
            rest = match &rest.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["nitro" | "/usr/local/bin/nitro", ..] => return Some(rest[1..].to_vec()),
                ["cargo", "run", "--bin", "nitro", "--", ..] => return Some(rest[5..].to_vec()),
                ["sudo", "-u", _, ..] => &rest[3..],
                [first, ..] if *first == "sudo" || first.contains('=') => &rest[1..],
                _ => return None,
            };
        }
    });
    calls.collect()
}

/// Whether the reader is to put something in the word's place, as with `FILE` or `0x12…`.
pub fn is_placeholder(word: &str) -> bool {
    let is_capitals =
        |part: &str| part.len() > 1 && part.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    word.contains('…') || word.starts_with('[') || word.split(['/', '.', ':']).any(is_capitals)
}

#[test]
fn commands_are_found_wherever_a_line_has_them() {
    for (line, wanted) in [
        (
            "nitro pay $(cat id | head -1) '5 gwei' 2>log  # a note",
            &["pay", "$cat id | head -1", "5 gwei"][..],
        ),
        ("ID=$(nitro channel list | awk '{print $2}')", &["channel", "list"]),
        ("sudo -u nitro A=b nitro demo [--chain sim|anvil]", &["demo", "[--chain", "sim|anvil]"]),
    ] {
        assert_eq!(nitro_calls(line), [wanted], "{line}");
    }
    assert!(nitro_calls("systemctl start nitro").is_empty());
}
