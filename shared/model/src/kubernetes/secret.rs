//! What a Secret's type promises.

use serde_json::{Map, Value};

use crate::{Object, Place, Problem, Reason};

const BASIC_AUTH: &str = "kubernetes.io/basic-auth";

/// The keys that a Secret of this type has. `None` for a type that Kubernetes does not check the keys of.
pub fn keys_of(secret_type: &str) -> Option<&'static [&'static str]> {
    Some(match secret_type {
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        BASIC_AUTH => &["username", "password"],
        "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        _ => return None,
    })
}

/// An API server refuses a Secret that lacks them. A login needs only one of its two.
pub fn lacks_keys(object: &Object) -> Option<Problem> {
    let secret_type = object.secret_type.as_deref()?;
    let keys = keys_of(secret_type)?;
    let is_usable = |key: &str, value: &[u8]| match key {
        "ssh-privatekey" => !value.is_empty(),
        ".dockerconfigjson" | ".dockercfg" => {
            serde_json::from_slice::<Option<Map<String, Value>>>(value).is_ok()
        }
        _ => true,
    };
    let lacks = |key: &&str| object.data.get(*key).is_none_or(|value| !is_usable(key, value.expose()));
    let lacking: Vec<&str> = keys.iter().copied().filter(lacks).collect();
    let is_login = secret_type == BASIC_AUTH;
    (lacking.len() > usize::from(is_login)).then(|| {
        let message = format!(
            "a Secret of type {secret_type} needs a valid {}",
            lacking.join(if is_login { " or " } else { " and " })
        );
        Problem::error(Reason::BadManifest, message, "add that, or change the type").at(Place::of(&object.id))
    })
}
