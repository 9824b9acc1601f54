//! `/mutate` and `/validate`: reads a request within its bounds, and answers it.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use laminate_shared::admission::{self, Candidate, MAX_BYTES, Verdict};
use laminate_shared::inject::Options;
use laminate_shared::model::{Kind, Problem, Reason};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::metrics::Metrics;
use crate::io::api::{Api, Target, read_object};
use crate::io::http::{Handler, Request, Response, json, text};

/// Larger bodies wait for a turn, which bounds memory without holding up the usual pod.
const SMALL_BYTES: u64 = 128 << 10;
const LARGE_AT_ONCE: usize = 2;

/// Well inside the API server's timeout, so that a slow list does not turn a verdict into none.
const LIST_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Admitter {
    options: Options,
    /// For the other layers of a stack, if conflicts are to be looked for.
    api: Option<Api>,
    metrics: Arc<Metrics>,
    large: Semaphore,
}

impl Admitter {
    pub(super) fn new(options: Options, api: Option<&Api>, metrics: &Arc<Metrics>) -> Self {
        Self {
            options,
            api: api.cloned(),
            metrics: Arc::clone(metrics),
            large: Semaphore::new(LARGE_AT_ONCE),
        }
    }

    pub(super) fn into_handler(self) -> Handler {
        let admitter = Arc::new(self);
        Arc::new(move |request| {
            let admitter = Arc::clone(&admitter);
            Box::pin(async move { admitter.handle(request).await })
        })
    }

    async fn handle(&self, request: Request) -> Response {
        let hook = match request.uri().path() {
            "/mutate" => "mutate",
            "/validate" => "validate",
            _ => return text(StatusCode::NOT_FOUND, "POST an AdmissionReview to /mutate or /validate\n"),
        };
        self.review(hook, request).await.unwrap_or_else(|(status, message)| {
            tracing::debug!(hook, "refused a request: {message}");
            self.metrics.count(hook, "malformed");
            text(status, message + "\n")
        })
    }

    async fn review(&self, hook: &'static str, request: Request) -> Result<Response, (StatusCode, String)> {
        if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".to_owned()));
        }
        let is_small = request.body().size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BYTES);
        let _turn = if is_small { None } else { self.large.acquire().await.ok() };
        let body = read(request.into_body()).await?;
        let request =
            admission::Request::read(&body).map_err(|message| (StatusCode::BAD_REQUEST, message))?;

        let verdict = if hook == "mutate" {
            admission::mutate(&request, &self.options)
        } else {
            self.validate(&request).await
        };
        if let Some(problem) = verdict.problems.iter().find(|problem| problem.is_error()) {
            tracing::info!(reason = %problem.reason, "denied: {problem}");
        }
        self.metrics.count(hook, if verdict.allows() { "allowed" } else { "denied" });
        Ok(json(&request.answer(verdict)))
    }

    async fn validate(&self, request: &admission::Request<'_>) -> Verdict {
        let (mut verdict, candidate) = admission::validate(request);
        if let Some((api, candidate)) = self.api.as_ref().zip(candidate) {
            verdict.problems.extend(conflicts(api, &candidate).await);
        }
        verdict
    }
}

/// What is past the limit is read and dropped, within the server's deadline. A client that is still
/// sending would otherwise see a broken pipe, and not the reason.
async fn read(mut body: Incoming) -> Result<Vec<u8>, (StatusCode, String)> {
    let mut kept = Some(Vec::new());
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut short".to_owned()))?;
        let data = frame.into_data().unwrap_or_default();
        kept = kept.filter(|kept| kept.len() + data.len() <= MAX_BYTES);
        kept.iter_mut().for_each(|kept| kept.extend_from_slice(&data));
    }
    kept.ok_or_else(|| {
        (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is past the limit of {} MiB", MAX_BYTES >> 20))
    })
}

/// Secrets are never read. Whoever reaches this port can send a layer, and whether it conflicts
/// would tell them if they had guessed a stored value.
async fn conflicts(api: &Api, candidate: &Candidate) -> Vec<Problem> {
    let stack = Target::of(Kind::ConfigMap).within(candidate.namespace()).labelled(&candidate.selector());
    let cause =
        match timeout(LIST_DEADLINE, api.list(&stack, &|json| read_object(Kind::ConfigMap, json))).await {
            Ok(Ok(stack)) => return candidate.conflicts(stack),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the API server did not list the stack in time".to_owned(),
        };
    vec![Problem::warning(
        Reason::Unreadable,
        format!("not checked for conflicts: {cause}"),
        "run laminate check",
    )]
}
