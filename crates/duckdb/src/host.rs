//! Serves a file that this process holds to the owner's other processes.

use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::{fs, io, thread};

use oncommit_core::{Error, Kind};

use crate::holder::Instance;
use crate::session::{Local, Session};
use crate::wire::{self, Greeting, Reply};

/// Takes new guests until it is dropped. Those already in may finish.
pub struct Host {
    socket: PathBuf,
    is_closing: Arc<AtomicBool>,
}

impl Host {
    pub fn serve(instance: &Arc<Instance>) -> io::Result<Self> {
        let user = rustix::process::geteuid().as_raw();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(wire::socket_folder(user))?;
        let socket = wire::socket_path(user, &instance.file.path)?;
        // We hold the file, so a socket that is there was left by a crash.
        fs::remove_file(&socket).ok();
        let listener = UnixListener::bind(&socket)?;
        let host = Self { socket, is_closing: Arc::default() };
        let (instance, is_closing) = (Arc::downgrade(instance), host.is_closing.clone());
        thread::spawn(move || {
            for guest in listener.incoming().take_while(|_| !is_closing.load(Ordering::SeqCst)).flatten() {
                let Some(instance) = instance.upgrade() else { break };
                thread::spawn(move || attend(&instance, &guest));
            }
        });
        Ok(host)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.is_closing.store(true, Ordering::SeqCst);
        // Wakes the thread that waits for guests.
        UnixStream::connect(&self.socket).ok();
        fs::remove_file(&self.socket).ok();
    }
}

/// Ends when the guest hangs up, which rolls back its work and frees its locks.
fn attend(instance: &Arc<Instance>, guest: &UnixStream) -> io::Result<()> {
    let session = Local::new(instance).map_err(io::Error::other)?;
    wire::send(guest, &Greeting { version: wire::VERSION.into() }, None)?;
    // Listening all the while, so that a guest who hangs up does not leave a long statement running.
    let (sender, requests) = mpsc::sync_channel(0);
    let (socket, cancel) = (guest.try_clone()?, Arc::downgrade(&session.cancel));
    thread::spawn(move || {
        while wire::receive(&socket).is_ok_and(|request| sender.send(request).is_ok()) {}
        cancel.upgrade().inspect(|cancel| cancel());
    });
    for (request, rows) in requests {
        let mut pass_on = |rows| {
            wire::send(guest, &Reply::None, Some(&rows)).map_err(|error| Error::new(Kind::Lost, error.to_string()))
        };
        let done = session.ask(request, rows.as_ref(), &mut pass_on);
        wire::send(guest, &Some(done), None)?;
    }
    Ok(())
}
