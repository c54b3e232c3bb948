//! Each reason to refuse a purge. Every one gives its remedy, and nothing is deleted.

use std::fs;
use std::process::Command;

use oncommit_testkit::{Output, Rig, on};

use crate::rig;
use crate::shop::{self, TOTALS, WHOLE, in_source, purge};

#[track_caller]
fn refuses(rig: &Rig, cause: &str, remedy: &str) {
    rig.oncommit("purge old --execute").exits(1).says(cause).says(remedy);
    assert_eq!(in_source(rig).len(), 6);
}

on!(an_open_gap: triggers, postgres_log);
fn an_open_gap(rig: Rig) {
    let rig = shop::open(rig, "", "");
    rig.oncommit("uninstall all").exits(0);
    refuses(&rig, "may lack some of its rows", "oncommit run --once");
    rig.load();
    purge(&rig).says("orders,4,purged");
}

on!(an_unequal_warehouse: every_capture, postgres_triggers_into_mysql);
fn an_unequal_warehouse(rig: Rig) {
    let rig = shop::open(rig, "", "");
    rig.warehouse.connect().run("UPDATE items SET amount = 99 WHERE id = 4");
    rig.oncommit("purge old").exits(0).says("items is not equal in reports");
    // Polling compares, so catching up mends it.
    if rig.capture != "poll" {
        refuses(&rig, "items is not equal in reports", "verify all --repair");
        rig.oncommit("verify --repair").exits(0);
    }
    purge(&rig);
    rig.expect(TOTALS, &WHOLE);
}

#[test]
fn an_unreachable_paused_or_unknown_load() {
    let rig = shop::open(rig("sqlite_triggers_into_postgres"), "", "");
    let config = rig.config();
    rig.write_config(config.replace(&rig.warehouse.url(), &format!("{}_gone", rig.warehouse.url())));
    refuses(&rig, "reports: cannot connect", "in the URL");
    rig.write_config(config.replace("[loads.all]", "[loads.other]"));
    refuses(&rig, "all also loads from shop", "add that load to this config");
    rig.write_config(config);
    rig.oncommit("pause all").exits(0);
    refuses(&rig, "it is paused", "oncommit resume all");
}

#[test]
fn an_unwritable_or_full_archive() {
    let rig = shop::open(rig("postgres_triggers_into_postgres"), "", "");
    fs::write(rig.folder().join("archive"), "a file in the folder's place").unwrap();
    refuses(&rig, "cannot write the archive", "name another `archive`");
    fs::remove_file(rig.folder().join("archive")).unwrap();
    let mut limited = Command::new("prlimit");
    limited
        .args(["--fsize=100", env!("CARGO_BIN_EXE_oncommit"), "purge", "old", "--execute"])
        .current_dir(rig.folder());
    Output::of(&mut limited).exits(1).says("cannot write the archive").says("free some space");
    assert_eq!(in_source(&rig).len(), 6);
    assert_eq!(fs::read_dir(rig.folder().join("archive/old/orders")).unwrap().count(), 0);
}

on!(an_unlisted_delete_trigger: triggers);
fn an_unlisted_delete_trigger(rig: Rig) {
    let rig = shop::open(rig, "", "");
    rig.sql("CREATE TABLE stock (id int PRIMARY KEY); INSERT INTO stock VALUES (1), (5)");
    let action = "DELETE FROM stock WHERE id = OLD.id";
    rig.sql(&rig.pick(
        format!(
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {action}; RETURN NULL; END $$;
             CREATE TRIGGER restock AFTER DELETE ON items FOR EACH ROW EXECUTE FUNCTION f()"
        ),
        format!("CREATE TRIGGER restock AFTER DELETE ON items FOR EACH ROW {action}"),
        format!("CREATE TRIGGER restock /* not on insert */ AFTER DELETE ON items BEGIN {action}; END"),
    ));
    rig.load();
    refuses(&rig, "the delete trigger restock would fire", "allow_triggers = [\"restock\"]");
    shop::configure(&rig, "", "allow_triggers = [\"restock\"]");
    purge(&rig);
    rig.expect("SELECT id FROM stock", &["5"]);
}

