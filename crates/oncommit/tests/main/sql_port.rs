//! The warehouse over the PostgreSQL protocol.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread;

use oncommit_testkit::{Daemon, Output, Rig, Running, eventually};
use postgres::error::SqlState;
use postgres::{Client, NoTls};

const ENDLESS: &str = "SELECT sum(hash(a.range, b.range)) FROM range(10000000) a, range(10000000) b";

struct Port {
    running: Running,
    rig: Rig,
    address: String,
}

impl Port {
    /// `more` goes in `[sql]`.
    fn open(more: &str) -> Self {
        let rig = crate::with_t(crate::rig("postgres_triggers"));
        rig.configure(&format!("[sql]\nlisten = '127.0.0.1:0'\npassword = 'sesame'\n{more}"));
        let mut running = rig.follow();
        Self { address: running.word_after("sql: listening on "), running, rig }
    }

    fn url(&self) -> String {
        format!("postgres://anyone:sesame@{}/reports", self.address)
    }

    fn connect(&self) -> Client {
        Client::connect(&self.url(), NoTls).unwrap()
    }

    fn psql(&self, sql: &str) -> Output {
        psql(&self.url(), sql)
    }

    fn sees_a_new_row(&self, id: i32) {
        self.rig.sql(&format!("INSERT INTO t VALUES ({id}, 'new')"));
        let mut client = self.connect();
        eventually(1, || client.query("SELECT v FROM t WHERE id = $1", &[&id]).unwrap().len());
    }
}

fn psql(url: &str, sql: &str) -> Output {
    Output::of(Command::new("psql").args(["-XAtw", url, "-c", sql]))
}

#[test]
fn the_usual_tools_list_tables_and_bind_parameters_during_a_load() {
    let port = Port::open("");
    let clients = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");
    let jdbc = format!("jdbc:postgresql://{}/reports?user=anyone&password=sesame", port.address);
    let mut writer = port.rig.connect();
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            port.psql(r"\dt").exits(0).says("public|t|table");
            port.psql(r"\d t").exits(0).says("id|integer").says("_updated_at|timestamp with time zone");
            for command in
                [r"\l", r"\dn", r"\d+ t", r"\di", r"\du", "SELECT current_user, version(), current_database()"]
            {
                port.psql(command).exits(0);
            }
            let python = std::env::var("TEST_PYTHON").expect("`make test` sets it");
            Output::of(Command::new(python).args(["analyst.py", &port.url()]).current_dir(clients)).exits(0);
            let java = ["-ea", "-cp", "/usr/share/java/postgresql.jar", "Analyst.java", &jdbc];
            Output::of(Command::new("java").args(java).current_dir(clients)).exits(0);
        });
        for id in (10..).take_while(|_| !reader.is_finished()) {
            writer.run(&format!("INSERT INTO t VALUES ({id}, 'more'); SELECT pg_sleep(0.1)"));
        }
    });
    port.sees_a_new_row(3);
    port.running.stop().exits(0).never_says("sesame");
}

#[test]
fn values_are_as_postgresql_sends_them() {
    let port = Port::open("");
    let values = "true, (-32768)::int2, 7::int4, 9223372036854775807::int8, 0.25::float4, 1e-7::float8, 'NaN'::float8, \
        '-Infinity'::float8, -0.0012::numeric(38,10), 100000000::numeric(12,2), 0::numeric(5,1), 'é,\"'::text, ''::text, NULL::int, \
        'ab'::bytea, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, date '1969-07-20', 'infinity'::date, time '23:59:59.5', \
        timestamp '1815-06-18 11:00:00.000001', timestamptz '2024-03-31 02:30+02', '-infinity'::timestamp, \
        interval '1 year 2 months 3 days 04:05:06.7', '{\"a\":[1]}'::json, ARRAY[1, NULL, 3], ARRAY['a b', '', NULL, '\"']";
    struct Raw(Option<Vec<u8>>);
    impl postgres::types::FromSql<'_> for Raw {
        fn from_sql(_: &postgres::types::Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
            Ok(Self(Some(raw.into())))
        }
        fn from_sql_null(_: &postgres::types::Type) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
            Ok(Self(None))
        }
        fn accepts(_: &postgres::types::Type) -> bool {
            true
        }
    }
    let select = format!("SELECT {values}");
    let [ours, theirs] = [port.url(), port.rig.source.url()].map(|url| {
        let row = Client::connect(&url, NoTls).unwrap().query_one(&select, &[]).unwrap();
        let cell = |(index, column): (usize, &postgres::Column)| (column.type_().clone(), row.get::<_, Raw>(index).0);
        let text = psql(&url, &format!("SET TimeZone = 'UTC'; {select}")).exits(0).stdout;
        (row.columns().iter().enumerate().map(cell).collect::<Vec<_>>(), text)
    });
    ours.0.iter().zip(&theirs.0).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
    assert_eq!(ours.1, theirs.1);
}

