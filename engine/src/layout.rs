//! Keeps the core split into jobs: one `impl Core`, and imports that point one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// Every source file below `src`, by its path from there, without comment lines.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut paths, mut files) = (vec![root.clone()], Vec::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("layout.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code: Vec<_> = text.lines().filter(|it| !it.trim().starts_with("//")).collect();
            files.push((path.strip_prefix(&root).unwrap().into(), code.join("\n")));
        }
    }
    files
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The names directly after each `prefix`: `a` and `c` for `prefix{a::{b}, c}`.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_word = |text: &'a str| text.trim_start().split(|c| !is_in_word(c)).next().unwrap();
    let mut names = Vec::new();
    for rest in code.match_indices(prefix).map(|(at, _)| &code[at + prefix.len()..]) {
        names.push(first_word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.into_iter().filter(|name| !name.is_empty()).collect()
}

#[test]
fn only_core_rs_implements_core_and_no_job_names_it() {
    let mut blocks = Vec::new();
    for (path, code) in sources() {
        let names_core = |text: &str| text.split(|c| !is_in_word(c)).any(|word| word == "Core");
        assert!(!(path.starts_with("core") && names_core(&code)), "{path:?} names Core");
        let found = code.lines().filter(|it| it.trim().starts_with("impl") && names_core(it));
        blocks.extend(found.map(|_| path.clone()));
    }
    assert_eq!(blocks, [Path::new("core.rs")]);
}

#[test]
fn the_cores_modules_import_each_other_in_no_circle() {
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for (path, code) in sources() {
        let Ok(path) = path.strip_prefix("core") else { continue };
        let job = Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let names = [names_after(&code, "core::"), names_after(&code, &"super::".repeat(depth))];
        let others = names.concat().into_iter().filter(|name| *name != job);
        imports.entry(job.into()).or_default().extend(others.map(String::from));
    }
    assert!(imports["calls"].contains("channels"), "the imports were not read: {imports:?}");
    // A name that is not a module, such as one that `core.rs` imports, is never removed either.
    while let Some(leaf) = imports.iter().find(|(_, it)| it.is_empty()).map(|(it, _)| it.clone()) {
        imports.remove(&leaf);
        imports.values_mut().for_each(|others| others.retain(|other| *other != leaf));
    }
    assert!(imports.is_empty(), "these import in a circle, or through core.rs: {imports:?}");
}
