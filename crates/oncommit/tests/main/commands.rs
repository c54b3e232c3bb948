//! The commands, as a user meets them.

use std::fs;

use oncommit_testkit::{Engine, Output, Rig, eventually, on};
use serde_json::json;

use crate::{ROWS, rig, with_t};

fn state(rig: &Rig) -> serde_json::Value {
    rig.oncommit("status --format json").json()[0]["state"].clone()
}

#[test]
fn the_demo_plays_its_story_again_and_again_and_spares_other_files() {
    let rig = rig("sqlite_triggers");
    let told = rig.oncommit("demo --once --dir shop").exits(0).says("PO Box 9").says("equal").never_says("error:");
    for ending in [".duckdb", ".png", ".parquet", ".eml", ".pdf"] {
        let file = told.stdout.split_whitespace().rfind(|word| word.ends_with(ending)).unwrap();
        assert!(rig.folder().join("shop").join(file).is_file(), "{file}");
    }
    rig.oncommit("demo --once --dir .").exits(2).says("is not the demo's");
    let mut live = rig.spawn(&mut rig.command(&["demo", "--dir", "shop"]));
    let console = live.word_after("console: listening on ");
    assert!(oncommit_testkit::http().get(console + "healthz").send().unwrap().status().is_success());
    let newest = || rig.oncommit("query SELECT\tmax(id)\tFROM\torders --config shop/oncommit.toml").exits(0).stdout;
    let before = newest();
    eventually(true, || newest() != before);
    live.stop().exits(0).never_says("ERROR");
}

#[test]
fn every_help_has_an_example_and_shells_can_complete_each_command() {
    let rig = rig("sqlite_triggers");
    rig.write("completions", rig.oncommit("completions bash").exits(0).stdout);
    let complete =
        "source completions; COMP_WORDS=(oncommit fo); COMP_CWORD=1; _oncommit oncommit fo oncommit; echo $COMPREPLY";
    oncommit_testkit::Output::of(std::process::Command::new("bash").args(["-c", complete]).current_dir(rig.folder()))
        .says("forecast");
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = rig.oncommit(&format!("{command}--help")).exits(0).stdout;
        assert!(command.is_empty() || help.contains(&format!("Example: oncommit {command}")), "{help}");
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .map_while(|line| line.split_whitespace().next());
        commands.extend(listed.filter(|name| *name != "help").map(|name| format!("{command}{name} ")));
    }
}

#[test]
fn logs_can_be_json() {
    let rig = crate::with_t(rig("sqlite_triggers"));
    let lines = rig.oncommit("run --once --log-format json").exits(0).stderr
        + &rig.oncommit("pause none --log-format json").exits(2).stderr;
    let parsed: Vec<serde_json::Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(parsed.iter().all(|line| line["timestamp"].is_string() && line["message"].is_string()), "{lines}");
    assert_eq!([&parsed[0]["level"], &parsed.last().unwrap()["level"]], ["INFO", "ERROR"]);
}

#[test]
fn the_schema_takes_our_configs_and_refuses_a_wrong_key() {
    let rig = rig("sqlite_triggers");
    rig.write("schema.json", rig.oncommit("schema").exits(0).stdout);
    let script = "import json, jsonschema, sys, tomllib\n\
        jsonschema.validate(tomllib.load(open(sys.argv[1], 'rb')), json.load(open('schema.json')))";
    let validate = |path: &str| {
        let mut python = std::process::Command::new(std::env::var("TEST_PYTHON").expect("`make test` sets it"));
        oncommit_testkit::Output::of(python.args(["-c", script, path]).current_dir(rig.folder()))
    };
    for folder in [
        "src/demo",
        "../../examples/shop",
        "../../examples/reorder",
        "../../examples/invoice",
        "../../examples/customers",
    ] {
        validate(&format!("{}/{folder}/oncommit.toml", env!("CARGO_MANIFEST_DIR"))).exits(0);
    }
    rig.configure("tabels = ['t']");
    validate("oncommit.toml").exits(1).says("tabels");
}

