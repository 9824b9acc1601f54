//! Watches the Role that the publisher keeps for the agent's service account.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use laminate_model::kubernetes::{Update, rbac};
use laminate_model::{Backoff, Escaped, Problem, Reason};
use laminate_sidecar::grant::{Grant, ROLE_PREFIX};
use serde_json::{Value, json};

use crate::io::api::{Api, Target, read_metadata};
use crate::io::watch::watch;

/// The stream never ends. It first finds out which account the agent runs as, and tries until it has.
pub(super) fn follow(api: &Api, namespace: &str, timeout: Duration) -> BoxStream<'static, Update<Grant>> {
    let start = (api.clone(), namespace.to_owned(), Backoff::default(), Duration::ZERO);
    let tries = stream::unfold(start, move |(api, namespace, mut backoff, wait)| async move {
        tokio::time::sleep(wait).await;
        let updates = match account(&api, &namespace).await {
            Ok(account) => {
                let roles = Target::new(rbac::API_VERSION, "roles").within(&namespace).metadata_only();
                let read = |json: &str| Some(Grant::of_role(&read_metadata(json)?).unwrap_or_default());
                watch(&api, roles.named(&format!("{ROLE_PREFIX}{account}")), timeout, read)
            }
            Err(problem) => stream::iter([Update::Failed(problem)]).boxed(),
        };
        let wait = backoff.next(fastrand::u8(..));
        Some((updates, (api, namespace, backoff, wait)))
    });
    tries.flatten().boxed()
}

/// Anyone may ask the API server who they are.
async fn account(api: &Api, namespace: &str) -> Result<String, Box<Problem>> {
    let reviews = Target::new("authentication.k8s.io/v1", "selfsubjectreviews");
    let review: Value = api.create(&reviews, &json!({})).await.map_err(|error| error.problem())?;
    let user = review["status"]["userInfo"]["username"].as_str().unwrap_or_default();
    let account = user.strip_prefix(&format!("system:serviceaccount:{namespace}:"));
    account.map(str::to_owned).ok_or_else(|| {
        let message =
            format!("the agent runs as {}, which is no service account of {namespace}", Escaped(user));
        Problem::error(
            Reason::NotGranted,
            message,
            "leave out --granted, and apply what `laminate rbac` prints",
        )
        .into()
    })
}
