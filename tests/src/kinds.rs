//! Where each kind of object lives in the API.

const CORE: &str = "v1";
const APPS: &str = "apps/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

const NAMESPACED: &[(&str, &[&str])] = &[
    (
        CORE,
        &["ConfigMap", "Event", "LimitRange", "Pod", "ResourceQuota", "Secret", "Service", "ServiceAccount"],
    ),
    (APPS, &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    (RBAC, &["Role", "RoleBinding"]),
    ("batch/v1", &["CronJob", "Job"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    ("discovery.k8s.io/v1", &["EndpointSlice"]),
    ("policy/v1", &["PodDisruptionBudget"]),
];

const CLUSTER_WIDE: &[(&str, &[&str])] = &[
    (CORE, &["Namespace", "Node"]),
    (RBAC, &["ClusterRole", "ClusterRoleBinding"]),
    (ADMISSION, &["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]),
    (ADMISSION, &["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]),
    ("authorization.k8s.io/v1", &["SubjectAccessReview"]),
];

/// The path of a kind's collection. With no namespace, it spans them all.
#[track_caller]
pub(crate) fn collection(kind: &str, namespace: Option<&str>) -> String {
    let version_in = |table: &[(&'static str, &[&str])]| {
        table.iter().find(|(_, kinds)| kinds.contains(&kind)).map(|(version, _)| *version)
    };
    let (version, scope) = match (version_in(NAMESPACED), version_in(CLUSTER_WIDE), namespace) {
        (Some(version), _, Some(namespace)) => (version, format!("/namespaces/{namespace}")),
        (Some(version), _, None) | (_, Some(version), _) => (version, String::new()),
        _ => panic!("add the kind {kind:?} to {}", file!()),
    };
    let root = if version == CORE { "api" } else { "apis" };
    let singular = kind.to_lowercase();
    let plural = singular.strip_suffix('y').map_or(format!("{singular}s"), |stem| format!("{stem}ies"));
    format!("/{root}/{version}{scope}/{plural}")
}
