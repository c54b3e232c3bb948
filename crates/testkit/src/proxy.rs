//! A loopback proxy in front of a test's own server, whose connections can be slow or cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Proxy {
    pub port: u16,
    open: Arc<Mutex<Vec<TcpStream>>>,
    requests: Arc<AtomicU64>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        Self::delayed(server_port, Duration::ZERO)
    }

    pub fn delayed(server_port: u16, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { port: listener.local_addr().unwrap().port(), open: Arc::default(), requests: Arc::default() };
        let (open, requests) = (proxy.open.clone(), proxy.requests.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                for (from, to, count) in [(&client, &server, requests.clone()), (&server, &client, Arc::default())] {
                    carry(from.try_clone().unwrap(), to.try_clone().unwrap(), round_trip / 2, count);
                }
                open.lock().unwrap().extend([client, server]);
            }
        });
        proxy
    }

    /// Ends every connection that is open now.
    pub fn cut(&self) {
        self.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    /// How many times its clients have sent something.
    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration, count: Arc<AtomicU64>) {
    let (sender, under_way) = mpsc::sync_channel(if delay.is_zero() { 0 } else { 1024 });
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            count.fetch_add(1, Ordering::Relaxed);
            let Ok(()) = sender.send((Instant::now() + delay, buffer[..length].to_vec())) else { return };
        }
    });
    thread::spawn(move || {
        let deliver = |(due, bytes): (Instant, Vec<u8>)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        };
        (under_way.into_iter().try_for_each(deliver).ok(), to.shutdown(Shutdown::Both).ok())
    });
}
