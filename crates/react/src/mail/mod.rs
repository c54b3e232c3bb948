//! The config's `[mail]`, and the server or folder that it names.

pub mod letter;

use std::path::{Path, PathBuf};

use lettre::message::Mailbox;
use lettre::transport::smtp::PoolConfig;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use oncommit_core::{Address, Error, Result, is_loopback};
use serde::Deserialize;
use tokio::sync::Semaphore;

use self::letter::Letter;
use crate::courier::{Failure, save};

/// Servers turn away a client that opens many.
const CONNECTIONS: usize = 4;
const FORMS: &str = "write smtp://user:password@host:587, smtps://host:465 or file:FOLDER";

#[derive(Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mail {
    url: String,
    from: String,
}

enum Place {
    Folder(PathBuf),
    Server { address: Address, is_wrapped: bool },
}

impl Mail {
    pub fn sender(&self) -> Result<Mailbox> {
        let invalid = |_| Error::config("this is not an address").help("write \"Shop <shop@example.com>\"");
        self.from.parse().map_err(invalid)
    }

    /// Gives the key that is wrong.
    pub fn validate(&self) -> std::result::Result<(), (&'static str, Error)> {
        self.place(Path::new("")).map_err(|error| ("url", error))?;
        self.sender().map(drop).map_err(|error| ("from", error))
    }

    fn place(&self, folder: &Path) -> Result<Place> {
        let (scheme, rest) = self.url.trim().split_once(':').unwrap_or_default();
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            ("file", path) if !rest.is_empty() => Ok(Place::Folder(folder.join(path.unwrap_or(rest)))),
            (scheme @ ("smtp" | "smtps"), Some(rest)) => {
                let address = Address::parse(rest, &["ca", "tls"], folder)?;
                if address.option("tls").is_some_and(|tls| tls != "required") {
                    return Err(
                        Error::config("TLS is required unless the host is loopback").help("remove tls= from the URL")
                    );
                }
                let has_host = address.hosts.len() == 1;
                let server = has_host.then_some(Place::Server { address, is_wrapped: scheme == "smtps" });
                server.ok_or_else(|| Error::config("the URL must name one host").help(FORMS))
            }
            _ => Err(Error::config("the URL names no way to send mail").help(FORMS)),
        }
    }
}

pub enum Post {
    Folder(PathBuf),
    Server(AsyncSmtpTransport<Tokio1Executor>, Semaphore),
}

impl Post {
    /// Must be called, and dropped, on a runtime.
    pub fn open(mail: &Mail, folder: &Path) -> Result<Self> {
        let (address, is_wrapped) = match mail.place(folder)? {
            Place::Folder(folder) => return Ok(Self::Folder(folder)),
            Place::Server { address, is_wrapped } => (address, is_wrapped),
        };
        let (host, port) = address.hosts[0].clone();
        let (port, unfit) =
            (port.unwrap_or(if is_wrapped { 465 } else { 587 }), |error| Error::config(format!("[mail]: {error}")));
        let parameters = || {
            let mut parameters = TlsParameters::builder(host.clone());
            if let Some(path) = address.option("ca") {
                let pem = oncommit_core::read_text(&address.path(path))?;
                parameters = parameters.add_root_certificate(Certificate::from_pem(pem.as_bytes()).map_err(unfit)?);
            }
            parameters.build().map_err(unfit)
        };
        let tls = match address.option("tls").or(address.option("ca")) {
            _ if is_wrapped || port == 465 => Tls::Wrapper(parameters()?),
            None if is_loopback(&host) => Tls::None,
            _ => Tls::Required(parameters()?),
        };
        let pool = PoolConfig::new().max_size(CONNECTIONS as u32);
        let mut server =
            AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&host).port(port).tls(tls).pool_config(pool);
        if let Some(user) = address.user.clone() {
            server = server.credentials(Credentials::new(user, address.password.clone().unwrap_or_default()));
        }
        Ok(Self::Server(server.build(), Semaphore::new(CONNECTIONS)))
    }

    pub async fn probe(&self) -> Result<()> {
        let Self::Server(server, _) = self else { return Ok(()) };
        let unreachable =
            |error| Error::refused(format!("cannot use the mail server: {error}")).help("check `url` in [mail]");
        server.test_connection().await.map(drop).map_err(unreachable)
    }

    pub async fn send(
        &self,
        id: &str,
        letter: &Letter,
        timeout: std::time::Duration,
    ) -> std::result::Result<(), Failure> {
        let (server, connections) = match self {
            Self::Folder(folder) => return save(folder.join(format!("{id}.eml")), letter.for_file().into()).await,
            Self::Server(server, connections) => (server, connections),
        };
        let envelope = letter.envelope().map_err(|error| Failure::lasting(error.message))?;
        let _connection = connections.acquire().await;
        let failure = |error: lettre::transport::smtp::Error| {
            // A refused login or client, a policy or a quota is the setup's fault and not this letter's.
            let is_ours = error.status().is_some_and(|code| matches!(code.into(), 521_u16 | 530..=538 | 554))
                || [" 5.7.", " 5.4.5"].iter().any(|code| error.to_string().contains(code));
            Failure { is_lasting: error.is_permanent() && !is_ours, ..Failure::passing(error) }
        };
        Failure::within(timeout, async {
            server.send_raw(&envelope, letter.text.as_bytes()).await.map(drop).map_err(failure)
        })
        .await
    }
}
