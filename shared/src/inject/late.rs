//! Containers that other webhooks add to a pod after ours has added the agents.

use serde_json::Value;

use super::{Injection, annotations, checker, existing, fit, mounts, plan};
use crate::kubernetes::Template;
use crate::kubernetes::container::escape;
use crate::kubernetes::json::{containers, containers_mut, edit_list, items, name, string};
use crate::model::{Problem, Reason};

/// Gives the files to the containers that were added to a pod after its agents were.
///
/// The agents stay as they are, since other webhooks may have changed them. The pod is never refused.
pub(crate) fn serve_late_containers(pod: &Value) -> Injection {
    let template = Template::of_pod(pod);
    if template.is_labelled() != Ok(true) || annotations::past_limit(&template).is_some() {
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
        let earlier: Vec<String> =
            containers(&spec).take(position).map(|each| name(each).to_owned()).collect();
        for container in
            containers_mut(&mut spec).filter(|each| name(each) != agent.name && !checker::is_ours(each))
        {
            if earlier.iter().any(|own| own == name(container)) {
                warnings.extend(unmount_early(&template, container, &agent.files));
                continue;
            }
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

/// Some webhooks copy the app's mounts to their init container. kubelet would then make the sub-folder, as sticky
/// as the volume's root, and the app could not open its files.
fn unmount_early(template: &Template, container: &mut Value, volume: &str) -> Option<Problem> {
    let is_inside = |mount: &Value| name(mount) == volume && mounts::sub_path(mount).is_some();
    items(&container["volumeMounts"]).iter().find(|mount| is_inside(mount))?;
    edit_list(container, "volumeMounts", |list| list.retain(|mount| !is_inside(mount)));
    let message = format!(
        "container {}: it starts before the agent, so its mount of {volume} is removed",
        name(container)
    );
    let remedy = "if it needs the files, have its webhook add it after the agent";
    Some(template.problem(Reason::NotInjected, message, remedy).into_warning())
}
