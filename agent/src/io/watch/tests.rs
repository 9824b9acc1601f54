//! The watch loop on a paused clock, against a scripted server.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use laminate_model::Kind;

use super::*;

const LIST: &str = r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#;
const BOOKMARK: &str = "{\"type\": \"BOOKMARK\", \"object\": {\"metadata\": {\"resourceVersion\": \"7\"}}}\n";
const EXPIRED: &str = "{\"type\": \"ERROR\", \"object\": {\"code\": 410}}\n";

/// How the server answers every watch, in seconds: its headers, then `body`, then the end.
#[derive(Clone, Copy)]
struct Script {
    queued: u64,
    status: u16,
    body: &'static str,
    lasts: u64,
}

const HEALTHY: Script = Script { queued: 0, status: 200, body: BOOKMARK, lasts: 60 };

/// The first `count` requests and updates of a watch with a timeout of 60 s, each with its second.
async fn run(script: Script, count: usize) -> Vec<(u64, String)> {
    let (start, log) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let note = {
        let log = Arc::clone(&log);
        move |what: String| log.lock().unwrap().push((start.elapsed().as_secs(), what))
    };
    let server = {
        let note = note.clone();
        tower::service_fn(move |request: Request<Body>| {
            let from = request
                .uri()
                .query()
                .unwrap()
                .split('&')
                .find_map(|pair| pair.strip_prefix("resourceVersion="));
            note(from.map_or("list".to_owned(), |from| format!("watch from {from}")));
            let script = if from.is_some() { script } else { Script { body: LIST, lasts: 0, ..HEALTHY } };
            async move {
                sleep(Duration::from_secs(script.queued)).await;
                let first = stream::iter([Ok::<_, Infallible>(Frame::data(Bytes::from(script.body)))]);
                let frames =
                    first.chain(stream::pending().take_until(sleep(Duration::from_secs(script.lasts))));
                Response::builder().status(script.status).body(StreamBody::new(Box::pin(frames)))
            }
        })
    };
    let api = Api::of(kube::Client::new(server, "shop"));
    let updates = watch(&api, Target::of(Kind::ConfigMap), Duration::from_secs(60), |_| Some(()));
    let follow = updates.for_each(async |update| match update {
        Update::Failed(problem) => note(format!("failed: {}", problem.reason)),
        Update::Expired => note("expired".to_owned()),
        _ => {}
    });
    let _ = timeout_at(start + Duration::from_secs(600), follow).await;
    log.lock().unwrap().iter().take(count).cloned().collect()
}

fn at(entries: &[(u64, &str)]) -> Vec<(u64, String)> {
    entries.iter().map(|(second, what)| (*second, what.to_string())).collect()
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_the_server_ends_goes_on_from_its_bookmark_with_no_list() {
    let wanted = [(0, "list"), (0, "watch from 1"), (60, "watch from 7"), (120, "watch from 7")];
    assert_eq!(run(HEALTHY, 4).await, at(&wanted));
}

#[tokio::test(start_paused = true)]
async fn the_time_in_the_servers_queue_does_not_count() {
    let wanted = [(0, "list"), (0, "watch from 1"), (74, "watch from 7"), (148, "watch from 7")];
    assert_eq!(run(Script { queued: 14, ..HEALTHY }, 4).await, at(&wanted));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_outlasts_its_timeout_is_taken_for_dead() {
    let wanted = [(0, "list"), (0, "watch from 1"), (63, "failed: unreachable")];
    assert_eq!(run(Script { lasts: 9_999, ..HEALTHY }, 3).await, at(&wanted));
}

#[tokio::test(start_paused = true)]
async fn an_expired_version_is_no_failure_and_leads_to_a_list() {
    let wanted = [(0, "list"), (0, "watch from 1"), (0, "expired"), (0, "list")];
    assert_eq!(run(Script { body: EXPIRED, ..HEALTHY }, 4).await, at(&wanted));
}

#[tokio::test(start_paused = true)]
async fn a_list_that_succeeds_does_not_reset_the_back_off_of_a_forbidden_watch() {
    let log = run(Script { status: 403, lasts: 0, ..HEALTHY }, usize::MAX).await;
    let late_lists = log.iter().filter(|(second, what)| *second >= 300 && what == "list").count();
    assert!((10..=20).contains(&late_lists) && log[2].1 == "failed: forbidden", "{log:?}");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_ends_every_watch_at_once_is_reported() {
    let log = run(Script { lasts: 0, ..HEALTHY }, 8).await;
    assert!(log.iter().any(|(_, what)| what == "failed: unreachable"), "{log:?}");
}
