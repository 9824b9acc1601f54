//! Reads the fields of the rules file as people type them.

use std::fmt;

use laminate_model::ObjectId;
use serde::{Deserialize, Deserializer, de};

/// `text` with the source's namespace and name in their places.
pub(super) fn filled(text: &str, source: &ObjectId) -> Result<String, String> {
    let text = text.replace("{namespace}", &source.namespace).replace("{name}", &source.name);
    if text.contains(['{', '}']) {
        Err("only {namespace} and {name} may stand in braces".to_owned())
    } else {
        Ok(text)
    }
}

pub(super) fn ensure(valid: bool, field: &str, value: &str) -> Result<(), String> {
    valid.then_some(()).ok_or_else(|| format!("{field}: {value:?} is not a valid name"))
}

/// A field with nothing after its colon is empty, not absent: absent would lift a bound.
pub(super) fn scalar<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::<String>::deserialize(input)?.unwrap_or_default()))
}

/// A YAML list, or the comma-separated text that the annotation takes.
pub(super) fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    struct List;

    impl<'de> de::Visitor<'de> for List {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of names, or names with commas between")
        }

        fn visit_str<E>(self, text: &str) -> Result<String, E> {
            Ok(text.to_owned())
        }

        fn visit_u64<E>(self, number: u64) -> Result<String, E> {
            Ok(number.to_string())
        }

        fn visit_unit<E>(self) -> Result<String, E> {
            Ok(String::new())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<String, A::Error> {
            Ok(Vec::<String>::deserialize(de::value::SeqAccessDeserializer::new(items))?.join(","))
        }
    }

    input.deserialize_any(List).map(Some)
}
