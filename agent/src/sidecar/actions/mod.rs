//! One run of one action.

mod evict;
mod http;
mod signal;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use laminate_model::{Labels, Problem};
use laminate_sidecar::impact::{Action, Notice};
use laminate_sidecar::machine::Event;
use laminate_sidecar::spec::AgentSpec;

use super::Pod;
use crate::io::api::Api;

pub type Outcome = Result<(), Box<Problem>>;

/// Nothing happens until the result is awaited.
pub(super) fn run<'a>(
    action: &'a Action,
    notice: &Notice,
    spec: &'a AgentSpec,
    api: &'a Api,
    pod: Option<&'a Pod>,
    labels: Labels,
) -> BoxFuture<'a, Event> {
    match action {
        Action::Http(endpoint) => {
            http::send(endpoint, serde_json::to_vec(notice).unwrap_or_default(), spec, api).boxed()
        }
        Action::Signal { signal, process } => {
            async { Event::ActionFinished(signal::send(*signal, process)) }.boxed()
        }
        Action::Evict => evict::own_pod(api, pod, labels).map(Event::ActionFinished).boxed(),
    }
}
