//! A file's settings, each with the layer that decided it. They are worked out on demand.

use std::collections::HashSet;

use bumpalo::Bump;
use laminate_model::Content;

use super::inputs::{FileInputs, Merged};
use super::{Claim, File, Setting, Value};
use crate::budget::Budget;
use crate::format::Format;
use crate::memory;
use crate::merge::SecretKeys;
use crate::rules::{Part, Used};
use crate::tree::{Node, Path};

/// A merged file to show, with what stands on its lines.
#[derive(Debug, Clone, Default)]
pub struct Explanation {
    /// `None` if it has to be hidden whole.
    pub text: Option<Content>,
    /// Those in the file, by the lines of `text`, and those that a layer removed. Their values are never
    /// masked: each says whether it is secret.
    pub settings: Vec<Setting>,
}

impl File {
    /// Unless `reveal` is set, the text holds no value or comment from a Secret.
    ///
    /// A file that was found on disk has no explanation, nor has one that is too costly to explain.
    pub fn explain(&self, reveal: bool) -> Explanation {
        self.try_explain(reveal).unwrap_or_default()
    }

    /// `None` if it is too costly: the names of the settings, all spelt out, can be far larger than the file.
    pub fn try_explain(&self, reveal: bool) -> Option<Explanation> {
        // The merge, the merged text parsed again for its lines, and the settings.
        let budget = Budget::new(memory::allowance(self.memory_limit.saturating_mul(2)));
        Some(self.explain_within(reveal, &budget)).filter(|_| !budget.is_spent())
    }

    fn explain_within(&self, reveal: bool, budget: &Budget) -> Explanation {
        let (Some(inputs), arena) = (&self.inputs, Bump::new()) else { return Explanation::default() };
        let masks = !reveal && self.layers.iter().any(|layer| layer.kind.is_secret());
        let used = Used::default();
        let Some(merged) = inputs.merge_by_setting(&arena, &used, None, budget) else {
            let settings: Vec<Setting> = inputs.as_one_setting(&self.content).into_iter().collect();
            let is_secret =
                settings.iter().any(|setting| setting.value.as_ref().is_none_or(|value| value.secret));
            return Explanation { text: (reveal || !is_secret).then(|| self.content.clone()), settings };
        };
        let text = if masks
            && (merged.lone.is_none_or(|part| part.layer.kind.is_secret())
                || inputs.base_comments(&merged, true) != inputs.base_comments(&merged, false))
        {
            let trees: Vec<Node<'_>> = merged.documents.iter().map(|document| document.tree(true)).collect();
            let comments = inputs.base_comments(&merged, true);
            inputs
                .format
                .emit(&trees, inputs.weighted(), budget)
                .map(|text| [comments.into_bytes(), text].concat().into())
        } else {
            Some(self.content.clone())
        };
        let printed =
            text.as_ref().and_then(|text| inputs.format.parse(text.expose(), 0, &arena, budget).ok());
        // The parser skips a document that is printed empty, and then the lines would belong to the wrong documents.
        let printed =
            printed.map(|parsed| parsed.documents).filter(|all| all.len() == merged.documents.len());
        let (mut settings, keys) = (Vec::new(), if reveal { SecretKeys::Shown } else { SecretKeys::Hidden });
        for (index, document) in merged.documents.iter().enumerate() {
            document.settings(index, printed.and_then(|all| all.get(index)), keys, &mut settings);
        }
        Explanation { text, settings }
    }

    pub fn ignores_sections(&self) -> bool {
        self.inputs.as_ref().is_some_and(|inputs| inputs.format == Format::Php)
    }

    /// Its settings, with their lines in [`File::content`].
    pub fn settings(&self) -> Vec<Setting> {
        self.explain(true).settings
    }
}

impl FileInputs {
    /// `None` if the file is one setting: it is not parsed, or is a lone file that could not be merged.
    pub(super) fn merge_by_setting<'a>(
        &'a self,
        arena: &'a Bump,
        used: &'a Used,
        whole_lists: Option<&'a HashSet<String>>,
        budget: &'a Budget,
    ) -> Option<Merged<'a>> {
        let merged = self
            .format
            .has_settings()
            .then(|| self.merge("", arena, used, whole_lists, budget, &mut Vec::new()));
        merged.flatten().filter(|merged| merged.is_faithful)
    }

    /// The whole file, whose bytes are `content`, as the setting `$`.
    pub(super) fn as_one_setting(&self, content: &Content) -> Option<Setting> {
        let combined = matches!(self.format, Format::Pem | Format::Concat);
        let claim = |part: &Part| Claim {
            layer: part.layer.clone(),
            weight: part.weight,
            key: part.key.clone(),
            position: None,
            value: Some(Value { text: part.content.clone(), secret: part.layer.kind.is_secret() }),
        };
        let is_used = |part: &Part| combined || part.content == *content;
        let winner = self.parts.iter().rposition(is_used)?;
        let peers = self.parts.iter().filter(|part| combined || part.weight == self.parts[winner].weight);
        let secret = peers.into_iter().any(|part| part.layer.kind.is_secret());
        Some(Setting {
            path: Path::ROOT.to_owned(),
            line: None,
            value: Some(Value { text: content.clone(), secret }),
            winner: claim(&self.parts[winner]),
            losers: self.parts[..winner].iter().rev().map(claim).collect(),
            combined,
        })
    }
}
