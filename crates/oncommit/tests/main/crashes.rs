//! Money moves between accounts while things are killed. The warehouse's total never changes.

use std::time::Duration;

use fastrand::Rng;
use oncommit_core::crash::Point;
use oncommit_testkit::{Proxy, Rig, eventually, on, while_writing};

use crate::bank::{TOTAL, assert_whole, await_progress, open_bank, transfer};

on!(a_kill_at_each_crash_point_changes_no_total: exact_captures, other_targets);
fn a_kill_at_each_crash_point_changes_no_total(rig: Rig) {
    open_bank(&rig);
    while_writing(&rig.source, transfer, || {
        // Through the first copy, and then through a recopy and through plain batches.
        for points in [&Point::OF_LOAD[..7], &Point::OF_LOAD[..], &Point::OF_LOAD[3..]] {
            for point in points {
                if matches!(point, Point::Installed) {
                    rig.oncommit("uninstall --force").exits(0);
                }
                let mut running = rig.spawn(rig.command(&["run"]).env("ONCOMMIT_FREEZE_AT", format!("{point:?}")));
                running.wait_until_frozen();
                drop(running);
                let total = rig.query(TOTAL);
                let is_unborn = points.len() == 7 && total[0].contains("error") && !matches!(point, Point::Committed);
                assert!(total == ["5000,50,0"] || is_unborn, "after {point:?}: {total:?}");
            }
        }
    });
    rig.load_equal();
}

on!(kills_at_random_moments_change_no_total: exact_captures, other_targets);
fn kills_at_random_moments_change_no_total(rig: Rig) {
    open_bank(&rig);
    rig.load();
    let mut dice = Rng::with_seed(7);
    while_writing(&rig.source, transfer, || {
        for round in 0..12 {
            let running = rig.spawn(&mut rig.command(&["run"]));
            if round % 2 == 0 {
                await_progress(&rig);
            }
            // Picks the moment, and waits for nothing.
            std::thread::sleep(Duration::from_millis(dice.u64(..250)));
            drop(running);
            assert_whole(&rig);
        }
    });
    rig.load_equal();
}

on!(a_cut_connection_and_a_restarted_server_change_no_total: servers);
fn a_cut_connection_and_a_restarted_server_change_no_total(rig: Rig) {
    let rig = rig.on_own_server(&[]);
    let (server, proxy) = (rig.source.server(), Proxy::to(rig.source.server().port));
    let restart = || {
        server.stop();
        server.start();
    };
    open_bank(&rig);
    rig.configure_from(&rig.source.url_of(&rig.source.name, proxy.port), "");
    while_writing(&rig.source, transfer, || {
        for mishap in [&restart as &dyn Fn(), &|| proxy.cut()] {
            rig.oncommit("uninstall --force").exits(0);
            let mut running = rig.spawn(rig.command(&["run"]).env("ONCOMMIT_FREEZE_AT", "Copying"));
            running.wait_until_frozen();
            mishap();
            running.thaw();
            await_progress(&rig);
            for _ in 0..2 {
                mishap();
                await_progress(&rig);
            }
            running.stop().exits(0).says("will try again");
        }
    });
    rig.load_equal();
}

on!(two_processes_load_nothing_twice: triggers, postgres_log_into_postgres, mysql_log_into_postgres);
fn two_processes_load_nothing_twice(rig: Rig) {
    open_bank(&rig);
    while_writing(&rig.source, transfer, || {
        let [first, second] = [(); 2].map(|()| rig.spawn(&mut rig.command(&["run"])));
        await_progress(&rig);
        rig.load();
        assert_whole(&rig);
        drop(first);
        await_progress(&rig);
        second.stop().exits(0);
    });
    rig.load_equal();
}

on!(a_process_that_lost_its_turn_commits_nothing_stale: postgres_triggers_into_postgres, postgres_log_into_postgres);
fn a_process_that_lost_its_turn_commits_nothing_stale(rig: Rig) {
    let rig = crate::with_t(rig);
    rig.sql("UPDATE t SET v = 'stale'");
    let stalled = rig.freeze_at("Staged");
    let others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    let mut admin = rig.warehouse.admin();
    eventually("0", || admin.value(&format!("SELECT count(pg_terminate_backend(pid)) {others}")));
    rig.sql("UPDATE t SET v = 'fresh'");
    rig.load();
    stalled.thaw();
    stalled.finish().exits(0);
    rig.assert_equal();
    rig.sql("DELETE FROM t WHERE id = 1");
    rig.load_equal().never_says("copied");
}
