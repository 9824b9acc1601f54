//! Which files a program reads together. Files that merely lie side by side are not related.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::Files;
use super::settings::Settings;
use crate::budget::{Budget, Cost};
use crate::format::{Format, fluent_bit};
use crate::generation::File;

/// A file that can override a policy's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sibling<'f> {
    pub path: &'f str,
    /// As the program reads it, whatever its layers declare.
    pub format: Format,
}

/// For each of the files `of_policies`, with the format that a program reads it in, the files that can override it.
pub(super) fn siblings<'f>(
    files: &'f Files,
    of_policies: &[&'f str],
    budget: &Budget,
) -> BTreeMap<(&'f str, Format), BTreeSet<Sibling<'f>>> {
    let mut pairs: BTreeMap<(&str, Format), BTreeSet<Sibling<'_>>> = BTreeMap::new();
    let mut add = |policy: &'f str, format: Format, sibling: Sibling<'f>| {
        budget.steps(100);
        if sibling.path != policy && pairs.entry((policy, format)).or_default().insert(sibling) {
            budget.bytes(200);
        }
    };
    let names: LazyCell<Vec<(&str, &File, Name)>, _> = LazyCell::new(|| {
        budget.spend(Cost::new(files.keys().map(|path| 200 + 2 * path.len()).sum(), 200 * files.len()));
        files.iter().map(|(path, file)| (path.as_str(), &**file, Name::of(path))).collect()
    });
    for policy in of_policies {
        let Some(file) = files.get(*policy) else { continue };
        let (name, format) = (Name::of(policy), read_as(policy, file));
        if format.plain() == format
            && !matches!(format, Format::Env | Format::Ini | Format::Toml)
            && !policy.contains(".d/")
        {
            continue;
        }
        let others = || {
            let priced =
                |(path, ..): &&(&str, &File, Name)| budget.steps(60 + 2 * (path.len() + policy.len()));
            names.iter().take_while(|_| !budget.is_spent()).inspect(priced)
        };
        // A drop-in is read as the file is that it belongs to.
        let mut mains = others()
            .take_while(|_| name.folder.ends_with(".d/"))
            .filter(|(.., main)| main.folder != name.folder);
        let format = mains
            .find_map(|(path, file, main)| by_convention(read_as(path, file), main, &name))
            .unwrap_or(format);
        for (path, _, other) in others() {
            if let Some(theirs) = by_convention(format, &name, other) {
                add(policy, format, Sibling { path, format: theirs });
            }
        }
        if matches!(format, Format::Spring | Format::SpringProperties) {
            for path in reached_from(policy, format, files, budget) {
                add(
                    policy,
                    format,
                    Sibling { path, format: spring_format(&Name::of(path).extension).unwrap_or(format) },
                );
            }
        }
    }
    // The order of includes is not looked at: a team's line has no business beside a policy's, wherever it stands.
    let includes = |format: &Format| {
        *format == Format::FluentBit || format.syntax().is_some_and(|row| !row.includes.is_empty())
    };
    for format in BTreeSet::from_iter(files.iter().map(|(path, file)| read_as(path, file)).filter(includes)) {
        let roots = files.iter().filter(|(_, file)| file.format() == format || !file.format().has_settings());
        for (root, _) in roots.take_while(|_| !budget.is_spent()) {
            let group = reached_from(root, format, files, budget);
            if group.iter().any(|path| files.get(*path).is_some_and(|file| read_as(path, file) == format)) {
                for policy in group.iter().filter(|path| of_policies.binary_search(path).is_ok()) {
                    let paths = group.iter().take_while(|_| !budget.is_spent());
                    paths.for_each(|path| add(policy, format, Sibling { path, format }));
                }
            }
        }
    }
    pairs
}

/// The format that the program reads the file in. `raw` and `concat` say only how the layers combine.
fn read_as(path: &str, file: &File) -> Format {
    if file.format().has_settings() { file.format() } else { Format::of(path) }
}

/// A file's path in lower case, taken apart.
struct Name {
    /// With its last slash.
    folder: String,
    whole: String,
    stem: String,
    extension: String,
}

impl Name {
    fn of(path: &str) -> Self {
        let (folder, name) = split_folder(path);
        let name = name.to_ascii_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        Self {
            folder: folder.to_owned(),
            whole: name.clone(),
            stem: stem.to_owned(),
            extension: extension.to_owned(),
        }
    }
}

fn split_folder(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// The format of `other`, if the program that reads `policy` in `format` looks for a file of that name, and lets it win.
fn by_convention(format: Format, policy: &Name, other: &Name) -> Option<Format> {
    let below = other.folder.strip_prefix(&policy.folder);
    let is_beside = below == Some("");
    let extends = |name: &str, start: &str, sign: char| {
        name.strip_prefix(start).is_some_and(|rest| rest.starts_with(sign))
    };
    let is_related = match format {
        Format::Spring | Format::SpringProperties => {
            // Spring searches `config/` and each folder in it. A profile's file wins wherever it is, and then `.properties`.
            let is_searched = |below: &str| below.starts_with("config/") && below.matches('/').count() <= 2;
            let is_deeper = below.is_some_and(is_searched);
            let is_near =
                is_beside || is_deeper || policy.folder.strip_prefix(&other.folder).is_some_and(is_searched);
            let name = if policy.stem.starts_with("application-") { "application" } else { &policy.stem };
            let wins = match other.stem == policy.stem || other.stem == name {
                true => is_deeper || is_beside && other.stem == policy.stem && format == Format::Spring,
                false => is_near && extends(&other.stem, name, '-'),
            };
            return spring_format(&other.extension).filter(|_| wins);
        }
        Format::Dotnet => is_beside && other.extension == "json" && extends(&other.stem, &policy.stem, '.'),
        Format::Env => {
            let (policy, name) = (&*policy.whole, &*other.whole);
            let is_local = policy.starts_with(".env.")
                && name.starts_with(".env.")
                && [policy, name].contains(&".env.local");
            let is_sample =
                ["example", "sample", "dist", "template", "defaults"].contains(&&*other.extension);
            let is_env = Format::of_extension(name) == Format::Raw && !is_sample;
            is_beside && is_env && policy.starts_with(".env") && (extends(name, policy, '.') || is_local)
        }
        _ if format.syntax().is_none() && format != Format::Toml => false,
        // As `telegraf.d/` is to `telegraf.conf`, and `my.cnf.d/` to `my.cnf`.
        _ if below
            .and_then(|below| below.strip_suffix(".d/"))
            .is_some_and(|name| name == policy.stem || name == policy.whole) =>
        {
            other.extension == if policy.extension.is_empty() { "conf" } else { &policy.extension }
        }
        _ if is_beside && policy.folder.ends_with(".d/") => other.extension == policy.extension,
        Format::Postgresql => is_beside && other.whole == "postgresql.auto.conf",
        _ => {
            let (folders, extension): (&[&str], &str) = match format {
                Format::Mysql => (&["conf.d/", "mysql.conf.d/", "mariadb.conf.d/"], "cnf"),
                Format::Php => (&["conf.d/", "php.d/"], "ini"),
                Format::Rabbitmq | Format::Configparser => (&["conf.d/"], "conf"),
                _ => return None,
            };
            other.extension == extension && below.is_some_and(|below| folders.contains(&below))
        }
    };
    is_related.then_some(format)
}

/// Spring reads properties from XML too. `Raw` has no settings, so nothing can be told of such a file.
fn spring_format(extension: &str) -> Option<Format> {
    match extension {
        "yaml" | "yml" => Some(Format::Spring),
        "properties" => Some(Format::SpringProperties),
        "xml" => Some(Format::Raw),
        _ => None,
    }
}

/// `root`, and the files that it includes, directly or not.
fn reached_from<'f>(root: &'f str, format: Format, files: &'f Files, budget: &Budget) -> BTreeSet<&'f str> {
    let (mut reached, mut pending) = (BTreeSet::from([root]), vec![root]);
    while let Some((includer, file)) = pending.pop().and_then(|path| files.get_key_value(path)) {
        let held = budget.held().bytes;
        for target in targets(includer, file, format, budget) {
            let paths = files.keys().take_while(|_| !budget.is_spent());
            let included = paths.filter(|path| is_included(includer, &target, path, budget));
            pending.extend(included.map(String::as_str).filter(|path| reached.insert(path)));
        }
        budget.release(budget.held().bytes.saturating_sub(held));
    }
    reached
}

/// The paths and globs that `file` includes, to a program that reads `format`.
fn targets(path: &str, file: &File, format: Format, budget: &Budget) -> Vec<String> {
    let text = file.content.expose();
    budget.steps(30 + text.len() / 2);
    if matches!(format, Format::Spring | Format::SpringProperties) {
        let format = spring_format(&Name::of(path).extension).unwrap_or(format);
        return Settings::parse(text, format, budget).unwrap_or_default().imports;
    }
    let target = |line: &[u8]| {
        budget.steps(10);
        let line = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}').trim();
        let Some(syntax) = format.syntax() else { return Some(vec![fluent_bit::included(line)?.to_owned()]) };
        let (word, rest) =
            line.split_at(line.find([' ', '\t', '=', '\'', '"']).filter(|_| syntax.is_include(line))?);
        budget.spend(Cost::new(40 * rest.len(), 10 * rest.len()));
        let files = match word.to_ascii_lowercase().ends_with("dir") {
            true if format == Format::Mysql => "/*.cnf",
            true => "/*.conf",
            false => "",
        };
        let words = rest.split([' ', '\t', '=', '\'', '"']).filter(|word| !word.is_empty());
        Some(words.take_while(|word| !word.starts_with('#')).map(|word| format!("{word}{files}")).collect())
    };
    text.split(|byte| b"\r\n".contains(byte))
        .take_while(|_| !budget.is_spent())
        .filter_map(target)
        .flatten()
        .collect()
}

/// Whether `target`, in the file `includer`, can stand for the file at `path`.
fn is_included(includer: &str, target: &str, path: &str, budget: &Budget) -> bool {
    budget.steps(30 + 2 * (target.len() + includer.len()));
    let is_absolute = target.starts_with('/');
    let start = if is_absolute { "" } else { split_folder(includer).0 };
    let mut parts: Vec<&str> = Vec::new();
    for part in start.split('/').chain(target.split('/')).filter(|part| !["", "."].contains(part)) {
        match part {
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let ends_with = |path: &str| {
        let depth = path.split('/').count();
        depth <= parts.len()
            && path.rsplit('/').zip(parts.iter().rev()).all(|(name, part)| budget.glob(part, name, &[]))
    };
    if !is_absolute && !parts.iter().any(|part| *part == ".." || part.contains('$')) {
        return path.split('/').count() == parts.len() && ends_with(path);
    }
    // Where the output is mounted is not known here, so the end of the target decides. A glob is for some other folder
    // if it would take in the includer itself, or if it names a folder of drop-ins and the file is in no folder.
    let is_for_drop_ins =
        matches!(parts[..], [.., folder, name] if folder.ends_with(".d") && name.contains('*'));
    ends_with(path) && (path.contains('/') || !is_for_drop_ins && !ends_with(includer))
}
