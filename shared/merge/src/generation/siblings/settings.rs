//! A file's settings under the names that its program knows them by, so that two files can be compared.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use bumpalo::Bump;
use laminate_model::Position;

use crate::budget::{Budget, Cost};
use crate::format::ini::mysql;
use crate::format::{Format, fluent_bit};
use crate::generation::File;
use crate::guard::REDIS_PASSWORD;
use crate::rules::{ListOption, Used};
use crate::tree::{ListRule, NESTS, Node, Path, Value};

/// Stands between the segments of a name.
const DOT: char = '\0';
const SPRING_IMPORT: &str = "spring\0config\0import";
/// The condition of a document is no setting.
const SPRING_CONDITION: &str = "spring\0config\0activate";

#[derive(Default)]
pub(super) struct Settings {
    /// A name has several values where a file has several documents, or several spellings.
    by_name: BTreeMap<String, Vec<Setting>>,
    /// The files that Spring imports.
    pub imports: Vec<String>,
    /// Whether all readers agree on the text.
    pub is_certain: bool,
}

pub(super) struct Setting {
    /// Its name for people.
    pub path: String,
    pub value: String,
    /// Whether it is a list or a delete, and so decides all that is below its name.
    is_whole: bool,
    /// Whether the app takes another file's items or lines beside these.
    pub can_repeat: bool,
    pub is_include: bool,
    /// Its layer, as an index into the file's parts.
    pub part: u16,
    pub position: Position,
}

impl Settings {
    /// `None` if `text` is not in that `format`.
    pub fn parse(text: &[u8], format: Format, budget: &Budget) -> Option<Self> {
        let mut settings = Self::default();
        settings.is_certain = settings.add(text, 0, format, budget).filter(|_| format.has_settings())?;
        Some(settings)
    }

    /// What the policies say in `file`, but for the lists that they let other layers add to.
    pub fn of_policies(file: &File, format: Format, budget: &Budget) -> Self {
        let mut settings = Self::default();
        let policies = file.parts().iter().zip(0..=u16::MAX).filter(|(part, _)| part.weight.is_policy());
        for (policy, index) in policies.take_while(|_| !budget.is_spent()) {
            settings.add(policy.content.expose(), index, format, budget);
        }
        let is_opened = |setting: &Setting| {
            let rules =
                file.inputs.as_ref().map(|inputs| &inputs.rules).filter(|rules| rules.has_list_rules());
            let names = [setting.path.as_str(), setting.path.rsplit('.').next().unwrap_or_default()];
            let weight = file.parts()[usize::from(setting.part)].weight;
            let option = rules.map(|rules| {
                rules.list(&names[..=usize::from(format == Format::Php)], weight, &Used::default(), budget)
            });
            adds_items(format)
                && matches!(option, Some(Ok(ListOption::Declared(rule))) if *rule != ListRule::Replace)
        };
        for values in settings.by_name.values_mut() {
            let strongest = values.last().map(|last| last.part);
            values.retain(|setting| {
                Some(setting.part) == strongest && !setting.is_include && !is_opened(setting)
            });
        }
        settings
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Setting)> {
        self.by_name.iter().flat_map(|(name, values)| values.iter().map(|setting| (name.as_str(), setting)))
    }

    pub fn get(&self, name: &str) -> impl Iterator<Item = &Setting> {
        self.by_name.get(name).into_iter().flatten()
    }

    /// One of these that the setting `other`, of this `name`, would change.
    pub fn overridden_by(&self, name: &str, other: &Setting, budget: &Budget) -> Option<&Setting> {
        let priced = |name: &str| {
            budget.steps(100 + name.len());
            self.by_name
                .get(name)
                .into_iter()
                .flatten()
                .inspect(|setting| budget.steps(5 + setting.value.len() / 8))
        };
        let same = priced(name).find(|setting| setting.value != other.value);
        let starts =
            name.match_indices(DOT).take_while(|_| !budget.is_spent()).filter_map(|(end, _)| name.get(..end));
        let inside = format!("{name}{DOT}");
        let mut below = self
            .by_name
            .range::<str, _>((Included(&*inside), Unbounded))
            .take_while(|(key, _)| other.is_whole && key.starts_with(&inside));
        same.or_else(|| starts.flat_map(priced).find(|setting| setting.is_whole))
            .or_else(|| below.find_map(|(_, values)| values.first()))
    }

    /// One of these whose name is `start` and more letters. MySQL takes the start of a name for the name.
    pub fn completing(&self, start: &str) -> Option<&Setting> {
        let (name, values) = self.by_name.range::<str, _>((Excluded(start), Unbounded)).next()?;
        values.first().filter(|_| name.starts_with(start))
    }

