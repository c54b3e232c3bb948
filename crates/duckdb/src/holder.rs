//! This process's hold on a DuckDB file.
//!
//! The file's lock belongs to the process, so a second instance here would not be kept out, and
//! closing it would drop the lock of the first. Every session therefore shares one instance, and a
//! file is opened again only once it is fully closed.

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::Duration;

use duckdb::{Config, Connection};
use oncommit_core::lanes::locked;
use oncommit_core::sql::literal;
use oncommit_core::{Access, Error, Result, stop};

use crate::File;
use crate::error::{explain, translate};
use crate::host::Host;
use crate::memory::Memory;
use crate::rewrite;
use crate::session::{Local, Request, Session};

/// Left to itself DuckDB names the catalog after the file, which can clash with a schema.
pub const CATALOG: &str = "_oncommit_warehouse";

/// The old version lets any DuckDB 1.x read the file, and its compression takes a fifth less time.
pub const STORAGE: &str = "STORAGE_VERSION 'v1.0.0'";

static OPEN: Mutex<BTreeMap<PathBuf, Arc<Instance>>> = Mutex::new(BTreeMap::new());

pub struct Instance {
    pub file: File,
    access: Access,
    root: Mutex<Connection>,
    pub is_broken: AtomicBool,
    /// Whether it is waiting to be closed, which scrubs it if need be.
    pub is_spent: AtomicBool,
    pub memory: Memory,
    /// Shared by every statement that is running.
    pub activity: RwLock<()>,
    /// Shared by those of them that give rows, which a user's may do for minutes.
    pub queries: RwLock<()>,
    locks: Mutex<HashSet<String>>,
    unlocked: Condvar,
    copiers: Mutex<i32>,
    /// How many of this process's own sessions use it, and what serves the others.
    holders: Mutex<(usize, Option<Host>)>,
}

impl Instance {
    fn open(file: &File, access: Access) -> duckdb::Result<Self> {
        let path = file.path.to_string_lossy();
        let mut config = Config::default().enable_autoload_extension(false)?;
        if let Some(limit) = &file.memory_limit {
            config = config.max_memory(limit)?;
        }
        // A reader may share the file with other readers, so each spills to a folder of its own.
        let spill = if access == Access::Write { String::new() } else { std::process::id().to_string() };
        let root = Connection::open_in_memory_with_flags(config.with("temp_directory", format!("{path}.tmp{spill}"))?)?;
        let attachment = match access {
            Access::Write => format!("{} AS {CATALOG} (TYPE duckdb)", literal(&path)),
            Access::Read if file.path.exists() => format!("{} AS {CATALOG} (TYPE duckdb, READ_ONLY)", literal(&path)),
            Access::Read => format!("':memory:' AS {CATALOG}"),
        };
        // In DuckDB 2.0.0, an INSERT that keeps its order and inserts nothing makes a large one after
        // it in the transaction lose all its rows. So none keeps its order, and none may have ORDER BY.
        // Row groups are written one by one, or a copy would stand still while five are compressed.
        root.execute_batch(&format!(
            "ATTACH {attachment}; SET GLOBAL TimeZone = 'UTC'; SET GLOBAL allocator_background_threads = true;
             SET GLOBAL preserve_insertion_order = false; SET GLOBAL enable_external_access = false;
             SET GLOBAL write_buffer_row_group_count = 1"
        ))?;
        let memory = Memory::impose(file.memory_limit.clone(), &root);
        Ok(Self {
            file: file.clone(),
            access,
            root: Mutex::new(root),
            is_broken: AtomicBool::new(false),
            is_spent: AtomicBool::new(false),
            memory,
            activity: RwLock::default(),
            queries: RwLock::default(),
            locks: Mutex::default(),
            unlocked: Condvar::new(),
            copiers: Mutex::default(),
            holders: Mutex::default(),
        })
    }

    pub fn connect(&self) -> Result<Connection> {
        let connection = locked(&self.root).try_clone().map_err(translate)?;
        connection.execute_batch(&format!("USE {CATALOG}")).map_err(translate)?;
        Ok(connection)
    }

    /// A thread that appends spins while one of DuckDB's own does its work. A copy keeps the cores
    /// busy anyway, so while there is one DuckDB gets no threads.
    pub fn count_copier(&self, change: i32) {
        let mut copiers = locked(&self.copiers);
        *copiers += change;
        // To take a thread away, DuckDB would wait for the query that it works on.
        let calm = self.queries.try_write();
        if *copiers == change.max(0) && (*copiers == 0 || calm.is_ok()) {
            let threads = if *copiers == 0 { "RESET GLOBAL threads" } else { "SET GLOBAL threads = 1" };
            // Either setting only changes the speed.
            locked(&self.root).execute_batch(threads).ok();
        }
    }

    pub fn make_room(&self, steps: u32) -> Result<bool> {
        self.memory.raise(&locked(&self.root), steps).map_err(translate)
    }

