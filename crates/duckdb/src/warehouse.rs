//! A DuckDB warehouse, whether this process holds its file or another does.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::cast;
use oncommit_core::sql::{ident, list};
use oncommit_core::*;

use crate::dialect::{DuckDialect, type_called};
use crate::guest::Guest;
use crate::holder::{CATALOG, Hold};
use crate::rewrite;
use crate::session::{Local, Request, Session};

/// How long a command that only reads waits for a program that has the file locked.
const READER_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct File {
    pub(crate) path: PathBuf,
    pub(crate) memory_limit: Option<String>,
}

impl File {
    pub fn new(path: &Path, memory_limit: Option<&str>) -> Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let in_folder = || folder.canonicalize().map(|folder| folder.join(path.file_name().unwrap_or_default()));
        let path = path.canonicalize().or_else(|_| in_folder()).map_err(|error| {
            Error::refused(format!("cannot use the folder {}: {error}", folder.display()))
                .help("create it, or mend the URL")
        })?;
        if path.is_dir() {
            return Err(Error::config(format!("{} is a folder", path.display()))
                .help("name a file, as in duckdb:reports.duckdb"));
        }
        Ok(Self { path, memory_limit: memory_limit.map(str::to_owned) })
    }
}

pub struct DuckDb {
    // Dropped before the hold, which closes the file.
    pub(crate) session: Box<dyn Session>,
    /// None for a guest.
    hold: Option<Hold>,
    pub(crate) file: File,
    access: Access,
}

pub fn open(file: &File, access: Access) -> Result<Box<dyn Warehouse>> {
    Ok(Box::new(DuckDb::open(file, access)?))
}

/// An empty warehouse that no file holds, to work out SQL in.
pub fn in_memory() -> Result<Box<dyn Warehouse>> {
    let folder =
        tempfile::tempdir().map_err(|error| Error::refused(format!("cannot make a temporary folder: {error}")))?;
    open(&File::new(&folder.path().with_extension("duckdb"), None)?, Access::Read)
}

fn attempt(file: &File, access: Access) -> Result<DuckDb> {
    let hold = match Hold::share(file, access)? {
        Some(hold) => hold,
        None => match Guest::visit(&file.path)? {
            Some(guest) => return Ok(DuckDb { session: Box::new(guest), hold: None, file: file.clone(), access }),
            None => Hold::take(file, access)?,
        },
    };
    Ok(DuckDb { session: Box::new(Local::new(&hold)?), hold: Some(hold), file: file.clone(), access })
}

impl DuckDb {
    /// Waits while another program has the file locked. To a reader, a file that is not there is empty.
    pub fn open(file: &File, access: Access) -> Result<Self> {
        let (start, mut is_told) = (Instant::now(), false);
        loop {
            match attempt(file, access) {
                Err(error)
                    if error.kind == Kind::Busy && (access == Access::Write || start.elapsed() < READER_PATIENCE) =>
                {
                    if start.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut is_told, true) {
                        tracing::warn!("waiting for {}: {}", file.path.display(), error.one_line());
                    }
                    stop::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(500)))?;
                }
                Err(error) if error.kind == Kind::Busy => return Err(Error { kind: Kind::Unavailable, ..error }),
                opened => return opened,
            }
        }
    }
    pub(crate) fn require_file(&self) -> Result<()> {
        let absent =
            || Error::refused(format!("{} is not there yet", self.file.path.display())).help("`oncommit run` makes it");
        if self.file.path.exists() { Ok(()) } else { Err(absent()) }
    }

    fn ask(&self, request: Request) -> Result<u64> {
        self.session.ask(request, None, &mut |_| Ok(()))
    }

    pub(crate) fn stream(&self, sql: String, sink: &mut Rows) -> Result<()> {
        self.session.ask(Request::Stream(sql), None, sink).map(drop)
    }
}

impl Connection for DuckDb {
    fn execute(&self, sql: &str) -> Result<u64> {
        self.ask(Request::Execute(sql.into()))
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        let mut all = Vec::new();
        self.stream(format!("SELECT CAST(COLUMNS(*) AS varchar) FROM ({sql})"), &mut |rows| {
            let row = |row| Row(rows.columns().iter().map(|column| render::text(column, row)).collect());
            all.extend((0..rows.num_rows()).map(row));
            Ok(())
        })?;
        Ok(all)
    }
}

