//! Keys of plain Secrets, each of which is the value of one setting.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use laminate_model::{Content, Kind, Place, Problem, Problems, Reason, Weight, contract, limit, text};

use super::Layer;
use super::adopted::relative_path;
use super::named::Named;

/// A value ranks as a Secret's layer does.
pub(crate) const WEIGHT: Weight = Weight::Ranked(0);
const MOST_VALUES: usize = 256;
/// Each is a watch.
const MOST_SECRETS: usize = 32;

/// `SECRET/KEY`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SecretKey {
    pub secret: String,
    pub key: String,
}

impl FromStr for SecretKey {
    type Err = &'static str;

    /// The error quotes nothing, since people paste a password here.
    fn from_str(text: &str) -> Result<Self, &'static str> {
        let parts = text.split_once('/').map(|(secret, key)| (secret.trim(), key.trim()));
        let parts =
            parts.filter(|(secret, key)| contract::is_object_name(secret) && contract::is_data_key(key));
        let (secret, key) = parts.ok_or("it must name a Secret and its key, as SECRET/KEY")?;
        Ok(Self { secret: secret.to_owned(), key: key.to_owned() })
    }
}

impl Display for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key {} of the Secret {}", self.key, self.secret)
    }
}

/// `FILE:SETTING: SECRET/KEY`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueSource {
    pub file: String,
    pub setting: Arc<str>,
    pub from: SecretKey,
}

#[derive(Debug, Clone, PartialEq)]
pub struct SecretValue {
    pub source: ValueSource,
    pub content: Content,
}

impl ValueSource {
    /// One a line, or with commas between. A `#` begins a comment.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        let mut all: Vec<Self> = Vec::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let is_comment = |(at, _): &(usize, &str)| {
                line.get(..*at).is_some_and(|before| before.is_empty() || before.ends_with([' ', '\t']))
            };
            let line =
                line.match_indices('#').find(is_comment).and_then(|(at, _)| line.get(..at)).unwrap_or(line);
            let mut in_brackets = false;
            let entries = line.split(|c: char| {
                in_brackets = c == '[' || in_brackets && c != ']';
                c == ',' && !in_brackets
            });
            for entry in entries.filter(|entry| !entry.trim().is_empty()) {
                let value = Self::read(entry).map_err(|message| format!("line {number}: {message}"))?;
                if all.iter().any(|other| (&other.file, &other.setting) == (&value.file, &value.setting)) {
                    return Err(format!("line {number}: this setting is given twice"));
                } else if all.len() == MOST_VALUES {
                    return Err(format!("it is past the limit of {MOST_VALUES} values"));
                }
                all.push(value);
            }
        }
        if std::collections::BTreeSet::from_iter(all.iter().map(|value| &value.from.secret)).len()
            > MOST_SECRETS
        {
            return Err(format!("it is past the limit of {MOST_SECRETS} Secrets"));
        }
        Ok(all)
    }

    fn read(entry: &str) -> Result<Self, String> {
        const FORM: &str = "write FILE:SETTING: SECRET/KEY, as in app.yaml:db.password: db/password";
        fn bare(text: &str) -> &str {
            text.trim().trim_matches(['"', '\''])
        }
        let (place, from) = entry.rsplit_once(':').ok_or(FORM)?;
        let (file, setting) = bare(place).split_once(':').ok_or(FORM)?;
        let (file, setting) = (file.trim(), setting.trim());
        let is_closed = |rest: &str| {
            rest.split_once(']').is_some_and(|(_, after)| after.is_empty() || after.starts_with('.'))
        };
        if setting.is_empty()
            || setting.starts_with('.')
            || setting.ends_with('.')
            || setting.contains("..")
            || !setting.split('[').skip(1).all(is_closed)
        {
            return Err(
                "the setting is not a name such as db.password or receivers[name=pager].urls[0]".to_owned()
            );
        } else if setting.matches(['.', '[']).count() >= limit::DEPTH {
            return Err(format!("the setting is nested past the limit of {} levels", limit::DEPTH));
        } else if file.contains(['*', '?', ' ']) {
            return Err(FORM.to_owned());
        }
        Ok(Self { file: relative_path(file)?, setting: setting.into(), from: bare(from).parse()? })
    }
}

/// Gives each value to its Secret's layer, which has no files unless the pod takes that Secret as a layer too.
pub(super) fn add(
    sources: &[ValueSource],
    named: &Named<'_>,
    layers: &mut Vec<Layer>,
    problems: &mut Problems,
) {
    for source @ ValueSource { file, setting, from } in sources {
        let missing = |message: String, remedy: &str| {
            Problem::error(Reason::MissingLayer, message, remedy).file(file).setting(setting)
        };
        let absent = |id| {
            Some(missing(
                format!("its value is to come from {id}, which is not there"),
                "create it, or correct `values`",
            ))
        };
        let Some(secret) = named.get(Kind::Secret, &from.secret, problems, absent) else { continue };
        let Some(content) = secret.data.get(&from.key).cloned() else {
            let near = text::nearest(&from.key, secret.data.keys().map(String::as_str).take(1_000));
            let remedy = near
                .map_or("add the key, or correct `values`".to_owned(), |key| format!("did you mean {key}?"));
            let problem = missing("its value is to come from a key that is not there".to_owned(), &remedy);
            problems.push(problem.at(Place::of(&secret.id).key(&from.key)));
            continue;
        };
        let value = SecretValue { source: source.clone(), content };
        match layers.iter_mut().find(|layer| *layer.id() == secret.id) {
            Some(layer) => layer.values.push(value),
            None => layers
                .push(Layer { values: vec![value], ..Layer::plain(super::without_data(&secret), WEIGHT) }),
        }
    }
}
