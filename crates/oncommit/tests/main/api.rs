//! The console's port, as programs use it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use oncommit_testkit::{Daemon, Output, Receiver, Rig, Running, eventually, http};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::reactions::{TABLE, section};

pub const WITH_PASSWORD: &str = "[console]\nlisten = '127.0.0.1:0'\npassword = 'sesame'\n";
pub const BY_LINK: &str = "[console]\nlisten = '127.0.0.1:0'\n";
pub const ROLLUP: &str =
    "[rollups.sales]\ndatabase = 'reports'\nfrom = 'o'\ntime = 'placed'\nmeasures = { total = 'sum(n)' }\n";
pub const PURGE: &str = "[purges.old]\ndatabase = 'shop'\ntable = 'o'\ncolumn = 'placed'\nolder_than = '30d'\n";
pub const ORDERS: &str = "CREATE TABLE o (id int PRIMARY KEY, n int, placed date)";
const PRODUCTION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/production");

pub struct Console {
    pub running: Running,
    pub url: String,
}

impl Console {
    pub fn open(rig: &Rig) -> Self {
        let mut running = rig.spawn(&mut rig.command(&["run"]));
        Self { url: running.word_after("console: listening on "), running }
    }

    /// `line` is a method and a path.
    fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        http().request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    #[track_caller]
    fn ask(&self, line: &str) -> Value {
        let (status, body) = send(self.request(line).bearer_auth("sesame"));
        assert_eq!(status, 200, "{line}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }
}

pub fn link(rig: &Rig) -> String {
    std::fs::read_to_string(rig.folder().join(".oncommit/console-link")).unwrap().trim().into()
}

pub fn add_orders(rig: &Rig) {
    let day = "date('2020-01-01', n || ' days')";
    rig.sql(&format!("INSERT INTO o SELECT n, 10 + n % 7, {day} FROM {}", rig.numbers(400)));
}

fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[test]
fn the_api_answers_as_the_commands_do() {
    let (rig, receiver) = (crate::rig("sqlite_triggers"), Receiver::answering(|_, _| "503 Down".into()));
    rig.sql(&format!("{TABLE}; {ORDERS}"));
    add_orders(&rig);
    rig.configure(&[ROLLUP, PURGE, &section(&receiver.url(), "retry_for = '0s'"), WITH_PASSWORD].concat());
    rig.load();
    rig.oncommit("purge old --execute").exits(0);
    let console = Console::open(&rig);
    rig.sql("INSERT INTO t VALUES (1, 1, 'a')");
    eventually(json!("dead"), || console.ask("GET api/deliveries")[0]["state"].take());
    rig.expect_soon("SELECT v FROM t", &["a"]);
    let id = console.ask("GET api/deliveries")[0]["id"].as_str().unwrap().to_owned();
    for (path, command) in [
        ("check", "check"),
        ("loads/all/tables", "status all --tables"),
        ("rollups/sales/report?per=month&from=2020-06-01", "report sales --per month --from 2020-06-01"),
        (
            "rollups/sales/forecast?per=week&measure=total&ahead=2",
            "forecast sales --per week --measure total --ahead 2",
        ),
        ("purges/old/dry-run", "purge old"),
        ("purges/old/batches", "purge old --batches"),
        ("reactions/r/deliveries?state=dead", "deliveries list r --state dead"),
        (&format!("deliveries/{id}"), &format!("deliveries show {id}")),
    ] {
        assert_eq!(console.ask(&format!("GET api/{path}")), rig.oncommit(&format!("{command} --format json")).json());
    }
    for (line, status, words) in [
        ("GET api/purges/old/dry-run?execute", 400, "no option"),
        ("GET api/purges/--execute/dry-run", 400, "--execute"),
        ("GET api/rollups/sales/report?per=month&chart=x.png", 400, "no option"),
        ("GET api/rollups/sales/report?per=eon", 400, "eon"),
        ("POST api/deliveries/r/discard", 404, "nothing here"),
        ("GET api/conflicts?all=true", 200, "["),
        ("GET api/entries/all/pause", 404, "nothing here"),
    ] {
        let answer = send(console.request(line).bearer_auth("sesame"));
        assert!(answer.0 == status && answer.1.contains(words), "{line}: {answer:?}");
    }
    console.ask("POST api/entries/all/pause");
    rig.oncommit("status all --format csv").says("all,paused");
    console.ask(&format!("POST api/deliveries/{id}/discard"));
    assert_eq!(console.ask("GET api/deliveries"), json!([]));
    console.running.stop().exits(0).never_says("sesame");
}

#[test]
fn rows_and_actions_need_the_credential_and_our_own_page() {
    let rig = crate::with_t(crate::rig("sqlite_triggers"));
    rig.configure(BY_LINK);
    let console = Console::open(&rig);
    let token = link(&rig).split_once("#token=").unwrap().1.to_owned();
    for line in
        ["GET api/status", "GET api/deliveries", "GET api/conflicts", "POST api/entries/all/pause", "POST api/session"]
    {
        let request = || console.request(line);
        assert_eq!(send(request()).0, 401);
        assert_eq!(send(request().bearer_auth("guess")).0, 401);
        assert_eq!(send(request().header("cookie", format!("token={token}"))).0, 401);
        for (name, value) in
            [("origin", "http://example.com"), ("sec-fetch-site", "same-site"), ("host", "example.com")]
        {
            assert_eq!(send(request().bearer_auth(&token).header(name, value)).0, 403, "{line} with {name}");
        }
    }
    assert_eq!(send(console.request("GET api/status").bearer_auth(&token)).0, 200);
    rig.oncommit("status").never_says("paused");
    console.running.stop().exits(0).never_says(&token);
    assert!(!rig.folder().join(".oncommit/console-link").exists());
    rig.configure(&BY_LINK.replace("127.0.0.1", "0.0.0.0"));
    rig.oncommit("check").exits(2).says("needs a password");
}

#[test]
fn oversized_requests_floods_and_guessing_are_refused() {
    let rig = crate::with_t(crate::rig("sqlite_triggers"));
    rig.configure(WITH_PASSWORD);
    let console = Console::open(&rig);
    let first_line = |mut stream: &TcpStream, request: &str| {
        let mut line = [0; 12];
        stream.write_all(request.as_bytes()).and_then(|()| stream.read_exact(&mut line)).unwrap();
        String::from_utf8_lossy(&line).into_owned()
    };
    let connect = || TcpStream::connect(console.address()).unwrap();
    assert_eq!(
        first_line(&connect(), "POST /api/session HTTP/1.1\r\ncontent-length: 9999999999\r\n\r\n"),
        "HTTP/1.1 413"
    );
    assert_eq!(first_line(&connect(), &format!("GET / HTTP/1.1\r\nx: {}", "x".repeat(17_000))), "HTTP/1.1 431");
    let flood: Vec<_> = (0..300).map(|_| connect()).collect();
    assert_eq!(first_line(flood.last().unwrap(), ""), "HTTP/1.1 503");
    // It closes them itself.
    eventually(Some(200), || console.request("GET healthz").send().ok().map(|it| it.status().as_u16()));
    let session = console.ask("POST api/session")["token"].as_str().unwrap().to_owned();
    let status = |secret: &str| send(console.request("GET api/outline").bearer_auth(secret)).0;
    assert_eq!((0..25).map(|_| status("guess")).max(), Some(429));
    assert_eq!([status("sesame"), status(&session)], [429, 200]);
}

#[test]
fn prometheus_reads_the_metrics_and_the_probe_fails_while_an_entry_is_stuck() {
    let (rig, receiver) = (crate::rig("sqlite_triggers"), Receiver::answering(|_, _| "503 Down".into()));
    rig.sql(TABLE);
    rig.configure(&(section(&receiver.url(), "retry_for = '0s'") + BY_LINK));
    rig.load();
    let console = Console::open(&rig);
    assert_eq!(send(console.request("GET healthz")), (200, "ok\n".into()));
    rig.sql("INSERT INTO t VALUES (1, 1, 'private')");
    let metrics = || send(console.request("GET metrics")).1;
    for line in [
        r#"oncommit_unsettled{name="r",kind="reaction",database="shop"} 1"#,
        r#"oncommit_handled_total{name="all",kind="load",database="shop"} 1"#,
        r#"oncommit_state{name="all",kind="load",database="shop",state="following"} 1"#,
    ] {
        eventually(Ok(()), || Some(metrics()).filter(|text| !text.contains(line)).map_or(Ok(()), Err));
    }
    eventually(503, || send(console.request("GET healthz")).0);
    let (text, rules) = (metrics(), std::fs::read_to_string(format!("{PRODUCTION}/alerts.yml")).unwrap());
    assert!(!text.contains("private"));
    let words = rules.split(|it: char| !it.is_alphanumeric() && it != '_');
    words
        .filter(|word| word.starts_with("oncommit_"))
        .for_each(|name| assert!(text.contains(&format!("\n{name}{{")), "{name}"));
    // promtool reads only the older format, in which a counter's help has its full name.
    rig.write("metrics.txt", text.replace(" oncommit_handled ", " oncommit_handled_total "));
    let promtool = format!("promtool check rules {PRODUCTION}/alerts.yml && promtool check metrics < metrics.txt");
    Output::of(Command::new("sh").args(["-c", &promtool]).current_dir(rig.folder())).exits(0);
}

#[test]
fn with_a_certificate_it_serves_https() {
    let (rig, files) = (crate::with_t(crate::rig("sqlite_triggers")), Daemon::default());
    rig.configure(&format!("{WITH_PASSWORD}cert = '{0}/server.crt'\nkey = '{0}/server.key'", files.folder.display()));
    let console = Console::open(&rig);
    let authority = reqwest::Certificate::from_pem(files.read("ca.crt").as_bytes()).unwrap();
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
    assert_eq!(send(client.get(console.url.replace("127.0.0.1", "localhost") + "healthz")).0, 200);
}
