//! Makes a serving certificate, and the CA that signs it and nothing else.

use std::time::Duration;

use laminate_inject::webhook::certificates::Certificate;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

/// How far behind ours the API server's clock may be.
const SKEW: Duration = Duration::from_secs(3_600);

/// `now` is since the Unix epoch.
pub(super) fn issue(host: &str, now: Duration, duration: Duration) -> Result<Certificate, rcgen::Error> {
    let expires = (now + duration).as_secs();
    let dated = |mut params: CertificateParams, name: String| {
        let epoch = rcgen::date_time_ymd(1970, 1, 1);
        params.not_before = epoch + now.saturating_sub(SKEW);
        params.not_after = epoch + Duration::from_secs(expires);
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let mut ca = dated(CertificateParams::default(), format!("Laminate webhook CA {expires}"));
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

    let mut leaf = dated(CertificateParams::new([host.to_owned()])?, "Laminate webhook".to_owned());
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    let certificate = leaf.signed_by(&key, &ca)?.pem();
    Ok(Certificate { ca: ca.pem(), certificate, key: key.serialize_pem(), name: host.to_owned(), expires })
}
