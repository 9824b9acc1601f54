//! Reads a container's arguments and variables as kubelet would pass them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::{items, name, string};
use super::template::Template;

/// Kubernetes' limit on a whole object. `$(VAR)` can double a text at each step.
const EXPANDED_BYTES: usize = 3 << 19;

/// The variable that stands for one of Laminate's flags.
pub fn variable(flag: &str) -> String {
    format!("LAMINATE_{}", flag.to_uppercase().replace('-', "_"))
}

/// `command` and `args`, as written.
pub fn words(container: &Value) -> impl Iterator<Item = &str> {
    items(&container["command"]).iter().chain(items(&container["args"])).map(string)
}

/// What one of Laminate's commands is started with.
#[derive(Debug, Default)]
pub struct Invocation {
    /// Those after the command's name, expanded.
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The variables whose values are in another object.
    pub unknown: Vec<String>,
    /// Whether `envFrom` could bring further variables of ours.
    pub imports_variables: bool,
}

impl Invocation {
    /// `container` runs the subcommand `command`.
    pub fn read(template: &Template, container: &Value, command: &str) -> Result<Self, String> {
        let mut this = Self::default();
        for variable in items(&container["env"]) {
            let value = match &variable["valueFrom"] {
                Value::Null => Some(expand(string(&variable["value"]), &this.env)?),
                source => field(template, string(&source["fieldRef"]["fieldPath"])).map(str::to_owned),
            };
            match value {
                Some(value) => drop(this.env.insert(name(variable).to_owned(), value)),
                None => this.unknown.push(name(variable).to_owned()),
            }
        }
        let args = words(container).skip_while(|word| *word != command).skip(1);
        this.args = args.map(|arg| expand(arg, &this.env)).collect::<Result<_, String>>()?;
        let mut prefixes = items(&container["envFrom"]).iter().map(|source| string(&source["prefix"]));
        this.imports_variables =
            prefixes.any(|prefix| "LAMINATE_".starts_with(prefix) || prefix.starts_with("LAMINATE_"));
        Ok(this)
    }

    /// The values of `--flag`, or else of its variable. `None` if they depend on another object.
    pub fn values(&self, flag: &str) -> Option<Vec<&str>> {
        let (mut values, mut args) = (Vec::new(), self.args.iter().map(String::as_str));
        while let Some(arg) = args.next() {
            match arg.strip_prefix("--").and_then(|arg| arg.strip_prefix(flag)) {
                Some("") => values.extend(args.next()),
                Some(rest) => values.extend(rest.strip_prefix('=')),
                None => {}
            }
        }
        let variable = variable(flag);
        values.extend(self.env.get(&variable).filter(|_| values.is_empty()).map(String::as_str));
        let is_unknown = if values.is_empty() {
            self.imports_variables || self.unknown.contains(&variable)
        } else {
            values.iter().any(|value| value.contains("$("))
        };
        (!is_unknown).then_some(values)
    }
}

/// What the downward API would give.
fn field<'a>(template: &Template<'a>, path: &str) -> Option<&'a str> {
    let entry = |map: &str| {
        let key =
            path.strip_prefix("metadata.")?.strip_prefix(map)?.strip_prefix("['")?.strip_suffix("']")?;
        Some(string(&template.metadata()[map][key]))
    };
    match path {
        "metadata.name" | "metadata.uid" => Some("pod"),
        "metadata.namespace" => Some(template.namespace().unwrap_or_default()),
        _ => entry("labels").or_else(|| entry("annotations")),
    }
}

/// Keeps kubelet from reading `$(NAME)` in `text` as a variable.
pub fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// Expands as kubelet does: `$$` is `$`, and a reference to an unknown variable stays.
pub fn expand(text: &str, env: &BTreeMap<String, String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        rest = match after.strip_prefix('(').map(|inner| inner.split_once(')')) {
            Some(Some((name, tail))) => {
                expanded.push_str(env.get(name).unwrap_or(&format!("$({name})")));
                tail
            }
            Some(None) => return Ok(format!("{expanded}${}", after.replace("$$", "$"))),
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
        if expanded.len() > EXPANDED_BYTES {
            return Err(format!("its variables expand past the limit of {EXPANDED_BYTES} bytes"));
        }
    }
    Ok(expanded + rest)
}

/// One file that a container mounts by `subPath`, and so keeps until it restarts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SubPathMount {
    pub container: String,
    pub file: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_kubelet_expands_them() {
        let env = BTreeMap::from([("A".to_owned(), "x".to_owned())]);
        for (text, expanded) in
            [("$(A)-$(B)", "x-$(B)"), ("$$(A)", "$(A)"), ("$$$(A)", "$x"), ("$A$", "$A$"), ("$(A$$", "$(A$")]
        {
            assert_eq!(expand(text, &env).unwrap(), expanded);
            assert_eq!(expand(&escape(text), &env).unwrap(), text);
        }
    }
}
