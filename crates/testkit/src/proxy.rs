//! A loopback proxy in front of a test's own server, whose connections can be slow or cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    open: Mutex<Vec<TcpStream>>,
    requests: AtomicU64,
    /// A connection is cut when its client sends this many bytes. Zero for no limit.
    limit: AtomicUsize,
    flowing: RwLock<()>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        Self::delayed(server_port, Duration::ZERO)
    }

    pub fn delayed(server_port: u16, round_trip: Duration) -> Self {
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Shared>::default());
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                for (from, to, is_client) in [(&client, &server, true), (&server, &client, false)] {
                    carry([from, to].map(|it| it.try_clone().unwrap()), round_trip / 2, shared.clone(), is_client);
                }
                shared.open.lock().unwrap().extend([client, server]);
            }
        });
        proxy
    }

    /// Ends every connection that is open now.
    pub fn cut(&self) {
        self.shared.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    /// Cuts each connection whose client sends so many bytes. Zero lifts that.
    pub fn limit(&self, bytes: usize) {
        self.shared.limit.store(bytes, Relaxed);
    }

    /// Lets nothing pass, and closes nothing, while `work` runs.
    pub fn stall(&self, work: impl FnOnce()) {
        let _stalled = self.shared.flowing.write().unwrap();
        work();
    }

    /// How many times its clients have sent something.
    pub fn requests(&self) -> u64 {
        self.shared.requests.load(Relaxed)
    }
}

fn carry([mut from, mut to]: [TcpStream; 2], delay: Duration, shared: Arc<Shared>, is_client: bool) {
    let (sender, under_way) = mpsc::sync_channel(if delay.is_zero() { 0 } else { 1024 });
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let (mut buffer, mut sent) = (vec![0; 64 << 10], 0);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            drop(shared.flowing.read());
            shared.requests.fetch_add(is_client.into(), Relaxed);
            sent += if is_client { length } else { 0 };
            let is_over = (1..=sent).contains(&shared.limit.load(Relaxed));
            if is_over || sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
                return;
            }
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
