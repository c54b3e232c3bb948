//! All three jobs on one database, under traffic and mishaps, and then each of the eight promises.
//!
//! The checks share no code with the binary. What they expect comes from `journal`, which the
//! application writes in the same transactions as its orders, and which nothing purges or loads.
//! `SOAK_SECONDS` sets the length, and `SOAK_SEED` the choice of writes and mishaps.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use oncommit_testkit::{Database, Engine, Proxy, Receiver, Rig, Running, eventually, on};

use crate::shop::in_archive;

const CUSTOMERS: u32 = 20;
/// Each is a way in which the warehouse could be caught between two commits.
const TORN: &str = "SELECT (SELECT count(*) FROM orders o WHERE total IS DISTINCT FROM (SELECT sum(amount) FROM items WHERE order_id = o.id)),
    (SELECT count(*) - count(DISTINCT id) FROM orders), (SELECT coalesce(sum(total), 0) FROM orders) - (SELECT coalesce(sum(total), 0) FROM sales_year)";
const NAMES: &str = "SELECT id, name FROM customers ORDER BY id";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Soak {
    rig: Rig,
    branch: Database,
    proxy: Option<Proxy>,
    receiver: Receiver,
    /// The application's writes and mishaps that would fail them take turns, so any refusal is our doing.
    turn: Mutex<()>,
    orders: AtomicU32,
    refusals: Mutex<Vec<String>>,
}

on!(the_promises_hold: postgres_log, mysql_log, sqlite_triggers);
fn the_promises_hold(rig: Rig) {
    let (soak, is_over) = (&Soak::open(rig), &AtomicBool::new(false));
    let (seed, start) = (setting("SOAK_SEED", 1), Instant::now());
    let mut counts = BTreeMap::<_, u32>::new();
    thread::scope(|scope| {
        struct Over<'a>(&'a AtomicBool);
        impl Drop for Over<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let (_over, mut running, mut dice) = (Over(is_over), soak.start(), Rng::with_seed(seed));
        scope.spawn(move || soak.trade(Rng::with_seed(seed + 1), is_over));
        let mut due = Vec::new();
        while start.elapsed().as_secs() < setting("SOAK_SECONDS", 1) || !due.is_empty() {
            if due.is_empty() {
                due = vec!["kill", "migration", "restart", "cut", "stall", "full disk", "gap"];
                dice.shuffle(&mut due);
            }
            let mishap = due.pop().unwrap();
            // Picks the moment, and waits for nothing.
            thread::sleep(Duration::from_millis(dice.u64(..1500)));
            *counts.entry(mishap).or_default() += 1;
            running = soak.suffer(mishap, running, counts[mishap]);
            soak.await_progress(&running);
        }
    });
    println!("{counts:?}, over {} orders", soak.orders.load(Relaxed));
    soak.check();
}

impl Soak {
    fn open(rig: Rig) -> Self {
        let rig = if rig.source.engine == Engine::Sqlite { rig } else { rig.on_own_server(&[]) };
        let proxy = (rig.source.engine != Engine::Sqlite).then(|| Proxy::to(rig.source.server().port));
        let (branch, receiver) = (Database::new(Engine::Sqlite, rig.folder()), Receiver::start());
        let customers = "CREATE TABLE customers (id int PRIMARY KEY, name varchar(30))";
        branch.connect().run(customers);
        rig.sql(&format!(
            "{customers}; INSERT INTO customers SELECT n, 'new' FROM {};
             CREATE TABLE orders (id int PRIMARY KEY, placed date, total int);
             CREATE TABLE items (order_id int, n int, amount int, PRIMARY KEY (order_id, n), FOREIGN KEY (order_id) REFERENCES orders (id));
             CREATE TABLE journal (id int PRIMARY KEY, first_total int, total int)",
            rig.numbers(CUSTOMERS),
        ));
        let service = |name| {
            format!(
                "[topics.people.services.{name}]\ntable = 'customers'\nkey = 'id'\npublish = {{ name = 'name' }}\nsubscribe = {{ name = 'name' }}\n"
            )
        };
        let entries = format!(
            "skip = ['journal']\n[rollups.sales]\ndatabase = 'reports'\nfrom = 'orders'\ntime = 'placed'\nmeasures = {{ total = 'sum(total)' }}\n\
             [purges.old]\ndatabase = 'shop'\ntable = 'orders'\ncolumn = 'placed'\nolder_than = '1y'\nwith = ['items']\nschedule = '*/5 * * * * *'\n\
             [reactions.hook]\ndatabase = 'shop'\ntable = 'orders'\non = ['insert']\nwebhook.url = '{}'\n{}{}",
            receiver.url(),
            service("shop"),
            service("branch"),
        );
        rig.configure_from(
            &proxy.as_ref().map_or(rig.source.url(), |it| rig.source.url_of(&rig.source.name, it.port)),
            &entries,
        );
        rig.write_config(rig.config().replace("[databases]", &format!("[databases]\nbranch = '{}'", branch.url())));
        rig.load();
        rig.load();
        Self {
            rig,
            branch,
            proxy,
            receiver,
            turn: Mutex::default(),
            orders: AtomicU32::new(0),
            refusals: Mutex::default(),
        }
    }

