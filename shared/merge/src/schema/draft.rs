//! The keywords that a schema's draft passes over. Their author believes in a bound that is not there.

use serde_json::{Map, Value as Json};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Draft {
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
}

pub(super) struct Ignored<'s> {
    pub keyword: &'s str,
    /// Completes "it bounds nothing".
    pub why: &'static str,
    pub remedy: &'static str,
}

/// The keywords that bound a value, by the draft that brought them.
const BOUNDS: [(Draft, &str); 5] = [
    (
        Draft::Four,
        "type enum format required properties patternProperties additionalProperties dependencies minProperties \
         maxProperties items additionalItems minItems maxItems uniqueItems minimum maximum exclusiveMinimum \
         exclusiveMaximum multipleOf pattern minLength maxLength allOf anyOf oneOf not",
    ),
    (Draft::Six, "const contains propertyNames"),
    (Draft::Seven, "if then else"),
    (
        Draft::Of2019,
        "dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties minContains maxContains",
    ),
    (Draft::Of2020, "prefixItems"),
];

/// Each of the first keywords counts only beside one of the second.
const COMPANIONS: [(&[&str], &[&str]); 3] = [
    (&["then", "else"], &["if"]),
    (&["if"], &["then", "else"]),
    (&["minContains", "maxContains"], &["contains"]),
];

impl Draft {
    pub fn of(root: &Json) -> Self {
        let uri = root.get("$schema").and_then(Json::as_str).unwrap_or_default();
        let drafts = [
            ("draft-04", Self::Four),
            ("draft-06", Self::Six),
            ("draft-07", Self::Seven),
            ("2019-09", Self::Of2019),
        ];
        drafts.into_iter().find(|(name, _)| uri.contains(name)).map_or(Self::Of2020, |(_, draft)| draft)
    }

    pub fn ignored_in(self, subschema: &Map<String, Json>) -> impl Iterator<Item = Ignored<'_>> {
        subschema.keys().filter_map(move |keyword| {
            let (since, _) =
                BOUNDS.iter().find(|(_, bounds)| bounds.split_whitespace().any(|bound| bound == keyword))?;
            let lacks_companion = COMPANIONS.iter().any(|(keywords, companions)| {
                keywords.contains(&keyword.as_str())
                    && !companions.iter().any(|other| subschema.contains_key(*other))
            });
            let (why, remedy) = if *since > self {
                ("in the draft that `$schema` names", "name a later draft, or remove `$schema`")
            } else if self <= Self::Seven && subschema.contains_key("$ref") {
                ("beside a `$ref`, up to draft 7", "put the `$ref` in an `allOf`, or remove `$schema`")
            } else if keyword == "additionalItems" && !subschema.get("items").is_some_and(Json::is_array) {
                (
                    "unless `items` is a list",
                    "bound the items with `items`, after `prefixItems` if there are any",
                )
            } else if lacks_companion {
                (
                    "on its own",
                    "give `if` a `then` or an `else`, and `minContains` or `maxContains` a `contains`",
                )
            } else {
                return None;
            };
            Some(Ignored { keyword, why, remedy })
        })
    }
}
