//! Makes one file from its parts: parse, merge, emit.

use std::collections::{BTreeSet, HashSet};

use bumpalo::Bump;

use super::File;
use super::paths::Source;
use super::trees::Trees;
use crate::model::{Content, Problem, Reason, limit};
use crate::render::format::{Flaw, Format};
use crate::render::merge::{self, Context, Documents, Merge};
use crate::render::rules::{Part, Rules};
use crate::render::tree::{self, Node};

/// All that a file's content depends on.
#[derive(Debug, Clone)]
pub(super) struct FileInputs {
    /// Weakest first.
    pub parts: Vec<Part>,
    pub rules: Rules,
    pub format: Format,
    pub trees: Trees,
}

/// The merge of a file's parts.
pub(super) struct Merged<'a> {
    pub documents: Vec<Merge<'a>>,
    /// The part that is copied as it is, since no other holds anything.
    pub lone: Option<&'a Part>,
    /// Whether `documents` hold every setting of the file. A file with one layer may have duplicate keys.
    pub is_faithful: bool,
}

impl File {
    /// `before` is the file that it replaces. It keeps the trees that fit in `room` bytes.
    pub(super) fn make(
        path: &str,
        parts: Vec<Part>,
        rules: Rules,
        mode: u32,
        before: Option<&Self>,
        room: usize,
    ) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        let format = rules.format(path, &parts, &mut problems);
        let before = before.and_then(|file| file.inputs.as_ref()).filter(|old| old.format == format);
        let trees = Trees::of(&parts, format, before.map(|old| (&old.parts[..], &old.trees)), room);
        let mut inputs = FileInputs { parts, rules, format, trees };
        let content =
            if problems.iter().any(Problem::is_error) { None } else { inputs.content(&mut problems) };
        inputs.trees.trim(room);
        let mut seen = BTreeSet::new();
        problems.retain(|problem| seen.insert(problem.clone()));
        let problems = problems.into_iter().map(|problem| problem.file(path)).collect();
        let Some(content) = content else { return Err(problems) };
        let layers = inputs.parts.iter().map(|part| part.layer.clone()).collect();
        Ok(Self { content, mode, layers, inputs: Some(inputs), warnings: problems })
    }

    /// How much of the room for trees it takes.
    pub(super) fn kept_bytes(&self) -> usize {
        self.inputs.as_ref().map_or(0, |inputs| inputs.trees.bytes())
    }
}

impl FileInputs {
    pub(super) fn is_made_of(&self, sources: &[Source<'_>], rules: &Rules) -> bool {
        self.rules == *rules
            && self.parts.len() == sources.len()
            && sources.iter().zip(&self.parts).all(|(source, part)| source.is(part))
    }

    fn content(&self, problems: &mut Vec<Problem>) -> Option<Content> {
        let arena = Bump::new();
        let merged = self.merge(&arena, None, problems)?;
        if let Some(part) = merged.lone {
            return Some(part.content.clone());
        }
        let trees: Vec<Node<'_>> =
            merged.documents.into_iter().map(|document| document.tree(false)).collect();
        let Some(bytes) = self.format.emit(&trees) else {
            problems.extend(self.parts.last().map(|part| problem(Flaw::too_large(None), part)));
            return None;
        };
        // If the result equals one layer's text, share that layer's bytes.
        let same = self.parts.iter().rev().find(|part| part.content.expose() == bytes);
        Some(same.map_or_else(|| bytes.into(), |part| part.content.clone()))
    }

    /// `None` if there is an error among what is added to `problems`.
    pub(super) fn merge<'a>(
        &'a self,
        arena: &'a Bump,
        whole_lists: Option<&'a HashSet<String>>,
        problems: &mut Vec<Problem>,
    ) -> Option<Merged<'a>> {
        // These stop a merge, but not a file that has one layer.
        let mut obstacles = Vec::new();
        let (layers, is_complete) = self.parse(arena, problems, &mut obstacles);
        let context = Context {
            parts: &self.parts,
            rules: &self.rules,
            dialect: self.format.dialect(),
            whole_lists,
            arena,
        };
        let is_sound = obstacles.is_empty();
        let documents = merge::merge(context, &layers, &mut obstacles);
        // The parser and the merge both report a duplicate key. Keep one report.
        let mut places = BTreeSet::new();
        obstacles
            .retain(|problem| problem.reason != Reason::Duplicate || places.insert(problem.places.clone()));
        let lone = match layers.as_slice() {
            _ if !is_complete => None,
            [] => self.parts.iter().find(|part| !part.content.is_empty()).or(self.parts.first()),
            [only] => only.roots.first().map(|root| &self.parts[usize::from(root.layer)]),
            _ => None,
        };
        let is_faithful = is_sound
            && obstacles
                .iter()
                .all(|problem| !problem.is_error() || problem.reason == Reason::SeveralDocuments);
        let is_usable = is_complete && (lone.is_some() || !obstacles.iter().any(Problem::is_error));
        problems.extend(obstacles.into_iter().map(|obstacle| match lone {
            Some(_) => Problem {
                message: format!("{}, which will matter once another layer has this file", obstacle.message),
                ..obstacle.into_warning()
            },
            None => obstacle,
        }));
        is_usable.then_some(Merged { documents, lone, is_faithful })
    }

    /// The documents of each part that has any, and whether every part could be read.
    fn parse<'a>(
        &'a self,
        arena: &'a Bump,
        errors: &mut Vec<Problem>,
        obstacles: &mut Vec<Problem>,
    ) -> (Vec<Documents<'a>>, bool) {
        let (mut layers, mut is_complete, mut size) = (Vec::new(), true, 0);
        for (part, index) in self.parts.iter().zip(0..=u16::MAX) {
            let parsed = match (self.trees.get(index), part.content.expose()) {
                (Some(kept), _) => Ok(kept.clone()),
                (None, bytes) if bytes.len() > limit::FILE_BYTES => Err(Flaw::too_large(None)),
                (None, bytes) => self.format.parse(bytes, index, arena),
            };
            let parsed = match parsed {
                Ok(parsed) => parsed,
                Err(flaw) => {
                    errors.push(problem(flaw, part));
                    is_complete = false;
                    continue;
                }
            };
            size += if self.format == Format::Raw { 0 } else { parsed.size };
            if size > limit::GENERATION_BYTES {
                let mib = limit::GENERATION_BYTES >> 20;
                let message = format!("the layers of this file are past the limit of {mib} MiB in all");
                errors.push(Problem::error(Reason::Limit, message, "split the file").at(part.place(None)));
                return (Vec::new(), false);
            }
            if parsed.documents.is_empty() {
                continue;
            }
            obstacles.extend(parsed.flaws.into_iter().map(|flaw| problem(flaw, part)));
            for root in parsed.documents {
                tree::duplicates(root, &mut |path, first, second| {
                    let duplicate =
                        Problem::error(Reason::Duplicate, "this is a duplicate key", "keep one of them");
                    let at = |node: &Node<'_>| part.place(node.position);
                    obstacles.push(duplicate.setting(path.as_str()).at(at(first)).at(at(second)));
                });
            }
            layers.push(Documents { roots: parsed.documents, size: parsed.size });
        }
        (layers, is_complete)
    }
}

fn problem(flaw: Flaw, part: &Part) -> Problem {
    Problem::error(flaw.reason, flaw.message, flaw.remedy).at(part.place(flaw.position))
}