    fn start(&self) -> Running {
        self.rig.spawn(&mut self.rig.command(&["run"]))
    }

    /// An order is new or old, and an old one is soon purged. Only new ones are changed or deleted.
    fn write(&self, dice: &mut Rng) -> String {
        let (amount, other) = (dice.u32(1..100), dice.u32(0..=self.orders.load(Relaxed)) | 1);
        let statements = match dice.u8(..10) {
            0 => format!("DELETE FROM items WHERE order_id = {other}; DELETE FROM orders WHERE id = {other}; UPDATE journal SET total = NULL WHERE id = {other}"),
            1..4 => format!(
                "UPDATE items SET amount = amount + {amount} WHERE order_id = {other} AND n = 1; UPDATE orders SET total = total + {amount} WHERE id = {other};
                 UPDATE journal SET total = total + {amount} WHERE id = {other}"
            ),
            _ => {
                let id = self.orders.fetch_add(1, Relaxed) + 1;
                let placed = format!("{}-{:02}-01", if id.is_multiple_of(2) { 2001 } else { 2999 }, dice.u8(1..=12));
                format!(
                    "INSERT INTO orders (id, placed, total) VALUES ({id}, '{placed}', {amount} + 1); INSERT INTO items VALUES ({id}, 1, {amount}), ({id}, 2, 1);
                     INSERT INTO journal (id, first_total, total) VALUES ({id}, {amount} + 1, {amount} + 1)"
                )
            }
        };
        let begin = self.rig.pick("BEGIN", "BEGIN", "BEGIN IMMEDIATE");
        format!("{begin}; {statements}; {}", if dice.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" })
    }

    fn trade(&self, mut dice: Rng, is_over: &AtomicBool) {
        while !is_over.load(Relaxed) {
            thread::sleep(Duration::from_millis(25));
            let _turn = self.turn.lock();
            let rename =
                format!("UPDATE customers SET name = 'n{}' WHERE id = {}", dice.u32(..), dice.u32(1..=CUSTOMERS));
            let mut client = self.rig.connect();
            let written = match dice.u8(..10) {
                0 => self.branch.connect().attempt(&rename),
                1 => client.attempt(&rename),
                _ => client.attempt(&self.write(&mut dice)),
            };
            self.refusals.lock().unwrap().extend(written.err());
        }
    }

    fn suffer(&self, mishap: &str, running: Running, turn: u32) -> Running {
        let rig = &self.rig;
        match (mishap, &self.proxy) {
            ("migration", _) => {
                let _paused = self.turn.lock();
                // SQLite will not drop a column that a reaction's trigger names.
                let table = rig.pick("orders", "orders", "journal");
                let change = if !turn.is_multiple_of(2) {
                    format!("ADD c{turn} int DEFAULT 7")
                } else {
                    format!("DROP COLUMN c{}", turn - 1)
                };
                eventually(Ok(()), || rig.connect().attempt(&format!("ALTER TABLE {table} {change}")));
            }
            ("restart", Some(_)) => {
                let _paused = self.turn.lock();
                rig.source.server().stop();
                rig.source.server().start();
            }
            ("cut", Some(proxy)) => proxy.cut(),
            ("stall", Some(proxy)) => proxy.stall(|| thread::sleep(Duration::from_secs(3))),
            ("full disk", _) => {
                drop(running);
                let mut limited = Command::new("sh");
                limited.args(["-c", "ulimit -f 1; exec timeout 5 \"$0\" run"]).arg(rig.command(&[]).get_program());
                assert!(
                    !String::from_utf8_lossy(&limited.current_dir(rig.folder()).output().unwrap().stderr)
                        .contains("panicked")
                );
                return self.start();
            }
            ("gap", _) => {
                drop(running);
                let lose = rig.pick(
                    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots",
                    "FLUSH BINARY LOGS; PURGE BINARY LOGS BEFORE '2037-01-01'",
                    "DROP TRIGGER IF EXISTS NAME",
                );
                let ours = "SELECT max(name) FROM sqlite_master WHERE tbl_name = 'items' AND type = 'trigger'";
                let name = if self.proxy.is_none() { rig.connect().value(ours) } else { String::new() };
                eventually(Ok(()), || rig.source.admin().attempt(&lose.replace("NAME", &name)));
                return self.start();
            }
            _ => {
                drop(running);
                return self.start();
            }
        }
        running
    }

    /// Waits for an order made from now on to be loaded and delivered. Meanwhile readers see whole commits.
    fn await_progress(&self, running: &Running) {
        let (last, delivered) = (self.orders.load(Relaxed), self.receiver.count());
        self.rig.expect_soon(&format!("SELECT max(id) > {last} FROM orders"), &["true"]);
        self.rig.expect(TORN, &["0,0,0"]);
        eventually(true, || self.receiver.count() > delivered);
        assert!(!running.log().contains("panicked") && !running.log().contains("\nerror:"), "{}", running.log());
    }

    fn check(&self) {
        let (rig, mut source) = (&self.rig, self.rig.connect());
        rig.oncommit("run all people hook --once").exits(0);
        rig.oncommit("purge old --execute").exits(0);
        eventually(true, || {
            rig.load().code.is_some() && rig.oncommit("status hook --format json").json()[0]["backlog"] == 0
        });

        // 1, 2, 3 and 8: the warehouse has every order that was committed, once and exactly, and no other.
        let wanted = source.lines("SELECT id, total FROM journal WHERE total IS NOT NULL ORDER BY id");
        let loaded = || rig.warehouse.connect().lines("SELECT id, total FROM orders ORDER BY orders.id");
        assert!(wanted.len() > 10 && wanted == loaded());
        rig.assert_equal_but(&["journal"]);
        rig.expect(TORN, &["0,0,0"]);

        // 4: what left the source is in the archive, which with the source rebuilds the warehouse.
        let old = source.lines("SELECT id, total FROM journal WHERE id % 2 = 0 ORDER BY id");
        assert!(
            old == in_archive(
                rig,
                "SELECT id, total FROM read_parquet('{}/orders/*.parquet', union_by_name = true) t ORDER BY t.id"
            )
        );
        assert_eq!(source.value("SELECT count(*) FROM orders WHERE id % 2 = 0"), "0");
        std::fs::remove_file(&rig.warehouse.path).unwrap();
        rig.load();
        assert!(wanted == loaded());
        rig.expect(TORN, &["0,0,0"]);

        // 5: each order was announced, under one id and with one content.
        let bodies = BTreeSet::from_iter(self.receiver.requests().into_iter().map(|request| request.body));
        let row = |body: &String| serde_json::from_str::<serde_json::Value>(body).unwrap()["row"].clone();
        let mut told = Vec::from_iter(bodies.iter().map(row).map(|row| format!("{}|{}", row["id"], row["total"])));
        let mut made = source.lines("SELECT id, first_total FROM journal");
        [&mut told, &mut made].into_iter().for_each(|lines| lines.sort());
        assert!(told == made, "{} were announced, of {}", told.len(), made.len());

        // 6: the services agree, and each conflict shows what lost.
        assert_eq!(source.lines(NAMES), self.branch.connect().lines(NAMES));
        let conflicts = rig.oncommit("conflicts list --limit 100000 --format json").json();
        assert!(conflicts.as_array().unwrap().iter().all(|it| it["loser_values"]["name"].is_string()));

        // 7: the application was refused nothing, and can be rid of us.
        assert_eq!(*self.refusals.lock().unwrap(), [""; 0]);
        rig.oncommit("verify").exits(0);
        rig.oncommit("uninstall").exits(0);
        assert!(!rig.source.dump(false).contains("oncommit"));
    }
}