#[test]
fn statements_and_settings_mean_what_they_do_to_postgresql() {
    let port = Port::open("");
    for sql in [
        r"SELECT $x$public.html; $1$x$, E'it\'s; public.x', '{a,b}'::text[], '\xdeadbeef'::bytea /* a /* b */ ; */",
        "SELECT 'a''''b', public.t.v FROM public.t, pg_catalog.pg_am WHERE id = 1 AND amname = 'heap'",
        "WITH public AS (SELECT 1 AS v) SELECT current_schema, current_schema(), public.v FROM public",
        "BEGIN; SET LOCAL timezone = 'Asia/Tokyo'; SHOW TIME ZONE; COMMIT; SHOW timezone",
        "BEGIN; SET \"TimeZone\" TO 'Asia/Tokyo'; ROLLBACK; SHOW timezone",
        "BEGIN; SET TIME ZONE 'Asia/Tokyo'; COMMIT; SELECT timestamptz '2024-01-01 20:00+00'::date; RESET ALL; SHOW timezone",
        "BEGIN; DECLARE c CURSOR FOR SELECT v FROM t ORDER BY 1; SAVEPOINT s; ROLLBACK TO s; FETCH FORWARD c; FETCH 5 FROM c; CLOSE c",
    ] {
        let theirs = psql(&format!("{}?options=-cTimeZone%3DUTC", port.rig.source.url()), sql).exits(0).stdout;
        assert_eq!(port.psql(sql).exits(0).stdout.replace('"', ""), theirs, "{sql}");
    }
    port.psql("SELECT current_user, current_database(), 'a' = 'A' COLLATE nocase FROM reports.public.t")
        .says("oncommit|reports|t");
    let cursors: String = (0..5).map(|n| format!("DECLARE c{n} CURSOR FOR SELECT * FROM range(1000000000);")).collect();
    port.psql(&format!("BEGIN; {cursors}")).exits(1).says("close one");
}

#[test]
fn a_large_result_keeps_its_order() {
    let port = Port::open("");
    let select = "SELECT hash(range) % 10000000 FROM range(600000) order\nby 1";
    let by_port = port.psql(select).exits(0).stdout.lines().map(String::from).collect();
    for lines in [by_port, port.rig.query(select)] {
        assert_eq!(lines.len(), 600_000);
        assert!(lines.iter().map(|line| line.parse::<u32>().unwrap()).is_sorted());
    }
}

#[test]
fn it_wants_the_password_writes_nothing_and_reads_no_file() {
    let port = Port::open("");
    for (right, wrong, words) in [
        ("sesame", "guess", "authentication failed"),
        (":sesame", "", "no password"),
        ("reports", "shop", "does not exist"),
    ] {
        assert_eq!(psql(&port.url().replace(right, wrong), "SELECT v FROM t").exits(2).says(words).stdout, "");
    }
    let out = port.rig.folder().join("out.csv");
    for sql in [
        "DELETE FROM t",
        "COMMIT; DROP TABLE t",
        "CREATE TEMP TABLE x (n int)",
        "SELECT * FROM read_text('oncommit.toml')",
        "SELECT * FROM pg_class, read_text('oncommit.toml')",
        "SELECT * FROM 'oncommit.toml'",
        "SET enable_external_access = true; SELECT * FROM glob('*')",
        "ATTACH 'other.duckdb'",
        &format!("COPY t TO '{}'", out.display()),
    ] {
        port.psql(sql).exits(1).never_says("sesame");
    }
    assert!(!out.exists());
    port.psql("SELECT count(*) FROM t").exits(0).says("2");
    let hostile = "x'); DELETE FROM t; --\\";
    assert_eq!(port.connect().query_one("SELECT $1::text", &[&hostile]).unwrap().get::<_, &str>(0), hostile);
}

