//! Turns binlog events into the keys that may have changed.

use std::collections::HashMap;

use mysql::binlog::events::{Event, GtidEvent, QueryEvent, TableMapEvent, TransactionPayloadEvent};
use mysql_common::binlog::consts::BinlogVersion;
use mysql_common::binlog::{BinlogEvent, EventStreamReader};
use oncommit_core::*;

use super::gtids::Gtids;
use super::images::{Image, Layout, inflate};
use super::kinds::*;
use super::statement::{Statement, names};
use crate::source::Shared;

/// Past this many keys, what is held for later becomes "any row of these tables".
const MOST_HELD: usize = 200_000;
const MOST_PREPARED: usize = 10_000;
/// In a MariaDB GTID event's flags.
const PREPARED_XA: u8 = 64;

/// A row that may have changed.
#[derive(Clone, Default)]
struct Touch {
    /// None stands for any row.
    key: Option<Key>,
    removal: Option<Removal>,
    at: i64,
    image: Option<Image>,
}

/// Changes that must be read again later, by their tables' tags.
#[derive(Default)]
struct Held(Vec<(i64, Touch)>);

impl Held {
    fn add(&mut self, tag: i64, touch: Touch) {
        self.0.push((tag, touch));
        if self.0.len() > MOST_HELD {
            self.0.sort_unstable_by_key(|(tag, _)| *tag);
            self.0.dedup_by_key(|(tag, _)| *tag);
            self.0.iter_mut().for_each(|(_, touch)| *touch = Touch::default());
        }
    }
}

/// A table that events name by a number, with the event that described it.
struct Mapped {
    description: Vec<u8>,
    role: Role,
}

enum Role {
    Loaded(usize, Option<Layout>),
    Token,
    Other,
}

pub struct Reader {
    /// The transactions that the snapshot surely sees. On MariaDB, those read so far.
    pub seen: Gtids,
    /// Our token, until the binlog has shown the write of it.
    pub awaited: Option<String>,
    pub changes: Vec<Change>,
    /// By table, the versions that surely took effect, each with its time.
    pub images: HashMap<usize, Vec<(Image, i64)>>,
    /// The time of the transaction that is being read. No two have the same.
    at: i64,
    token_table: String,
    mapped: HashMap<u64, Mapped>,
    /// Whether the snapshot may not see the transaction that is being read.
    is_doubtful: bool,
    /// The changes of such transactions, until a snapshot does.
    doubted: Vec<(GtidEvent, Held)>,
    /// Those of the XA transaction that is being read, with its id once that is known.
    open: Option<(String, Held)>,
    /// They are logged when they are prepared, and take effect when they commit.
    prepared: HashMap<String, Held>,
}

impl Reader {
    pub fn new(seen: Gtids, token_table: &str) -> Self {
        let (changes, images, at, mapped, doubted, prepared) = Default::default();
        let token_table = token_table.into();
        Self {
            seen,
            awaited: None,
            changes,
            images,
            at,
            token_table,
            mapped,
            is_doubtful: false,
            doubted,
            open: None,
            prepared,
        }
    }

    pub fn has_doubts(&self) -> bool {
        self.doubted.iter().any(|(_, held)| !held.0.is_empty())
    }

    /// Starts a batch with what the last one may have been too early to see.
    pub fn start(&mut self, tables: &[Table]) {
        (self.is_doubtful, self.mapped) = (false, HashMap::new());
        for (gtid, held) in std::mem::take(&mut self.doubted).into_iter().filter(|(_, held)| !held.0.is_empty()) {
            self.begin(gtid);
            self.release(held, tables);
        }
        self.is_doubtful = false;
    }

    fn begin(&mut self, gtid: GtidEvent) {
        (self.is_doubtful, self.open) = (!self.seen.contains(&gtid), None);
        self.doubted.extend(self.is_doubtful.then(|| (gtid, Held::default())));
    }

