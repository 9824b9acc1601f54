//! Other people's parsers. Each takes many texts in one process, and says what every text means.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use laminate_tests::{Run, Value, repository, skip, tool};

/// A reader, by the name that the script `run` has for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reader<'a>(pub &'a str);

impl Reader<'_> {
    /// The meaning of each text, or `None` for a text that the reader rejects. A YAML file means a list of documents.
    ///
    /// The whole result is `None` if the reader is not installed. The test is then skipped, loudly.
    pub fn read(self, texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<Vec<Option<Value>>> {
        let lines: Vec<String> = texts.into_iter().map(|text| BASE64_STANDARD.encode(text) + "\n").collect();
        let output = self.command().run_with_input(lines.concat());
        // A reader that fails only on these texts is installed, and must fail the test.
        if output.code != Some(0) && self.command().run().code != Some(0) {
            skip(&format!("{} does not work; tests/run installs what it needs\n{}", self.0, output.stderr));
            return None;
        }
        let meanings: Vec<Option<Value>> =
            output.success().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(meanings.len(), lines.len(), "{} did not answer once for each text", self.0);
        Some(meanings)
    }

    /// The value at a JSON pointer. Of several YAML documents, the last that has the value counts, and
    /// a document that is for a Spring profile does not.
    pub fn find<'v>(self, meaning: &'v Value, pointer: &str) -> Option<&'v Value> {
        let active = self.documents(meaning).iter().filter(|document| is_always_active(document));
        active.rev().find_map(|document| document.pointer(pointer))
    }

    pub fn documents(self, meaning: &Value) -> &[Value] {
        match (self.0, meaning) {
            ("pyyaml" | "ruamel" | "go-yaml", Value::Array(documents)) => documents,
            _ => std::slice::from_ref(meaning),
        }
    }

    fn command(self) -> Command {
        let mut command = tool(repository().join("tests/tests/formats/readers/run"));
        command.arg(self.0);
        command
    }
}

/// Whether Spring would use this YAML document with no profile.
pub fn is_always_active(document: &Value) -> bool {
    ["/spring.config.activate.on-profile", "/spring/config/activate/on-profile"]
        .iter()
        .all(|condition| document.pointer(condition).is_none())
}
