//! Throwaway database servers.
//!
//! `TEST_POSTGRES` and `TEST_MYSQL` name the folders of other versions' programs.

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use crate::{Client, Daemon, Engine, eventually};

pub struct Server {
    pub engine: Engine,
    daemon: Daemon,
    options: String,
}

impl Deref for Server {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl Server {
    /// The one that tests share, each with a database of its own.
    pub fn shared(engine: Engine) -> Arc<Self> {
        static POSTGRES: LazyLock<Arc<Server>> = LazyLock::new(|| Server::new(Engine::Postgres, &[]));
        static MYSQL: LazyLock<Arc<Server>> = LazyLock::new(|| Server::new(Engine::MySql, &[]));
        if engine == Engine::Postgres { POSTGRES.clone() } else { MYSQL.clone() }
    }

    /// `options` are `--name=value`.
    pub fn new(engine: Engine, options: &[&str]) -> Arc<Self> {
        let server = Self { engine, daemon: Daemon::default(), options: options.join(" ") };
        // A server that starts deletes the temporary tables that it finds, and their owner then crashes.
        let data = format!("--no-defaults --datadir={0}/data --tmpdir={0}", server.folder.display());
        match engine {
            Engine::Postgres => {
                server.run(program(engine, "initdb"), "-D data -U root -E UTF8 --locale=C --no-sync -A trust");
                let access = "local all all trust\nhostssl all +guarded 127.0.0.1/32 scram-sha-256\n\
                    host all +guarded 127.0.0.1/32 reject\nhost all all 127.0.0.1/32 trust\nhost replication all 127.0.0.1/32 trust\n";
                fs::write(server.folder.join("data/pg_hba.conf"), access).unwrap();
            }
            _ if Self::is_mariadb() => server
                .run("mariadb-install-db", &format!("{data} --auth-root-authentication-method=normal --skip-test-db")),
            _ => server.run(program(engine, "mysqld"), &format!("{data} --initialize-insecure")),
        }
        server.start();
        if engine == Engine::Postgres {
            server.admin("postgres").run("CREATE ROLE guarded");
        }
        Arc::new(server)
    }

    /// A read-only server that follows this one.
    pub fn replica(&self) -> Arc<Self> {
        if self.engine == Engine::Postgres {
            let standby = Self { engine: self.engine, daemon: Daemon::default(), options: self.options.clone() };
            let from = format!("-h 127.0.0.1 -p {} -U root -d dbname=postgres", self.port);
            standby.run(
                program(self.engine, "pg_basebackup"),
                &format!("{from} -D data -R -c fast --no-sync -C -S standby"),
            );
            standby.start();
            return Arc::new(standby);
        }
        let (replica, port) =
            (Self::new(self.engine, &["--server-id=2", "--log-slave-updates", "--read-only"]), self.port);
        self.admin("").run("SET sql_log_bin = 0; CREATE USER replica; GRANT REPLICATION SLAVE ON *.* TO replica");
        let from = format!("_HOST = '127.0.0.1', SOURCE_PORT = {port}, SOURCE_USER = 'replica'");
        replica.admin("").run(&match Self::is_mariadb() {
            true => format!("CHANGE MASTER TO MASTER{}, MASTER_USE_GTID = slave_pos; START SLAVE", from.replace("SOURCE", "MASTER")),
            false => format!("CHANGE REPLICATION SOURCE TO SOURCE{from}, SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1; START REPLICA"),
        });
        replica
    }

    pub fn promote(&self) {
        self.admin("").run(if self.engine == Engine::Postgres {
            "SELECT pg_promote()"
        } else {
            "STOP REPLICA; SET GLOBAL read_only = 0"
        });
    }

    pub fn is_mariadb() -> bool {
        std::env::var_os("TEST_MYSQL").is_none()
    }

    pub fn start(&self) {
        let (folder, port) = (self.folder.display(), self.port);
        let (signal, name, settings) = match self.engine {
            Engine::Postgres => (
                "QUIT",
                "postgres",
                format!(
                    "-D data -p {port} -k {folder} -h 127.0.0.1 --fsync=off --wal_level=logical --max_replication_slots=100 \
                 --max_prepared_transactions=4 --ssl=on --ssl_cert_file=../server.crt --ssl_key_file=../server.key"
                ),
            ),
            _ => (
                "KILL",
                "mysqld",
                format!(
                    "--no-defaults --datadir={folder}/data --tmpdir={folder} --port={port} --socket={folder}/mysql.sock --bind-address=127.0.0.1 \
                 --skip-name-resolve=0 --server-id=1 --log-bin=binlog --binlog-format=ROW --log-bin-trust-function-creators \
                 --sync-binlog=0 --innodb-flush-log-at-trx-commit=2 --character-set-server=utf8mb4 --max-allowed-packet=256M \
                 --ssl-cert={folder}/server.crt --ssl-key={folder}/server.key {}",
                    if Self::is_mariadb() { "" } else { "--mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency" },
                ),
            ),
        };
        self.spawn(program(self.engine, name), &format!("{settings} {}", self.options), signal);
        eventually(Ok(()), || self.connect("root", "").map(drop).map_err(|_| self.read("log")));
    }

    pub fn connect(&self, user: &str, database: &str) -> Result<Client, String> {
        Client::server(self.engine, &self.folder, self.port, user, database)
    }

    pub fn admin(&self, database: &str) -> Client {
        self.connect("root", database).unwrap()
    }

    /// One of the engine's own client programs, signed in.
    pub fn client_program(&self, name: &str, user: &str) -> Command {
        let mut command = Command::new(program(self.engine, name));
        match self.engine {
            Engine::Postgres => command.arg("-h").arg(&self.folder).args(["-p", &self.port.to_string(), "-U", user]),
            _ => command.arg("--no-defaults").arg("-S").arg(self.folder.join("mysql.sock")).args([
                "-u",
                user,
                "--loose-default-character-set=utf8mb4",
            ]),
        };
        command
    }
}

fn program(engine: Engine, name: &str) -> PathBuf {
    let chosen =
        std::env::var_os(if engine == Engine::Postgres { "TEST_POSTGRES" } else { "TEST_MYSQL" }).map(PathBuf::from);
    let debian = || match (engine, name) {
        (Engine::Postgres, _) => {
            let versions = fs::read_dir("/usr/lib/postgresql").expect("`make test` installs PostgreSQL");
            versions.map(|version| version.unwrap().path().join("bin")).max().unwrap()
        }
        (_, "mysqld") => "/usr/sbin".into(),
        _ => "/usr/bin".into(),
    };
    chosen.unwrap_or_else(debian).join(name)
}
