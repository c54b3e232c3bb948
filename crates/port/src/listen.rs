//! A TCP port with a thread for each connection, and what guards it.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use oncommit_core::lanes::locked;
use oncommit_core::{Error, Result, stop};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Deserializer};

/// For serde.
pub fn address<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<SocketAddr, D::Error> {
    let text = String::deserialize(input)?.replace("localhost:", "127.0.0.1:");
    let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    found.ok_or_else(|| serde::de::Error::custom("write an address and a port, such as \"127.0.0.1:7070\""))
}

pub fn tls(folder: &Path, cert: Option<&Path>, key: Option<&Path>) -> Result<Option<Arc<ServerConfig>>> {
    let [cert, key] = match (cert, key) {
        (None, None) => return Ok(None),
        (Some(cert), Some(key)) => [cert, key].map(|path| folder.join(path)),
        _ => return Err(Error::config("TLS needs both `cert` and `key`").help("add the other")),
    };
    let unfit =
        |path: &Path, error: &dyn std::fmt::Display| Error::config(format!("cannot use {}: {error}", path.display()));
    let chain =
        CertificateDer::pem_file_iter(&cert).and_then(Iterator::collect).map_err(|error| unfit(&cert, &error))?;
    let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| unfit(&key, &error))?;
    let config = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| unfit(&cert, &error))?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    config.map(|config| Some(config.into())).map_err(|error| unfit(&cert, &error))
}

/// Bytes that no one can guess.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map(|()| bytes).map_err(|_| Error::refused("the system gives no random numbers"))
}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
}

/// Waits while the address is in use, so that a second process on one config takes over.
pub fn bind(address: SocketAddr) -> Result<Listener> {
    let mut is_told = false;
    loop {
        match TcpListener::bind(address).and_then(|socket| Ok(Listener { address: socket.local_addr()?, socket })) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                if !std::mem::replace(&mut is_told, true) {
                    tracing::warn!("waiting for {address}, which another program listens on (help: change `listen`)");
                }
                stop::sleep(Duration::from_secs(1))?;
            }
            bound => {
                let unbound =
                    |error| Error::config(format!("cannot listen on {address}: {error}")).help("change `listen`");
                return bound.map_err(unbound);
            }
        }
    }
}

impl Listener {
    /// Until we are asked to stop. A connection beyond `most` gets `refusal`, and no thread.
    pub fn serve(self, most: usize, refusal: &[u8], attend: impl Fn(TcpStream) + Sync) {
        let (open, attend) = (&Mutex::new(HashMap::new()), &attend);
        thread::scope(|scope| {
            scope.spawn(|| {
                while stop::sleep(Duration::from_secs(3600)).is_ok() {}
                TcpStream::connect(self.address).ok();
            });
            for (accepted, number) in self.socket.incoming().take_while(|_| !stop::requested()).zip(0_u64..) {
                let Ok((mut handle, stream)) = accepted.and_then(|stream| Ok((stream.try_clone()?, stream))) else {
                    // Such as with no file descriptor left.
                    stop::sleep(Duration::from_millis(50)).ok();
                    continue;
                };
                if locked(open).len() >= most {
                    handle.write_all(refusal).ok();
                    continue;
                }
                stream.set_nodelay(true).ok();
                locked(open).insert(number, handle);
                scope.spawn(move || {
                    attend(stream);
                    locked(open).remove(&number);
                });
            }
            locked(open).values().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        });
    }
}

/// Lets only so many do something at once.
pub struct Seats(Mutex<usize>, Condvar);

pub struct Seat<'a>(&'a Seats);

impl Seats {
    pub fn new(count: usize) -> Self {
        Self(Mutex::new(count), Condvar::new())
    }

    pub fn take(&self, within: Duration) -> Option<Seat<'_>> {
        let waited = self.1.wait_timeout_while(locked(&self.0), within, |free| *free == 0);
        let mut free = waited.unwrap_or_else(PoisonError::into_inner).0;
        *free = free.checked_sub(1)?;
        Some(Seat(self))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        *locked(&self.0.0) += 1;
        self.0.1.notify_one();
    }
}

/// Slows the guessing of a password.
#[derive(Default)]
pub struct Guesses(Mutex<HashMap<IpAddr, (Instant, u32)>>);

impl Guesses {
    const MOST_IN_A_MINUTE: u32 = 20;
    pub const REFUSAL: &str = "too many wrong passwords have come from this address: wait a minute";

    /// Whether `is_right` says so. None, without asking it, after too many wrong ones.
    pub fn judge(&self, from: IpAddr, is_right: impl FnOnce() -> bool) -> Option<bool> {
        let mut wrong = locked(&self.0);
        wrong.retain(|_, (since, _)| since.elapsed() < Duration::from_secs(60));
        if wrong.get(&from).is_some_and(|(_, count)| *count >= Self::MOST_IN_A_MINUTE) {
            return None;
        }
        let is_right = is_right();
        if !is_right {
            wrong.entry(from).or_insert((Instant::now(), 0)).1 += 1;
        }
        Some(is_right)
    }
}
