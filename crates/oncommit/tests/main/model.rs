//! A seeded history of writes, purges, restores, erases, repairs and kills, held against a model.
//!
//! Each order ever made has a note of its own, which tells it from others with its key.

use std::collections::BTreeMap;

use fastrand::Rng;
use oncommit_core::crash::Point;
use oncommit_testkit::{Database, Engine, Rig, on};

use crate::shop::{self, in_archive, order};

const KEYS: u32 = 12;

struct World {
    rig: Rig,
    second: Database,
    dice: Rng,
    /// By note, the key of each order that was neither deleted nor erased.
    kept: BTreeMap<String, u32>,
    notes: u32,
}

impl World {
    fn live(&self) -> Vec<String> {
        self.rig.connect().lines("SELECT note FROM orders")
    }

    fn write(&mut self) {
        let id = self.dice.u32(1..=KEYS);
        let (old, note) = (
            self.rig.connect().value(&format!("SELECT note FROM orders WHERE id = {id}")),
            format!("n{:03}", self.notes),
        );
        self.notes += 1;
        let sql = match self.kept.remove(&old) {
            Some(_) if self.dice.u8(..3) == 0 => {
                format!(
                    "DELETE FROM parts WHERE item_id = {id}; DELETE FROM items WHERE id = {id}; DELETE FROM orders WHERE id = {id};"
                )
            }
            Some(_) => format!("UPDATE orders SET note = '{note}' WHERE id = {id};"),
            None => order(id, if self.dice.u8(..4) == 0 { 2999 } else { 2001 }, &note),
        };
        self.kept.extend(sql.contains(&note).then_some((note, id)));
        self.rig.sql(&format!("BEGIN; {sql} COMMIT"));
    }

    /// Kills the command at this point, if it gets there.
    fn kill(&self, arguments: &[&str], point: Point) -> bool {
        let mut running = self.rig.spawn(self.rig.command(arguments).env("ONCOMMIT_FREEZE_AT", format!("{point:?}")));
        let froze = running.freezes();
        println!("{arguments:?}, up to {point:?}:\n{}", running.log());
        froze
    }

    fn purged_note(&mut self) -> Option<String> {
        let live = self.live();
        self.dice.choice(self.kept.keys().filter(|note| !live.contains(note)).cloned().collect::<Vec<_>>())
    }

    fn step(&mut self, point: Point) {
        (0..4).for_each(|_| self.write());
        let note = self.purged_note().unwrap_or_default();
        let (chosen, late) = (format!("note = '{note}'"), Point::OF_PURGE[self.dice.usize(1..4)]);
        match self.dice.u8(..5) {
            0 => _ = self.kill(&["restore", "old", "--where", &chosen, "--keep", "0s"], late),
            1 => {
                let erase = ["erase", "orders", "--where", &chosen, "--execute"];
                self.kill(&erase, late);
                self.rig.run(&erase).exits(0);
                self.kept.remove(&note);
            }
            2 => {
                self.second.connect().run(&format!("DELETE FROM orders WHERE {chosen}"));
                self.rig.oncommit("verify second --repair").exits(0);
            }
            3 => _ = self.rig.oncommit("adopt reports --as restored").exits(0),
            _ => {
                self.kill(&["purge", "old", "--execute"], Point::Recorded);
                (0..3).for_each(|_| self.write());
            }
        }
        let is_of_load = Point::OF_LOAD.iter().any(|it| *it as u8 == point as u8);
        if is_of_load {
            self.rig.oncommit("adopt reports --as restored").exits(0);
        } else {
            self.rig.load();
            self.rig.sql(&order(100 + self.notes, 2001, &format!("n{:03}", self.notes)));
            self.kept.insert(format!("n{:03}", self.notes), 100 + self.notes);
            self.notes += 1;
        }
        let was_killed = self.kill(if is_of_load { &["run", "--once"] } else { &["purge", "old", "--execute"] }, point);
        assert!(
            was_killed || self.rig.capture == "poll" && matches!(point, Point::Installed | Point::Copied),
            "{point:?} was not reached"
        );
        self.write();
        self.rig.load();
    }

    #[track_caller]
    fn assert_whole(&self) {
        let kept: Vec<_> = self.kept.keys().cloned().collect();
        let select = "SELECT note FROM orders ORDER BY note";
        assert_eq!(self.rig.warehouse.connect().lines(select), kept);
        assert_eq!(self.second.connect().lines(select), kept);
    }
}

on!(no_row_is_lost_or_doubled: exact_captures, sqlite_poll);
fn no_row_is_lost_or_doubled(rig: Rig) {
    let seed =
        std::env::var("SEED").map_or(rig.capture.len() as u64 + rig.source.engine as u64, |seed| seed.parse().unwrap());
    let second = Database::new(rig.pick(Engine::MySql, Engine::Postgres, Engine::Postgres), rig.folder());
    shop::create(&rig);
    shop::configure(&rig, "[loads.second]\nfrom = \"shop\"\nto = \"other\"", "");
    rig.write_config(rig.config().replace("[databases]", &format!("[databases]\nother = \"{}\"", second.url())));
    rig.load();
    let mut world = World { rig, second, dice: Rng::with_seed(seed), kept: BTreeMap::new(), notes: 0 };
    let mut points = [&Point::OF_LOAD[..], &Point::OF_PURGE, &Point::OF_PURGE].concat();
    world.dice.shuffle(&mut points);
    for point in points {
        world.step(point);
        world.assert_whole();
        if world.dice.bool() {
            shop::purge(&world.rig);
        }
    }
    shop::purge(&world.rig);
    let mut held = [world.live(), in_archive(&world.rig, "SELECT note FROM '{}/orders/*.parquet'")].concat();
    held.sort();
    assert_eq!(held, Vec::from_iter(world.kept.keys().cloned()));
    shop::lose_warehouse(&mut world.rig);
    world.assert_whole();
    world.rig.oncommit("verify").exits(0);
}