impl Warehouse for DuckDb {
    fn dialect(&self) -> &dyn Dialect {
        &DuckDialect
    }

    fn sibling(&self) -> Result<Box<dyn Warehouse>> {
        // Waiting could be for ever, since this session keeps the file from closing.
        let sibling = attempt(&self.file, self.access).map_err(|error| Error { kind: Kind::Lost, ..error })?;
        Ok(Box::new(sibling))
    }

    fn tables(&self) -> Result<HashMap<TableName, Vec<String>>> {
        Ok(columns_by_table(self.select(&format!(
            "SELECT nullif(schema_name, 'main'), table_name, column_name FROM duckdb_columns()
             WHERE database_name = '{CATALOG}' ORDER BY column_index"
        ))?))
    }

    fn obstacles(&self) -> Result<Vec<Error>> {
        let obstacle = |path: &Path| {
            let error = rustix::fs::access(path, rustix::fs::Access::WRITE_OK).err()?;
            Some(Error::refused(format!("cannot write {}: {error}", path.display())).help("let this user write it"))
        };
        Ok(self.file.path.ancestors().take(2).filter(|path| path.exists()).filter_map(obstacle).collect())
    }

    fn append(&self, table: &Place, rows: &RecordBatch) -> Result<()> {
        self.session.ask(Request::Append(table.clone()), Some(rows), &mut |_| Ok(())).map(drop)
    }

    fn read(&self, columns: &[Column], from: &str, sink: &mut Rows) -> Result<()> {
        let value = |column: &Column| match &column.ty {
            // DuckDB would give these as text.
            ColumnType::Uuid => format!("CAST({} AS blob)", ident(&column.name)),
            ColumnType::List(item) if **item == ColumnType::Uuid => format!("CAST({} AS blob[])", ident(&column.name)),
            _ => ident(&column.name),
        };
        let schema = schema_of(columns);
        self.stream(format!("SELECT {} FROM {from}", list(columns, value)), &mut |rows| {
            let arrays =
                rows.columns().iter().zip(schema.fields()).map(|(array, field)| cast(array, field.data_type()));
            sink(RecordBatch::try_new(schema.clone(), arrays.collect::<std::result::Result<_, _>>()?)?)
        })
    }

    fn describe(&self, select: &str) -> Result<Vec<Column>> {
        let described = self.select(&format!("DESCRIBE {select}"))?;
        Ok(described.iter().map(|row| Column::new(row.text(0), type_called(row.text(1)))).collect())
    }

    fn scrub(&self) -> Result<()> {
        self.execute(&format!("CREATE TABLE IF NOT EXISTS {} (mark boolean)", rewrite::MARK))?;
        self.ask(Request::Close).map(drop)
    }

    fn back_up(&self, file: &Path) -> Result<()> {
        self.require_file()?;
        let spill = self.select_one("SELECT current_setting('temp_directory')")?;
        rewrite::copy(&*self.session, &self.file.path, Path::new(spill.text(0)), file)
    }

    fn answer(&self, sql: &str, answer: &mut dyn Answer) -> Result<()> {
        crate::answer::answer(self, sql, answer)
    }

    fn lock(&self, name: &str, wait: Duration) -> Result<bool> {
        Ok(self.ask(Request::Lock(name.into(), wait))? == 1)
    }

    fn unlock(&self, name: &str) -> Result<()> {
        self.ask(Request::Unlock(name.into())).map(drop)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        if self.lock(name, Duration::ZERO)? { self.unlock(name).map(|()| false) } else { Ok(true) }
    }

    /// A guest that stayed would keep its host from ending.
    fn reusable(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| !hold.is_broken.load(Relaxed) && !hold.is_spent.load(Relaxed))
    }

    fn make_room(&self, steps: u32) -> Result<bool> {
        Ok(self.ask(Request::MakeRoom(steps))? == 1)
    }

    fn rest(&self) {
        self.hold.iter().for_each(|hold| hold.rest());
    }
}
