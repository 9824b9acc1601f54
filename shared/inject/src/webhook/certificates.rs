//! When the webhook makes a certificate, which ones the API server must trust, and which one to serve.
//!
//! Each certificate has a CA of its own, whose key is dropped once it has signed. So there is no CA
//! key to steal, and no second kind of rotation that runs once a decade and has never been tried.
//! A CA stays trusted until it expires, and a certificate is served only once its CA has been
//! trusted for a while. Replicas therefore need no coordination beyond the Secret that they share.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The key of the Secret that holds [`Certificates`].
pub const KEY: &str = "certificates.json";

const VERSION: u32 = 1;

/// How long certificates last, and when they are replaced.
#[derive(Debug, Clone, Copy)]
pub struct Schedule {
    duration: Duration,
    renew_before: Duration,
}

impl Schedule {
    pub fn new(duration: Duration, renew_before: Duration) -> Result<Self, &'static str> {
        if renew_before < Duration::from_secs(3) {
            Err("--cert-renew-before must be at least 3s")
        } else if renew_before > duration / 2 {
            Err("--cert-renew-before must be at most half of --cert-duration")
        } else {
            Ok(Self { duration, renew_before })
        }
    }

    pub fn duration(self) -> Duration {
        self.duration
    }

    /// How long every API server gets to learn of a new CA.
    fn settle(self) -> Duration {
        (self.renew_before / 3).min(Duration::from_secs(60))
    }

    /// How often to look at the Secret and the webhook configurations.
    pub fn period(self) -> Duration {
        (self.settle() / 4).min(Duration::from_secs(5))
    }
}

/// All as PEM. Times here are since the Unix epoch.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_debug_implementations, reason = "it holds a private key")]
pub struct Certificate {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    /// The host that it is for.
    pub name: String,
    /// In seconds.
    pub expires: u64,
}

impl Certificate {
    fn outlives(&self, time: Duration) -> bool {
        Duration::from_secs(self.expires) > time
    }
}

/// The certificates that have not expired, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
#[expect(missing_debug_implementations, reason = "it holds private keys")]
pub struct Certificates {
    version: u32,
    certificates: Vec<Certificate>,
}

impl Certificates {
    /// Keeps those that are of use for `name`. What is damaged counts as none, and so is replaced.
    pub fn read(
        stored: &[u8],
        name: &str,
        now: Duration,
        usable: impl Fn(&Certificate) -> bool,
    ) -> Result<Self, String> {
        let version =
            serde_json::from_slice::<serde_json::Value>(stored).ok().and_then(|all| all["version"].as_u64());
        if let Some(version) = version.filter(|version| *version > VERSION.into()) {
            return Err(format!(
                "it has version {version}, from a later release; remove its key {KEY} to go back"
            ));
        }
        let mut certificates = serde_json::from_slice::<Self>(stored).unwrap_or_default().certificates;
        certificates.retain(|each| each.name == name && each.outlives(now) && usable(each));
        Ok(Self { version: VERSION, certificates })
    }

    pub fn is_due(&self, schedule: Schedule, now: Duration) -> bool {
        !self.certificates.iter().any(|each| each.outlives(now + schedule.renew_before))
    }

    pub fn add(&mut self, certificate: Certificate) {
        self.certificates.push(certificate);
    }

    /// The `caBundle`, not yet in base64.
    pub fn bundle(&self) -> String {
        self.certificates.iter().map(|each| &*each.ca).collect()
    }
}

/// Since when this replica has known each CA to be in the `caBundle`.
#[derive(Debug, Default)]
pub struct Trust(BTreeMap<String, Duration>);

impl Trust {
    /// Which certificate to serve, given that the `caBundle` is now that of `all`.
    pub fn choose<'a>(
        &mut self,
        all: &'a Certificates,
        schedule: Schedule,
        now: Duration,
    ) -> Option<&'a Certificate> {
        let since = |each: &Certificate| (each.ca.clone(), self.0.get(&each.ca).copied().unwrap_or(now));
        self.0 = all.certificates.iter().map(since).collect();

        let lasting = || all.certificates.iter().filter(|each| each.outlives(now + schedule.settle()));
        let settled =
            |each: &&Certificate| self.0.get(&each.ca).is_some_and(|since| *since + schedule.settle() <= now);
        // A replica that has just started does not know how long a CA has been trusted, so it serves the oldest.
        lasting().rfind(settled).or_else(|| lasting().next()).or(all.certificates.last())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn no_replica_ever_serves_what_is_expired_or_not_yet_trusted() {
        let schedule = Schedule::new(seconds(120), seconds(40)).unwrap();
        let (mut stored, mut replicas) = (Vec::new(), [Trust::default(), Trust::default()]);
        for second in 0..2_000 {
            let now = seconds(second);
            let mut all = Certificates::read(&stored, "host", now, |_| true).unwrap();
            if all.is_due(schedule, now) {
                let (ca, name) = (format!("{second} "), "host".to_owned());
                all.add(Certificate {
                    ca,
                    name,
                    certificate: String::new(),
                    key: String::new(),
                    expires: second + 120,
                });
                stored = serde_json::to_vec(&all).unwrap();
            }
            if second % 7 == 0 {
                replicas[1] = Trust::default();
            }
            for trust in &mut replicas {
                let served = trust.choose(&all, schedule, now).unwrap();
                let made: u64 = served.ca.trim().parse().unwrap();
                assert!(made == 0 || second >= made + 13, "at {second}, one made at {made}");
                assert!(served.outlives(now + schedule.period() * 2) && all.certificates.len() <= 2);
            }
        }
    }

    #[test]
    fn a_damaged_secret_is_replaced_but_a_later_releases_is_not() {
        let read = |stored: &str| Certificates::read(stored.as_bytes(), "host", seconds(0), |_| true);
        assert!(read("{\"version\": 1, \"cert").is_ok_and(|all| all.bundle().is_empty()));
        assert!(read("{\"version\": 2}").is_err_and(|error| error.contains("later release")));
    }
}
