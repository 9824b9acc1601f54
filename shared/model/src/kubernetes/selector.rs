//! Label selectors, in the two forms that Kubernetes has: `kubectl -l` text, and the structured one.

use std::str::FromStr;

use serde::Deserialize;

use crate::contract::{is_label_key, is_label_value};
use crate::{Labels, Object, Place, Problem, Reason, annotation};

/// Matches the labels that meet all of its terms; with none, it matches everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Structured")]
pub struct Selector(Vec<(String, Test)>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each key that a match must have, with the values that it may have.
    pub fn demands(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter_map(
            |(key, test)| if let Test::In(values) = test { Some((&**key, &**values)) } else { None },
        )
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = labels.get(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => value.is_some_and(|value| values.contains(value)),
                Test::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        terms(text).filter(|term| !term.is_empty()).map(term).collect::<Result<_, _>>().map(Self)
    }
}

fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut in_set = false;
    let terms = text.split(move |c: char| {
        in_set = c == '(' || in_set && c != ')';
        c == ',' && !in_set
    });
    terms.map(str::trim)
}

/// Why Kubernetes would refuse a selector that is accepted here. Running agents have such selectors, and keep working.
pub fn refusal(text: &str) -> Option<&'static str> {
    let has_sign =
        |term: &str| term.split_once(['<', '>']).is_some_and(|(_, bound)| !is_label_value(bound.trim()));
    text.parse::<Selector>().ok().filter(|_| !text.trim().is_empty())?;
    if terms(text).any(str::is_empty) {
        Some("it has a comma with no term before or after it")
    } else {
        terms(text).any(has_sign).then_some("a number in it has a sign")
    }
}

/// A warning for each selector among the annotations of `object` that Kubernetes would refuse.
pub fn warnings(object: &Object) -> Vec<Problem> {
    let warning = |name: &str| {
        let message =
            format!("Kubernetes would refuse this selector: {}", refusal(object.annotation(name)?)?);
        Some(
            Problem::warning(Reason::BadSelector, message, "correct it")
                .at(Place::of(&object.id).annotation(name)),
        )
    };
    [annotation::PODS, annotation::TO_SELECTOR].into_iter().filter_map(warning).collect()
}

fn term(text: &str) -> Result<(String, Test), String> {
    let (key, test) = match text.strip_prefix('!') {
        Some(key) => (key.trim(), Some(Test::Absent)),
        None => {
            let end = text.find(|c: char| c.is_whitespace() || "=!<>(".contains(c));
            let (key, rest) = text.split_at(end.unwrap_or(text.len()));
            (key, test(rest.trim()))
        }
    };
    test.filter(|_| is_label_key(key)).map(|test| (key.to_owned(), test)).ok_or_else(|| {
        format!(
            "{text:?} is not a selector term such as app=web, tier!=db, env in (dev,test), canary or !canary"
        )
    })
}

fn test(text: &str) -> Option<Test> {
    let value = |text: &str| Some(text.trim()).filter(|value| is_label_value(value)).map(str::to_owned);
    let set = |text: &str| -> Option<Vec<String>> {
        text.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect()
    };
    if text.is_empty() {
        Some(Test::Exists)
    } else if let Some(rest) = text.strip_prefix("==").or_else(|| text.strip_prefix('=')) {
        Some(Test::In(vec![value(rest)?]))
    } else if let Some(rest) = text.strip_prefix("!=") {
        Some(Test::NotIn(vec![value(rest)?]))
    } else if let Some(rest) = text.strip_prefix("notin") {
        set(rest).map(Test::NotIn)
    } else if let Some(rest) = text.strip_prefix("in") {
        set(rest).map(Test::In)
    } else if let Some(rest) = text.strip_prefix('>') {
        rest.trim().parse().ok().map(Test::Above)
    } else {
        text.strip_prefix('<')?.trim().parse().ok().map(Test::Below)
    }
}

/// A `LabelSelector`, as a Deployment or a PodDisruptionBudget has it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Structured {
    match_labels: Labels,
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<Structured> for Selector {
    fn from(selector: Structured) -> Self {
        let equalities = selector.match_labels.into_iter().map(|(key, value)| (key, Test::In(vec![value])));
        let expressions =
            selector.match_expressions.into_iter().map(|Expression { key, operator, values }| {
                let test = match operator {
                    Operator::In => Test::In(values),
                    Operator::NotIn => Test::NotIn(values),
                    Operator::Exists => Test::Exists,
                    Operator::DoesNotExist => Test::Absent,
                };
                (key, test)
            });
        Self(equalities.chain(expressions).collect())
    }
}

/// Reads the downward API's labels file, which has one `key="value"` a line.
pub fn read_labels_file(text: &str) -> Result<Labels, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let label = |(line, number): (&str, usize)| {
        let (key, value) =
            line.split_once('=').ok_or_else(|| format!("line {number} is not of the form key=\"value\""))?;
        let (key, value) = (key.trim(), value.trim());
        let value = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        let rule = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
        if !is_label_key(key) {
            Err(format!(
                "line {number}: the key is not that of a label: use an optional `DOMAIN/`, then {rule}"
            ))
        } else if !is_label_value(value) {
            Err(format!("line {number}: the value of {key} is not that of a label: use {rule}"))
        } else {
            Ok((key.to_owned(), value.to_owned()))
        }
    };
    lines.filter(|(line, _)| !line.is_empty()).map(label).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels() -> Labels {
        read_labels_file("\u{feff}app=\"web\"\r\n\r\nexample.com/rank=\"5\"\nempty=\"\"").unwrap()
    }

    #[test]
    fn every_operator_of_kubectl_is_understood() {
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&labels());
        for text in
            ["", "app", "!db", "app = web", "app==web,x!=y", "app in (db, web),empty=", "example.com/rank>4"]
        {
            assert!(matches(text), "{text}");
        }
        for text in [
            "db",
            "!app",
            "app=db",
            "app notin (web)",
            "x in (a)",
            "app=web,x",
            "example.com/rank<5",
            "app>1",
        ] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn what_kubectl_would_refuse_is_an_error() {
        for text in ["app: web", "app=“web”", "app in web", "app in (a", "=web", "!app=web", "a b", "app=w*"]
        {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_structured_form_means_the_same() {
        let json = r#"{"matchLabels": {"app": "web"}, "matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]}"#;
        assert_eq!(serde_json::from_str::<Selector>(json).unwrap(), "app=web,!x".parse().unwrap());
    }

    #[test]
    fn a_damaged_labels_file_is_not_taken_for_fewer_labels() {
        assert_eq!(
            read_labels_file("a=\"b\"\napp: web").unwrap_err(),
            "line 2 is not of the form key=\"value\""
        );
    }
}
