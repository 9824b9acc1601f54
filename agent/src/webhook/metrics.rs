//! The webhook's `/metrics`.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::io::{http, telemetry};

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, &'static str); 2], Counter>,
    pub(super) certificate_current: Gauge,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let (requests, certificate_current) = (Family::default(), Gauge::default());
        let mut registry = telemetry::registry();
        registry.register(
            "webhook_requests",
            "Admission requests, by hook and result",
            Family::clone(&requests),
        );
        registry.register(
            "webhook_certificate_current",
            "1 if the last attempt to load or renew the certificate succeeded",
            certificate_current.clone(),
        );
        Self { registry, requests, certificate_current }
    }

    pub(super) fn count(&self, hook: &'static str, result: &'static str) {
        self.requests.get_or_create(&[("hook", hook), ("result", result)]).inc();
    }

    pub(super) fn page(&self) -> http::Response {
        http::metrics(&self.registry)
    }
}
