//! Keeps a pod admissible under its pod-level `resources`, and notices when it loses its QoS class.

use laminate_model::kubernetes::Template;
use laminate_model::kubernetes::json::{containers, containers_mut, items, name, set};
use laminate_model::kubernetes::resources::{amount, exceeds};
use laminate_model::{Problem, Reason, template as key};
use serde_json::{Value, json};

use super::sidecar::Sidecar;

/// The resources that decide a QoS class, and that a pod can set as a whole.
const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// Adjusts the `agents` in `spec`. `before` is the spec without them.
pub(super) fn fit(template: &Template, before: &Value, spec: &mut Value, agents: &[Sidecar]) -> Vec<Problem> {
    let problems = RESOURCES.map(|resource| make_room(template, before, spec, agents, resource));
    problems.into_iter().flatten().chain(lost_class(template, before, spec, agents)).collect()
}

fn quantity(owner: &Value, side: &str, resource: &str) -> Option<f64> {
    amount(&owner["resources"][side][resource]).ok()
}

/// Of a container or a pod. A request defaults to the limit.
fn request(owner: &Value, resource: &str) -> Option<f64> {
    quantity(owner, "requests", resource).or_else(|| quantity(owner, "limits", resource))
}

fn set_quantity(owner: &mut Value, side: &str, resource: &str, value: Value) {
    let Some(resources) = owner.get_mut("resources") else { return };
    let mut quantities = Some(resources[side].clone()).filter(Value::is_object).unwrap_or_else(|| json!({}));
    set(&mut quantities, resource, value);
    set(resources, side, quantities);
}

/// The most that the containers request at any one time.
fn peak_request(spec: &Value, resource: &str) -> f64 {
    let requested = |container: &Value| request(container, resource).unwrap_or_default();
    let (mut running, mut peak) = (0.0, 0.0_f64);
    for container in items(&spec["initContainers"]) {
        peak = peak.max(running + requested(container));
        running += if container["restartPolicy"] == "Always" { requested(container) } else { 0.0 };
    }
    peak.max(running + items(&spec["containers"]).iter().map(requested).sum::<f64>())
}

/// An API server refuses a pod whose containers request more than the pod does. Its containers share what it
/// has, so an agent can do without a request of its own. One that the template asks for is never changed.
fn make_room(
    template: &Template,
    before: &Value,
    spec: &mut Value,
    agents: &[Sidecar],
    resource: &str,
) -> Option<Problem> {
    let room = request(before, resource)?;
    let pod_limit = before["resources"]["limits"][resource].clone();
    // The pod's request defaults to its containers', and to its limit only while they have none.
    let unrequested = containers(before).all(|container| request(container, resource).is_none());
    if unrequested && quantity(before, "requests", resource).is_none() {
        set_quantity(spec, "requests", resource, pod_limit.clone());
    }
    let is_full =
        exceeds(peak_request(spec, resource), room) && !exceeds(peak_request(before, resource), room);
    let has_defaults = |container: &&mut Value| {
        agents.iter().any(|agent| agent.resources_of(name(container)).is_some_and(|(is_set, _)| !is_set))
    };
    for agent in containers_mut(spec).filter(has_defaults) {
        if is_full {
            set_quantity(agent, "requests", resource, "0".into());
        }
        let limits = quantity(agent, "limits", resource).zip(amount(&pod_limit).ok());
        if limits.is_some_and(|(of_agent, pods)| exceeds(of_agent, pods)) {
            set_quantity(agent, "limits", resource, pod_limit.clone());
        }
    }
    if !is_full {
        return None;
    }
    let message = format!("its pod-level resources leave no room for the agent's {resource} request");
    Some(if exceeds(peak_request(spec, resource), room) {
        let remedy = format!(
            "raise {resource} in spec.resources.requests, or request \"0\" of it in {}",
            key::RESOURCES
        );
        template.problem(Reason::PodResources, message, remedy)
    } else {
        let remedy = format!(
            "the agent requests none and shares the pod's; raise {resource} in spec.resources.requests"
        );
        template.problem(Reason::PodResources, message, remedy).into_warning()
    })
}

/// Whether a container, or a pod as a whole, requests all that it is limited to.
fn is_guaranteed(owner: &Value) -> bool {
    RESOURCES.into_iter().all(|resource| {
        let both = quantity(owner, "limits", resource).zip(request(owner, resource));
        both.is_some_and(|(limit, request)| limit > 0.0 && !exceeds(limit, request))
    })
}

/// No CPU limit is set unasked: at the default request, one large edit would take half a minute.
fn lost_class(template: &Template, before: &Value, spec: &Value, agents: &[Sidecar]) -> Option<Problem> {
    // Pod-level resources decide the class by themselves.
    let by_pod = RESOURCES.into_iter().any(|resource| request(before, resource).is_some());
    if by_pod || !containers(before).all(is_guaranteed) {
        return None;
    }
    let container = containers(spec).find(|container| !is_guaranteed(container))?;
    let (_, key) = agents.iter().find_map(|agent| agent.resources_of(name(container)))?;
    let limit = |resource: &str, default: &'static str| {
        container["resources"]["limits"][resource].as_str().unwrap_or(default)
    };
    let amounts = format!("{{cpu: {}, memory: {}}}", limit("cpu", "200m"), limit("memory", "128Mi"));
    let remedy = format!(
        "to keep its class, annotate the template {key}: \"{{requests: {amounts}, limits: {amounts}}}\""
    );
    Some(
        template
            .problem(Reason::PodResources, "the agent makes a Guaranteed pod Burstable", remedy)
            .into_warning(),
    )
}
