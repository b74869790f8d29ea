//! Checks the shape of the workspace: imports point one way, and `Core` is implemented in one file.
//!
//! It only reads the source, so `cargo test -p nitro-layout` builds no other crate of ours.
#![allow(clippy::panic, clippy::unwrap_used)]

mod circles;
mod source;

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use circles::{circles, imports};
use source::{Module, Name, read_crate};

fn workspace() -> PathBuf {
    let here = env::current_dir().unwrap();
    here.ancestors().find(|it| it.join("Cargo.lock").exists()).unwrap().into()
}

fn read(root: &Path) -> BTreeMap<Name, Module> {
    let workspace = workspace();
    read_crate(root, &|file| fs::read_to_string(workspace.join(file)).ok())
}

/// The `lib.rs` and `main.rs` of every member of the workspace.
fn crate_roots() -> Vec<PathBuf> {
    let manifest = fs::read_to_string(workspace().join("Cargo.toml")).unwrap();
    let members = manifest.split_once("\nmembers = [").unwrap().1.split_once(']').unwrap().0;
    let members = members.split('"').skip(1).step_by(2).map(Path::new);
    let roots = members.flat_map(|it| [it.join("src/lib.rs"), it.join("src/main.rs")]);
    roots.filter(|it| workspace().join(it).exists()).collect()
}

fn assert_none(circles: &[String]) {
    assert!(circles.is_empty(), "these imports form circles:\n{}\n", circles.join("\n"));
}

#[test]
fn the_top_level_modules_of_each_crate_import_each_other_in_no_circle() {
    let roots = crate_roots();
    assert!(roots.contains(&"node/src/lib.rs".into()), "the members were not read: {roots:?}");
    assert_none(&roots.iter().flat_map(|root| circles(&read(root), &[])).collect::<Vec<_>>());
}

#[test]
fn the_jobs_of_the_core_import_each_other_in_no_circle() {
    let engine = read("engine/src/lib.rs".as_ref());
    assert!(engine.contains_key(&["core".into(), "channels".into()][..]), "no job was read");
    assert_none(&circles(&engine, &["core".into()]));
}

/// The library must build without the `cli` feature, and the paywall and the buyer use only RPC.
#[test]
fn the_library_the_paywall_and_the_buyer_are_separate() {
    const OPTIONAL: [&str; 4] = ["buyer", "cli", "paywall", "web"];
    let graph = imports(&read("node/src/lib.rs".as_ref()), &[]);
    assert!(OPTIONAL.iter().all(|name| graph["cli"].contains_key(*name) || *name == "cli"));
    for (from, to, places) in
        graph.iter().flat_map(|(a, all)| all.iter().map(move |(b, at)| (a, b, at)))
    {
        let is_allowed = match from.as_str() {
            "cli" => true,
            "buyer" | "paywall" | "web" => ["units", "web"].contains(&to.as_str()),
            _ => !OPTIONAL.contains(&to.as_str()),
        };
        assert!(is_allowed, "{from} must not import {to}: {places:?}");
    }
}

fn files_that_implement_core(modules: &BTreeMap<Name, Module>) -> Vec<&Path> {
    let implementors = modules.values().filter(|it| it.implemented.contains("Core"));
    implementors.map(|it| it.file.as_path()).collect()
}

#[test]
fn core_is_implemented_in_one_file() {
    let engine = read("engine/src/lib.rs".as_ref());
    assert_eq!(files_that_implement_core(&engine), [Path::new("engine/src/core.rs")]);
}

/// A crate in which `a` imports `b`, with `lib` and `b` added to those two files.
fn planted(lib: &str, b: &str) -> BTreeMap<Name, Module> {
    read_crate("lib.rs".as_ref(), &|file| match file.to_str()? {
        "lib.rs" => Some(format!("mod a; mod b; {lib}")),
        "a.rs" => Some("use crate::b::B; pub struct A(B);".into()),
        "b/mod.rs" => Some(format!("pub struct B; {b}")),
        _ => None,
    })
}

#[test]
fn a_planted_circle_is_found_however_it_is_written() {
    for (lib, b) in [
        ("", "use crate::a::A;"),
        ("", "use crate::{b::B as C, a::{self}};"),
        ("", "pub use super::a::*;"),
        ("", "fn f() { let _: Vec<crate::a::A> = vec![]; }"),
        ("", "mod inner { use super::super::a::A; }"),
        ("", "macro_rules! m { () => { $crate::a::A } }"),
        ("pub use a::A;", "use crate::A;"),
        ("pub use a::A as Renamed;", "use crate::Renamed;"),
        ("pub use a::*;", "use crate::A;"),
        ("pub use a::A;", "use super::*; struct C(A);"),
        ("pub struct Root(a::A);", "use crate::Root;"),
        ("mod c { use crate::a::A; }", "use crate::c;"),
    ] {
        let found = circles(&planted(lib, b), &[]);
        assert!(found.iter().any(|it| it.starts_with("a -> b")), "missed: {lib} {b}");
    }
}

#[test]
fn comments_strings_tests_and_re_exports_are_no_circle() {
    for (lib, b) in [
        ("", "/// See [`crate::a::A`].\nconst S: &str = \"crate::a::A\";"),
        ("", "#[cfg(test)] mod tests { use crate::a::A; }"),
        ("pub use a::A; pub struct Root;", "use crate::Root;"),
    ] {
        assert_none(&circles(&planted(lib, b), &[]));
    }
}

#[test]
fn a_planted_impl_of_core_is_found() {
    for b in ["impl Core {}", "impl<S: Fn() -> u8> Drop for crate::Core<S> where S: Send {}"] {
        assert_eq!(files_that_implement_core(&planted("", b)), [Path::new("b/mod.rs")]);
    }
    assert!(files_that_implement_core(&planted("", "impl From<Core> for B {}")).is_empty());
}
