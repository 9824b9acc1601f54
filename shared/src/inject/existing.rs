//! The agents that a pod already has: what they are told to do, and how to take them out again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::json::{containers, containers_mut, edit_list, items, name, string};
use super::sidecar::{AGENT, VOLUME_PREFIX};
use super::{Agent, Template, mounts};
use crate::problem::{Problem, Reason};
use crate::spec::AgentSpec;

/// The variables that decide which layers an agent takes and which permissions it needs.
const DECISIVE: [&str; 4] = ["LAMINATE_STACK", "LAMINATE_SECRETS", "LAMINATE_REQUIRE", "LAMINATE_ON_CHANGE"];

/// Kubernetes' limit on a whole object. `$(VAR)` can double a text at each step.
const EXPANDED_BYTES: usize = 3 << 19;

/// An agent under the name that injection gives it. The chart's webhook has this same test, in CEL.
fn is_named_agent(container: &Value) -> bool {
    let named =
        name(container).strip_prefix(AGENT).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    named && container["args"][0] == "agent"
}

pub(super) fn is_agent(container: &Value) -> bool {
    agent_args(container).is_some()
}

/// What follows `agent` on the command line, if this container runs one.
fn agent_args(container: &Value) -> Option<Vec<&str>> {
    let mut words = items(&container["command"]).iter().chain(items(&container["args"])).map(string);
    let program =
        if items(&container["command"]).is_empty() { string(&container["image"]) } else { words.next()? };
    let program = program.rsplit('/').next()?.split([':', '@']).next()?;
    let ours = program == AGENT || is_named_agent(container);
    (ours && words.next() == Some("agent")).then(|| words.collect())
}

pub(super) fn agents(template: &Template) -> Result<Vec<Agent>, Vec<Problem>> {
    let (mut agents, mut problems) = (Vec::new(), Vec::new());
    for container in containers(template.spec()) {
        let Some(args) = agent_args(container) else { continue };
        match read(template, container, &args) {
            Ok(agent) => agents.push(agent),
            Err(message) => {
                let message = format!("container {}: {message}", name(container));
                problems.push(template.problem(
                    Reason::BadTemplate,
                    message,
                    "correct the agent's arguments",
                ));
            }
        }
    }
    if problems.is_empty() { Ok(agents) } else { Err(problems) }
}

fn read(template: &Template, container: &Value, args: &[&str]) -> Result<Agent, String> {
    let env = environment(template, container)?;
    let args = args.iter().map(|arg| expand(arg, &env)).collect::<Result<Vec<String>, String>>()?;
    let spec = AgentSpec::from_args(&args, &env).map_err(|error| error.to_string())?;

    let mounts = items(&container["volumeMounts"]).iter();
    let holding = mounts.filter(|mount| spec.out.starts_with(string(&mount["mountPath"])));
    let volume = holding.max_by_key(|mount| string(&mount["mountPath"]).len()).map(name);
    let mounts_it =
        |other: &&Value| items(&other["volumeMounts"]).iter().any(|mount| Some(name(mount)) == volume);
    let served = containers(template.spec()).filter(|other| !is_agent(other)).filter(mounts_it);
    let serves = served.map(|other| name(other).to_owned()).collect();
    Ok(Agent { container: name(container).to_owned(), serves, spec })
}

fn environment(template: &Template, container: &Value) -> Result<BTreeMap<String, String>, String> {
    let mut env = BTreeMap::new();
    for variable in items(&container["env"]) {
        let value = match &variable["valueFrom"] {
            Value::Null => Some(expand(string(&variable["value"]), &env)?),
            source => field(template, string(&source["fieldRef"]["fieldPath"])).map(str::to_owned),
        };
        match value {
            Some(value) => drop(env.insert(name(variable).to_owned(), value)),
            None if DECISIVE.contains(&name(variable)) => {
                return Err(format!(
                    "{} comes from another object, so its value is not known",
                    name(variable)
                ));
            }
            None => {}
        }
    }
    Ok(env)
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
pub(super) fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// Expands as kubelet does: `$$` is `$`, and a reference to an unknown variable stays.
fn expand(text: &str, env: &BTreeMap<String, String>) -> Result<String, String> {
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

/// Where the apps have the files of an injected agent, unless that is where the agent mounts them itself.
fn apps_path(agent: &Value) -> Option<String> {
    let path = items(&agent["args"]).iter().find_map(|arg| string(arg).strip_prefix("--mount-path="))?;
    expand(path, &BTreeMap::new()).ok()
}

/// `spec` without what an earlier injection added. Mounts that the author added stay, as the author wrote them.
pub(super) fn without_agents(spec: &Value) -> Value {
    fn place(mount: &Value) -> (String, PathBuf) {
        (name(mount).to_owned(), string(&mount["mountPath"]).into())
    }
    let (mut ours, mut with_sub_folder) = (BTreeSet::new(), Vec::new());
    for agent in items(&spec["initContainers"]).iter().filter(|container| is_named_agent(container)) {
        let places = items(&agent["volumeMounts"]).iter().map(place);
        for (volume, mut path) in places.filter(|(volume, _)| volume.starts_with(VOLUME_PREFIX)) {
            if path == Path::new(mounts::VOLUME_DIR)
                && let Some(apps) = apps_path(agent)
            {
                with_sub_folder.push(volume.clone());
                path = apps.into();
            }
            ours.insert((volume, path));
        }
    }
    let volumes: BTreeSet<&str> = ours.iter().map(|(volume, _)| volume.as_str()).collect();

    let mut spec = spec.clone();
    if super::json::misshapen(&spec).is_some() {
        return spec;
    }
    // These two lists are about to be refilled: emptied in place, they keep their position.
    if let Some(list) = spec.get_mut("initContainers").and_then(Value::as_array_mut) {
        list.retain(|container| !is_named_agent(container));
    }
    if let Some(list) = spec.get_mut("volumes").and_then(Value::as_array_mut) {
        list.retain(|volume| !volumes.contains(name(volume)));
    }
    for container in containers_mut(&mut spec) {
        edit_list(container, "volumeMounts", |list| list.retain(|mount| !ours.contains(&place(mount))));
        with_sub_folder.iter().for_each(|volume| mounts::leave_sub_folder(container, volume));
    }
    spec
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
