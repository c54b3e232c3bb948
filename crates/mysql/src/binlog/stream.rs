//! A connection that the server sends its binlog down, and how far it has got.

use mysql::binlog::events::Event;
use mysql::{BinlogRequest, BinlogStream};
use oncommit_core::sql::literal;
use oncommit_core::*;

use super::gtids::Gtids;
use super::kinds::{FORMAT_DESCRIPTION, HEARTBEAT, ROTATE};
use crate::Server;
use crate::connection::{MySql, translate};

/// A file's number, and an offset in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub u64, pub u64);

impl Place {
    pub fn new(file: &str, offset: i64) -> Self {
        Self(file.rsplit('.').next().and_then(|number| number.parse().ok()).unwrap_or_default(), offset as u64)
    }
}

pub struct Stream {
    events: BinlogStream,
    /// Any binlog file's name. They differ only in their numbers.
    file: String,
    pub place: Place,
}

impl Stream {
    /// Starts with the first transaction that is not in `after`. The inner error says why the server cannot.
    pub fn open(server: &Server, after: &Gtids, file: &str) -> Result<std::result::Result<Self, String>> {
        let mysql = MySql::connect(server)?;
        // Without heartbeats a server would never notice that we are gone.
        mysql.execute("SET @master_heartbeat_period = 1000000000, @source_heartbeat_period = 1000000000")?;
        // A second reader with the same id would end the first.
        let request = BinlogRequest::new(fastrand::u32(1 << 31..));
        let request = match after {
            Gtids::MySql(_, sids) => request.with_use_gtid(true).with_sids(sids.clone()),
            Gtids::MariaDb(_) => {
                let state = literal(&after.to_string());
                mysql.execute(&format!("SET @mariadb_slave_capability = 4, @slave_connect_state = {state}"))?;
                request
            }
        };
        let events = mysql.into_driver().get_binlog_stream(request).map_err(translate)?;
        let mut stream = Self { events, file: file.into(), place: Place::default() };
        loop {
            match stream.receive() {
                Ok(event) if event.header().event_type_raw() == FORMAT_DESCRIPTION => return Ok(Ok(stream)),
                Ok(_) => {}
                Err(mysql::Error::MySqlError(refusal)) if refusal.code == 1236 => return Ok(Err(refusal.message)),
                Err(error) => return Err(translate(error)),
            }
        }
    }

    /// Waits for the next event, so there must be one.
    pub fn next(&mut self) -> Result<Event> {
        let event = self.receive().map_err(|error| Error { kind: Kind::Lost, ..translate(error) })?;
        let is_logged = event.header().log_pos() != 0
            && ![FORMAT_DESCRIPTION, ROTATE, HEARTBEAT].contains(&event.header().event_type_raw());
        if let (true, Some(stored), Ok(Some(algorithm))) =
            (is_logged, event.checksum(), event.footer().get_checksum_alg())
            && u32::from_le_bytes(stored) != event.calc_checksum(algorithm)
        {
            let help = "`oncommit adopt` with --as moved starts again from the tables";
            return Err(Error::refused("the binlog holds an event that fails its checksum").help(help));
        }
        Ok(event)
    }

    fn receive(&mut self) -> mysql::Result<Event> {
        let ended = || std::io::Error::other("the server ended the binlog stream").into();
        let event = self.events.next().ok_or_else(ended).and_then(|event| event)?;
        let (kind, offset) = (event.header().event_type_raw(), u64::from(event.header().log_pos()));
        if kind == ROTATE {
            // The first of these comes before the event that says whether a checksum follows the name.
            let name = event.data().get(8..).unwrap_or_default();
            self.place = Place::new(&String::from_utf8_lossy(name.get(..self.file.len()).unwrap_or(name)), 0);
        } else if offset != 0 {
            // An event has only the low half of its offset, and one transaction can fill more.
            let same_half = self.place.1 & !u64::from(u32::MAX) | offset;
            let has_wrapped = same_half + (1 << 31) < self.place.1;
            self.place.1 = self.place.1.max(same_half + (u64::from(has_wrapped) << 32));
        }
        Ok(event)
    }
}
