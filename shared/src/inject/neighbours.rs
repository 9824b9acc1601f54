//! What other webhooks add to a pod: mesh proxies before ours is called, and containers of any kind after.

use serde_json::{Value, json};

use super::annotations::Annotations;
use super::{Injection, existing, fit, mounts, plan};
use crate::kubernetes::container::escape;
use crate::kubernetes::json::{containers, containers_mut, edit_list, items, name, string};
use crate::kubernetes::template::Template;
use crate::model::contract::template as key;
use crate::model::problem::{Problem, Reason};
use crate::model::text;

/// The containers of Istio, Linkerd, Kuma and Consul. A mesh lets its proxy's uid bypass the mesh.
const MESH_CONTAINERS: [&str; 11] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "linkerd-network-validator",
    "kuma-sidecar",
    "kuma-init",
    "consul-dataplane",
    "consul-connect-inject-init",
    "envoy-sidecar",
];

pub(super) fn is_of_mesh(container: &str) -> bool {
    MESH_CONTAINERS.contains(&container)
}

/// Adds a stand-in to `spec` for each container that `annotations` name and that only the pod will have.
///
/// Any `after` is taken on trust, with a warning unless it names a mesh's container. A likely misspelling is not.
pub(super) fn assume_injected(spec: &mut Value, annotations: &Annotations) -> Option<Problem> {
    let is_absent = |spec: &Value, wanted: &str| containers(spec).all(|container| name(container) != wanted);
    let after = annotations.get(key::AFTER).filter(|after| {
        let init = items(&spec["initContainers"]).iter().map(name);
        is_absent(spec, after) && (is_of_mesh(after) || text::nearest(after, init).is_none())
    });
    if let Some(after) = after {
        edit_list(spec, "initContainers", |list| list.insert(0, json!({"name": after})));
    }
    let served = text::list(annotations.get(key::CONTAINERS).unwrap_or_default()).chain(annotations.owner);
    for proxy in served.filter(|served| is_of_mesh(served)) {
        if is_absent(spec, proxy) {
            edit_list(spec, "containers", |list| list.push(json!({"name": proxy})));
        }
    }
    let message =
        format!("the template has no init container {:?}", after.filter(|after| !is_of_mesh(after))?);
    let remedy = "its pods are refused unless an earlier webhook adds that one";
    Some(annotations.error(key::AFTER, message, remedy).into_warning())
}

/// Gives the files to the containers that were added to a pod after its agents were.
///
/// The agents stay as they are, since other webhooks may have changed them. The pod is never refused.
pub(crate) fn serve_late_containers(pod: &Value) -> Injection {
    let template = Template::of_pod(pod);
    if template.is_labelled() != Ok(true) {
        return Injection::default();
    }
    let authors = existing::without_agents(template.spec());
    let (mut spec, mut warnings) = (template.spec().clone(), Vec::new());
    for agent in &plan::read(&template, &authors, &mut Vec::new()) {
        // An agent that was written by hand, or that has the files in its volume's root, lacks this argument.
        let argument = escape(&format!("--mount-path={}", agent.mount_path));
        let is_agent = |container: &Value| {
            name(container) == agent.name && items(&container["args"]).iter().any(|arg| *arg == argument)
        };
        let Some(position) = containers(&spec).position(is_agent) else { continue };
        let later = containers(&spec).skip(position + 1).map(|container| name(container).to_owned());
        let later: Vec<String> = later.collect();
        for container in containers_mut(&mut spec).filter(|each| later.iter().any(|own| own == name(each))) {
            mounts::leave_sub_folder(container, &agent.files);
            mounts::enter_sub_folder(container, &agent.files);
            let has_files = items(&container["volumeMounts"])
                .iter()
                .any(|mount| name(mount) == agent.files && string(&mount["mountPath"]) == agent.mount_path);
            if has_files || !agent.serves(name(container)) {
                continue;
            }
            match fit::taken_path(&template, container, agent, &[]) {
                Some(problem) => {
                    warnings.push(Problem { reason: Reason::NotInjected, ..problem.into_warning() })
                }
                None => edit_list(container, "volumeMounts", |list| {
                    list.push(mounts::of_app(&agent.files, &agent.mount_path));
                }),
            }
        }
    }
    Injection { changed: (spec != *template.spec()).then(|| template.with_spec(spec)), warnings }
}
