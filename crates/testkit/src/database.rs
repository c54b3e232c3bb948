//! One empty database, with an owner who is no superuser.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{ClickHouse, Client, Engine, Server};

pub struct Database {
    pub engine: Engine,
    /// Also the name of its owner.
    pub name: String,
    pub path: PathBuf,
    server: Option<Arc<Server>>,
}

impl Database {
    /// A file goes in `folder`.
    pub fn new(engine: Engine, folder: &Path) -> Self {
        Self::on(engine, matches!(engine, Engine::Postgres | Engine::MySql).then(|| Server::shared(engine)), folder)
    }

    pub fn on(engine: Engine, server: Option<Arc<Server>>, folder: &Path) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("db{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let database = Self { engine, path: folder.join(format!("{name}.db")), name: name.clone(), server };
        match engine {
            Engine::Postgres => {
                let mut admin = database.server().admin("");
                admin.run(&format!("CREATE ROLE {name} LOGIN REPLICATION"));
                admin.run(&format!("CREATE DATABASE {name} OWNER {name}"));
            }
            Engine::MySql => database.server().admin("").run(&format!(
                "CREATE DATABASE {name}; CREATE USER {name}; GRANT ALL ON {name}.* TO {name}; GRANT ALL ON `{name}_%`.* TO {name};
                 GRANT PROCESS, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}"
            )),
            Engine::Sqlite => database.connect().run("PRAGMA journal_mode = WAL"),
            Engine::DuckDb => {}
            Engine::ClickHouse => Client::ClickHouse("default".into()).run(&format!("CREATE DATABASE {name}")),
        }
        database
    }

    /// The same database, on a server that copies its own.
    pub fn on_replica(&self, replica: &Arc<Server>) -> Self {
        Self { engine: self.engine, name: self.name.clone(), path: self.path.clone(), server: Some(replica.clone()) }
    }

    pub fn server(&self) -> &Arc<Server> {
        self.server.as_ref().expect("it is a file")
    }

    pub fn url(&self) -> String {
        match (&self.server, self.engine) {
            (Some(server), _) => self.url_of(&self.name, server.port),
            (None, Engine::Sqlite) => format!("sqlite:{}", self.path.display()),
            (None, Engine::ClickHouse) => format!("clickhouse://{}/{}", ClickHouse::shared().place, self.name),
            (None, _) => format!("duckdb:{}", self.path.display()),
        }
    }

    /// `user` may have a password after it.
    pub fn url_of(&self, user: &str, port: u16) -> String {
        format!("{}://{user}@127.0.0.1:{port}/{}", format!("{:?}", self.engine).to_lowercase(), self.name)
    }

    /// As its owner.
    pub fn connect(&self) -> Client {
        match &self.server {
            Some(server) => server.connect(&self.name, &self.name).unwrap(),
            None if self.engine == Engine::ClickHouse => Client::ClickHouse(self.name.clone()),
            None => Client::file(self.engine, &self.path),
        }
    }

    pub fn admin(&self) -> Client {
        self.server.as_ref().map_or_else(|| self.connect(), |server| server.admin(&self.name))
    }

    /// The engine's own client, as an administrator.
    pub fn client_program(&self) -> Command {
        let mut command = match self.engine {
            Engine::Postgres => self.server().client_program("psql", "root"),
            Engine::MySql => self.server().client_program("mysql", "root"),
            _ => Command::new("sqlite3"),
        };
        match self.engine {
            Engine::Postgres => command.args(["-X", "-v", "ON_ERROR_STOP=1", &self.name]),
            Engine::MySql => command.arg(&self.name),
            _ => command.arg("-bail").arg(&self.path),
        };
        command
    }

    /// Runs a script through it.
    pub fn script(&self, sql: &[u8]) {
        let mut client = self.client_program().stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        client.stdin.take().unwrap().write_all(sql).unwrap();
        assert!(client.wait().unwrap().success());
    }

    /// The engine's own dump, with or without the rows.
    pub fn dump(&self, with_rows: bool) -> String {
        let mut command = match self.engine {
            Engine::Postgres => self.server().client_program("pg_dump", "root"),
            Engine::MySql => self.server().client_program("mysqldump", "root"),
            _ => Command::new("sqlite3"),
        };
        match self.engine {
            Engine::Postgres => {
                command.args(if with_rows { ["--clean", "--if-exists"] } else { ["-s", "-s"] }).arg(&self.name)
            }
            Engine::MySql => command
                .args((!Server::is_mariadb()).then_some("--set-gtid-purged=OFF"))
                .args(["--skip-comments", "--hex-blob", &self.name])
                .args((!with_rows).then_some("--no-data")),
            _ => command.arg(&self.path).arg(if with_rows { ".dump" } else { ".schema" }),
        };
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        // pg_dump puts a random key on these lines.
        let dump = String::from_utf8(output.stdout).unwrap();
        dump.split_inclusive('\n')
            .filter(|line| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict"))
            .collect()
    }
}

impl Drop for Database {
    /// A slot that stayed would hold the shared server's WAL.
    fn drop(&mut self) {
        if self.engine == Engine::ClickHouse {
            self.connect().attempt(&format!("DROP DATABASE {}", self.name)).ok();
        }
        if let (Engine::Postgres, Some(Ok(mut admin))) =
            (self.engine, self.server.as_ref().map(|it| it.connect("root", "")))
        {
            let slots = format!(
                "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = '{}'",
                self.name
            );
            admin.attempt(&slots).and_then(|()| admin.attempt(&format!("DROP DATABASE {} (FORCE)", self.name))).ok();
        }
    }
}
