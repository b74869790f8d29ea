//! Reads a crate's source, and lists the paths that each module names. It compiles nothing.
//!
//! Items under `#[cfg(test)]` are left out, because a test may use any part of its crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path from the crate's root: `crate::a::b` is `["a", "b"]`.
pub(crate) type Name = Vec<String>;

/// Gives the text of a file, if it exists.
pub(crate) type Files<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub(crate) struct Module {
    pub(crate) file: PathBuf,
    /// Every path that the module depends on. A lone identifier is a path into the module itself.
    pub(crate) mentions: BTreeSet<Name>,
    /// What `use` binds, by the name that it is bound to.
    pub(crate) imports: BTreeMap<String, Name>,
    /// The modules imported with `*`.
    pub(crate) globs: Vec<Name>,
    /// The names of the items defined here.
    pub(crate) items: BTreeSet<String>,
    /// The types that have an `impl` block here.
    pub(crate) implemented: BTreeSet<String>,
}

pub(crate) fn read_crate(root: &Path, files: Files) -> BTreeMap<Name, Module> {
    let mut reader = Reader { source: root.with_file_name(""), files, modules: BTreeMap::new() };
    reader.file(&[], &[root.into()]);
    reader.modules
}

struct Reader<'a> {
    source: PathBuf,
    files: Files<'a>,
    modules: BTreeMap<Name, Module>,
}

impl Reader<'_> {
    fn module(&mut self, name: &[String]) -> &mut Module {
        self.modules.entry(name.into()).or_default()
    }

    fn file(&mut self, name: &[String], candidates: &[PathBuf]) {
        let found = candidates.iter().find_map(|file| Some((file, (self.files)(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("cannot read any of {candidates:?}"));
        self.module(name).file = file.clone();
        self.code(name, text.parse().unwrap_or_else(|_| panic!("{file:?} is not Rust")), true);
    }

    /// `is_top` is false inside an item, where a `fn` or a `type` is not the module's own.
    fn code(&mut self, here: &[String], code: TokenStream, is_top: bool) {
        let tokens: Vec<_> = code.into_iter().collect();
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let (before, rest) = tokens.split_at(at);
            at += match (token, word(rest, 0).as_str()) {
                (TokenTree::Group(group), _) if group.to_string() == "[cfg (test)]" => {
                    item_length(rest)
                }
                (TokenTree::Group(group), _) => {
                    self.code(here, group.stream(), false);
                    1
                }
                (_, "mod") => self.child(here, rest),
                (_, "use") => {
                    let is_public = before.iter().rev().take(2).any(|it| it.to_string() == "pub");
                    1 + self.path(here, &rest[1..], Some(is_public))
                }
                (_, "impl") if is_top => {
                    self.module(here).implemented.extend(implemented_type(rest));
                    1
                }
                (_, "struct" | "enum" | "trait" | "type" | "fn" | "const" | "static") if is_top => {
                    self.module(here).items.insert(word(rest, 1));
                    1
                }
                (TokenTree::Ident(_), _) => self.path(here, rest, None),
                _ => 1,
            };
        }
    }

    /// Reads `mod name;` or `mod name { … }`, and returns its length in tokens.
    fn child(&mut self, parent: &[String], tokens: &[TokenTree]) -> usize {
        let name = [parent, &[word(tokens, 1)]].concat();
        if let Some(TokenTree::Group(body)) = tokens.get(2) {
            self.module(&name).file = self.module(parent).file.clone();
            self.code(&name, body.stream(), true);
        } else {
            let stem = self.source.join(name.join("/"));
            self.file(&name, &[stem.with_extension("rs"), stem.join("mod.rs")]);
        }
        3
    }

    /// Records the path or `use` tree that starts `tokens`, and returns its length in tokens.
    fn path(&mut self, here: &[String], tokens: &[TokenTree], is_public: Option<bool>) -> usize {
        let mut leaves = Vec::new();
        let length = expand(here.into(), tokens, &mut leaves);
        let module = self.module(here);
        for (path, alias) in leaves {
            // A lone `a` is a variable even if a module has that name, and `pub(super)` is no path.
            if length == 1 && !alias.starts_with(char::is_uppercase) && !is_call(tokens) {
                continue;
            }
            if is_public.is_some() && alias == "*" {
                module.globs.push(path.clone());
            } else if is_public.is_some() {
                module.imports.insert(alias, path.clone());
            }
            // A module does not depend on the children that it only re-exports.
            if is_public != Some(true) || !path.starts_with(here) {
                module.mentions.insert(path);
            }
        }
        length.max(1)
    }
}

/// Expands `a::{b, c as d}` below `path` into its full paths, each with the name that it binds.
fn expand(mut path: Name, tokens: &[TokenTree], leaves: &mut Vec<(Name, String)>) -> usize {
    let mut at = 0;
    loop {
        match (tokens.get(at), word(tokens, at).as_str()) {
            (Some(TokenTree::Group(group)), _) => {
                let branches: Vec<_> = group.stream().into_iter().collect();
                for branch in branches.split(|it| it.to_string() == ",") {
                    expand(path.clone(), branch, leaves);
                }
                return at + 1;
            }
            (_, "*") => {
                leaves.push((path, "*".into()));
                return at + 1;
            }
            (_, "crate") => path.clear(),
            (_, "super") => drop(path.pop()),
            (_, "self") => {}
            (Some(TokenTree::Ident(name)), _) => path.push(name.to_string()),
            _ => return at,
        }
        if word(tokens, at + 1) != ":" || word(tokens, at + 2) != ":" {
            let alias = word(tokens, if word(tokens, at + 1) == "as" { at + 2 } else { at });
            let alias = if alias == "self" && at == 0 { path.last().cloned() } else { Some(alias) };
            leaves.push((path, alias.unwrap_or_default()));
            return at + 1;
        }
        at += 3;
    }
}

/// The identifier or punctuation at `at`, or nothing.
fn word(tokens: &[TokenTree], at: usize) -> String {
    let token = tokens.get(at).filter(|it| !matches!(it, TokenTree::Group(_)));
    token.map(ToString::to_string).unwrap_or_default()
}

fn is_group(token: &TokenTree, delimiter: Delimiter) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == delimiter)
}

fn is_call(tokens: &[TokenTree]) -> bool {
    tokens.get(1).is_some_and(|it| is_group(it, Delimiter::Parenthesis))
}

/// The number of tokens up to the end of the item that starts `tokens`.
fn item_length(tokens: &[TokenTree]) -> usize {
    let last = tokens.iter().position(|it| is_group(it, Delimiter::Brace) || it.to_string() == ";");
    last.map_or(tokens.len(), |at| at + 1)
}

/// `B`, for `impl<T> A<T> for a::B<T> where …`.
fn implemented_type(tokens: &[TokenTree]) -> Option<String> {
    let (mut depth, mut name) = (0, None);
    for at in 1..item_length(tokens) {
        match word(tokens, at).as_str() {
            "where" => break,
            "<" => depth += 1,
            ">" if word(tokens, at - 1) != "-" => depth -= 1,
            text if depth == 0 && text.starts_with(char::is_uppercase) => name = Some(text.into()),
            _ => {}
        }
    }
    name
}
