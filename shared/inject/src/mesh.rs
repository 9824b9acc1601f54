//! Mesh proxies, which another webhook adds to a pod before ours is called.

use laminate_model::kubernetes::json::{containers, edit_list, items, name};
use laminate_model::{Problem, template as key, text};
use serde_json::{Value, json};

use super::annotations::Annotations;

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
