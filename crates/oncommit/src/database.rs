//! Which engine a URL means.

use std::path::{Path, PathBuf};

use oncommit_core::{Access, Error, Result, Source, Warehouse, nearest};

const SCHEMES: [&str; 7] = ["postgres", "postgresql", "mysql", "mariadb", "sqlite", "duckdb", "clickhouse"];
const FORMS: &str = "write postgres://user@host/database, mysql://user@host/database, clickhouse://user@host/database, sqlite:FILE or duckdb:FILE";

pub enum Database {
    Postgres(Box<oncommit_postgres::Server>),
    MySql(Box<oncommit_mysql::Server>),
    ClickHouse(Box<oncommit_clickhouse::Server>),
    Sqlite(PathBuf),
    DuckDb { path: PathBuf, memory_limit: Option<String> },
}

impl Database {
    /// Relative paths start at `folder`.
    pub fn parse(url: &str, folder: &Path) -> Result<Self> {
        let (scheme, rest) = url.trim().trim_start_matches("jdbc:").split_once(':').unwrap_or_default();
        // As in SQLAlchemy's postgresql+psycopg.
        let scheme = scheme.split('+').next().unwrap_or_default();
        let server = || rest.strip_prefix("//").ok_or_else(|| Error::config("the URL has no `//`").help(FORMS));
        let file = |path: &str| match path.strip_prefix("//").unwrap_or(path) {
            "" | ":memory:" => Err(Error::config("the URL names no file").help(FORMS)),
            path => Ok(folder.join(path)),
        };
        match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => {
                Ok(Self::Postgres(oncommit_postgres::Server::parse(server()?, folder)?.into()))
            }
            "mysql" | "mysql2" | "mariadb" => Ok(Self::MySql(oncommit_mysql::Server::parse(server()?, folder)?.into())),
            "clickhouse" => Ok(Self::ClickHouse(oncommit_clickhouse::Server::parse(server()?, folder)?.into())),
            "sqlite" => file(rest).map(Self::Sqlite),
            "duckdb" => {
                let (path, options) = rest.split_once('?').map_or((rest, None), |(path, it)| (path, Some(it)));
                let limit = |options: &str| {
                    let unknown =
                        || Error::config("the URL has an unknown option").help("it may have ?memory_limit=2GB");
                    options.strip_prefix("memory_limit=").map(str::to_owned).ok_or_else(unknown)
                };
                Ok(Self::DuckDb { path: file(path)?, memory_limit: options.map(limit).transpose()? })
            }
            other => Err(Error::config("the URL names no engine that oncommit knows")
                .help(nearest(other, SCHEMES).map_or(FORMS.into(), |scheme| format!("did you mean {scheme}:?")))),
        }
    }

    pub fn engine(&self) -> &'static str {
        match self {
            Self::Postgres(_) => "PostgreSQL",
            Self::MySql(_) => "MySQL",
            Self::ClickHouse(_) => "ClickHouse",
            Self::Sqlite(_) => "SQLite",
            Self::DuckDb { .. } => "DuckDB",
        }
    }

    /// Where its engine's own client looks for a password.
    pub fn password_variable(&self) -> Option<&'static str> {
        match self {
            Self::Postgres(_) => Some("PGPASSWORD"),
            Self::MySql(_) => Some("MYSQL_PWD"),
            Self::ClickHouse(_) => Some("CLICKHOUSE_PASSWORD"),
            Self::Sqlite(_) | Self::DuckDb { .. } => None,
        }
    }

    pub fn source(&self) -> Result<Box<dyn Source>> {
        match self {
            Self::Postgres(server) => server.source(),
            Self::MySql(server) => server.source(),
            Self::Sqlite(path) => oncommit_sqlite::open(path),
            Self::DuckDb { .. } | Self::ClickHouse(_) => Err(self.no_source()),
        }
    }

    pub fn can_be_source(&self) -> bool {
        !matches!(self, Self::DuckDb { .. } | Self::ClickHouse(_))
    }

    pub fn no_source(&self) -> Error {
        Error::config(format!("{} can only be loaded into", self.engine()))
            .help("load from PostgreSQL, MySQL or SQLite")
    }

    pub fn warehouse(&self, access: Access) -> Result<Box<dyn Warehouse>> {
        match self {
            Self::Postgres(server) => server.warehouse(),
            Self::MySql(server) => server.warehouse(),
            Self::ClickHouse(server) => server.warehouse(),
            Self::DuckDb { path, memory_limit } => {
                oncommit_duckdb::open(&oncommit_duckdb::File::new(path, memory_limit.as_deref())?, access)
            }
            Self::Sqlite(_) => Err(no_warehouse()),
        }
    }
}

pub fn no_warehouse() -> Error {
    Error::config("SQLite cannot be a warehouse").help("load into DuckDB, PostgreSQL, MySQL or ClickHouse")
}
