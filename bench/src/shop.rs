//! The standard table, on a server that is as durable as a real one.

use oncommit_testkit::{Client, Engine, Rig, Server};

use crate::Bench;
use crate::measure::Cost;

const SUMS: &str = "SELECT count(*), sum(id), sum(customer_id), sum(length(note)) FROM orders";

impl Bench {
    /// With `rows` orders, and nothing installed.
    pub fn shop(&self, engine: &str, capture: &str, rows: u32) -> Rig {
        let mut rig = Rig::new(&self.binary, &format!("sqlite_{capture}"));
        if engine != "sqlite" {
            let (engine, options) = match engine {
                "postgres" => {
                    (Engine::Postgres, &["--fsync=on", "--ssl=off", "--shared_buffers=2GB", "--max_wal_size=20GB"][..])
                }
                _ => (
                    Engine::MySql,
                    &[
                        "--sync-binlog=1",
                        "--innodb-flush-log-at-trx-commit=1",
                        "--innodb-buffer-pool-size=4G",
                        "--innodb-log-file-size=1G",
                    ][..],
                ),
            };
            rig.source = oncommit_testkit::Database::on(engine, Some(Server::new(engine, options)), rig.folder());
            rig.configure_from(&url(&rig), "tables = [\"orders\"]");
        }
        create(&rig, &rig.source);
        insert(&rig, 0, rows);
        rig.sql(rig.pick("VACUUM ANALYZE orders", "ANALYZE TABLE orders", "PRAGMA wal_checkpoint(TRUNCATE)"));
        rig
    }
}

pub fn create(rig: &Rig, database: &oncommit_testkit::Database) {
    let (id, moment) = rig.pick(("bigint", "timestamptz"), ("bigint", "timestamp(6) NULL"), ("integer", "datetime"));
    database.connect().run(&format!(
        "CREATE TABLE orders (id {id} PRIMARY KEY, customer_id int, status text, total numeric(12,2), placed_at {moment},
           note text, paid boolean, weight double precision)"
    ));
}

/// Without TLS, which not every peer would use.
pub fn url(rig: &Rig) -> String {
    rig.source.url() + rig.pick("", "?ssl-mode=disabled", "")
}

pub fn name(rig: &Rig) -> String {
    let version = rig.connect().value(rig.pick("SHOW server_version", "SELECT version()", "SELECT sqlite_version()"));
    let engine = rig.pick("PostgreSQL", if Server::is_mariadb() { "MariaDB" } else { "MySQL" }, "SQLite");
    format!("{engine} {}", version.split([' ', '-']).next().unwrap())
}

/// An order's values, from SQL for its id.
pub fn values(rig: &Rig, id: &str) -> String {
    let [placed_at, noise] = rig.pick(
        ["to_timestamp(1700000000 + ID * 7)", "md5(concat(ID))"],
        ["from_unixtime(1700000000 + ID * 7)", "md5(ID)"],
        ["datetime(1700000000 + ID * 7, 'unixepoch')", "lower(hex(randomblob(16)))"],
    );
    format!(
        "ID, ID % 9973 * 31, CASE ID % 3 WHEN 0 THEN 'shipped' WHEN 1 THEN 'new' ELSE 'paid' END, round(ID % 99991 / 100.0, 2),
         {placed_at}, 'note ' || {noise} || ID % 1000, ID % 2 = 0, ID % 7919 / 7e0"
    )
    .replace("ID % 1000", "(ID % 1000)")
    .replace("ID", &format!("({id})"))
}

/// Orders with the ids after `after`, in one transaction.
pub fn insert(rig: &Rig, after: u32, rows: u32) {
    let mut client = rig.connect();
    client.run("BEGIN");
    for first in (0..rows).step_by(100_000) {
        let (values, numbers) =
            (values(rig, &format!("n + {}", after + first)), rig.numbers((rows - first).min(100_000)));
        client.run(&format!("INSERT INTO orders SELECT {values} FROM {numbers} ORDER BY n"));
    }
    client.run("COMMIT");
}

/// Commits without waiting for the disk, where only what follows is timed.
pub fn hurry(rig: &Rig, is_hurried: bool) {
    let level = u8::from(!is_hurried);
    match rig.source.engine {
        Engine::Postgres => rig.sql(&format!("ALTER ROLE CURRENT_USER SET synchronous_commit = {level}")),
        Engine::MySql => rig
            .source
            .admin()
            .run(&format!("SET GLOBAL sync_binlog = {level}, innodb_flush_log_at_trx_commit = {level}")),
        _ => {}
    }
}

pub fn assert_same(rig: &Rig, copy: &mut Client) {
    assert_eq!(copy.value(SUMS), rig.connect().value(SUMS), "a contestant's result is wrong");
}

pub fn ours(rig: &Rig, arguments: &[&str]) -> Option<Cost> {
    Some(Cost::of_program(&rig.command(arguments)).expect("oncommit works"))
}