    /// Returns whether all readers agree on `text`, or `None` if it does not parse.
    fn add(&mut self, text: &[u8], part: u16, format: Format, budget: &Budget) -> Option<bool> {
        let arena = Bump::new();
        budget.steps(1_000 + 10 * text.len());
        let parsed = format.parse(text, part, &arena, budget).ok()?;
        let mut walk = Walk { settings: self, format, budget, has_tagged_key: false };
        parsed.documents.iter().for_each(|root| walk.entries(root, "", &Path::default()));
        // Node ends a line of `.env` at U+2028 and U+2029, even in a comment.
        let hides_lines =
            format == Format::Env && text.windows(3).any(|bytes| matches!(bytes, [0xe2, 0x80, 0xa8 | 0xa9]));
        Some(parsed.flaws.is_empty() && !walk.has_tagged_key && !hides_lines)
    }
}

struct Walk<'w> {
    settings: &'w mut Settings,
    format: Format,
    budget: &'w Budget,
    /// A tag can make a key a merge key, or spell another key in base64.
    has_tagged_key: bool,
}

impl Walk<'_> {
    fn entries(&mut self, map: &Node<'_>, above: &str, path: &Path) {
        let budget = self.budget;
        for entry in map.children().iter().filter(|_| map.is_map()).take_while(|_| !budget.is_spent()) {
            let bytes = above.len() + path.len() + 2 * entry.key.name.len();
            budget.spend(Cost::new(500 + 2 * bytes, 200 + 4 * bytes));
            self.has_tagged_key |= self.format == Format::Spring && entry.key.written.starts_with('!');
            let segment = self.segment(entry);
            let name = if above.is_empty() || segment.is_empty() {
                [above, &segment].concat()
            } else {
                format!("{above}{DOT}{segment}")
            };
            let path = path.clone().key(&if entry.has_no_value() {
                entry.hidden_key()
            } else {
                entry.key.name.to_owned()
            });
            // To .NET, an empty map is a null.
            if entry.is_map() && (self.format != Format::Dotnet || !entry.children().is_empty()) {
                self.entries(entry, &name, &path);
            } else if !name.starts_with(SPRING_CONDITION) {
                self.leaf(entry, name, &path);
            }
        }
    }

    fn leaf(&mut self, entry: &Node<'_>, name: String, path: &Path) {
        let is_import = self.is_spring() && name.starts_with(SPRING_IMPORT);
        if is_import {
            let locations = [entry]
                .into_iter()
                .chain(entry.children())
                .filter_map(Node::scalar)
                .flat_map(|text| text.split(','));
            let file =
                |location: &str| location.trim().rsplit(':').next()?.split('[').next().map(str::to_owned);
            self.settings
                .imports
                .extend(locations.filter_map(file).inspect(|file| self.budget.bytes(60 + file.len())));
        }
        let is_include = is_import
            || self.format.syntax().is_some_and(|syntax| syntax.is_include(entry.key.written))
            || self.format == Format::FluentBit && fluent_bit::included(entry.key.name).is_some();
        let read = entry.as_read();
        let value = read.scalar().map_or_else(|| read.fingerprint(), str::to_owned);
        self.budget.spend(Cost::new(2 * value.len(), value.len()));
        let is_whole = matches!(read.value, Value::List(_) | Value::Null(_));
        let setting = Setting {
            path: path.as_str().to_owned(),
            value,
            is_whole,
            can_repeat: adds_items(self.format)
                && (matches!(read.value, Value::List(_)) || self.repeats(entry)),
            is_include,
            part: entry.layer,
            position: entry.position,
        };
        self.settings.by_name.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(setting);
    }

    /// What `entry` adds to a name. Keys that the program takes for one add the same.
    fn segment(&self, entry: &Node<'_>) -> String {
        let key = self.format.dialect().key(entry);
        match self.format {
            // Spring reads only the letters and digits of a key.
            _ if self.is_spring() => {
                let letters = |part: &str| {
                    part.chars()
                        .filter(|c| c.is_alphanumeric())
                        .flat_map(char::to_lowercase)
                        .collect::<String>()
                };
                let parts = entry.key.name.split(['.', '[']).map(letters).filter(|part| !part.is_empty());
                Vec::from_iter(parts).join("\0")
            }
            // A dotted key of a policy overrides the nested setting that it matches.
            Format::Dotnet => key.replace(['.', ':', NESTS], "\0"),
            Format::Mysql if entry.is_map() && mysql::is_for_server(&key) => "mysqld".to_owned(),
            // These blocks override the settings that are outside any.
            Format::Php | Format::Sshd if entry.is_map() => String::new(),
            Format::Redis if REDIS_PASSWORD.contains(&&*key) => REDIS_PASSWORD[0].to_owned(),
            _ => key.into_owned(),
        }
    }

    fn repeats(&self, entry: &Node<'_>) -> bool {
        self.format.syntax().is_some_and(|syntax| syntax.repeats.contains(&&*(syntax.fold)(entry)))
    }

    fn is_spring(&self) -> bool {
        matches!(self.format, Format::Spring | Format::SpringProperties)
    }
}

/// Whether the app adds up the lists of its files. To Spring and .NET, one file's items take the place of another's.
fn adds_items(format: Format) -> bool {
    format.dialect().is_line_based || format == Format::Toml
}
