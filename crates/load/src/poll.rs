//! Capture by SELECT alone. It only makes changes arrive sooner: what keeps the warehouse right is
//! the comparison that every polled table gets, so nothing here is stored or has to be complete.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use oncommit_core::sql::{ident, join, list, literal};
use oncommit_core::*;

use crate::TableOptions;

const INTERVAL: Duration = Duration::from_secs(1);
/// A transaction may commit this long after it stamped its rows.
const OVERLAP: Duration = Duration::from_secs(30);
/// A row can change twice under one stamp, so it is read again for this long.
const STAMP_GRAIN: Duration = Duration::from_millis(1500);
/// Past this many rows, the table is copied whole.
const MOST_ROWS: usize = 250_000;
const POSITION: &str = "poll";

pub fn watch(table: &Table, options: &TableOptions) -> Watch {
    if table.key.is_empty() || (options.updated_at.is_empty() && options.delete_log.is_none()) {
        return Watch::Nothing(Error::refused("it is polled without a key or `updated_at`"));
    }
    Watch::Most(Error::refused("it is polled"))
}

/// How far one time column has been read.
#[derive(Clone, Default)]
struct Cursor {
    /// Its highest value at each recent poll, oldest first.
    highs: VecDeque<(Instant, String)>,
    /// Each row in the overlap, with when it was first seen and when it was last read.
    seen: HashMap<(Key, String), (Instant, Instant)>,
}

pub struct Poll {
    source: Rc<dyn Source>,
    options: IndexMap<String, TableOptions>,
    /// By the query that they read.
    cursors: HashMap<String, Cursor>,
    /// What `cursors` becomes if the batch is published.
    proposed: Option<HashMap<String, Cursor>>,
    polled: Instant,
}

impl Poll {
    pub fn new(source: Rc<dyn Source>, options: IndexMap<String, TableOptions>) -> Self {
        Self { source, options, cursors: HashMap::new(), proposed: None, polled: Instant::now() }
    }

    /// Queries that each give a table's keys, then a time.
    fn queries(&self, table: &Table) -> Vec<String> {
        let options = self.options.iter().find(|(name, _)| table.is_called(name)).map(|(_, options)| options);
        let Some(options) = options.filter(|_| table.is_captured() && !table.key.is_empty()) else { return Vec::new() };
        let key = list(table.key_columns(), |column| ident(&column.name));
        let stamped =
            options.updated_at.iter().map(|column| format!("SELECT {key}, {} FROM {}", ident(column), table.from));
        stamped
            .chain(options.delete_log.iter().map(|query| query.trim_end().trim_end_matches(';').to_owned()))
            .collect()
    }

    /// The keys that are new since the cursor, or None if they are too many.
    fn read(&self, table: &Table, query: &str, cursor: &mut Cursor) -> Result<Option<Vec<Key>>> {
        // SQLite gives any value as text only from a column that is declared so.
        let at = Column { native: "TEXT".into(), ..Column::new("oncommit_at", ColumnType::Text) };
        let columns: Vec<_> = table.key_columns().cloned().chain([at.clone()]).collect();
        let with = format!("WITH q ({}) AS ({query}\n)", list(&columns, |column| ident(&column.name)));
        let now = Instant::now();
        while cursor.highs.get(1).is_some_and(|(then, _)| now - *then > OVERLAP) {
            cursor.highs.pop_front();
        }
        let mut rows = Vec::new();
        if let Some((_, low)) = cursor.highs.front() {
            let present = join(table.key_columns(), "", |column| format!(" AND {} IS NOT NULL", ident(&column.name)));
            let recent = format!("SELECT * FROM q WHERE oncommit_at >= {}{present} LIMIT {MOST_ROWS}", literal(low));
            self.source.read(&Table::query(columns.clone(), format!("({with} {recent}) r")), &mut |batch| {
                let (stamps, key) = (batch.column(columns.len() - 1), &batch.columns()[..columns.len() - 1]);
                let stamp = |(row, key)| (key, render::text(stamps, row).unwrap_or_default());
                rows.extend(keys_of(key).into_iter().enumerate().map(stamp));
                Ok(())
            })?;
        }
        if rows.len() == MOST_ROWS {
            *cursor = Cursor::default();
        }
        self.source.read(
            &Table::query(vec![at], format!("({with} SELECT max(oncommit_at) AS oncommit_at FROM q) r")),
            &mut |batch| {
                cursor.highs.extend(render::text(batch.column(0), 0).map(|high| (now, high)));
                Ok(())
            },
        )?;
        if rows.len() == MOST_ROWS {
            return Ok(None);
        }
        let (before, mut keys) = (std::mem::take(&mut cursor.seen), Vec::new());
        for row in rows {
            let mut times = before.get(&row).copied().unwrap_or((now, now));
            if times.1 - times.0 < STAMP_GRAIN {
                keys.push(row.0.clone());
                times.1 = now;
            }
            cursor.seen.insert(row, times);
        }
        Ok(Some(keys))
    }
}

impl Feed for Poll {
    fn wanted(&self, _tables: &[Table]) -> Result<Vec<Object>> {
        Ok(Vec::new())
    }

    fn stirred(&mut self) -> Result<bool> {
        Ok(self.polled.elapsed() >= INTERVAL)
    }

    fn resume(&mut self, _position: Option<&str>) -> Result<Continuity> {
        (self.proposed, self.polled) = (None, Instant::now());
        Ok(Continuity::Intact)
    }

    fn next(&mut self, tables: &[Table]) -> Result<Option<Vec<Change>>> {
        if self.proposed.is_some() {
            return Ok(None);
        }
        let (mut changes, mut proposed, at) = (Vec::new(), HashMap::new(), now());
        for (index, table) in tables.iter().enumerate() {
            for query in self.queries(table) {
                let mut cursor = self.cursors.get(&query).cloned().unwrap_or_default();
                match self.read(table, &query, &mut cursor) {
                    Ok(Some(keys)) => changes.extend(keys.into_iter().map(|key| Change::Key { table: index, key, at })),
                    Ok(None) | Err(Error { kind: Kind::Misfit { .. }, .. }) => {
                        changes.push(Change::Whole { table: index })
                    }
                    Err(error) => return Err(error.about(format!("cannot poll {}", table.name))),
                }
                proposed.insert(query, cursor);
            }
        }
        if changes.is_empty() {
            self.cursors = proposed.clone();
        }
        self.proposed = Some(proposed);
        Ok(Some(changes))
    }

    fn moved(&self) -> bool {
        false
    }

    fn seal(&mut self) -> Result<String> {
        Ok(POSITION.into())
    }

    fn acknowledge(&mut self, _position: &str) -> Result<()> {
        self.cursors = self.proposed.take().unwrap_or_default();
        Ok(())
    }

    fn backlog(&mut self) -> Result<Backlog> {
        Ok(Backlog::default())
    }
}
