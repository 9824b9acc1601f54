//! Keeps the webhook's certificates in their Secret, and their CAs in the `caBundle`.
//!
//! Every replica does the same, and the API server's optimistic locking settles who writes.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use laminate_inject::webhook::certificates::{Certificate, Certificates, KEY, Schedule, Trust};
use laminate_model::{Kind, Problem, Reason};
use rustls::sign::CertifiedKey;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::issue::issue;
use super::metrics::Metrics;
use super::tls::{self, Serving};
use crate::io::api::{Api, ApiError, Target};
use crate::io::telemetry::ProblemLog;

/// The wait after losing a write to another replica, and between tries before the first certificate.
const SOON: Duration = Duration::from_millis(500);

pub(super) struct WebhookObjects {
    pub(super) secret: String,
    pub(super) host: String,
    /// Each as its resource and name.
    pub(super) configurations: Vec<(&'static str, String)>,
    pub(super) schedule: Schedule,
}

pub(super) async fn keep(
    api: &Api,
    objects: &WebhookObjects,
    serving: &Serving,
    metrics: &Metrics,
) -> Infallible {
    let api = api.with_deadline(Duration::from_secs(10));
    let (mut trust, mut log) = (Trust::default(), ProblemLog::default());
    loop {
        let failure = reconcile(&api, objects, &mut trust).await.map(|pair| serving.serve(pair)).err();
        let refusal = failure.as_ref().and_then(|error| error.downcast_ref::<ApiError>());
        let lost_race = refusal.and_then(ApiError::code) == Some(409);
        if !lost_race {
            let other = |error| Problem::error(Reason::Certificate, format!("{error:#}"), "this is retried");
            let forbidden = refusal.filter(|error| error.code() == Some(403)).map(ApiError::problem);
            log.update(forbidden.or(failure.as_ref().map(other)).as_slice());
            metrics.certificate_current.set(failure.is_none().into());
        }
        let period = objects.schedule.period();
        tokio::time::sleep(if lost_race || !serving.is_ready() { period.min(SOON) } else { period }).await;
    }
}

async fn reconcile(api: &Api, objects: &WebhookObjects, trust: &mut Trust) -> anyhow::Result<CertifiedKey> {
    // Read before the Secret. A replica that stalls in between then fails to write, where the other
    // order would let it put an old bundle over a new one.
    let mut configurations = Vec::new();
    for (resource, name) in &objects.configurations {
        let target = Target::new("admissionregistration.k8s.io/v1", resource).named(name);
        configurations.push((api.get::<Value>(&target).await?, target));
    }
    let all = certificates(api, objects).await?;
    let bundle = Value::from(BASE64_STANDARD.encode(all.bundle()));
    for (current, target) in configurations {
        let mut wanted = current.clone();
        for webhook in wanted.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            let client = webhook.get_mut("clientConfig").and_then(Value::as_object_mut);
            client.map(|client| client.insert("caBundle".to_owned(), bundle.clone()));
        }
        if wanted != current {
            api.update::<IgnoredAny>(&target, &wanted).await?;
            tracing::info!("updated the caBundle of {target}");
        }
    }
    let chosen = trust.choose(&all, objects.schedule, now()).context("the Secret holds no certificate")?;
    pair(chosen).map_err(|cause| anyhow!(cause))
}

/// What the Secret holds, once a certificate that is due has been added to it.
async fn certificates(api: &Api, objects: &WebhookObjects) -> anyhow::Result<Certificates> {
    let secrets = Target::of(Kind::Secret).within(&api.own_namespace().await?);
    let target = secrets.clone().named(&objects.secret);
    let existing: Option<serde_json::Map<String, Value>> = match api.get(&target).await {
        Err(error) if error.code() == Some(404) => None,
        other => Some(other?),
    };
    let stored = existing.as_ref().and_then(|secret| secret.get("data")?[KEY].as_str());
    let stored = stored.and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
    let mut all = Certificates::read(&stored, &objects.host, now(), |each| pair(each).is_ok())
        .map_err(|cause| anyhow!("cannot use {target}: {cause}"))?;
    if all.is_due(objects.schedule, now()) {
        all.add(
            issue(&objects.host, now(), objects.schedule.duration()).context("cannot make a certificate")?,
        );
        let content = json!({KEY: serde_json::to_string(&all)?});
        let _: IgnoredAny = match existing {
            Some(mut secret) => {
                secret.insert("stringData".to_owned(), content);
                api.update(&target, &secret.into()).await?
            }
            None => {
                api.create(&secrets, &json!({"metadata": {"name": objects.secret}, "stringData": content}))
                    .await?
            }
        };
        tracing::info!("made a certificate");
    }
    Ok(all)
}

fn pair(certificate: &Certificate) -> Result<CertifiedKey, &'static str> {
    tls::pair(certificate.certificate.as_bytes(), certificate.key.as_bytes())
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