on!(init_writes_a_config_that_works_and_keeps_secrets_out: triggers);
fn init_writes_a_config_that_works_and_keeps_secrets_out(rig: Rig) {
    rig.sql(
        "CREATE TABLE users (id int PRIMARY KEY, name text, password_hash text); CREATE TABLE sessions (id int PRIMARY KEY, data text);
         INSERT INTO users VALUES (1, 'a', 'hunter2'); INSERT INTO sessions VALUES (1, 'hunter2')",
    );
    let init = format!("init {} --config deep/er/oncommit.toml", rig.source.url());
    let best = rig.pick("triggers", "log", "triggers");
    rig.oncommit(&init).exits(0).says("excludes users.password_hash").says("skips sessions").says(best);
    rig.oncommit(&init).exits(2).says("--force");
    for command in ["check", "plan", "run --once", "verify", "status"] {
        rig.oncommit(&format!("{command} --config deep/er/oncommit.toml")).exits(0);
    }
    let file = fs::read(rig.folder().join("deep/er/warehouse.duckdb")).unwrap();
    assert!(!file.windows(7).any(|bytes| bytes == b"hunter2"));
}

on!(check_plan_and_status_change_nothing: every_capture, other_targets);
fn check_plan_and_status_change_nothing(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY)");
    let before = rig.source.dump(false);
    rig.oncommit("check").exits(0).says("no problems");
    rig.oncommit("plan").exits(0).says("CREATE TABLE");
    assert_eq!(rig.oncommit("plan --format json").json().as_array().unwrap().last().unwrap()["database"], "reports");
    assert_eq!(state(&rig), "new");
    assert_eq!(rig.source.dump(false), before);
    assert!(!rig.warehouse.path.exists());
}

on!(an_administrator_can_apply_the_plan: exact_captures);
fn an_administrator_can_apply_the_plan(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE \"odd\n--name\" (v int)");
    rig.source.script(rig.oncommit("plan --database shop").exits(0).stdout.as_bytes());
    rig.oncommit("plan --database shop").exits(0).says("Nothing to install");
    rig.load();
    rig.sql("INSERT INTO t VALUES (1, 'a')");
    rig.load_equal().says("loaded 1 change");
}

on!(status_pause_and_resume_work_with_and_without_run: exact_captures, other_targets);
fn status_pause_and_resume_work_with_and_without_run(rig: Rig) {
    let rig = with_t(rig);
    assert_eq!(state(&rig), "idle");
    rig.oncommit("pause all").exits(0);
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.load().says("paused");
    let status = &rig.oncommit("status --format json").exits(0).json()[0];
    assert!(status["state"] == "paused" && status["lag_seconds"].as_f64() > Some(0.0), "{status}");
    let mut running = rig.spawn(&mut rig.command(&["run"]));
    running.wait_for("paused");
    rig.expect(ROWS, &["1,a", "2,b"]);
    rig.oncommit("resume all").exits(0);
    rig.expect_soon(ROWS, &["2,b"]);
    eventually("following", || state(&rig));
    for command in ["check", "plan", "verify", "run --once", "status --format csv"] {
        rig.oncommit(command).exits(0);
    }
    rig.oncommit("pause al").exits(2).says("did you mean all?");
    running.stop().exits(0);
}

on!(uninstall_leaves_the_schema_as_it_was: every_capture);
fn uninstall_leaves_the_schema_as_it_was(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE keyless (v int)");
    let before = rig.source.dump(false);
    rig.load();
    rig.sql("INSERT INTO t VALUES (1, 'a')");
    if rig.capture != "poll" {
        rig.oncommit("uninstall").exits(1).says("that the warehouse may lack").says("--force");
    }
    rig.load();
    let warehouse = fs::read(&rig.warehouse.path).unwrap();
    rig.oncommit("uninstall").exits(0);
    assert_eq!(rig.source.dump(false), before);
    assert!(fs::read(&rig.warehouse.path).unwrap() == warehouse);
    if rig.source.engine == Engine::Postgres {
        assert_eq!(
            rig.connect().value("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"),
            "0"
        );
    }
    rig.oncommit("uninstall").exits(0).says("nothing is installed");
}

on!(uninstall_ends_a_run_and_finds_what_the_config_forgot: exact_captures);
fn uninstall_ends_a_run_and_finds_what_the_config_forgot(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY)");
    let (before, running) = (rig.source.dump(false), rig.follow());
    eventually("following", || state(&rig));
    rig.oncommit("uninstall all").exits(0);
    running.finish().exits(0).says("being uninstalled");
    assert_eq!(rig.source.dump(false), before);

    rig.load();
    rig.write_config(rig.config().replace("loads.all", "loads.renamed"));
    rig.load();
    rig.oncommit("status").exits(0).says("`oncommit uninstall all`");
    rig.oncommit("uninstall all renamed").exits(0);
    assert_eq!(rig.source.dump(false), before);
    rig.oncommit("uninstall all").exits(2);
}