    fn release(&mut self, held: Held, tables: &[Table]) {
        if held.0.is_empty() {
            return;
        }
        let by_tag: HashMap<_, _> = tables.iter().enumerate().map(|(index, table)| (table.tag(), index)).collect();
        for (tag, touch) in held.0 {
            by_tag.get(&tag).into_iter().for_each(|&table| self.note(tables, table, touch.clone()));
        }
    }

    fn note(&mut self, tables: &[Table], table: usize, touch: Touch) {
        let open = self.open.as_mut().map(|(_, held)| held);
        let (is_sure, doubted) = (open.is_none() && !self.is_doubtful, self.doubted.last_mut());
        let held = open.into_iter().chain(doubted.filter(|_| self.is_doubtful).map(|(_, held)| held));
        held.for_each(|held| held.add(tables[table].tag(), touch.clone()));
        let Touch { key, removal, at, image } = touch;
        if let Some(image) = image.filter(|_| is_sure) {
            self.images.entry(table).or_default().push((image, at));
        }
        self.changes.push(key.map_or(Change::Whole { table }, |key| Change::Key { table, key, at }));
        self.changes.extend(removal.map(|how| Change::Removal { table, how }));
    }

    pub fn doubt_all(&mut self, tables: &[Table]) {
        (0..tables.len()).for_each(|table| self.note(tables, table, Touch::default()));
    }

    pub fn read(&mut self, event: &Event, shared: &Shared, tables: &[Table]) -> Result<()> {
        let (kind, data) = (event.header().event_type_raw(), event.data());
        if let Some(rows) = RowsKind::of(kind) {
            return self.rows(event, rows, tables).ok_or_else(|| unknown(kind));
        }
        if [GTID, TAGGED_GTID, MARIADB_GTID].contains(&kind) {
            self.at = (i64::from(event.header().timestamp()) * 1_000_000).max(self.at + 1);
        }
        match kind {
            GTID | TAGGED_GTID => self.begin(parse(event)?),
            MARIADB_GTID => {
                let mut data = mysql_common::io::ParseBuf(data);
                let read =
                    (data.checked_eat_u64_le(), data.checked_eat_u32_le(), data.checked_eat_u8(), &mut self.seen);
                let (Some(number), Some(domain), Some(flags), Gtids::MariaDb(domains)) = read else {
                    return Err(unknown(kind));
                };
                domains.insert(domain, (event.header().server_id(), number));
                self.open = (flags & PREPARED_XA != 0).then(Default::default);
            }
            ANONYMOUS_GTID => {
                return Err(Error::refused("the binlog holds a transaction with no GTID")
                    .help("`oncommit check` says how to turn GTIDs on"));
            }
            TABLE_MAP => self.map(event, shared, tables)?,
            QUERY => self.statement(parse::<QueryEvent>(event)?.query_raw(), event, shared, tables)?,
            COMPRESSED_QUERY => {
                let sql = inflate(parse::<QueryEvent>(event)?.query_raw()).ok_or_else(|| unknown(kind))?;
                self.statement(&sql, event, shared, tables)?;
            }
            XA_PREPARE => {
                let is_committed = data.first() == Some(&1);
                // One that is forgotten has every table copied when it commits.
                let has_room = self.prepared.len() < MOST_PREPARED;
                self.prepared.extend(self.open.take().filter(|_| !is_committed && has_room));
            }
            TRANSACTION_PAYLOAD => {
                let payload = parse::<TransactionPayloadEvent>(event)?;
                let (mut inner, mut events) = (
                    payload.decompressed().map_err(|_| unknown(kind))?,
                    EventStreamReader::new(BinlogVersion::Version4),
                );
                while let Some(event) = events.read_decompressed(&mut inner).map_err(|_| unknown(kind))? {
                    self.read(&event, shared, tables)?;
                }
            }
            EXECUTE_LOAD_QUERY | INCIDENT => self.doubt_all(tables),
            _ if HARMLESS.contains(&kind) => {}
            _ => return Err(unknown(kind)),
        }
        Ok(())
    }