    pub fn rest(&self) {
        if let Ok(_alone) = self.activity.try_write() {
            self.memory.give_back(&locked(&self.root));
        }
    }

    pub fn lock(&self, name: &str, wait: Duration) -> bool {
        let waited = self.unlocked.wait_timeout_while(locked(&self.locks), wait, |locks| locks.contains(name));
        waited.unwrap_or_else(PoisonError::into_inner).0.insert(name.to_owned())
    }

    pub fn unlock(&self, name: &str) {
        locked(&self.locks).remove(name);
        self.unlocked.notify_all();
    }
}

/// Makes the file whole under another name, since a crash or a second process would leave DuckDB
/// with one that it can never open.
fn create(path: &Path) -> Result<()> {
    let failed = |error: std::io::Error| explain(&format!("cannot create {}: {error}", path.display()));
    let folder =
        tempfile::Builder::new().prefix(".oncommit").tempdir_in(path.parent().unwrap_or(path)).map_err(failed)?;
    let draft = folder.path().join("draft.duckdb");
    let attach = format!("ATTACH {} ({STORAGE}); DETACH draft", literal(&draft.to_string_lossy()));
    Connection::open_in_memory().and_then(|connection| connection.execute_batch(&attach)).map_err(translate)?;
    match tempfile::TempPath::try_from_path(draft).map_err(failed)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => Err(failed(lost.error)),
        _ => Ok(()),
    }
}

/// Waits for every guest and departing hold, unless we are asked to stop. Two references are left
/// then: the caller's and the registry's.
fn is_left_alone(instance: &Arc<Instance>) -> bool {
    while Arc::strong_count(instance) > 2 {
        if stop::sleep(Duration::from_millis(2)).is_err() {
            return false;
        }
    }
    true
}

/// Only for a file that no session uses, and that none will before it is closed.
fn scrub(instance: &Arc<Instance>) -> Result<()> {
    let (session, path) = (Local::new(instance), &instance.file.path);
    let Some(session) = session.ok().filter(|it| instance.access == Access::Write && rewrite::is_marked(it)) else {
        return Ok(());
    };
    // The new file must not meet the old one's WAL.
    session.ask(Request::Execute("CHECKPOINT".into()), None, &mut |_| Ok(()))?;
    rewrite::copy(&session, path, &path.with_added_extension("tmp"), path)
}

/// Keeps the file open. The last one to go waits for the guests and closes it.
pub struct Hold(Option<Arc<Instance>>);

impl Hold {
    /// None while the file is not open here.
    pub fn share(file: &File, access: Access) -> Result<Option<Self>> {
        locked(&OPEN).get(&file.path).map(|instance| Self::on(instance, access)).transpose()
    }

    pub fn take(file: &File, access: Access) -> Result<Self> {
        let mut open = locked(&OPEN);
        if let Some(instance) = open.get(&file.path) {
            return Self::on(instance, access);
        }
        if access == Access::Write && !file.path.exists() {
            create(&file.path)?;
        }
        let inode = || file.path.metadata().ok().map(|found| found.ino());
        let (before, instance) = (inode(), Arc::new(Instance::open(file, access).map_err(translate)?));
        if inode() != before {
            return Err(Error::busy("the file was replaced while it was being opened"));
        }
        let host = (access == Access::Write).then(|| Host::serve(&instance)).and_then(|host| {
            host.inspect_err(|error| tracing::warn!("other commands must wait for this one: {error}")).ok()
        });
        *locked(&instance.holders) = (1, host);
        open.insert(file.path.clone(), instance.clone());
        Ok(Self(Some(instance)))
    }

    fn on(instance: &Arc<Instance>, access: Access) -> Result<Self> {
        let mut holders = locked(&instance.holders);
        if holders.0 == 0
            || instance.is_broken.load(Relaxed)
            || (access, instance.access) == (Access::Write, Access::Read)
        {
            return Err(Error::busy("the file is being closed"));
        }
        holders.0 += 1;
        Ok(Self(Some(instance.clone())))
    }
}

impl Deref for Hold {
    type Target = Arc<Instance>;

    fn deref(&self) -> &Arc<Instance> {
        self.0.as_ref().expect("only dropping empties a hold")
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let Some(instance) = self.0.take() else { return };
        let mut holders = locked(&instance.holders);
        holders.0 -= 1;
        if holders.0 > 0 {
            return;
        }
        let host = holders.1.take();
        drop(holders);
        // A guest may need a second session to finish its work, so the door stays open while one is in.
        if !is_left_alone(&instance) {
            return;
        }
        drop(host);
        if !is_left_alone(&instance) {
            return;
        }
        if let Err(error) = scrub(&instance) {
            tracing::warn!("{} still holds removed values in its free space: {error}", instance.file.path.display());
        }
        let mut open = locked(&OPEN);
        open.remove(&instance.file.path);
        drop(instance);
    }
}
