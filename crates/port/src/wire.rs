//! One connection's messages, and the errors that a client is told of.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use oncommit_core::{Error, Kind};
use pgwire::messages::response::ErrorResponse;
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

const MOST_MEGABYTES: usize = 1;
const TO_SIGN_IN: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct Fault {
    /// PostgreSQL's SQLSTATE.
    pub code: &'static str,
    pub error: Error,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub const BROKEN: &str = "08P01";

    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, error: Error::refused(message) }
    }

    pub fn broken(why: impl ToString) -> Self {
        Self::new(Self::BROKEN, why.to_string())
    }

    pub fn response(&self, severity: &str) -> ErrorResponse {
        let fields = [(b'S', severity), (b'V', severity), (b'C', self.code), (b'M', &self.error.message)];
        let fields = fields.into_iter().chain(self.error.help.as_deref().map(|help| (b'H', help)));
        ErrorResponse::new(fields.map(|(kind, text)| (kind, text.replace('\0', ""))).collect())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let codes = [
            ("syntax error", "42601"),
            ("Table with name", "42P01"),
            ("Referenced column", "42703"),
            ("Conversion Error", "22P02"),
            ("Out of Memory", "53200"),
            ("not one SELECT", "25006"),
            ("no access to files", "42501"),
        ];
        let code = codes.iter().find(|(words, _)| error.message.contains(words)).map(|(_, code)| *code);
        Self { code: code.unwrap_or(if error.kind == Kind::Refused { "42000" } else { "58000" }), error }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::broken(error)
    }
}

pub fn turned_away() -> BytesMut {
    let mut bytes = BytesMut::new();
    Fault::new("53300", "the port has too many connections").response("FATAL").encode(&mut bytes).ok();
    bytes
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

pub struct Wire {
    pub socket: TcpStream,
    stream: Box<dyn Duplex>,
    pub context: DecodeContext,
    input: BytesMut,
    output: BytesMut,
    /// By when it must have signed in.
    deadline: Option<Instant>,
}

impl Wire {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        let (stream, deadline) = (Box::new(socket.try_clone()?), Some(Instant::now() + TO_SIGN_IN));
        Ok(Self {
            socket,
            stream,
            context: DecodeContext::default(),
            input: BytesMut::new(),
            output: BytesMut::new(),
            deadline,
        })
    }

    pub fn encrypt(&mut self, config: Arc<ServerConfig>) -> Result<()> {
        if !self.input.is_empty() {
            return Err(Fault::broken("bytes came before the TLS handshake"));
        }
        self.stream =
            Box::new(StreamOwned::new(ServerConnection::new(config).map_err(Fault::broken)?, self.socket.try_clone()?));
        Ok(())
    }

    pub fn settle(&mut self, write_timeout: Duration) -> io::Result<()> {
        (self.deadline, self.context.authentication_in_progress) = (None, false);
        self.socket.set_read_timeout(None).and(self.socket.set_write_timeout(Some(write_timeout)))
    }

    /// Sends what is waiting before it waits.
    pub fn receive(&mut self) -> Result<PgWireFrontendMessage> {
        let mut chunk = [0; 8192];
        loop {
            let length = self.input.get(1..5).filter(|_| self.deadline.is_none()).and_then(|it| it.try_into().ok());
            if length.is_some_and(|length| u32::from_be_bytes(length) as usize > MOST_MEGABYTES << 20) {
                return Err(Fault::broken(format!("a message may have {MOST_MEGABYTES} MB")));
            }
            if let Some(message) =
                PgWireFrontendMessage::decode(&mut self.input, &self.context).map_err(Fault::broken)?
            {
                return Ok(message);
            }
            self.flush()?;
            if let Some(deadline) = self.deadline {
                self.socket.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            }
            match self.stream.read(&mut chunk)? {
                0 => return Err(Fault::broken("the client has gone")),
                length => self.input.extend(&chunk[..length]),
            }
        }
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        message.encode(&mut self.output).map_err(Fault::broken)?;
        self.send_bytes(&[])
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.extend_from_slice(bytes);
        if self.output.len() > 64 << 10 { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.stream.write_all(&self.output).and_then(|()| self.stream.flush())?;
        self.output.clear();
        Ok(())
    }

    pub fn has_hung_up(&self) -> bool {
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        self.socket.set_nonblocking(false).is_err()
            || peeked.map_or_else(|it| it.kind() != ErrorKind::WouldBlock, |it| it == 0)
    }
}
