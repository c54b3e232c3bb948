//! Configs as people write and save them.

use oncommit_testkit::{Output, Rig, on};

use crate::{rig, with_t};

const HEAD: &str = "[databases]\nshop = \"sqlite:shop.db\"\nreports = \"duckdb:reports.duckdb\"\n";
const LOAD: &str = "[loads.all]\nfrom = \"shop\"\nto = \"reports\"\n";

#[test]
fn each_mistake_is_one_message_at_its_line() {
    let rig = rig("sqlite_triggers");
    let good = format!("{HEAD}{LOAD}");
    let cases = [
        (
            format!("{good}tabels = []"),
            "oncommit.toml:7: unknown key `tabels`\n  7 | tabels = []\n  help: did you mean `tables`?",
        ),
        (
            format!("{good}capture = \"Log\""),
            "oncommit.toml:7: unknown value `Log`\n  7 | capture = \"Log\"\n  help: did you mean `log`?",
        ),
        (
            format!("{HEAD}[loads.all]\nfrom = \"shop\""),
            "oncommit.toml:4: the key `to` is missing\n  4 | [loads.all]\n  help: add it under this heading",
        ),
        (
            good.replace("m = \"shop", "m = \"shpo"),
            "oncommit.toml:5: the config has no database called shpo\n  5 | from = \"shpo\"\n  help: did you mean shop?",
        ),
        (
            good.replace("sqlite:shop.db", "postgress://app:hunter2@db/shop"),
            "oncommit.toml:2: the URL names no engine that oncommit knows\n  2 | shop = …\n  help: did you mean postgres:?",
        ),
        (
            good.replace("shop.db", "${UNSET_FILE}"),
            "oncommit.toml:2: the environment variable UNSET_FILE is not set\n  2 | shop = \"sqlite:${UNSET_FILE}\"\n  help: export UNSET_FILE=…",
        ),
    ];
    for (config, message) in cases {
        rig.write_config(config);
        assert_eq!(rig.oncommit("run --once").exits(2).stderr, format!("error: {message}\n"));
    }
    let briefly = [
        (format!("{good}tables = \"t\""), ":7: this is a string"),
        (format!("{good}schedule = \"nightly\""), ":7: `nightly` is no schedule"),
        (format!("{good}[loads.ALL]\nfrom = \"shop\"\nto = \"reports\""), ":7: the name ALL is too much like all"),
        (good.replace("loads.all", "loads.\"a b\""), ":4: an entry cannot be called"),
        (good.replace("to = \"reports", "to = \"shop"), ":6: SQLite cannot be a warehouse"),
        (good.replace("sqlite:shop.db\"", "mysql://app:hunter2@db/shop"), ":2: "),
        (good.replace("sqlite:shop.db", "postgres://app:hunter2@db:port/shop"), ":2: the port"),
        (good.replace("sqlite:shop.db", "postgres://db/shop?password=hunter2&sslmod=require"), "did you mean sslmode?"),
        (format!("{good}skip = {}", "[".repeat(100_000)), ":7: "),
        ("#".repeat(9 << 20), "larger than 8 MB"),
        (good.replace("sqlite:shop.db", "host=db password=hunter2"), ":2: the URL names no engine"),
        (good.replace("sqlite:shop.db", "postgres:/app:hunter2@db/shop"), ":2: the URL has no `//`"),
        (good.replace("to = ", "to\u{a0}= "), "a no-break or other special space, U+00A0"),
        (good.replace("\"shop\"", "“shop”"), "a curly quote"),
        (String::new(), "nothing to run"),
    ];
    for (config, words) in briefly {
        rig.write_config(config);
        rig.oncommit("run --once").exits(2).says(words).never_says("hunter2");
    }
    rig.oncommit("status --config nowhere.toml").exits(2).says("oncommit init URL");
    rig.oncommit("status --config=postgres://app:hunter2@db/shop").exits(2).says("app@db").never_says("hunter2");
    rig.oncommit("status --format xml").exits(2);
    assert!(!rig.folder().join("reports.duckdb").exists());
}

#[test]
fn a_file_may_have_a_bom_crlf_and_variables() {
    let rig = with_t(rig("sqlite_triggers"));
    let config = rig.config().replace(&rig.folder().display().to_string(), "${FOLDER}").replace("sqlite:", "SQLite://");
    rig.write_config(format!("\u{feff}{}", config.replace('\n', "\r\n")));
    Output::of(rig.command(&["verify"]).env("FOLDER", rig.folder())).exits(0);
    rig.write_config(config.replace('\n', "\r"));
    Output::of(rig.command(&["verify"]).env("FOLDER", rig.folder())).exits(0);
    rig.write_config(config.encode_utf16().flat_map(u16::to_le_bytes).chain([0xff, 0xfe]).collect::<Vec<_>>());
    rig.oncommit("verify").exits(2).says("save it as UTF-8");
}

on!(a_wrong_table_or_column_is_named_and_nothing_is_installed: triggers);
fn a_wrong_table_or_column_is_named_and_nothing_is_installed(rig: Rig) {
    rig.sql("CREATE TABLE users (id int PRIMARY KEY, password text)");
    let before = rig.source.dump(false);
    let mistakes = [
        ("tables = [\"user\"]", "did you mean users?"),
        ("skip = [\"usres\"]", "did you mean users?"),
        ("[loads.all.table.Users]\nexclude = [\"password\"]", "did you mean users?"),
        ("[loads.all.table.users]\nexclude = [\"pasword\"]", "did you mean password?"),
    ];
    for (lines, help) in mistakes {
        rig.configure(lines);
        for command in ["check", "plan", "run", "verify"] {
            rig.oncommit(command).exits(2).says(help);
        }
    }
    assert_eq!(rig.source.dump(false), before);
    rig.configure("tables = [\"a\", \"b\"]");
    rig.oncommit("check").exits(2).says("2 problems");
}

#[test]
fn a_missing_or_foreign_file_is_not_made_or_touched() {
    let rig = rig("sqlite_triggers");
    rig.write_config(format!("{HEAD}{LOAD}"));
    rig.oncommit("run").exits(1).says("cannot open shop.db");
    rig.oncommit("init sqlite:shop.db --force").exits(1).says("cannot open shop.db");
    assert!(!rig.folder().join("shop.db").exists() && !rig.folder().join("reports.duckdb").exists());
    rig.configure("");
    std::fs::write(&rig.warehouse.path, "notes\n".repeat(5000)).unwrap();
    rig.oncommit("run").exits(1).says("name a DuckDB file");
    rig.configure_from(&rig.warehouse.url().replace("duckdb:", "sqlite:"), "");
    rig.oncommit("run").exits(1).says("name an SQLite file");
    assert_eq!(std::fs::read_to_string(&rig.warehouse.path).unwrap(), "notes\n".repeat(5000));
}
