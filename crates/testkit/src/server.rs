//! Database servers on free loopback ports, which end with the tests however those end.
//!
//! `TEST_POSTGRES` and `TEST_MYSQL` name the folders of other versions' programs.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

use crate::{Client, Engine, eventually};

const NOBODY: u32 = 65534;
/// Ends its server once its input closes, and then removes the folder unless it was told to keep it.
const KEEPER: &str =
    r#"folder=$1 signal=$2; shift 2; "$@" & read -r keep; kill -"$signal" $!; wait; [ "$keep" ] || rm -rf "$folder""#;

pub struct Server {
    pub engine: Engine,
    pub port: u16,
    pub folder: PathBuf,
    options: Vec<String>,
    keeper: Mutex<Option<Child>>,
}

impl Server {
    /// The one that tests share, each with a database of its own.
    pub fn shared(engine: Engine) -> Arc<Self> {
        static POSTGRES: LazyLock<Arc<Server>> = LazyLock::new(|| Server::new(Engine::Postgres, &[]));
        static MYSQL: LazyLock<Arc<Server>> = LazyLock::new(|| Server::new(Engine::MySql, &[]));
        if engine == Engine::Postgres { POSTGRES.clone() } else { MYSQL.clone() }
    }

    /// `options` are `--name=value`. Its folder has a certificate for localhost, and `ca.crt` that signed it.
    pub fn new(engine: Engine, options: &[&str]) -> Arc<Self> {
        let folder = tempfile::Builder::new().prefix("oncommit-server").tempdir().unwrap().keep();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self {
            engine,
            port,
            folder,
            options: options.iter().map(|it| it.to_string()).collect(),
            keeper: Mutex::default(),
        };
        let key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2";
        server.run("openssl", &format!("{key} -subj /CN=authority -keyout ca.key -out ca.crt"));
        server.run(
            "openssl",
            &format!(
                "{key} -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
            ),
        );
        let data = format!("--no-defaults --datadir={}/data", server.folder.display());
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

    pub fn is_mariadb() -> bool {
        std::env::var_os("TEST_MYSQL").is_none()
    }

    /// PostgreSQL will not run as root.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder);
        command
    }

    pub fn run(&self, program: impl AsRef<Path>, arguments: &str) {
        let output = self.command(&program).args(arguments.split_whitespace()).output();
        let output =
            output.unwrap_or_else(|error| panic!("`make test` installs {}: {error}", program.as_ref().display()));
        assert!(output.status.success(), "{output:?}");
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
                    "--no-defaults --datadir={folder}/data --port={port} --socket={folder}/mysql.sock --bind-address=127.0.0.1 \
                 --skip-name-resolve=0 --server-id=1 --log-bin=binlog --binlog-format=ROW --log-bin-trust-function-creators \
                 --sync-binlog=0 --innodb-flush-log-at-trx-commit=2 --character-set-server=utf8mb4 --max-allowed-packet=256M \
                 --ssl-cert={folder}/server.crt --ssl-key={folder}/server.key {}",
                    if Self::is_mariadb() { "" } else { "--mysqlx=OFF --gtid-mode=ON --enforce-gtid-consistency" },
                ),
            ),
        };
        let log = File::options().create(true).append(true).open(self.folder.join("log")).unwrap();
        let mut keeper = self.command("sh");
        keeper.args(["-c", KEEPER, "sh"]).arg(&self.folder).arg(signal).arg(program(self.engine, name));
        keeper.args(settings.split_whitespace()).args(&self.options).process_group(0);
        *self.keeper.lock().unwrap() =
            Some(keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).spawn().unwrap());
        eventually(Ok(()), || {
            self.connect("root", "").map(drop).map_err(|_| fs::read_to_string(self.folder.join("log")).unwrap())
        });
    }

    /// As abruptly as a crash.
    pub fn stop(&self) {
        let mut keeper = self.keeper.lock().unwrap().take().unwrap();
        std::io::Write::write_all(keeper.stdin.as_mut().unwrap(), b"keep\n").unwrap();
        keeper.wait().unwrap();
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
                "--default-character-set=utf8mb4",
            ]),
        };
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.keeper.get_mut().unwrap().iter_mut().for_each(|keeper| drop(keeper.wait()));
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
