//! Keeps a policy in force across the files that its program reads together: profiles, includes and drop-ins.
//!
//! The merge decides within one file. Between files the program decides, so a setting that a policy has in one file
//! may not have another value in a sibling.

mod related;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_model::{Problem, Problems, Reason, Weight};

use self::related::Sibling;
use self::settings::{Setting, Settings};
use super::File;
use super::inputs::FileInputs;
use super::trees::Trees;
use crate::budget::{Account, Budget, Cost};
use crate::format::Format;
use crate::memory::PART;
use crate::options::annotation_for_list;
use crate::rules::{Part, Rules};
use crate::tree::ListRule;

type Files = BTreeMap<String, Arc<File>>;

/// Adds to `problems` what could undo a policy. Returns the file that was being read, if the budget ran out.
pub(super) fn check<'f>(
    files: &'f Files,
    budget: &Budget,
    problems: &mut Problems,
) -> Option<(&'f str, &'f FileInputs)> {
    let has_policy = |file: &File| file.parts().last().is_some_and(|part| part.weight.is_policy());
    let of_policies: Vec<&str> =
        files.iter().filter(|(_, file)| has_policy(file)).map(|(path, _)| path.as_str()).collect();
    let pairs =
        if of_policies.is_empty() { BTreeMap::new() } else { related::siblings(files, &of_policies, budget) };
    let mut reading = of_policies.first().copied();
    for ((path, format), siblings) in pairs {
        let (held, file) = (budget.held().bytes, files.get(path)?);
        let policies = Settings::of_policies(file, format, budget);
        for sibling in siblings.into_iter().take_while(|_| !budget.is_spent()) {
            let held = budget.held().bytes;
            reading = Some(sibling.path);
            let (other, mut found) = (files.get(sibling.path)?, Problems::default());
            compare(path, file, &policies, sibling, other, budget, &mut found);
            if !found.has_error() && sibling.format == format {
                found.extend(misreadings(file, sibling, other, budget));
            }
            problems.append(&found);
            budget.release(budget.held().bytes.saturating_sub(held));
        }
        budget.release(budget.held().bytes.saturating_sub(held));
    }
    let path = reading.filter(|_| budget.is_spent())?;
    Some((path, files.get(path)?.inputs.as_ref()?))
}