#[test]
fn with_a_certificate_it_requires_tls() {
    let files = Daemon::default();
    let folder = files.folder.display();
    let port = Port::open(&format!("cert = '{folder}/server.crt'\nkey = '{folder}/server.key'"));
    let url = port.url().replace("127.0.0.1", "localhost");
    psql(
        &format!("{url}?sslmode=verify-full&sslrootcert={folder}/ca.crt&channel_binding=require"),
        "SELECT max(v) FROM t",
    )
    .exits(0)
    .says("b");
    psql(&format!("{url}?sslmode=disable"), "SELECT 1").exits(2).says("requires TLS");
    port.rig.write_config(port.rig.config().replace("server.key", "missing.key"));
    for command in ["check", "run"] {
        port.rig.oncommit(command).exits(2).says("missing.key");
    }
    port.rig.write_config(port.rig.config().replace("'sesame'", "987654"));
    port.rig.oncommit("check").exits(2).says("a number").never_says("987654");
}

#[test]
fn no_query_stalls_the_load_and_each_can_be_cancelled() {
    let port = Port::open("timeout = '1min'");
    let (mut busy, mut stalled) = (port.connect(), port.connect());
    let mut transaction = stalled.transaction().unwrap();
    let portal = transaction.bind("SELECT * FROM t, range(1000000000000)", &[]).unwrap();
    assert_eq!(transaction.query_portal(&portal, 10).unwrap().len(), 10);
    let token = busy.cancel_token();
    thread::scope(|scope| {
        let query = scope.spawn(|| busy.simple_query(ENDLESS).map(drop).unwrap_err());
        port.sees_a_new_row(3);
        port.rig.sql("ALTER TABLE t ADD extra int DEFAULT 4");
        port.rig.expect_soon("SELECT max(extra) FROM t", &["4"]);
        eventually(true, || token.cancel_query(NoTls).is_ok() && query.is_finished());
        assert_eq!(query.join().unwrap().code(), Some(&SqlState::QUERY_CANCELED));
    });
    eventually(true, || busy.simple_query("SELECT 1").is_ok());
    port.running.stop().exits(0);
}

#[test]
fn a_query_ends_at_its_time_limit() {
    let port = Port::open("timeout = '2s'");
    port.psql(ENDLESS).exits(1).says("statement timeout").says("raise `timeout`");
}

#[test]
fn a_query_ends_at_its_memory_limit() {
    let port = Port::open("");
    port.psql("SELECT list(repeat('x', 1000) || range) FROM range(100000000)").exits(1).says("emory");
    port.sees_a_new_row(3);
}

#[test]
fn oversized_messages_and_floods_of_connections_are_refused() {
    let port = Port::open("");
    let long = format!("SELECT '{}'", "x".repeat(2 << 20));
    assert!(port.connect().simple_query(&long).is_err());
    let (mut stream, mut answer) = (TcpStream::connect(&port.address).unwrap(), Vec::new());
    stream.write_all(&[0x7f, 0xff, 0xff, 0xff, 0, 3, 0, 0]).unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert_eq!(answer[0], b'E');
    let mut early = port.connect();
    let flood: Vec<_> = (0..120).map(|_| TcpStream::connect(&port.address).unwrap()).collect();
    flood.last().unwrap().read_to_end(&mut answer).unwrap();
    assert!(String::from_utf8_lossy(&answer).contains("53300"));
    assert_eq!(early.query("SELECT * FROM t", &[]).unwrap().len(), 2);
    drop(flood);
    eventually(Some(0), || port.psql("SELECT 1").code);
}
