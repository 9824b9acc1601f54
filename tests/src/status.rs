//! Waits for what a process or a pod says at `/status`.

use serde_json::Value;

use crate::{Pod, Process, eventually};

pub trait HasStatus {
    fn status(&self) -> Value;

    fn wait_for_phase(&self, phase: &str) {
        self.wait_for_status(phase, |status| status["phase"] == phase);
    }

    /// Returns the problem.
    fn wait_for_problem(&self, reason: &str) -> Value {
        let find = |status: &Value| {
            status["problems"].as_array()?.iter().find(|found| found["reason"] == reason).cloned()
        };
        find(&self.wait_for_status(reason, |status| find(status).is_some())).expect("the problem")
    }

    /// Waits until the agent has taken in that very version of a layer, and has nothing left to do.
    fn wait_for_version(&self, object: &Value) {
        let is_it = |layer: &Value| layer["resourceVersion"] == object["metadata"]["resourceVersion"];
        self.wait_for_status("the version", |status| {
            status["phase"] == "Ready" && status["layers"].as_array().into_iter().flatten().any(is_it)
        });
    }

    fn wait_for_status(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            let status = self.status();
            if condition(&status) { Ok(status) } else { Err(status.to_string()) }
        })
    }
}

impl HasStatus for Process {
    fn status(&self) -> Value {
        self.get("/status").json()
    }
}

impl HasStatus for Pod<'_> {
    fn status(&self) -> Value {
        self.get(9754, "/status").map(|response| response.json()).unwrap_or_default()
    }
}
