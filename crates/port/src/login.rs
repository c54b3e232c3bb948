//! A connection's start: TLS, then a request to cancel or a sign-in by SCRAM.

use std::path::PathBuf;

use oncommit_core::Error;
use oncommit_core::lanes::locked;
use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramServerAuth, gen_salted_password};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, PasswordMessageFamily, Startup};
use pgwire::messages::{PgWireFrontendMessage as Request, SslNegotiationMetaMessage as Negotiation};

use crate::Port;
use crate::listen::{Guesses, random};
use crate::wire::{Fault, Result, Wire};

pub struct Secret {
    salted: Password,
    /// In PEM, to which a client may bind its proof.
    certificate: Option<String>,
    guesses: Guesses,
}

impl Secret {
    pub fn new(password: &str, certificate: Option<PathBuf>) -> oncommit_core::Result<Self> {
        let salt = random::<16>()?;
        let salted = gen_salted_password(password, &salt, SCRAM_ITERATIONS)
            .map_err(|_| Error::config("SCRAM cannot use this password"))?;
        let certificate = certificate.map(|path| oncommit_core::read_text(&path)).transpose()?;
        Ok(Self { salted: Password::new(Some(salt.into()), salted), certificate, guesses: Guesses::default() })
    }
}

/// Gives the database that it signed in to. None where it came only to cancel.
pub fn log_in(port: &Port, wire: &mut Wire) -> Result<Option<String>> {
    let mut is_encrypted = false;
    let startup = loop {
        match (wire.receive()?, &port.tls) {
            (Request::SslNegotiation(Negotiation::None), _) => wire.context.awaiting_frontend_ssl = false,
            (Request::SslNegotiation(Negotiation::PostgresSsl(_)), Some(tls)) if !is_encrypted => {
                wire.send_bytes(b"S").and_then(|()| wire.flush()).and_then(|()| wire.encrypt(tls.clone()))?;
                is_encrypted = true;
            }
            (Request::SslNegotiation(_), _) => wire.send_bytes(b"N")?,
            (Request::CancelRequest(request), _) => {
                let Some(secret) = request.secret_key.as_i32() else { return Ok(None) };
                let cancelled = Fault::new("57014", "canceling statement due to user request");
                locked(&port.sessions)
                    .get(&(request.pid, secret))
                    .into_iter()
                    .flatten()
                    .for_each(|it| it.halt(cancelled.clone()));
                return Ok(None);
            }
            (Request::Startup(startup), _) => break startup,
            _ => return Err(Fault::broken("expected a startup message")),
        }
    };
    (wire.context.awaiting_frontend_startup, wire.context.authentication_in_progress) = (false, true);
    if port.tls.is_some() && !is_encrypted {
        return Err(Fault::new("28000", "this port requires TLS: set sslmode=require"));
    }
    let extensions: Vec<_> = startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned().collect();
    if startup.protocol_number_minor > 0 || !extensions.is_empty() {
        wire.send(NegotiateProtocolVersion::new(3 << 16, extensions))?;
    }
    prove(&port.secret, wire)?;
    database(port, &startup).map(Some)
}

fn prove(secret: &Secret, wire: &mut Wire) -> Result<()> {
    let answer = |wire: &mut Wire, question| -> Result<PasswordMessageFamily> {
        match wire.send(question).and_then(|()| wire.receive())? {
            Request::PasswordMessageFamily(answer) => Ok(answer),
            _ => Err(Fault::broken("expected a password")),
        }
    };
    let mut scram = ScramServerAuth::new();
    secret.certificate.iter().for_each(|pem| drop(scram.configure_certificate(pem.as_bytes())));
    let bound = scram.supports_channel_binding().then_some("SCRAM-SHA-256-PLUS");
    let mechanisms = bound.into_iter().chain(["SCRAM-SHA-256"]).map(String::from).collect();
    let first = answer(wire, Authentication::SASL(mechanisms))?.into_sasl_initial_response().map_err(Fault::broken)?;
    let first = scram.on_client_first_message(&first.data.unwrap_or_default(), secret.salted.clone());
    let (challenge, waiting) = first.map_err(Fault::broken)?;
    let last =
        answer(wire, Authentication::SASLContinue(challenge.into()))?.into_sasl_response().map_err(Fault::broken)?;
    let signature = waiting.on_client_final_message(&last.data).ok().filter(|signature| signature.starts_with("v="));
    match (secret.guesses.judge(wire.socket.peer_addr()?.ip(), || signature.is_some()), signature) {
        (None, _) => Err(Fault::new("28000", Guesses::REFUSAL)),
        (_, None) => Err(Fault::new("28P01", "password authentication failed")),
        (_, Some(signature)) => {
            wire.send(Authentication::SASLFinal(signature.into())).and_then(|()| wire.send(Authentication::Ok))
        }
    }
}

fn database(port: &Port, Startup { parameters, .. }: &Startup) -> Result<String> {
    let name = parameters.get("database").or(parameters.get("user")).cloned().unwrap_or_default();
    if port.warehouses.contains_key(&name) {
        return Ok(name);
    }
    let known = oncommit_core::sql::list(port.warehouses.keys(), String::clone);
    Err(Fault::new("3D000", format!("database {name:?} does not exist: the DuckDB warehouses are {known}")))
}
