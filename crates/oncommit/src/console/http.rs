//! One connection's requests. It has a thread to itself, so an answer may block.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{AUTHORIZATION, HOST, HeaderName, HeaderValue, ORIGIN};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use oncommit_core::{Error, Kind, State, lanes};
use oncommit_port::listen::Guesses;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use super::{Server, api, metrics};

pub const TURNED_AWAY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
/// For a request's head. An idle connection is closed after as long.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_HEAD_BYTES: usize = 16 << 10;
const MOST_BODY_BYTES: u64 = 1 << 10;
/// How long a probe waits for entries that are slow to say how they are.
const PROBE: Duration = Duration::from_secs(4);

/// Inline styles are for an email's preview, which is in a frame with no scripts.
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; object-src blob:; frame-src blob:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

macro_rules! assets {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("assets/", $name)))),+] };
}

const ASSETS: [(&str, &str); 14] = assets![
    "index.html",
    "console.css",
    "icon.svg",
    "main.js",
    "api.js",
    "parts.js",
    "format.js",
    "overview.js",
    "load.js",
    "rollup.js",
    "chart.js",
    "deliveries.js",
    "conflicts.js",
    "purge.js"
];

pub struct Reply {
    pub status: StatusCode,
    pub kind: &'static str,
    pub body: Vec<u8>,
}

impl Reply {
    pub const JSON: &str = "application/json";

    pub fn new(kind: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self { status: StatusCode::OK, kind, body: body.into() }
    }

    pub fn json(value: &serde_json::Value) -> Self {
        Self::new(Self::JSON, value.to_string())
    }

    pub fn refusal(status: StatusCode, message: &str) -> Self {
        Self { status, ..Self::json(&json!({ "error": message })) }
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            Kind::Config => StatusCode::BAD_REQUEST,
            Kind::Refused | Kind::Cramped | Kind::Misfit { .. } => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self { status, ..Self::json(&json!({ "error": error.message, "help": error.help })) }
    }
}

pub fn attend(server: &Server, stream: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<()> {
    let from = stream.set_nonblocking(true).and(stream.peer_addr())?.ip();
    tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?.block_on(async {
        let stream = tokio::net::TcpStream::from_std(stream)?;
        match tls {
            Some(tls) => {
                converse(server, from, tokio::time::timeout(PATIENCE, TlsAcceptor::from(tls).accept(stream)).await??)
                    .await
            }
            None => converse(server, from, stream).await,
        }
    })
}

async fn converse(server: &Server<'_>, from: IpAddr, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let service = service_fn(|request| {
        // On another thread, since a driver cannot start its own runtime inside this one.
        let Reply { status, kind, body } =
            thread::scope(|scope| lanes::join(scope.spawn(|| answer(server, from, &request))));
        let mut response = Response::new(Full::new(Bytes::from(body)));
        *response.status_mut() = status;
        let headers = HEADERS.into_iter().chain([("content-type", kind)]);
        response
            .headers_mut()
            .extend(headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEAD_BYTES);
    builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}

fn answer(server: &Server, from: IpAddr, request: &Request<Incoming>) -> Reply {
    let header = |name| request.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let (method, path, host) = (request.method(), request.uri().path(), header(HOST).unwrap_or_default());
    let host_name = host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(name, _)| name);
    if request.body().size_hint().upper().is_none_or(|bytes| bytes > MOST_BODY_BYTES) {
        return Reply::refusal(StatusCode::PAYLOAD_TOO_LARGE, "requests take their options in the URL, and no body");
    }
    // A site can point a name of its own at loopback.
    if !server.gate.has_password && !oncommit_core::is_loopback(host_name) {
        return Reply::refusal(StatusCode::FORBIDDEN, "with no password, the console answers only as localhost");
    }
    let Some(route) = path.strip_prefix("/api/") else {
        return if matches!(*method, Method::GET | Method::HEAD) { open(server, path) } else { api::not_found() };
    };
    let is_foreign = match header(HeaderName::from_static("sec-fetch-site")) {
        Some(site) => !["same-origin", "none"].contains(&site),
        None => header(ORIGIN).is_some_and(|origin| origin.split_once("://").is_none_or(|(_, origin)| origin != host)),
    };
    if is_foreign {
        return Reply::refusal(StatusCode::FORBIDDEN, "another site's page may not use the API");
    }
    let bearer = header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    let admits = |secret: &str| match server.gate.admits(from, secret) {
        // A header can hold only ASCII.
        Some(false) if secret.contains('%') => {
            server.gate.admits(from, &percent_encoding::percent_decode_str(secret).decode_utf8_lossy())
        }
        verdict => verdict,
    };
    match (bearer.map_or(Some(false), admits), method, route) {
        (None, ..) => Reply::refusal(StatusCode::TOO_MANY_REQUESTS, Guesses::REFUSAL),
        (Some(false), ..) => {
            let body = json!({ "error": "this needs the header Authorization: Bearer", "has_password": server.gate.has_password });
            Reply { status: StatusCode::UNAUTHORIZED, ..Reply::json(&body) }
        }
        (_, &Method::POST, "session") => server
            .gate
            .open_session(bearer.unwrap_or_default())
            .map_or_else(Reply::from, |it| Reply::json(&json!({ "token": it }))),
        (_, &Method::DELETE, "session") => {
            server.gate.close_session(bearer.unwrap_or_default());
            Reply::json(&json!({ "message": "signed out" }))
        }
        _ => api::answer(server, method, route, request.uri().query().unwrap_or_default()),
    }
}

/// What holds no rows, and needs no credential.
fn open(server: &Server, path: &str) -> Reply {
    let name = if path == "/" { "index.html" } else { path.trim_start_matches('/') };
    match (name, ASSETS.iter().find(|(known, _)| *known == name)) {
        ("metrics", _) => Reply::new(metrics::KIND, metrics::render(&server.monitor.read(PROBE))),
        ("healthz", _) if server.monitor.read(PROBE).iter().any(|it| it.status.state == State::Stuck) => {
            Reply { status: StatusCode::SERVICE_UNAVAILABLE, ..Reply::new("text/plain", "stuck\n") }
        }
        ("healthz", _) => Reply::new("text/plain", "ok\n"),
        (_, None) => api::not_found(),
        (_, Some((_, text))) => {
            let kinds = [(".html", "text/html; charset=utf-8"), (".css", "text/css"), (".svg", "image/svg+xml")];
            Reply::new(
                kinds.iter().find(|(ending, _)| name.ends_with(ending)).map_or("text/javascript", |(_, kind)| kind),
                *text,
            )
        }
    }
}
