//! A purge's two tables in the source: the list of its files, and what it must leave alone.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use oncommit_core::sql::{list, literal};
use oncommit_core::*;

use super::{File, Layout, folder_name};

/// `holds` comes first: where the ledger exists, both do.
const TABLES: [(&str, &str); 2] = [
    ("holds", "id bigint PRIMARY KEY, until bigint"),
    (
        "ledger",
        "version bigint, batch bigint, part bigint, row_count bigint, checksum bigint, layout text, \
         PRIMARY KEY (version, batch, part)",
    ),
];

/// The rows of `holds` that stand for no key. The others have a key's hash, which is not negative,
/// or the negation of a version that was drafted.
#[derive(Clone, Copy)]
pub enum Hold {
    Paused = -1,
    /// When a purge last ran to its end, or else when it was installed.
    Finished = -2,
    /// Every transaction that changes the ledger locks this row first.
    Fence = -3,
}

pub struct Ledger<'a> {
    pub source: &'a dyn Source,
    pub purge: &'a str,
}

/// The purges that have a ledger among these objects.
pub fn purges(installed: &[Installed]) -> Vec<String> {
    install::having(installed, "ledger")
}

fn part(file: &File) -> i64 {
    stable_hash(&folder_name(&file.layout.table)) as i64
}

pub struct Lock<'a>(Ledger<'a>);

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        // If this fails the connection is lost, and the lock with it.
        self.0.source.writer().unlock(self.0.purge).ok();
    }
}

impl<'a> Ledger<'a> {
    fn table(&self, role: &str) -> String {
        self.source.writer().own_table(self.purge, role)
    }

    fn connection(&self) -> &dyn Connection {
        self.source.writer().connection()
    }

