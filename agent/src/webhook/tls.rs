//! The certificate being served, which can be swapped between two handshakes.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, fs};

use laminate_model::{Problem, Reason};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use super::metrics::Metrics;
use crate::io::files::Follower;
use crate::io::http::tls_provider;
use crate::io::telemetry::ProblemLog;

#[derive(Default)]
pub(super) struct Serving(Mutex<Option<Arc<CertifiedKey>>>);

impl Serving {
    pub(super) fn acceptor(self: &Arc<Self>) -> Result<TlsAcceptor, rustls::Error> {
        let resolver: Arc<Self> = Arc::clone(self);
        let config = ServerConfig::builder_with_provider(tls_provider().into())
            .with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_no_client_auth().with_cert_resolver(resolver)).into())
    }

    pub(super) fn is_ready(&self) -> bool {
        self.current().is_some()
    }

    pub(super) fn serve(&self, pair: CertifiedKey) {
        let mut current = self.current();
        if current.as_ref().is_none_or(|current| current.cert != pair.cert) {
            tracing::info!("serving a new certificate");
            *current = Some(Arc::new(pair));
        }
    }

    fn current(&self) -> MutexGuard<'_, Option<Arc<CertifiedKey>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current().clone()
    }
}

impl fmt::Debug for Serving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Serving").finish_non_exhaustive()
    }
}

/// Reads a chain and its key. The PEM reader's errors are dropped, as they quote a line.
pub(super) fn pair(chain: &[u8], key: &[u8]) -> Result<CertifiedKey, &'static str> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "the key is not PEM")?;
    CertifiedKey::from_der(chain, key, &tls_provider())
        .map_err(|_| "the key does not go with the certificate")
}

/// Serves what someone else, such as cert-manager, keeps in `folder`. A bad pair leaves the last good one.
pub(super) async fn follow(folder: &Path, serving: &Serving, metrics: &Metrics) -> Infallible {
    let mut follower = Follower::new(vec![folder.to_owned()]);
    let mut log = ProblemLog::default();
    loop {
        let read = |name: &str| fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
        let loaded = read("tls.crt").and_then(|chain| Ok(pair(&chain, &read("tls.key")?)?));
        let problem = loaded.map(|pair| serving.serve(pair)).err().map(|cause| {
            let message = format!("cannot load the certificate in {}: {cause}", folder.display());
            Problem::error(Reason::Certificate, message, "mount a TLS Secret there")
        });
        metrics.certificate_current.set(problem.is_none().into());
        log.update(problem.as_slice());
        follower.changed().await;
    }
}
