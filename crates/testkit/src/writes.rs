//! An application's traffic.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::client::{ident, literal};
use crate::{Client, Database, Engine, oracle};

/// Seeded updates, deletes and inserts on any schema. Gives how many got past its constraints.
pub fn random_writes(client: &mut Client, seed: u64, count: usize) -> usize {
    let (mut dice, mut tables) = (Rng::with_seed(seed), oracle::tables(client));
    tables.retain(|table| client.value(&format!("SELECT count(*) FROM {}", table.name)) != "0");
    let mut write = || {
        let table = &tables[dice.usize(..tables.len())];
        let (name, first) = (&table.name, ident(&table.columns[0].0));
        let (column, size) = (
            ident(&table.columns[dice.usize(..table.columns.len())].0),
            client.value(&format!("SELECT count(*) FROM {name}")),
        );
        let sample = |client: &mut Client, dice: &mut Rng, column: &str| {
            let offset = dice.u64(..size.parse::<u64>().unwrap().max(1));
            let found = client
                .select(&format!("SELECT {column} FROM {name} ORDER BY {first} LIMIT 1 OFFSET {offset}"))
                .concat()
                .pop();
            found.flatten().map_or("NULL".into(), |text| literal(&text))
        };
        let (row, other) =
            (format!("{first} = {}", sample(client, &mut dice, &first)), sample(client, &mut dice, &column));
        let rest: String = table.columns[1..].iter().map(|(name, _)| format!(", {}", ident(name))).collect();
        let far = dice.u32(20_000..30_000);
        let sql = match dice.u8(..6) {
            0 => format!("DELETE FROM {name} WHERE {row}"),
            1 => format!("INSERT INTO {name} ({first}{rest}) SELECT {far}{rest} FROM {name} WHERE {row}"),
            2 => format!("UPDATE {name} SET {first} = {far} WHERE {row}"),
            _ => format!("UPDATE {name} SET {column} = {other} WHERE {row}"),
        };
        client.attempt(&sql).is_ok()
    };
    (0..count).filter(|_| write()).count()
}

/// Runs `work` while two connections repeat `write`, which may fail.
pub fn while_writing<T>(database: &Database, write: impl Fn(&mut Rng) -> String + Sync, work: impl FnOnce() -> T) -> T {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (done, write, start) = (&AtomicBool::new(false), &write, Instant::now());
    thread::scope(|scope| {
        let writer = |seed| {
            scope.spawn(move || {
                let (mut dice, mut client, mut written) = (Rng::with_seed(seed), Some(database.connect()), 0);
                while !done.load(Ordering::Relaxed) || written == 0 {
                    // The traffic thins as it goes on. At a fixed rate, a machine that fell behind would never catch up.
                    thread::sleep(Duration::from_millis(8) + start.elapsed() / 500);
                    match client.as_mut().map(|client| client.attempt(&write(&mut dice))) {
                        Some(Ok(())) => written += 1,
                        _ if database.engine == Engine::Sqlite => client = Some(database.connect()),
                        _ => client = database.server().connect(&database.name, &database.name).ok(),
                    }
                    assert!(
                        written > 0 || !done.load(Ordering::Relaxed) || dice.u16(..500) > 0,
                        "no write ever succeeded"
                    );
                }
            })
        };
        let _writers = [1, 2].map(writer);
        let _done = Done(done);
        work()
    })
}
