//! Finds the circles among the children of one module, from the paths that `source` lists.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::source::{Module, Name};

/// Stands for the items that the parent defines itself, as `lib.rs` may. They can be in a circle.
const PARENT: &str = "(parent)";

/// For each module, the modules that it imports, each with the places that do.
type Graph = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

/// The imports among the children of `parent`.
pub(crate) fn imports(modules: &BTreeMap<Name, Module>, parent: &[String]) -> Graph {
    let mut graph = Graph::new();
    for (name, module) in modules.iter().filter(|(name, _)| name.starts_with(parent)) {
        let from = name.get(parent.len()).map_or(PARENT, String::as_str);
        for path in &module.mentions {
            let defined = definition(modules, parent, path.clone());
            // After `use super::*`, a lone identifier may belong to the parent.
            let through_globs = module.globs.iter().filter_map(|glob| {
                let rest = path.strip_prefix(name.as_slice())?;
                (!binds(modules, name, rest.first()?)).then_some(())?;
                definition(modules, parent, [glob, rest].concat()).filter(|_| glob == parent)
            });
            for to in defined.into_iter().chain(through_globs).filter(|to| to != from) {
                let place = format!("{} ({})", module.file.display(), path.join("::"));
                graph.entry(from.into()).or_default().entry(to).or_default().insert(place);
            }
        }
    }
    graph
}

/// Describes each import among the children of `parent` that is part of a circle.
pub(crate) fn circles(modules: &BTreeMap<Name, Module>, parent: &[String]) -> Vec<String> {
    let graph = imports(modules, parent);
    let edges = graph.iter().flat_map(|(from, to)| to.iter().map(move |edge| (from, edge)));
    edges
        .filter(|(from, (to, _))| reaches(&graph, to, from))
        .map(|(from, (to, places))| {
            let examples: Vec<_> = places.iter().take(3).map(String::as_str).collect();
            format!("{from} -> {to}, {} in all: {}", places.len(), examples.join(", "))
        })
        .collect()
}

/// The child of `parent` that `path` leads into, after the re-exports of `parent` and above it.
fn definition(modules: &BTreeMap<Name, Module>, parent: &[String], path: Name) -> Option<String> {
    let shared = parent.iter().zip(&path).take_while(|(a, b)| a == b).count();
    let (holder, name) = (&modules[&path[..shared]], path.get(shared)?);
    let is_inside = shared == parent.len();
    if modules.contains_key(&path[..=shared]) {
        return is_inside.then(|| name.clone());
    }
    if holder.items.contains(name) {
        return is_inside.then(|| PARENT.into());
    }
    let from_glob = || {
        let glob = holder.globs.iter().find(|glob| binds(modules, glob, name))?;
        Some([glob.as_slice(), &path[shared..=shared]].concat())
    };
    let target = holder.imports.get(name).cloned().or_else(from_glob)?;
    // `use serde;` binds a name to itself.
    (!target.starts_with(&path[..=shared])).then_some(())?;
    definition(modules, parent, [&target, &path[shared + 1..]].concat())
}

/// Whether `module::name` exists.
fn binds(modules: &BTreeMap<Name, Module>, module: &[String], name: &str) -> bool {
    modules.get(module).is_some_and(|it| {
        let below = |glob: &&Name| glob.len() > module.len() && glob.starts_with(module);
        it.items.contains(name)
            || it.imports.contains_key(name)
            || modules.contains_key(&[module, &[name.into()]].concat())
            || it.globs.iter().filter(below).any(|glob| binds(modules, glob, name))
    })
}

fn reaches(graph: &Graph, from: &String, to: &String) -> bool {
    let (mut seen, mut queue) = (BTreeSet::new(), VecDeque::from([from]));
    while let Some(next) = queue.pop_front() {
        queue.extend(
            graph.get(next).into_iter().flat_map(BTreeMap::keys).filter(|it| seen.insert(*it)),
        );
    }
    seen.contains(to)
}