on!(hazard_60_an_uncovered_cascade: triggers);
fn hazard_60_an_uncovered_cascade(rig: Rig) {
    let rig = shop::open(rig, "skip = [\"gift*\"]", "");
    rig.sql("CREATE TABLE gifts (id int PRIMARY KEY, o int, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE); INSERT INTO gifts VALUES (1, 1)");
    rig.load();
    refuses(&rig, "would cascade to gifts", "add \"gifts\" to the `with`");
    rig.write_config(rig.config().replace("\"items\"]", "\"items\", \"gifts\"]"));
    purge(&rig);
    assert_eq!(shop::in_archive(&rig, "SELECT o FROM '{}/gifts/*.parquet'"), ["1"]);
}

on!(a_table_with_no_key: triggers);
fn a_table_with_no_key(rig: Rig) {
    let rig = shop::open(rig, "", "");
    rig.sql("DROP TABLE parts; CREATE TABLE parts (item_id int, n int); INSERT INTO parts VALUES (1, 1)");
    rig.load();
    refuses(&rig, "parts: it has no key", "give it a primary key");
    shop::configure(&rig, "[loads.all.table.parts]\nkey = [\"item_id\", \"n\"]", "");
    rig.load();
    purge(&rig).says("parts,1,purged");
}

#[test]
fn myisam() {
    let rig = shop::open(rig("mysql_triggers"), "", "");
    rig.sql("ALTER TABLE parts ENGINE = MyISAM");
    rig.load();
    refuses(&rig, "MyISAM", "ENGINE = InnoDB");
}

#[test]
fn a_damaged_or_missing_file_is_named() {
    let rig = shop::open(rig("sqlite_triggers"), "", "");
    purge(&rig);
    let path = fs::read_dir(rig.folder().join("archive/old/items")).unwrap().next().unwrap().unwrap().path();
    let (whole, name) = (fs::read(&path).unwrap(), path.file_name().unwrap().to_str().unwrap());
    fs::write(&path, [&whole[..9], &[!whole[9]], &whole[10..]].concat()).unwrap();
    rig.oncommit("verify old").exits(1).says(name).says("is damaged");
    rig.run(&["restore", "old", "--where", "true"]).exits(1).says(name);
    fs::remove_file(&rig.warehouse.path).unwrap();
    rig.oncommit("run --once").exits(1).says(name).says("is damaged");
    fs::remove_file(&path).unwrap();
    for command in ["check", "status", "run --once", "purge old --execute"] {
        rig.oncommit(command).exits(1).says(name).says("is missing");
    }
    fs::write(&path, whole).unwrap();
    rig.load();
    rig.expect(TOTALS, &WHOLE);
}

#[test]
fn a_mistake_in_the_config() {
    let rig = shop::open(rig("postgres_triggers"), "", "");
    let config = rig.config();
    for (right, wrong, words) in [
        ("90d", "6m", "months or minutes"),
        ("90d", "-1d", "no length of time"),
        ("\"placed\"", "\"plced\"", "did you mean placed?"),
        ("\"placed\"", "\"note\"", "holds no times"),
        ("parts.item_id = items.id", "parts", "state the join"),
        ("with =", "where = \"nope = 1\"\nwith =", "nope"),
        ("with =", "where = \" \"\nwith =", "where is empty"),
        ("with =", "discard = [\"id\"]\nwith =", "cannot do without id"),
        ("purges.old", "purges.all", "too much like"),
    ] {
        rig.write_config(config.replace(right, wrong));
        rig.oncommit("purge old --execute").exits(2).says(words);
    }
    assert_eq!(in_source(&rig).len(), 6);
}
