//! What libpq's `sslmode` means, in rustls.

use std::path::PathBuf;
use std::sync::Arc;

use oncommit_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

#[derive(Clone)]
pub struct Tls {
    mode: &'static str,
    authorities: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn new(mode: Option<&str>, [authorities, certificate, key]: [Option<PathBuf>; 3]) -> Result<Self> {
        let is_system = authorities.as_ref().is_some_and(|path| path.ends_with("system"));
        let mode = mode.unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let mode = MODES.into_iter().find(|known| *known == mode).ok_or_else(|| {
            Error::config(format!("sslmode cannot be {mode}")).help(format!("write one of {}", MODES.join(", ")))
        })?;
        let own = || Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|path| path.exists());
        let authorities = authorities.or_else(own).filter(|_| !is_system);
        // As in libpq, naming an authority turns on checking against it.
        let mode = if mode == "require" && authorities.is_some() { "verify-ca" } else { mode };
        Ok(Self { mode, authorities, identity: certificate.zip(key) })
    }

    pub fn negotiation(&self, is_unix_socket: bool) -> SslMode {
        match self.mode {
            _ if is_unix_socket => SslMode::Disable,
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trusted = match &self.authorities {
            _ if !self.mode.starts_with("verify") => None,
            Some(path) => Some(certificates(path)?),
            None => Some(rustls_native_certs::load_native_certs().certs),
        };
        // Any public authority will sign for someone, so there only the name proves anything.
        let checks_name = self.mode == "verify-full" || self.authorities.is_none();
        let verifier = Verifier { trusted, checks_name, algorithms: provider.signature_verification_algorithms };
        let unusable = |error: rustls::Error| Error::refused(format!("cannot set up TLS: {error}"));
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(unusable)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(match &self.identity {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
                builder.with_client_auth_cert(certificates(certificate)?, key).map_err(unusable)?
            }
            None => builder.with_no_client_auth(),
        }))
    }
}

fn certificates(path: &PathBuf) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &std::path::Path, error: impl ToString) -> Error {
    Error::refused(format!("cannot read {}: {}", path.display(), error.to_string())).help("name a PEM file")
}

#[derive(Debug)]
struct Verifier {
    /// None where the mode only encrypts.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate may stand as its own authority.
        if !trusted.contains(certificate) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, signer, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, signer, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