    /// Held by whoever changes the ledger or the files, until what this gives is dropped.
    pub fn lock(&self) -> Result<Lock<'a>> {
        let (writer, start) = (self.source.writer(), Instant::now());
        let mut is_told = false;
        while !writer.lock(self.purge)? {
            if start.elapsed() > Duration::from_secs(2) && !std::mem::replace(&mut is_told, true) {
                tracing::info!("{}: waiting for another oncommit process, which is changing its archive", self.purge);
            }
            stop::sleep(Duration::from_millis(100))?;
        }
        Ok(Lock(Self { ..*self }))
    }

    /// The statements that create what is missing.
    pub fn creation(&self) -> Result<Vec<String>> {
        let (installed, mut statements) = (self.source.installed()?, Vec::new());
        for (role, definitions) in TABLES {
            if !installed.iter().any(|it| entry_of(&it.name) == Some(self.purge) && role_of(&it.name) == role) {
                statements.extend(self.source.writer().create_own(self.purge, role, definitions)?);
            }
        }
        Ok(statements)
    }

    /// Zero while it is empty.
    pub fn version(&self) -> Result<i64> {
        Ok(self.connection().select_one(&format!("SELECT max(version) FROM {}", self.table("ledger")))?.int(0))
    }

    /// A version for new files, noted so that they can be told from those of another source that was
    /// given the same folder by mistake.
    pub fn draft(&self) -> Result<i64> {
        let version = now().max(self.version()? + 1);
        let insert = format!("INSERT INTO {} VALUES (-{version}, 0)", self.table("holds"));
        self.connection().execute(&insert).map(|_| version)
    }

    /// The versions that were noted and never entered. They are kept, since a process that stalled may
    /// yet write such a file.
    pub fn drafts(&self) -> Result<Vec<i64>> {
        let select = format!("SELECT id FROM {} WHERE id < {}", self.table("holds"), Hold::Fence as i64);
        Ok(self.connection().select(&select)?.iter().map(|row| -row.int(0)).collect())
    }

    /// Those written after `version`, by batch.
    pub fn files(&self, version: i64) -> Result<Vec<File>> {
        let (ledger, mut layouts) = (self.table("ledger"), HashMap::<String, Rc<Layout>>::new());
        let select = format!(
            "SELECT batch, version, row_count, checksum, layout FROM {ledger} WHERE version > {version} ORDER BY 1"
        );
        let file = |row: Row| {
            if !layouts.contains_key(row.text(4)) {
                layouts.insert(row.text(4).into(), Layout::parse(row.text(4)).map_err(|it| it.about(&ledger))?.into());
            }
            let (rows, layout) = (row.int(2) as u64, layouts[row.text(4)].clone());
            Ok(File { batch: row.int(0), version: row.int(1), rows, checksum: row.int(3), layout })
        };
        self.connection().select(&select)?.into_iter().map(file).collect()
    }

    /// The newest first, each with the version of its newest file.
    pub fn layouts(&self) -> Result<Vec<(Layout, i64)>> {
        let select = format!(
            "SELECT layout, max(version) FROM {} GROUP BY layout ORDER BY max(batch) DESC",
            self.table("ledger")
        );
        self.connection().select(&select)?.iter().map(|row| Ok((Layout::parse(row.text(0))?, row.int(1)))).collect()
    }

    /// Runs `work` in a transaction, once any other on this ledger has ended. A process that was
    /// killed may have left one that is still committing.
    pub fn change(&self, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        self.source.writer().write(Author::PURGE, &mut || self.set(Hold::Fence, 0).and_then(|()| work()))
    }

    pub fn enter(&self, files: &[File]) -> Result<()> {
        let row = |file: &File| {
            let File { version, batch, rows, checksum, layout } = file;
            format!("({version}, {batch}, {}, {rows}, {checksum}, {})", part(file), literal(&layout.json()))
        };
        let insert = |files| format!("INSERT INTO {} VALUES {}", self.table("ledger"), list(files, row));
        let undraft = |file: &File| format!("DELETE FROM {} WHERE id = -{}", self.table("holds"), file.version);
        self.connection()
            .execute_all(&files.chunks(100).map(insert).chain(files.first().map(undraft)).collect::<Vec<_>>())
    }

    pub fn strike(&self, file: &File) -> Result<()> {
        let (ledger, File { version, batch, .. }) = (self.table("ledger"), file);
        let delete =
            format!("DELETE FROM {ledger} WHERE version = {version} AND batch = {batch} AND part = {}", part(file));
        self.connection().execute(&delete).map(drop)
    }

    pub fn get(&self, hold: Hold) -> Result<i64> {
        let select = format!("SELECT max(until) FROM {} WHERE id = {}", self.table("holds"), hold as i64);
        Ok(self.connection().select_one(&select)?.int(0))
    }

    pub fn set(&self, hold: Hold, value: i64) -> Result<()> {
        let (holds, id) = (self.table("holds"), hold as i64);
        if self.connection().execute(&format!("UPDATE {holds} SET until = {value} WHERE id = {id}"))? == 0 {
            self.connection().execute(&format!("INSERT INTO {holds} VALUES ({id}, {value})"))?;
        }
        Ok(())
    }

    /// What stands for a key in `holds`.
    pub fn hash(key: &Key) -> i64 {
        (stable_hash(&format!("{key:?}")) >> 1) as i64
    }

    pub fn spared(&self) -> Result<HashSet<i64>> {
        let select = format!("SELECT id FROM {} WHERE id >= 0 AND until > {}", self.table("holds"), now());
        Ok(self.connection().select(&select)?.iter().map(|row| row.int(0)).collect())
    }

    pub fn spare(&self, keys: &[Key], until: i64) -> Result<()> {
        let holds = self.table("holds");
        self.connection().execute(&format!("DELETE FROM {holds} WHERE id >= 0 AND until < {}", now()))?;
        keys.chunks(1000).try_for_each(|keys| {
            self.connection().execute_all(&[
                format!("DELETE FROM {holds} WHERE id IN ({})", list(keys, |key| Self::hash(key).to_string())),
                format!("INSERT INTO {holds} VALUES {}", list(keys, |key| format!("({}, {until})", Self::hash(key)))),
            ])
        })
    }
}
