//! This module checks the other end's certificate.
//!
//! webpki does the work, by the rules of the public web. Kafka's guides make certificates that Java
//! accepts and those rules do not, so three more cases are accepted here:
//!
//! - The certificate is itself in the trust store.
//! - It has version 1, and an authority in the trust store has signed it. `openssl x509 -req` makes
//!   such a certificate unless it is given extensions.
//! - It has no DNS name, and its common name is the host.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, SignatureScheme,
};
use webpki::RawPublicKeyEntity;
use x509_cert::Certificate;
use x509_cert::certificate::Version;
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, NameConstraints, SubjectAltName};

use crate::{Error, provider};

type Verdict<T> = Result<T, rustls::Error>;

/// These are the certificates of a trust store. A client checks its server against them.
#[derive(Debug)]
pub struct Trust {
    certificates: Vec<CertificateDer<'static>>,
    roots: Arc<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
    checks_host: bool,
}

/// A server checks its clients with this.
#[derive(Debug)]
pub struct ClientVerifier {
    trust: Arc<Trust>,
    webpki: Arc<dyn ClientCertVerifier>,
    is_required: bool,
}

impl Trust {
    /// If `checks_host` is false, a server's certificate need not name the server.
    pub fn new(
        certificates: Vec<CertificateDer<'static>>,
        checks_host: bool,
    ) -> Result<Arc<Self>, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        if roots.is_empty() {
            return Err(Error::NoCertificate);
        }
        let algorithms = provider().signature_verification_algorithms;
        Ok(Arc::new(Self { certificates, roots: roots.into(), algorithms, checks_host }))
    }

    pub fn for_clients(self: Arc<Self>, is_required: bool) -> Result<Arc<ClientVerifier>, Error> {
        let webpki =
            WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider().into());
        let webpki = webpki.build().map_err(|_| Error::NoCertificate)?;
        Ok(Arc::new(ClientVerifier { trust: self, webpki, is_required }))
    }

    /// Decides on a certificate that is in the trust store or has version 1. It returns `None` for
    /// any other.
    fn verify_directly(&self, der: &CertificateDer, now: UnixTime) -> Option<Verdict<()>> {
        let certificate = Certificate::from_der(der).ok()?;
        let content = certificate.tbs_certificate();
        // webpki enforces the purposes that a certificate is limited to.
        let has_purposes = !matches!(content.get_extension::<ExtendedKeyUsage>(), Ok(None));
        let is_listed = self.certificates.contains(der) && !has_purposes;
        if !is_listed && content.version() != Version::V1 {
            return None;
        }
        let validity = content.validity();
        let mut issuers = self.certificates.iter().filter_map(|it| Certificate::from_der(it).ok());
        let problem = if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            CertificateError::NotValidYet
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            CertificateError::Expired
        } else if is_listed || issuers.any(|it| self.has_issued(&it, &certificate) == Some(true)) {
            return Some(Ok(()));
        } else {
            CertificateError::UnknownIssuer
        };
        Some(Err(problem.into()))
    }

    fn has_issued(&self, issuer: &Certificate, certificate: &Certificate) -> Option<bool> {
        let (authority, content) = (issuer.tbs_certificate(), certificate.tbs_certificate());
        let constraints = authority.get_extension::<BasicConstraints>().ok()?;
        if authority.subject() != content.issuer()
            || constraints.is_some_and(|(_, it)| !it.ca)
            || limits_names(issuer)
        {
            return Some(false);
        }
        let named = certificate.signature_algorithm().to_der().ok()?;
        let named = AnyRef::from_der(&named).ok()?.value();
        let algorithms = self.algorithms.all.iter().filter(|it| *it.signature_alg_id() == *named);
        let (message, signature) = (content.to_der().ok()?, certificate.signature().as_bytes()?);
        Some(is_signed(&public_key(issuer)?, algorithms, &message, signature))
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        self.verify_directly(certificate, now).unwrap_or_else(|| {
            let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, all)
        })?;
        let by_extension =
            ParsedCertificate::try_from(certificate).map(|it| verify_server_name(&it, host));
        // webpki does not apply an authority's limits on names to a common name.
        let mut authorities = intermediates.iter().chain(&self.certificates);
        let is_free =
            |it: &CertificateDer| Certificate::from_der(it).is_ok_and(|it| !limits_names(&it));
        match by_extension {
            Ok(Ok(())) => {}
            _ if !self.checks_host => {}
            _ if has_common_name(certificate, host) && authorities.all(is_free) => {}
            Ok(Err(cause)) => return Err(cause),
            Err(_) => return Err(CertificateError::NotValidForName.into()),
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let Some(key) = key_of_version_1(certificate) else {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let schemes = self.algorithms.mapping.iter().filter(|(it, _)| *it == signed.scheme);
        if is_signed(&key, schemes.flat_map(|(_, all)| *all), message, signed.signature()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let algorithms = &self.algorithms;
        match key_of_version_1(certificate) {
            Some(key) => {
                crypto::verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
            }
            None => crypto::verify_tls13_signature(message, certificate, signed, algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.webpki.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        match self.trust.verify_directly(certificate, now) {
            Some(verdict) => verdict.map(|()| ClientCertVerified::assertion()),
            None => self.webpki.verify_client_cert(certificate, intermediates, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.trust.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.trust.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.trust.supported_verify_schemes()
    }
}

/// Returns true if `certificate` is for `host`. This does not check who signed it.
pub fn names_host(certificate: &CertificateDer, host: &str) -> bool {
    let Ok(host) = ServerName::try_from(host) else { return false };
    let parsed = ParsedCertificate::try_from(certificate);
    parsed.is_ok_and(|it| verify_server_name(&it, &host).is_ok())
        || has_common_name(certificate, &host)
}

/// As in Java, the common name counts only without a DNS name, and never for an IP address.
fn has_common_name(certificate: &CertificateDer, host: &ServerName) -> bool {
    let (ServerName::DnsName(host), Ok(certificate)) = (host, Certificate::from_der(certificate))
    else {
        return false;
    };
    let content = certificate.tbs_certificate();
    let Ok(extension) = content.get_extension::<SubjectAltName>() else { return false };
    let mut names = extension.into_iter().flat_map(|(_, SubjectAltName(names))| names);
    let common_name = content.subject().common_name().ok().flatten();
    !names.any(|it| matches!(it, GeneralName::DnsName(_)))
        && common_name.is_some_and(|it| it.value().eq_ignore_ascii_case(host.as_ref()))
}

fn limits_names(authority: &Certificate) -> bool {
    !matches!(authority.tbs_certificate().get_extension::<NameConstraints>(), Ok(None))
}

fn key_of_version_1(certificate: &CertificateDer) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let certificate = Certificate::from_der(certificate).ok()?;
    public_key(&certificate).filter(|_| certificate.tbs_certificate().version() == Version::V1)
}

fn public_key(certificate: &Certificate) -> Option<SubjectPublicKeyInfoDer<'static>> {
    Some(certificate.tbs_certificate().subject_public_key_info().to_der().ok()?.into())
}

fn is_signed<'a>(
    key: &SubjectPublicKeyInfoDer,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key)
        .is_ok_and(|key| algorithms.any(|it| key.verify_signature(*it, message, signature).is_ok()))
}