/// Compares the `policies` of the file at `path` with the merged text of its `sibling`, which is what the program reads.
fn compare(
    path: &str,
    file: &File,
    policies: &Settings,
    Sibling { path: sibling, format }: Sibling<'_>,
    other: &File,
    budget: &Budget,
    problems: &mut Problems,
) {
    let Some((index, last)) = other.parts().iter().enumerate().rfind(|(_, part)| !part.weight.is_policy())
    else {
        return;
    };
    let Some(strongest) = file.parts().last() else { return };
    budget.charge_to(Account::Part(index));
    let bypass =
        |message: String, remedy: &str| Problem::error(Reason::PolicyBypass, message, remedy).file(sibling);
    let Some(read) = Settings::parse(other.content.expose(), format, budget).filter(|read| read.is_certain)
    else {
        if last.weight.is_weighted() && !budget.is_spent() {
            let message = format!(
                "the app reads this file with the policy's {path}, and what it sets there cannot be told"
            );
            let remedy = "write it as plainly as that file, or move it to the base";
            problems.push(bypass(message, remedy).at(last.place(None)).at(strongest.place(None)));
        }
        return;
    };
    let mut authors: Option<Vec<Settings>> = None;
    for (name, setting) in read.iter().take_while(|_| !budget.is_spent()) {
        let overridden = policies.overridden_by(name, setting, budget);
        if overridden.is_none() && !setting.is_include {
            let longer =
                (format == Format::Mysql && last.weight.is_weighted()).then(|| policies.completing(name));
            problems.extend(longer.flatten().map(|policy| {
                let message =
                    format!("the app may take this for a short form of the policy's setting in {path}");
                let warning = Problem::warning(Reason::SimilarKey, message, "spell it out, if it is one");
                warning.file(sibling).setting(&policy.path).at(last.place(None))
            }));
            continue;
        }
        let authors = authors.get_or_insert_with(|| {
            let parse =
                |part: &Part| Settings::parse(part.content.expose(), format, budget).unwrap_or_default();
            other.parts().iter().take_while(|_| !budget.is_spent()).map(parse).collect()
        });
        budget.steps(authors.len() * (50 + name.len()));
        let is_author = |(part, settings): &(&Part, &Settings)| {
            settings.get(name).any(|theirs| part.weight.is_policy() || theirs.value == setting.value)
        };
        let author = other.parts().iter().zip(authors.iter()).rfind(is_author);
        let position =
            author.and_then(|(_, settings)| settings.get(name).next()).map(|theirs| theirs.position);
        let author = author.map_or(last, |(part, _)| part);
        let problem = match overridden {
            // The sibling's merge has kept that policy in force.
            _ if author.weight.is_policy() => continue,
            Some(Setting { part, position: in_policy, path: shown, can_repeat, .. }) => {
                let message = format!(
                    "the app reads this file with {path}, where a policy gives this setting another value"
                );
                let remedy = match *can_repeat {
                    true => &format!(
                        "remove the setting from this file or, to keep both, have the policy annotated with {}",
                        annotation_for_list(path, shown, &ListRule::Append)
                    ),
                    false => "remove the setting from this file, or have the policy set it here too",
                };
                let policy = file.parts().get(usize::from(*part)).unwrap_or(strongest);
                bypass(message, remedy).setting(shown).at(author.place(position)).at(policy.place(*in_policy))
            }
            None if author.weight.is_above_zero() => {
                let message = format!("this includes another file, which could undo the policy's {path}");
                let remedy = "put the settings in the layer, or move the line to the base";
                bypass(message, remedy).at(author.place(position)).at(strongest.place(None))
            }
            None => continue,
        };
        // The base may well have a profile that is never active where the policy applies.
        problems.push(if author.weight == Weight::Base { problem.into_warning() } else { problem });
    }
}

/// Readers disagree on some text, such as a quote that is not closed. So each weighted layer of the `sibling` is also
/// merged under the policies of `file`, where the guard refuses what some reader would take for a policy's setting.
fn misreadings(file: &File, sibling: Sibling<'_>, other: &File, budget: &Budget) -> Vec<Problem> {
    let Sibling { path, format } = sibling;
    // Spring has one reader, and its profiles may have several documents.
    if format.dialect().is_conditional.is_some() {
        return Vec::new();
    }
    let policies = file.parts().iter().filter(|part| part.weight.is_policy() && part.setting.is_none());
    let weighted = other.parts().iter().filter(|part| part.weight.is_weighted() && part.setting.is_none());
    let mut problems = Vec::new();
    for part in weighted.take_while(|_| !budget.is_spent()) {
        let held = budget.held().bytes;
        // No options, since they could take the layer's text out of the guard's sight.
        let (parts, rules) =
            (Vec::from_iter([part].into_iter().chain(policies.clone()).cloned()), Rules::default());
        let text: usize = parts.iter().map(|part| PART + part.content.len()).sum();
        budget.spend(Cost::new(PART * parts.len(), 20 * text + 1_000));
        let together = FileInputs { parts, rules, schemas: Vec::new(), format, trees: Trees::default() };
        together.content(path, &[], budget, &mut problems, |_| {});
        budget.release(budget.held().bytes.saturating_sub(held));
        // Any error of the layer's counts, since it may have kept the guard from looking.
        problems.retain(|problem| {
            problem.is_error() && problem.places.iter().any(|place| place.object == part.layer)
        });
        if !problems.is_empty() {
            break;
        }
    }
    problems.into_iter().map(|problem| problem.file(path)).collect()
}
