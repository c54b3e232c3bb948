//! What a release stored opens in every later one, and what a later one stored is refused.
//!
//! `tests/formats/N` holds what format N left after `store`. With a new format, this adds its own:
//! `KEEP_FORMAT=$PWD/crates/oncommit/tests/formats/N make test ONLY=formats`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use oncommit_testkit::{Client, Engine, Output, Rig, on};

use crate::shop::{self, TOTALS, WHOLE};

const FILES: [&str; 5] = ["source.sql", "branch.db", "bus.db", "reports.duckdb", "archive"];

fn configure(rig: &Rig) {
    let service = |name| {
        format!(
            "[topics.notes.services.{name}]\ntable = 'notes'\nkey = 'id'\npublish = {{ v = 'v' }}\nsubscribe = {{ v = 'v' }}\n"
        )
    };
    let reaction = "[reactions.tell]\ndatabase = 'shop'\ntable = 'notes'\non = ['insert']\ncommand = ['sh', '-c', 'cat >> told']\n";
    shop::configure(
        rig,
        "[loads.all.table.orders]\nhistory = 'every-load'",
        &[reaction.into(), service("shop"), service("branch")].concat(),
    );
    let databases = "[databases]\nbranch = 'sqlite:branch.db'";
    rig.write_config(
        rig.config().replace(&rig.warehouse.url(), "duckdb:reports.duckdb").replace("[databases]", databases),
    );
}

fn branch(rig: &Rig) -> Client {
    Client::file(Engine::Sqlite, &rig.folder().join("branch.db"))
}

/// Leaves purged rows, a history, a conflict, and a change that is neither loaded, sent nor synced.
fn store(rig: &Rig, file: &Path) {
    let notes = "CREATE TABLE notes (id int PRIMARY KEY, v varchar(20))";
    shop::create(rig);
    rig.sql(&(1..=6).map(|id| shop::order(id, if id <= 4 { 2001 } else { 2999 }, "first")).collect::<String>());
    rig.sql(&format!("{notes}; INSERT INTO notes VALUES (1, 'first')"));
    branch(rig).run(notes);
    configure(rig);
    (0..2).for_each(|_| drop(rig.load()));
    rig.sql("UPDATE orders SET note = 'second' WHERE id = 5; UPDATE notes SET v = 'ours'");
    branch(rig).run("UPDATE notes SET v = 'theirs'");
    rig.load();
    shop::purge(rig);
    rig.sql("INSERT INTO notes VALUES (2, 'waiting')");
    let dump = rig.source.dump(true);
    let portable =
        dump.split_inclusive('\n').filter(|line| !line.contains(" OWNER TO ") && !line.contains("transaction_timeout"));
    rig.write("source.sql", portable.collect::<String>().replace(&format!("`{}`@", rig.source.name), "`OWNER`@"));
    let owners = ["--owner=0", "--group=0", "--numeric-owner"];
    Output::of(Command::new("tar").arg("-czf").arg(file).args(owners).args(FILES).current_dir(rig.folder())).exits(0);
}

fn open(file: &Path, setup: &str) -> Rig {
    let rig = crate::rig(setup);
    Output::of(Command::new("tar").arg("-xzf").arg(file).current_dir(rig.folder())).exits(0);
    let (dump, name) = (fs::read_to_string(rig.folder().join("source.sql")).unwrap(), &rig.source.name);
    let role = rig.pick(format!("SET ROLE {name};\n"), String::new(), String::new());
    rig.source.script((role + &dump.replace("`OWNER`@", &format!("`{name}`@"))).as_bytes());
    configure(&rig);
    ["shop", "branch"].into_iter().for_each(|name| drop(rig.run(&["adopt", name, "--as", "moved"]).exits(0)));
    rig
}

on!(every_format_opens_whole: triggers);
fn every_format_opens_whole(rig: Rig) {
    let setup = format!("{:?}_triggers", rig.source.engine).to_lowercase();
    let name = format!("{setup}.tar.gz");
    let current = std::env::var_os("KEEP_FORMAT").map_or(rig.folder().into(), PathBuf::from).join(&name);
    store(&rig, &current);
    let kept = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")).unwrap();
    for file in kept.map(|folder| folder.unwrap().path().join(&name)).chain([current]) {
        let rig = open(&file, &setup);
        rig.load();
        rig.expect(TOTALS, &WHOLE);
        rig.expect("SELECT note FROM orders_history WHERE id = 5 ORDER BY _valid_from", &["first", "second"]);
        assert!(fs::read_to_string(rig.folder().join("told")).unwrap().contains("waiting"));
        assert_eq!(branch(&rig).value("SELECT v FROM notes WHERE id = 2"), "waiting");
        rig.oncommit("conflicts list").exits(0).says("ours").says("theirs");
        rig.run(&["restore", "old", "--where", "id = 1"]).exits(0);
        assert_eq!(shop::in_source(&rig), ["1", "5", "6"]);
        rig.oncommit("verify").exits(0);
    }
}

#[test]
fn a_newer_format_is_refused() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1/sqlite_triggers.tar.gz");
    for (entry, place, change) in [
        ("all", "reports.duckdb", "UPDATE oncommit.loads SET format = 2"),
        ("old", "", "UPDATE _oncommit_old_ledger SET layout = replace(layout, '\"format\":1', '\"format\":2')"),
        ("tell", "", "UPDATE _oncommit_tell_head SET format = 3"),
        ("notes", "", "UPDATE _oncommit_notes_head SET format = 3"),
        ("notes", "bus.db", "PRAGMA user_version = 2"),
    ] {
        let rig = open(&fixture, "sqlite_triggers");
        let engine = if place.ends_with("duckdb") { Engine::DuckDb } else { Engine::Sqlite };
        let path = if place.is_empty() { rig.source.path.clone() } else { rig.folder().join(place) };
        Client::file(engine, &path).run(change);
        rig.run(&["status", entry]).exits(1).says("upgrade oncommit");
    }
    let rig = crate::with_t(crate::rig("postgres_log"));
    rig.sql("UPDATE oncommit.oncommit_all_token SET format = 2");
    rig.oncommit("run --once").exits(1).says("upgrade oncommit");
}
