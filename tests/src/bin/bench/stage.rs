//! The cluster and the settings that all measurements share.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use laminate_tests::*;

use crate::options::Options;
use crate::system::cpu_time;

/// How many requests the bare writers keep in flight, as the publisher does by default.
pub const WRITERS: usize = 16;

pub struct Stage {
    pub options: Options,
    pub cluster: &'static Cluster,
    state: PathBuf,
    waiting: AtomicUsize,
}

impl Stage {
    pub fn open(options: Options) -> Self {
        let state = std::env::var_os("LAMINATE_TEST_CLUSTER").expect("a cluster: run `tests/bench`").into();
        Self { options, cluster: Cluster::shared().expect("a cluster"), state, waiting: AtomicUsize::new(0) }
    }

    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.options.quick { quick } else { full }
    }

    /// One that is never deleted, since that work would fall into the next measurement.
    pub fn namespace(&self, stem: &str) -> &'static Namespace {
        Box::leak(Box::new(self.cluster.namespace_named(&unique_name(stem))))
    }

    /// Makes empty namespaces, and waits until the controllers have furnished them.
    pub fn make_namespaces(&self, names: &[String]) {
        in_parallel(names, |name| {
            self.cluster.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        });
        for api in names.iter().rev().take(WRITERS).map(|name| self.cluster.within(name)) {
            eventually("the controllers to catch up", || {
                api.get("ConfigMap", "kube-root-ca.crt").and(api.get("ServiceAccount", "default"))
            });
        }
    }

    /// The process id of one of the cluster's programs, if it has that one.
    pub fn pid(&self, program: &str) -> Option<u32> {
        fs::read_to_string(self.state.join("pids").join(program)).ok()?.trim().parse().ok()
    }

    pub fn api_server_cpu(&self) -> Duration {
        cpu_time(self.pid("apiserver").expect("an API server"))
    }

    /// Waits until the API server is nearly idle, as it may not be on a busy cluster: so for 10 s at most.
    pub fn settle(&self) {
        const WINDOW: Duration = Duration::from_millis(250);
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(10) {
            let before = self.api_server_cpu();
            sleep(WINDOW);
            if self.api_server_cpu().saturating_sub(before) < WINDOW / 8 {
                return;
            }
        }
    }

    /// A background measurement calls this once its preparations, which would disturb the others, are over.
    pub fn now_waiting(&self) {
        self.waiting.fetch_add(1, Ordering::Relaxed);
    }

    pub fn await_background(&self, count: usize) {
        eventually_within(DEADLINE * 4, "the background measurements to begin", || {
            self.waiting.load(Ordering::Relaxed) == count
        });
    }
}

/// Each of [`WRITERS`] threads takes the next item as soon as it is free.
pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let next = AtomicUsize::new(0);
    thread::scope(|scope| {
        for _ in 0..WRITERS {
            scope.spawn(|| {
                while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
                    work(item);
                }
            });
        }
    });
}

/// Runs `cause` on a thread of its own, so that `wait` is never late. Gives the instant at which `cause` began.
pub fn cause_and_wait<T>(cause: impl FnOnce() + Send, wait: impl FnOnce() -> T) -> (Instant, T) {
    thread::scope(|scope| {
        let cause = scope.spawn(|| {
            let began = Instant::now();
            cause();
            began
        });
        let seen = wait();
        (cause.join().expect("a write that succeeds"), seen)
    })
}

/// A write that is ready to send, and whose answer is not parsed.
pub struct Write {
    method: &'static str,
    path: String,
    body: Value,
}

impl Write {
    pub fn create(within: &Api, object: Object) -> Self {
        Self { method: "POST", path: within.path("ConfigMap", ""), body: object.into() }
    }

    pub fn update(within: &Api, object: Object) -> Self {
        let body = Value::from(object);
        let path = within.path("ConfigMap", body["metadata"]["name"].as_str().expect("a name"));
        Self { method: "PUT", path, body }
    }

    pub fn send(&self, api: &Api) {
        let response = api.request(self.method, &self.path, Some(&self.body));
        assert!(response.is_success(), "{} {}: {}", self.method, self.path, response.text());
    }
}
