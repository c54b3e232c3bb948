//! Several processes on one config.

use std::collections::BTreeSet;

use oncommit_testkit::{Database, Nats, Receiver, Rig, Running, eventually, on, while_writing};

use crate::bank::{assert_whole, await_progress, open_bank, transfer};
use crate::shop::{self, TOTALS, WHOLE};
use crate::{ROWS, with_t};

/// The ids of the processes that hold an entry, or a topic's services.
fn holders(rig: &Rig, entry: &str) -> Vec<u32> {
    let status = rig.run(&["status", entry, "--format", "json"]).json();
    let names =
        status.as_array().unwrap().iter().filter_map(|line| line["held_by"].as_str()).flat_map(|it| it.split(", "));
    names.map(|name| name.rsplit(':').next().unwrap().parse().unwrap()).collect()
}

fn start(rig: &Rig) -> Running {
    rig.spawn(&mut rig.command(&["run"]))
}

on!(of_three_processes_any_may_be_killed_or_frozen: postgres_log_into_postgres, mysql_triggers_into_mysql, postgres_triggers_into_clickhouse);
fn of_three_processes_any_may_be_killed_or_frozen(rig: Rig) {
    let (receiver, branch) = (Receiver::start(), Database::new(rig.source.engine, rig.folder()));
    open_bank(&rig);
    branch.connect().run("CREATE TABLE accounts (id int PRIMARY KEY, balance int)");
    let service = |name, part| {
        format!("[topics.money.services.{name}]\ntable = 'accounts'\nkey = 'id'\n{part} = {{ balance = 'balance' }}\n")
    };
    let reaction = format!(
        "[reactions.hook]\ndatabase = 'shop'\ntable = 'entries'\non = ['insert']\nwebhook = {{ url = '{}' }}\n",
        receiver.url()
    );
    // A process that froze while it wrote to a bus in a file would keep that locked.
    let nats = Nats::start("");
    let bus = format!("[bus]\nurl = '{}'\n", nats.url());
    rig.configure(&[reaction, bus, service("shop", "publish"), service("branch", "subscribe")].concat());
    rig.write_config(rig.config().replace("[databases]", &format!("[databases]\nbranch = '{}'", branch.url())));
    rig.load();
    let await_everything = || {
        await_progress(&rig);
        let (delivered, balances) =
            (receiver.count(), || branch.connect().value("SELECT balance FROM accounts ORDER BY id"));
        let before = balances();
        eventually(true, || receiver.count() > delivered && balances() != before);
    };
    let mut running = vec![start(&rig), start(&rig), start(&rig)];
    eventually([3, 2], || ["hook", "money"].map(|entry| BTreeSet::from_iter(holders(&rig, entry)).len()));
    while_writing(&rig.source, transfer, || {
        let holder = |running: &[Running], entry| {
            let mut found = None;
            eventually(true, || {
                found = holders(&rig, entry).first().and_then(|id| running.iter().position(|it| it.id() == *id));
                found.is_some()
            });
            found.unwrap()
        };
        for entry in ["all", "money"] {
            await_everything();
            let frozen = &running[holder(&running, entry)];
            frozen.freeze();
            eventually(false, || holders(&rig, entry).contains(&frozen.id()));
            await_everything();
            frozen.thaw();
            await_everything();
            drop(running.remove(holder(&running, entry)));
        }
        await_everything();
    });
    running.into_iter().for_each(|survivor| drop(survivor.stop().exits(0)));
    rig.load_equal();
    assert_whole(&rig);
    let accounts = "SELECT id, balance FROM accounts ORDER BY id";
    assert_eq!(branch.connect().lines(accounts), rig.connect().lines(accounts));
    let told = BTreeSet::from_iter(receiver.requests().iter().map(|request| request.json()["row"]["id"].to_string()));
    assert_eq!(told, BTreeSet::from_iter(rig.connect().lines("SELECT id FROM entries")));
}

