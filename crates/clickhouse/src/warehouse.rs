//! A ClickHouse database as a [`Warehouse`].

use std::collections::HashMap;
use std::io::BufReader;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use oncommit_core::sql::{ident, list};
use oncommit_core::*;

use crate::connection::{Http, escaped, lost};
use crate::dialect::{ClickHouseDialect, literal};
use crate::transaction::Writer;
use crate::{Server, session, stored, types};

/// The first long-term release that has every date from the year 1 to 9999.
const OLDEST: [u32; 2] = [26, 8];

struct ClickHouse {
    writer: Writer,
    dialect: ClickHouseDialect,
}

pub fn open(server: &Server) -> Result<Box<dyn Warehouse>> {
    let (writer, dialect) = (Writer::new(Http::new(server)?), ClickHouseDialect { database: server.database.clone() });
    let warehouse = ClickHouse { writer, dialect };
    let version = warehouse.select_one(
        "SELECT version(), (SELECT count() > 0 FROM system.databases
           WHERE name = currentDatabase() AND engine IN ('Replicated', 'Shared'))",
    )?;
    if version.text(0).split('.').map_while(|number| number.parse::<u32>().ok()).lt(OLDEST) {
        return Err(Error::refused(format!("this is ClickHouse {}", version.text(0))).help("use 26.8 or later"));
    }
    // Staged rows are in one server's memory, and the next request may reach another.
    if version.flag(1) {
        let error = Error::refused(format!("{} is a database of several servers", server.database));
        return Err(error.help("name one server, and a database there with the Atomic engine"));
    }
    Ok(Box::new(warehouse))
}

impl Connection for ClickHouse {
    fn execute(&self, sql: &str) -> Result<u64> {
        self.writer.execute(sql)
    }

    fn select(&self, sql: &str) -> Result<Vec<Row>> {
        self.writer.http().select(&self.writer.seeing(sql)?)
    }
}

impl Warehouse for ClickHouse {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn sibling(&self) -> Result<Box<dyn Warehouse>> {
        Ok(Box::new(Self { writer: self.writer.sibling(), dialect: self.dialect.clone() }))
    }

    fn tables(&self) -> Result<HashMap<TableName, Vec<String>>> {
        Ok(columns_by_table(self.select(&format!(
            "SELECT nullif(database, {}), table, name FROM system.columns
             WHERE lower(database) NOT IN ('system', 'information_schema') AND position(database, '{}') = 0
               AND NOT startsWith(table, '{}') ORDER BY position",
            literal(&self.dialect.database),
            session::INFIX,
            stored::PREFIX,
        ))?))
    }

    fn obstacles(&self) -> Result<Vec<Error>> {
        let Server { user, database, .. } = &*self.writer.home.server;
        let rights = "SELECT, INSERT, ALTER TABLE, OPTIMIZE, CREATE DATABASE, CREATE TABLE, CREATE VIEW, DROP DATABASE, DROP TABLE, DROP VIEW";
        let may =
            |name: &str| self.select_one(&format!("CHECK GRANT {rights} ON {}.*", ident(name))).map(|row| row.flag(0));
        let lacks = !may(database)? || !may(&format!("{database}{}0", session::INFIX))?;
        let grant = format!("GRANT {rights} ON {}*.* TO {}", ident(database), ident(user));
        Ok(unmet([(lacks, format!("{user} may not make our tables and databases"), grant)]))
    }

    fn append(&self, table: &Place, rows: &RecordBatch) -> Result<()> {
        let (http, stored) = (&self.writer.session()?.http, self.writer.stored(&table.sql(&self.dialect))?);
        let insert = escaped(&format!("INSERT INTO {} ({}) FORMAT ArrowStream", stored.rows, stored.names()));
        // The statement goes in the body, since a URL could not hold a wide table's names.
        let body = [insert.as_bytes(), b"\n", &types::encode(rows, &stored.columns)?].concat();
        http.post(&[("wait_end_of_query", "1"), ("optimize_on_insert", "0")], body)?.bytes().map(drop).map_err(lost)
    }

    fn read(&self, columns: &[Column], from: &str, sink: &mut Rows) -> Result<()> {
        let value = |column: &Column| match self.dialect.cast(&ident(&column.name), &column.ty) {
            uuid if column.ty == ColumnType::Uuid => format!("UUIDToNum({uuid})"),
            // Arrow's own time stops short of 24:00.
            time if column.ty == ColumnType::Time => format!("toInt64(toDecimal128({time}, 6) * 1000000)"),
            value => value,
        };
        let values =
            list(columns.iter().enumerate(), |(index, column)| format!("{} AS _oncommit_{index}", value(column)));
        let answer =
            self.writer.http().ask(&self.writer.seeing(&format!("SELECT {values} FROM {from}"))?, "ArrowStream")?;
        let (mut stream, schema) = (BufReader::with_capacity(1 << 16, answer), schema_of(columns));
        StreamReader::try_new(&mut stream, None)
            .map_err(lost)?
            .try_for_each(|rows| sink(types::decode(&rows.map_err(lost)?, &schema)?))?;
        // Only the end of the answer shows that no error cut it short.
        std::io::copy(&mut stream, &mut std::io::sink()).map(drop).map_err(lost)
    }

    fn describe(&self, select: &str) -> Result<Vec<Column>> {
        let described = self.writer.http().select(&format!("DESCRIBE ({select})"))?;
        Ok(described.iter().map(|row| Column::new(row.text(0), types::called(row.text(1)))).collect())
    }

    fn answer(&self, sql: &str, answer: &mut dyn Answer) -> Result<()> {
        crate::answer::answer(&self.writer.home, sql, answer)
    }

    fn lock(&self, name: &str, wait: Duration) -> Result<bool> {
        let start = Instant::now();
        while !self.writer.session()?.lock(name)? {
            if start.elapsed() >= wait {
                return Ok(false);
            }
            // By chance, so that two rivals do not keep meeting.
            stop::sleep(Duration::from_millis(fastrand::u64(20..200)))?;
        }
        self.writer.forget();
        Ok(true)
    }

    fn unlock(&self, name: &str) -> Result<()> {
        self.writer.session()?.unlock(name)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        session::is_locked(self.writer.http(), name, false)
    }

    fn scrub(&self) -> Result<()> {
        self.writer.scrubs.set(true);
        Ok(())
    }
}
