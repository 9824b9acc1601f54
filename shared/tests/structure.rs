//! Imports go one way, in this crate and in the binary.

#![allow(clippy::unwrap_used, reason = "the helpers of tests fail as tests do")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each imports only those before it.
const FOLDERS: [&str; 8] =
    ["model", "kubernetes", "render", "sidecar", "publication", "inject", "admission", "preview"];

type Module = Vec<String>;

/// The code of each module under `folder`, with no comments or tests.
fn sources(folder: &Path, module: &[String], found: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let own = if ["mod", "lib", "main"].contains(&&*stem) {
            module.to_vec()
        } else {
            [module, &[stem]].concat()
        };
        if own.last().is_some_and(|name| name == "tests") {
        } else if path.is_dir() {
            sources(&path, &own, found);
        } else {
            let text = fs::read_to_string(path).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            found.insert(
                own,
                lines.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}

/// The paths of the tree at the start of `text`, such as `a::{b, c::d}`, and the text after it.
fn tree(text: &str) -> (Vec<Module>, &str) {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut paths = Vec::new();
        while !rest.trim_start().starts_with('}') {
            let (more, after) = tree(rest);
            paths.extend(more);
            rest = after[after.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return (paths, &rest.trim_start()[1..]);
    }
    let (name, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    let (tails, rest) = rest.strip_prefix("::").map_or((vec![vec![]], rest), tree);
    (tails.into_iter().map(|tail| [vec![name.to_owned()], tail].concat()).collect(), rest)
}

fn paths_after(text: &str, prefix: &str) -> Vec<Module> {
    let starts = text.match_indices(prefix).filter(|(at, _)| !text[..*at].ends_with(':'));
    starts.flat_map(|(at, _)| tree(&text[at + prefix.len()..]).0).collect()
}

/// Each module, with each path that it names. A name that a module hands on counts as its child's.
fn imports(krate: &str) -> Vec<(Module, Module)> {
    let mut modules = BTreeMap::new();
    sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(krate).join("src"), &[], &mut modules);
    let mut handed_on = BTreeMap::new();
    for (module, text) in &modules {
        for path in paths_after(&text.replace("use self::", "use "), "use ") {
            let child = [module, &path[..1]].concat();
            handed_on.extend(
                modules.contains_key(&child).then(|| ([module, &path[path.len() - 1..]].concat(), child)),
            );
        }
    }
    let mut imports = Vec::new();
    for (module, text) in &modules {
        let relative = paths_after(text, "super::").into_iter().map(|path| {
            let further = path.iter().take_while(|part| *part == "super").count();
            [&module[..module.len() - 1 - further], &path[further..]].concat()
        });
        for path in paths_after(text, "crate::").into_iter().chain(relative) {
            let home = (1..=path.len()).find_map(|length| handed_on.get(&path[..length]));
            imports.push((module.clone(), home.cloned().unwrap_or(path)));
        }
        let shared = paths_after(text, "laminate_shared::").into_iter();
        imports.extend(shared.map(|path| (module.clone(), [vec!["shared".to_owned()], path].concat())));
    }
    assert!(imports.len() > 100);
    imports.retain(|(module, _)| !module.is_empty() && module[0] != "compat");
    imports
}

#[test]
fn each_folder_imports_only_those_below_it() {
    let rank = |name: &str| FOLDERS.iter().position(|folder| *folder == name);
    for (module, path) in imports("shared") {
        // A module hands its own released names on, and nothing else comes from there.
        let hands_on = path[0] == "compat" && path[1..] == [&*module[module.len() - 1], ""];
        assert!(
            hands_on || rank(&path[0]).is_some_and(|used| Some(used) <= rank(&module[0])),
            "{module:?} imports {path:?}"
        );
    }
}

#[test]
fn the_four_programs_share_only_io_and_use_no_released_path() {
    for (module, path) in imports("agent") {
        let allowed = if path[0] == "shared" {
            FOLDERS.contains(&&*path[1])
        } else {
            path[0] == module[0] || path[0] == "io"
        };
        assert!(allowed, "{module:?} imports {path:?}");
    }
}

#[test]
fn no_modules_of_one_folder_import_each_other_in_a_circle() {
    for krate in ["shared", "agent"] {
        let between_siblings = imports(krate).into_iter().filter_map(|(module, path)| {
            let common = module.iter().zip(&path).take_while(|(own, other)| own == other).count();
            Some((module.get(..=common)?.join("::"), path.get(..=common)?.join("::")))
        });
        let mut edges: BTreeSet<(String, String)> = between_siblings.collect();
        // What is left once no edge begins or ends a chain is a circle.
        loop {
            let before = edges.clone();
            edges.retain(|(from, to)| {
                before.iter().any(|edge| edge.0 == *to) && before.iter().any(|edge| edge.1 == *from)
            });
            if edges == before {
                break;
            }
        }
        assert!(edges.is_empty(), "{krate}: {edges:#?}");
    }
}