on!(one_that_froze_in_its_commit_is_taken_over_and_commits_nothing: postgres_log_into_postgres, mysql_log_into_mysql, clickhouse);
fn one_that_froze_in_its_commit_is_taken_over_and_commits_nothing(rig: Rig) {
    rig.sql("CREATE TABLE keyless (v int)");
    let rig = with_t(rig);
    rig.sql("UPDATE t SET v = 'stale'; INSERT INTO t VALUES (3, 'ghost'); INSERT INTO keyless VALUES (1)");
    let frozen = rig.freeze_at("Applied");
    rig.sql("UPDATE t SET v = 'fresh'; DELETE FROM t WHERE id = 3");
    let survivor = rig.follow();
    rig.expect(ROWS, &["1,fresh", "2,fresh"]);
    frozen.thaw();
    frozen.finish().exits(0).says("will try again");
    survivor.stop().exits(0);
    rig.assert_equal();
}

on!(a_command_that_a_batch_overtakes_looks_again: postgres_log_into_postgres, mysql_triggers_into_mysql);
fn a_command_that_a_batch_overtakes_looks_again(rig: Rig) {
    let rig = with_t(rig);
    let mut status = rig.spawn(rig.command(&["status"]).env("ONCOMMIT_FREEZE_AT", "Observing"));
    status.wait_until_frozen();
    rig.sql("UPDATE t SET v = 'fresh'");
    rig.load();
    status.thaw();
    status.finish().exits(0);
}

on!(a_purge_that_froze_lets_go_of_its_rows_and_another_finishes_it: postgres_triggers_into_postgres, mysql_log_into_mysql);
fn a_purge_that_froze_lets_go_of_its_rows_and_another_finishes_it(rig: Rig) {
    let rig = shop::open(rig, "", "");
    let mut frozen = rig.spawn(rig.command(&["purge", "old", "--execute"]).env("ONCOMMIT_FREEZE_AT", "Removed"));
    frozen.wait_until_frozen();
    let holder = rig.pick(format!(":{}", frozen.id()), "connection ".into(), String::new());
    rig.oncommit("status old").says(&holder);
    shop::configure(&rig, "", "schedule = '* * * * * *'");
    let mut survivor = start(&rig);
    survivor.wait_for("purged 4 rows of orders");
    frozen.thaw();
    frozen.finish().exits(1);
    survivor.stop().exits(0);
    assert_eq!(shop::in_archive(&rig, "SELECT count(*) FROM '{}/orders/*.parquet'"), ["4"]);
    rig.expect(TOTALS, &WHOLE);
    rig.oncommit("verify").exits(0);
}

#[test]
fn loads_are_spread_and_uninstall_ends_them_everywhere() {
    let rig = crate::rig("postgres_triggers_into_postgres");
    rig.configure("[loads.second]\nfrom = 'shop'\nto = 'reports'\nschema = 'second'");
    let rig = with_t(rig);
    let running = [start(&rig), start(&rig)];
    let ids = BTreeSet::from(running.each_ref().map(Running::id));
    eventually(ids, || BTreeSet::from_iter([holders(&rig, "all"), holders(&rig, "second")].concat()));
    rig.oncommit("uninstall").exits(0);
    running.into_iter().for_each(|process| drop(process.finish().exits(0).says("being uninstalled")));
    assert!(!rig.source.dump(false).contains("oncommit"));
}

#[test]
fn one_that_is_cut_off_from_the_source_alone_gives_its_load_up() {
    let rig = with_t(crate::rig("postgres_triggers_into_postgres"));
    let proxy = oncommit_testkit::Proxy::to(rig.source.server().port);
    rig.configure_from(&rig.source.url_of(&rig.source.name, proxy.port), "");
    let _holder = rig.follow();
    rig.configure("");
    let _survivor = start(&rig);
    proxy.limit(1);
    proxy.cut();
    rig.sql("UPDATE t SET v = 'fresh'");
    rig.expect_soon(ROWS, &["1,fresh", "2,fresh"]);
}
