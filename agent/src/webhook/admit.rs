//! `/mutate` and `/validate`: reads a request within its bounds, and answers it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use laminate_inject::Options;
use laminate_inject::webhook::{self, Candidate, MAX_BYTES, Review};
use laminate_merge::is_unchecked;
use laminate_merge::memory::of_layer;
use laminate_model::{Kind, Problem, Reason};
use laminate_publication::Config;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::metrics::Metrics;
use crate::io::api::{Api, Target, read_object};
use crate::io::http::{Handler, Request, Response, json, text};
use crate::io::memory;

/// Larger bodies wait for a turn, which bounds memory without holding up the usual pod.
const SMALL_BYTES: u64 = 128 << 10;
const LARGE_AT_ONCE: usize = WORKERS + 1;

/// A small layer is first checked on the serving thread, within the least budget that there is. Any other
/// takes one of these threads, each with its share of the memory, so that a costly layer holds up no other request.
const WORKERS: usize = 2;
const QUICK_BYTES: usize = 32 << 10;
/// Past this wait for a worker, a layer is admitted unchecked.
const LONGEST_WAIT: Duration = Duration::from_millis(700);

/// Well inside the API server's timeout, so that a slow list does not turn a verdict into none.
const LIST_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Admitter {
    options: Options,
    publisher: Arc<Config>,
    /// For the other layers of a stack, if conflicts are to be looked for.
    api: Option<Api>,
    metrics: Arc<Metrics>,
    large: Semaphore,
    workers: Arc<Semaphore>,
    /// What one worker may take.
    memory: u64,
    /// One permit for each byte of the stacks that are being compared.
    stacks: Arc<Semaphore>,
}

impl Admitter {
    pub(super) fn new(
        options: Options,
        publisher: Config,
        api: Option<&Api>,
        metrics: &Arc<Metrics>,
    ) -> Self {
        Self {
            options,
            publisher: Arc::new(publisher),
            api: api.cloned(),
            metrics: Arc::clone(metrics),
            large: Semaphore::new(LARGE_AT_ONCE),
            workers: Arc::new(Semaphore::new(WORKERS)),
            stacks: Arc::new(Semaphore::new(16 << 20)),
            // The rest is for the requests' bodies.
            memory: memory::limit_of_server() / 16 * 14 / WORKERS as u64,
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
        let body = Arc::new(read(request.into_body()).await?);
        let request = webhook::Request::read(&body).map_err(|message| (StatusCode::BAD_REQUEST, message))?;

        let verdict = match hook {
            "mutate" if is_small => Some(webhook::mutate(&request, &self.options)),
            "mutate" => {
                let (body, options) = (Arc::clone(&body), self.options.clone());
                let mutate = move || Some(webhook::mutate(&webhook::Request::read(&body).ok()?, &options));
                spawn_blocking(mutate).await.ok().flatten()
            }
            _ => Some(self.validate(&request, &body).await),
        };
        let verdict =
            verdict.ok_or((StatusCode::SERVICE_UNAVAILABLE, "the webhook is stopping".to_owned()))?;
        if let Some(problem) = verdict.problems.iter().find(|problem| problem.is_error()) {
            tracing::info!(reason = %problem.reason, "denied: {problem}");
        }
        self.metrics.count(hook, if verdict.allows() { "allowed" } else { "denied" });
        Ok(json(&request.answer(verdict)))
    }

    async fn validate(&self, request: &webhook::Request<'_>, body: &Arc<Vec<u8>>) -> Review {
        let quick = (body.len() <= QUICK_BYTES).then(|| webhook::validate(request, 0, &self.publisher));
        let (body, memory, publisher) = (Arc::clone(body), self.memory, Arc::clone(&self.publisher));
        let thorough =
            move || Some(webhook::validate(&webhook::Request::read(&body).ok()?, memory, &publisher));
        let (mut verdict, candidate) =
            match quick.filter(|(verdict, _)| !verdict.problems.iter().any(is_unchecked)) {
                Some(outcome) => outcome,
                None => self
                    .on_worker(thorough)
                    .await
                    .flatten()
                    .unwrap_or_else(|| (vec![unchecked("not checked", BUSY)].into(), None)),
            };
        if let Some((api, candidate)) = self.api.as_ref().zip(candidate) {
            let conflicts = self.conflicts(api, candidate).await;
            verdict.problems.extend(
                conflicts.unwrap_or_else(|cause| vec![unchecked("not checked for conflicts", &cause)]),
            );
        }
        verdict
    }

    /// `None` if no worker is free in time.
    async fn on_worker<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let turn = timeout(LONGEST_WAIT, Arc::clone(&self.workers).acquire_owned()).await.ok()?;
        // The thread keeps the turn, since it goes on even if the request is dropped.
        let work = move || {
            let (result, _turn) = (work(), turn);
            memory::release();
            result
        };
        spawn_blocking(work).await.ok()
    }

    /// Secrets are never read. Whoever reaches this port can send a layer, and whether it conflicts
    /// would tell them if they had guessed a stored value.
    async fn conflicts(&self, api: &Api, candidate: Candidate) -> Result<Vec<Problem>, String> {
        let target =
            Target::of(Kind::ConfigMap).within(candidate.namespace()).labelled(&candidate.selector());
        // The stack's layers count against one allowance for all requests, from when they are decoded.
        let meter = Arc::clone(&self.stacks);
        let read = move |json: &str| {
            let object = read_object(Kind::ConfigMap, json)?;
            let room = Arc::clone(&meter)
                .try_acquire_many_owned(u32::try_from(of_layer(&object)).unwrap_or(u32::MAX));
            Some(room.ok().map(|room| (object, room)))
        };
        let listed = timeout(LIST_DEADLINE, api.list(&target, &read)).await;
        let listed = listed
            .map_err(|_| "the API server did not list the stack in time")?
            .map_err(|error| error.to_string())?;
        let (stack, room): (Vec<_>, Vec<_>) =
            listed.into_iter().collect::<Option<_>>().ok_or("the stack is too large")?;
        let (memory, deadline) = (self.memory, Instant::now() + 2 * LONGEST_WAIT);
        let compare = move || {
            let _room = room;
            candidate.conflicts(stack, memory, &|| Instant::now() < deadline)
        };
        Ok(self.on_worker(compare).await.ok_or(BUSY)?)
    }
}

const BUSY: &str = "the webhook is busy with other large layers";

fn unchecked(what: &str, cause: &str) -> Problem {
    Problem::warning(Reason::Unreadable, format!("{what}: {cause}"), "run laminate check")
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
