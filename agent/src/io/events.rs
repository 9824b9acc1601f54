//! Kubernetes Events, sent in the background. They are a courtesy: a failure is logged at debug level and no more.

use std::time::Duration;

use laminate_model::{Problem, Reason};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::api::{Api, Target};

/// The core object that an Event is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Subject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// `kubectl describe` finds Events by it.
    pub uid: String,
}

#[derive(Debug, Clone)]
pub struct Events {
    component: &'static str,
    queue: mpsc::Sender<(Target, Value)>,
}

/// This many go out at once. After that, one does every `INTERVAL`, and what does not fit in the queue is dropped.
const BURST: u32 = 25;
const INTERVAL: Duration = Duration::from_secs(5);

impl Events {
    pub fn start(api: &Api, component: &'static str) -> Self {
        let (queue, queued) = mpsc::channel(BURST as usize);
        tokio::spawn(send(api.clone(), queued));
        Self { component, queue }
    }

    /// Records a warning whose reason is the problem's, in the upper camel case that Events have.
    pub fn problem(&self, subject: &Subject, problem: &Problem) {
        // An Event about the API server being away would only add to its load when it is back.
        if problem.reason != Reason::Unreachable {
            self.record(subject, "Warning", &problem.reason.event_reason(), &problem.to_string());
        }
    }

    pub fn normal(&self, subject: &Subject, reason: &str, message: &str) {
        self.record(subject, "Normal", reason, message);
    }

    fn record(&self, subject: &Subject, severity: &str, reason: &str, message: &str) {
        let Subject { kind, namespace, name, uid } = subject;
        let now = format!("{:.0}", jiff::Timestamp::now());
        let event = json!({
            "metadata": {"generateName": format!("{}-", self.component)},
            "involvedObject": {"apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": severity,
            "reason": reason,
            "message": message.get(..message.floor_char_boundary(1024)),
            "source": {"component": self.component},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let _ = self.queue.try_send((Target::new("v1", "events").within(namespace), event));
    }
}

async fn send(api: Api, mut queued: mpsc::Receiver<(Target, Value)>) {
    // When the allowance will be whole again.
    let mut refilled = Instant::now();
    while let Some((target, event)) = queued.recv().await {
        refilled = refilled.max(Instant::now()) + INTERVAL;
        if let Some(allowed) = refilled.checked_sub(INTERVAL * BURST) {
            sleep_until(allowed).await;
        }
        if let Err(error) = api.create::<IgnoredAny>(&target, &event).await {
            tracing::debug!("{error}");
        }
    }
}
