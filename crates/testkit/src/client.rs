//! A connection to any engine, which gives values as the engine's own text.

use std::path::Path;
use std::time::Duration;

use mysql::prelude::Queryable;
use postgres::SimpleQueryMessage;
use rusqlite::types::ValueRef;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    Postgres,
    MySql,
    Sqlite,
    DuckDb,
    ClickHouse,
}

pub type Rows = Vec<Vec<Option<String>>>;

pub enum Client {
    Postgres(Box<postgres::Client>),
    MySql(mysql::Conn),
    Sqlite(rusqlite::Connection),
    DuckDb(duckdb::Connection),
    /// With the name of its database.
    ClickHouse(String),
}

impl Client {
    pub fn server(engine: Engine, folder: &Path, port: u16, user: &str, database: &str) -> Result<Self, String> {
        if engine == Engine::Postgres {
            let mut config = postgres::Config::new();
            config.host_path(folder).port(port).user(user).dbname(if database.is_empty() {
                "postgres"
            } else {
                database
            });
            let client = config.options("-c TimeZone=UTC").connect(postgres::NoTls);
            return client.map(|client| Self::Postgres(client.into())).map_err(|error| format!("{error:?}"));
        }
        let options = mysql::OptsBuilder::new()
            .socket(folder.join("mysql.sock").to_str())
            .user(Some(user))
            .db_name(Some(database).filter(|name| !name.is_empty()))
            .init(vec!["SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT'"]);
        mysql::Conn::new(options).map(Self::MySql).map_err(|error| error.to_string())
    }

    pub fn file(engine: Engine, path: &Path) -> Self {
        if engine == Engine::DuckDb {
            let connection = duckdb::Connection::open(path).unwrap();
            connection.execute_batch("SET TimeZone = 'UTC'; SET enable_progress_bar = false").unwrap();
            return Self::DuckDb(connection);
        }
        let connection = rusqlite::Connection::open(path).unwrap();
        connection.busy_timeout(Duration::from_secs(30)).unwrap();
        connection.execute_batch("PRAGMA synchronous = OFF").unwrap();
        Self::Sqlite(connection)
    }

    pub fn engine(&self) -> Engine {
        match self {
            Self::Postgres(_) => Engine::Postgres,
            Self::MySql(_) => Engine::MySql,
            Self::Sqlite(_) => Engine::Sqlite,
            Self::DuckDb(_) => Engine::DuckDb,
            Self::ClickHouse(_) => Engine::ClickHouse,
        }
    }

    /// Outside BEGIN, PostgreSQL makes one transaction of all the statements, and the others one of each.
    pub fn attempt(&mut self, sql: &str) -> Result<(), String> {
        match self {
            Self::Sqlite(connection) => connection.execute_batch(sql).map_err(|error| error.to_string()),
            Self::DuckDb(connection) => connection.execute_batch(sql).map_err(|error| error.to_string()),
            _ => self.ask(sql).map(drop),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        if let Err(error) = self.attempt(sql) {
            panic!("{error}\nin: {sql:.2000}");
        }
    }

    #[track_caller]
    pub fn select(&mut self, sql: &str) -> Rows {
        match self.ask(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {sql:.2000}"),
        }
    }

    /// Each row as one line, with `|` between its values.
    #[track_caller]
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        let line = |row: Vec<Option<String>>| {
            row.iter().map(|it| it.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        self.select(sql).into_iter().map(line).collect()
    }

    #[track_caller]
    pub fn value(&mut self, sql: &str) -> String {
        self.lines(sql).concat()
    }

    fn ask(&mut self, sql: &str) -> Result<Rows, String> {
        match self {
            Self::Postgres(client) => {
                let row = |message| match message {
                    SimpleQueryMessage::Row(row) => {
                        Some((0..row.len()).map(|it| row.get(it).map(str::to_owned)).collect())
                    }
                    _ => None,
                };
                Ok(client
                    .simple_query(sql)
                    .map_err(|error| format!("{error:?}"))?
                    .into_iter()
                    .filter_map(row)
                    .collect())
            }
            Self::MySql(connection) => {
                let (mut results, mut rows) =
                    (connection.query_iter(sql).map_err(|error| error.to_string())?, Vec::new());
                let text = |value| match value {
                    mysql::Value::Bytes(bytes) => {
                        Some(String::from_utf8(bytes).unwrap_or_else(|it| hex::encode(it.as_bytes())))
                    }
                    _ => None,
                };
                while let Some(result) = results.iter() {
                    for row in result {
                        rows.push(row.map_err(|error| error.to_string())?.unwrap().into_iter().map(text).collect());
                    }
                }
                Ok(rows)
            }
            Self::Sqlite(connection) => {
                let mut statement = connection.prepare(sql).map_err(|error| error.to_string())?;
                let text = |value: ValueRef| match value {
                    ValueRef::Null => None,
                    ValueRef::Integer(number) => Some(number.to_string()),
                    ValueRef::Real(number) => Some(format!("{number:?}")),
                    ValueRef::Text(text) => Some(String::from_utf8_lossy(text).into()),
                    ValueRef::Blob(bytes) => Some(format!("x'{}'", hex::encode(bytes))),
                };
                let columns = 0..statement.column_count();
                let rows =
                    statement.query_map([], |row| Ok(columns.clone().map(|it| text(row.get_ref_unwrap(it))).collect()));
                rows.and_then(Iterator::collect).map_err(|error| error.to_string())
            }
            Self::ClickHouse(database) => crate::ClickHouse::shared().ask(database, sql),
            Self::DuckDb(connection) => {
                let as_text = format!("SELECT CAST(COLUMNS(*) AS varchar) FROM ({sql})");
                let mut statement = connection.prepare(&as_text).map_err(|error| error.to_string())?;
                let rows =
                    statement.query_map([], |row| (0..row.as_ref().column_count()).map(|it| row.get(it)).collect());
                rows.and_then(Iterator::collect).map_err(|error| error.to_string())
            }
        }
    }
}

pub fn ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