    fn map(&mut self, event: &Event, shared: &Shared, tables: &[Table]) -> Result<()> {
        let id = table_id(event.data()).ok_or_else(|| unknown(TABLE_MAP))?;
        if self.mapped.get(&id).is_some_and(|mapped| mapped.description == event.data()) {
            return Ok(());
        }
        let map = parse::<TableMapEvent>(event)?;
        let is_same = |logged: &str, name: &str| {
            logged == name || shared.mysql.folds_names && logged.to_lowercase() == name.to_lowercase()
        };
        let role = match tables.iter().position(|table| is_same(&map.table_name(), &table.name.name)) {
            _ if !is_same(&map.database_name(), &shared.mysql.database) => Role::Other,
            Some(table) if tables[table].is_captured() => {
                Role::Loaded(table, Layout::new(&map, &tables[table], shared.catalog().column_names(&tables[table])))
            }
            _ if map.table_name() == self.token_table => Role::Token,
            _ => Role::Other,
        };
        self.mapped.insert(id, Mapped { description: event.data().to_vec(), role });
        Ok(())
    }

    fn rows(&mut self, event: &Event, kind: RowsKind, tables: &[Table]) -> Option<()> {
        let (data, at) = (event.data(), self.at);
        // An event with no table only ends a statement.
        let Some(mapped) = self.mapped.get(&table_id(data)?) else { return (data.len() <= 12).then_some(()) };
        match &mapped.role {
            &Role::Loaded(table, ref layout) => {
                let mut touches = Vec::new();
                let take = |key, removal, image| touches.push(Touch { key: Some(key), removal, at, image });
                if layout.as_ref().and_then(|layout| layout.read(kind, &data[6..], take)).is_none() {
                    touches = vec![Touch::default()];
                }
                touches.into_iter().for_each(|touch| self.note(tables, table, touch));
            }
            Role::Token if kind.is_compressed => self.awaited = None,
            Role::Token => self.find_token(data),
            Role::Other => {}
        }
        Some(())
    }

    fn find_token(&mut self, data: &[u8]) {
        self.awaited.take_if(|token| data.windows(token.len()).any(|window| window == token.as_bytes()));
    }

    fn statement(&mut self, sql: &[u8], event: &Event, shared: &Shared, tables: &[Table]) -> Result<()> {
        let text = String::from_utf8_lossy(sql);
        match Statement::of(&text) {
            Statement::Harmless => {}
            Statement::Migration => {
                let (text, database) = (text.to_lowercase(), shared.mysql.database.to_lowercase());
                let is_here =
                    parse::<QueryEvent>(event)?.schema().to_lowercase() == database || names(&text, &database);
                let named =
                    (0..tables.len()).filter(|&table| is_here && names(&text, &tables[table].name.name.to_lowercase()));
                named.for_each(|table| self.note(tables, table, Touch::default()));
            }
            Statement::Write if text.starts_with("UPDATE \"_oncommit_") => self.find_token(sql),
            Statement::Write => self.doubt_all(tables),
            Statement::XaStart => self.open = Some(Default::default()),
            Statement::XaEnd(id) => self.open.iter_mut().for_each(|(known, _)| *known = id.into()),
            Statement::XaCommit(id) => match self.prepared.remove(id) {
                Some(held) => self.release(held, tables),
                None => self.doubt_all(tables),
            },
            Statement::XaRollback(id) => drop(self.prepared.remove(id)),
        }
        Ok(())
    }
}

fn table_id(data: &[u8]) -> Option<u64> {
    mysql_common::io::ParseBuf(data).checked_eat_u48_le()
}

fn parse<'a, T: BinlogEvent<'a>>(event: &'a Event) -> Result<T> {
    event.read_event().map_err(|_| unknown(event.header().event_type_raw()))
}

fn unknown(kind: u8) -> Error {
    Error::refused(format!("the binlog holds an event that we cannot read, of kind {kind}"))
        .help("upgrade oncommit, or set capture = \"triggers\"")
}
