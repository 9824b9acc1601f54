//! Layers that an API server accepts, and that cost far more than their size suggests.

use crate::{Object, layer};

/// One file of a layer.
#[derive(Debug)]
pub struct Costly {
    pub name: &'static str,
    pub file: &'static str,
    pub text: String,
    /// The layer's merge options, if it needs any.
    pub options: String,
}

/// Lines up to about that size, each made from a key of its own.
pub fn lines(size: usize, line: impl Fn(&str) -> String) -> String {
    let mut text = String::new();
    for number in 0.. {
        if text.len() >= size {
            break;
        }
        text += &line(&format!("k{number:x}"));
    }
    text
}

impl Costly {
    /// At most `size` bytes each. None can be merged in a hundred times that much memory.
    pub fn all(size: usize) -> Vec<Self> {
        let plain = |name, file, text| Self { name, file, text, options: String::new() };
        let aliases =
            |of: &str, count: usize| String::from_iter((0..count).map(|key| format!("k{key}: *{of}, ")));
        let dots = format!(
            "a: &a {{{}: 1}}\nb: &b {{{}}}\nc: {{{}}}\n",
            ".".repeat(900),
            aliases("a", 100),
            aliases("b", 150)
        );
        let long_names =
            format!("{}:\n{}", "a".repeat(1_000), lines(size / 32, |key| format!(" {key}: {{}}\n")));
        let globs = String::from_iter((0..40).map(|number| format!("'*{}{number}z',", "a".repeat(500))));
        vec![
            plain("deep-keys", "app.toml", lines(size, |key| format!("{key}{}=1\n", ".a".repeat(70)))),
            plain("long-list", "app.toml", format!("l=[{}]\n", "1,".repeat(size / 2))),
            plain("one-key", "app.yaml", "a:\n".repeat(size / 3)),
            plain("aliased-dots", "app.yaml", dots),
            Self {
                options: format!("app.yaml: {{replace: [{globs}]}}"),
                ..plain("globs", "app.yaml", long_names)
            },
        ]
    }

    /// In the stack `web`, with weight 10.
    pub fn layer(&self) -> Object {
        layer(self.name, "web").weight(10).setting("merge", &self.options).file(self.file, &self.text)
    }
}