on!(sigterm_stops_a_copy_cleanly: triggers);
fn sigterm_stops_a_copy_cleanly(rig: Rig) {
    rig.sql(&format!("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT n FROM {}", rig.numbers(100_000)));
    let mut running = rig.spawn(rig.command(&["run"]).env("ONCOMMIT_FREEZE_AT", "Copying"));
    running.wait_until_frozen();
    running.stop().exits(0).never_says("error");
    rig.load();
    rig.expect(
        "SELECT count(*), (SELECT count(*) FROM duckdb_tables() WHERE schema_name = 'main') FROM t",
        &["100000,1"],
    );
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let rig = rig("sqlite_triggers");
    rig.sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)");
    let command = format!("{} run --once", rig.command(&[]).get_program().display());
    let mut terminal = std::process::Command::new("script");
    Output::of(terminal.args(["-qec", &command, "/dev/null"]).env("TERM", "xterm").current_dir(rig.folder()))
        .exits(0)
        .says("of about");
}

on!(query_prints_each_format: sqlite_triggers, sqlite_triggers_into_postgres, sqlite_triggers_into_mysql, sqlite_triggers_into_clickhouse);
fn query_prints_each_format(rig: Rig) {
    rig.sql("CREATE TABLE t (id int PRIMARY KEY, v text, price decimal(20,2))");
    rig.sql("INSERT INTO t VALUES (9007199254740993, 'a,\"b\"\n\x1b', 1.5), (2, '', NULL), (3, NULL, 0)");
    rig.load();
    let print = |format| {
        Output::of(&mut rig.command(&["query", "SELECT id, v, price FROM t ORDER BY id;", "--format", format])).exits(0)
    };
    assert_eq!(print("csv").stdout, "id,v,price\n2,\"\",\n3,,0.00\n9007199254740993,\"a,\"\"b\"\"\n\x1b\",1.50\n");
    assert_eq!(print("json").json()[2], json!({"id": 9007199254740993_i64, "v": "a,\"b\"\n\x1b", "price": 1.5}));
    assert_eq!(print("json").json()[1]["v"], json!(null));
    print("table").says("NULL").never_says("\x1b");
    assert_eq!(rig.oncommit("query SELECT\t*\tFROM\tt\tLIMIT\t0 --format json").json(), json!([]));
}

on!(query_writes_nothing_and_reads_no_file: sqlite_triggers, sqlite_triggers_into_postgres, sqlite_triggers_into_mysql, sqlite_triggers_into_clickhouse);
fn query_writes_nothing_and_reads_no_file(rig: Rig) {
    let rig = with_t(rig);
    fs::write(rig.folder().join("private.csv"), "word\nhunter2\n").unwrap();
    let (folder, warehouse) = (rig.folder().display(), rig.warehouse.path.display());
    let statements = [
        "DELETE FROM t".into(),
        "DROP TABLE t".into(),
        "COMMIT; DELETE FROM t".into(),
        "SELECT 1; DELETE FROM t".into(),
        "WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone".into(),
        "SET enable_external_access = true".into(),
        "SELECT * FROM checkpoint()".into(),
        format!("COPY t TO '{folder}/out.csv'"),
        format!("SELECT * FROM t INTO OUTFILE '{folder}/out.csv'"),
        format!("SELECT * FROM read_text('{folder}/private.csv')"),
        format!("SELECT * FROM '{folder}/private.csv'"),
        format!("SELECT * FROM read_blob('{warehouse}')"),
        format!("SELECT * FROM '{warehouse}'"),
        format!("DESCRIBE {}.db", rig.warehouse.name),
        format!("SELECT pg_read_file('{folder}/private.csv')"),
        format!("SELECT load_file('{folder}/private.csv')"),
        format!("SELECT \"file\"('{folder}/private.csv')"),
        format!("SELECT * FROM file('{folder}/private.csv')"),
        format!("ATTACH '{folder}/out.csv'"),
    ];
    for is_running in [false, true] {
        let _running = is_running.then(|| rig.follow());
        for sql in &statements {
            Output::of(&mut rig.command(&["query", sql])).exits(1).says("error: ").never_says("hunter2");
        }
        rig.expect(ROWS, &["1,a", "2,b"]);
        if is_running && rig.warehouse.engine == Engine::DuckDb {
            assert!(duckdb::Connection::open(&rig.warehouse.path).is_err(), "the file lost its lock");
        }
    }
    assert!(!rig.folder().join("out.csv").exists());
}
