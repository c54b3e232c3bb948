//! Accounts that money moves between, so that the total never changes.

use fastrand::Rng;
use oncommit_testkit::{Engine, Rig};

/// Each transfer also books both its sides, so a transaction that arrives in part shows.
pub const TOTAL: &str = "SELECT (SELECT sum(balance) FROM accounts), (SELECT count(*) FROM accounts),
    (SELECT count(*) FROM accounts a LEFT JOIN (SELECT account, sum(amount) AS booked FROM entries GROUP BY account) e
       ON e.account = a.id WHERE balance <> 100 + coalesce(booked, 0)) AS torn";

pub fn open_bank(rig: &Rig) {
    let serial = rig.pick("serial", "int AUTO_INCREMENT", "integer");
    rig.sql(&format!(
        "CREATE TABLE accounts (id int PRIMARY KEY, balance int); CREATE TABLE entries (id {serial} PRIMARY KEY, account int, amount int);
         INSERT INTO accounts SELECT n, 100 FROM {}",
        rig.numbers(50),
    ));
}

pub fn transfer(dice: &mut Rng) -> String {
    let (from, to, amount) = (dice.u32(1..=25), dice.u32(26..=50), dice.i32(-9..=9));
    format!(
        "BEGIN; UPDATE accounts SET balance = balance - ({amount}) WHERE id = {from};
         INSERT INTO entries (account, amount) VALUES ({from}, -({amount})), ({to}, {amount});
         UPDATE accounts SET balance = balance + ({amount}) WHERE id = {to}; {}",
        if dice.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" },
    )
}

#[track_caller]
pub fn assert_whole(rig: &Rig) {
    // A reader of ClickHouse may see one table ahead of another.
    if rig.warehouse.engine == Engine::ClickHouse {
        return rig.expect(
            "SELECT sum(balance), count(*), (SELECT coalesce(sum(amount), 0) FROM entries) FROM accounts",
            &["5000,50,0"],
        );
    }
    rig.expect(TOTAL, &["5000,50,0"]);
}

/// Waits for the warehouse to hold a transfer that is made from now on.
#[track_caller]
pub fn await_progress(rig: &Rig) {
    let last = rig.connect().value("SELECT coalesce(max(id), 0) FROM entries");
    rig.expect_soon(&format!("SELECT CASE WHEN max(id) > {last} THEN 'moved' END FROM entries"), &["moved"]);
    assert_whole(rig);
}
