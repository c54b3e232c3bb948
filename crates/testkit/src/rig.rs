//! A source, a warehouse and a config with one load between them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::{Client, Database, Engine, Output, Running, Server, eventually, oracle};

pub struct Rig {
    pub source: Database,
    pub warehouse: Database,
    pub capture: String,
    binary: PathBuf,
    folder: TempDir,
}

impl Rig {
    /// `setup` reads like `postgres_log` or `mysql_triggers_into_postgres`. The default is into DuckDB.
    pub fn new(binary: &str, setup: &str) -> Self {
        let words: Vec<_> = setup.split('_').collect();
        let engine = |word: usize| match words.get(word).copied() {
            Some("postgres") => Engine::Postgres,
            Some("mysql") => Engine::MySql,
            Some("sqlite") => Engine::Sqlite,
            Some("clickhouse") => Engine::ClickHouse,
            _ => Engine::DuckDb,
        };
        let folder = tempfile::tempdir().unwrap();
        let [source, warehouse] = [0, 3].map(|word| Database::new(engine(word), folder.path()));
        let rig = Self { source, warehouse, capture: words[1].into(), binary: binary.into(), folder };
        rig.configure("");
        rig
    }

    /// Moves the source to a server that no other test uses.
    pub fn on_own_server(mut self, options: &[&str]) -> Self {
        self.source = Database::on(self.source.engine, Some(Server::new(self.source.engine, options)), self.folder());
        self.configure("");
        self
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// `more` follows the load's own lines.
    pub fn configure(&self, more: &str) {
        self.configure_from(&self.source.url(), more);
    }

    pub fn configure_from(&self, url: &str, more: &str) {
        let (warehouse, capture) = (self.warehouse.url(), &self.capture);
        self.write_config(format!(
            "[databases]\nshop = \"{url}\"\nreports = \"{warehouse}\"\n\
             [loads.all]\nfrom = \"shop\"\nto = \"reports\"\ncapture = \"{capture}\"\n{more}\n"
        ));
    }

    /// A config with no load. `more` follows the line for `shop`.
    pub fn configure_alone(&self, more: &str) {
        self.write_config(format!("[databases]\nshop = \"{}\"\n{more}\n", self.source.url()));
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        fs::write(self.folder().join(file), text).unwrap();
    }

    pub fn config(&self) -> String {
        fs::read_to_string(self.folder().join("oncommit.toml")).unwrap()
    }

    pub fn write_config(&self, text: impl AsRef<[u8]>) {
        self.write("oncommit.toml", text);
    }

    /// The one of these that is for the source's engine.
    pub fn pick<T>(&self, postgres: T, mysql: T, sqlite: T) -> T {
        match self.source.engine {
            Engine::Postgres => postgres,
            Engine::MySql => mysql,
            _ => sqlite,
        }
    }

    /// A subquery of the numbers `n` from 1 to `last`.
    pub fn numbers(&self, last: u32) -> String {
        let digit = "(SELECT 0 AS d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 \
            UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
        let places = 0..(last - 1).max(1).ilog10() + 1;
        let sum: String = places.clone().map(|place| format!(" + {} * d{place}.d", 10_u32.pow(place))).collect();
        let digits: Vec<_> = places.map(|place| format!("{digit} d{place}")).collect();
        format!("(SELECT 1{sum} AS n FROM {} WHERE 1{sum} <= {last}) numbers", digits.join(", "))
    }

    /// As the application.
    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.source.connect().run(sql);
    }

    pub fn connect(&self) -> Client {
        self.source.connect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(self.folder());
        command
    }

    /// `line` is split at its spaces.
    pub fn oncommit(&self, line: &str) -> Output {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn load(&self) -> Output {
        self.oncommit("run --once").exits(0)
    }

    /// Loads, and asserts that the warehouse then equals the source.
    #[track_caller]
    pub fn load_equal(&self) -> Output {
        let output = self.load();
        self.assert_equal();
        output
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Running::start(command, self.folder().join(format!("{}.log", COUNT.fetch_add(1, Ordering::Relaxed))))
    }

    /// `oncommit run`, once it has caught up.
    #[track_caller]
    pub fn follow(&self) -> Running {
        let mut running = self.spawn(&mut self.command(&["run"]));
        running.wait_for("following");
        running
    }

    /// `oncommit run --once`, stopped at a crash point.
    #[track_caller]
    pub fn freeze_at(&self, point: &str) -> Running {
        let mut running = self.spawn(self.command(&["run", "--once"]).env("ONCOMMIT_FREEZE_AT", point));
        running.wait_until_frozen();
        running
    }

    /// Asks the warehouse through `oncommit query`. Each row is a line of CSV, and an error is the only line.
    pub fn query(&self, sql: &str) -> Vec<String> {
        let output = Output::of(&mut self.command(&["query", sql, "--format", "csv", "--database", "reports"]));
        if output.code == Some(0) {
            output.stdout.lines().skip(1).map(str::to_owned).collect()
        } else {
            vec![output.stderr]
        }
    }

    #[track_caller]
    pub fn expect(&self, sql: &str, lines: &[&str]) {
        assert_eq!(self.query(sql), lines, "{sql}");
    }

    #[track_caller]
    pub fn expect_soon(&self, sql: &str, lines: &[&str]) {
        eventually(lines, || self.query(sql));
    }

    /// Every table and value, but for the tables and `table.column`s named. No `run` may be going.
    #[track_caller]
    pub fn assert_equal_but(&self, left_out: &[&str]) {
        oracle::assert_equal(&mut self.source.admin(), &mut self.warehouse.connect(), left_out);
    }

    #[track_caller]
    pub fn assert_equal(&self) {
        self.assert_equal_but(&[]);
    }
}
