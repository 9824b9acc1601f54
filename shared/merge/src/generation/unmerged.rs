//! Files that no format is known for, and that several layers have.

use std::collections::BTreeSet;

use laminate_model::{Problem, Reason, annotation};

use crate::format::is_indivisible;
use crate::options::annotation_for;
use crate::rules::Part;

/// An error if the strongest of `parts` would replace another layer's config, and a warning if it replaces anything else.
pub(super) fn check(path: &str, parts: &[&Part]) -> Option<Problem> {
    let (winner, weaker) = parts.split_last()?;
    // Between equal weights, the merge finds a conflict.
    let is_lost = |part: &&&Part| {
        part.weight != winner.weight && lines(part).next().is_some() && !lines(part).eq(lines(winner))
    };
    let is_config = |part: &Part| !is_indivisible(path, part.content.expose());
    let losers = || weaker.iter().rev().filter(is_lost);
    let annotation = |format: &str| annotation_for(path, &format!("format: {format}"));
    let merging = |part: &Part| {
        let format = likely_format(path, part.content.expose());
        format.map_or(String::new(), |format| {
            format!("{} to merge them as {format}, or with ", annotation(format))
        })
    };
    let is_winner_config = is_config(winner);
    let (problem, loser) = match losers().find(|loser| is_winner_config || is_config(loser)) {
        Some(loser) => {
            let message = "these layers have different text for a file that is in no known format";
            let remedy = format!(
                "annotate the first with {}{} to put its text below the other's, or with {} to drop the other's \
                 text; or, to leave the other's text as it is, move the file to a layer of its own with `{}: conf.d`, \
                 and have the app include it",
                merging(loser),
                annotation("concat"),
                annotation("raw"),
                annotation::DIR,
            );
            (Problem::error(Reason::CannotMerge, message, remedy), loser)
        }
        None => {
            let loser = losers().next()?;
            let message = "this file is not merged, so the first of these layers replaces the other whole";
            let remedy = format!("annotate it with {}{} if that is meant", merging(loser), annotation("raw"));
            (Problem::warning(Reason::ReplacedWhole, message, remedy), loser)
        }
    };
    Some(problem.at(winner.place(None)).at(loser.place(None)))
}

/// The lines that hold anything, however the file was saved.
fn lines(part: &Part) -> impl Iterator<Item = &[u8]> {
    let text = part.content.expose();
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty())
}

/// By a name such as `app.yaml.dist`, or by the first line that is no comment.
fn likely_format(path: &str, text: &[u8]) -> Option<&'static str> {
    let name = path.rsplit('/').next()?.to_ascii_lowercase();
    let inner = name.split('.').skip(1).find_map(|part| {
        ["yaml", "yml", "json", "toml", "properties", "ini"].into_iter().find(|format| *format == part)
    });
    let start = String::from_utf8_lossy(text.get(..8_192).unwrap_or(text));
    let mut lines = start.trim_start_matches('\u{feff}').lines().map(str::trim);
    let is_header = |line: &&str| line.starts_with('[') && line.ends_with(']');
    let mut headers = BTreeSet::from(["[Peer]"]);
    let has_repeats = lines.clone().filter(is_header).any(|header| !headers.insert(header));
    inner.or_else(|| match lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';']))? {
        // A chain is one certificate's, and is not to be joined with another.
        "-----BEGIN CERTIFICATE-----" if !name.starts_with("tls.") && !name.contains("chain") => Some("pem"),
        "[mysqld]" | "[mariadb]" => Some("mysql"),
        "[SERVICE]" | "[INPUT]" | "[FILTER]" | "[OUTPUT]" | "[PARSER]" => Some("fluent-bit"),
        "{" if !name.ends_with("file") => Some("json"),
        // INI would make one section of those that repeat, as WireGuard's `[Peer]` does.
        line if is_header(&line) && !has_repeats => Some("ini"),
        _ => None,
    })
}
