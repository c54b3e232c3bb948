//! A session on a file that another process holds.

use std::cell::Cell;
use std::io;
use std::net::Shutdown;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use oncommit_core::{Error, Kind, Result, Rows, stop};

use crate::session::{Request, Session};
use crate::wire::{self, Greeting, Reply};

pub struct Guest {
    socket: UnixStream,
    cancel: Arc<stop::Cancel>,
    /// A stream was abandoned, and the rest of it is still to come.
    is_behind: Cell<bool>,
}

impl Guest {
    /// None if no one serves the file.
    pub fn visit(file: &Path) -> Result<Option<Self>> {
        // Root can also reach the socket of the file's owner.
        let users = [Some(rustix::process::geteuid().as_raw()), file.metadata().ok().map(|found| found.uid())];
        let Some((socket, greeting)) = users.into_iter().flatten().find_map(|user| knock(user, file).ok()) else {
            return Ok(None);
        };
        if greeting.version != wire::VERSION {
            let error =
                Error::refused(format!("oncommit {} holds the file, and this is {}", greeting.version, wire::VERSION));
            return Err(error.help("restart `oncommit run`"));
        }
        let handle = socket.try_clone();
        let cancel = stop::cancel_with(move || handle.iter().for_each(|it| drop(it.shutdown(Shutdown::Both))));
        Ok(Some(Self { socket, cancel, is_behind: Cell::new(false) }))
    }
}

fn knock(user: u32, file: &Path) -> io::Result<(UnixStream, Greeting)> {
    let socket = UnixStream::connect(wire::socket_path(user, file)?)?;
    socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    let (greeting, _) = wire::receive(&socket)?;
    socket.set_read_timeout(None)?;
    Ok((socket, greeting))
}

impl Session for Guest {
    fn canceller(&self) -> Arc<stop::Cancel> {
        self.cancel.clone()
    }
    fn ask(&self, request: Request, rows: Option<&RecordBatch>, sink: &mut Rows) -> Result<u64> {
        let ended = || Error::new(Kind::Lost, "the oncommit process that held the warehouse has ended");
        let lost = |_: io::Error| stop::check().err().unwrap_or_else(ended);
        let receive = || wire::receive::<Reply>(&self.socket).map_err(lost);
        while self.is_behind.get() {
            self.is_behind.set(receive()?.0.is_none());
        }
        wire::send(&self.socket, &request, rows).map_err(lost)?;
        loop {
            match receive()? {
                // It is the host that was asked to stop.
                (Some(Err(Error { kind: Kind::Interrupted, .. })), _) => return Err(ended()),
                (Some(done), _) => return done,
                (None, rows) => rows.map_or(Ok(()), &mut *sink).inspect_err(|_| self.is_behind.set(true))?,
            }
        }
    }
}
