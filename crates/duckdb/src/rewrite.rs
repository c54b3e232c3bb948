//! Writes a warehouse anew, for a backup or to be rid of removed values.
//!
//! DuckDB leaves what was deleted in its file until it needs the space. So `scrub` leaves a mark in
//! the warehouse, and whoever closes a marked file first puts a fresh copy in its place.

use std::fs;
use std::path::Path;

use oncommit_core::sql::literal;
use oncommit_core::{Error, Result};

use crate::holder::{CATALOG, STORAGE};
use crate::session::{Request, Session};

pub const MARK: &str = "oncommit.unscrubbed";

pub fn is_marked(session: &dyn Session) -> bool {
    session.ask(Request::Execute(format!("FROM {MARK}")), None, &mut |_| Ok(())).is_ok()
}

/// Copies the warehouse at `file`, as of one moment, to `to`.
pub fn copy(session: &dyn Session, file: &Path, spill: &Path, to: &Path) -> Result<()> {
    let execute = |sql: String| session.ask(Request::Execute(sql), None, &mut |_| Ok(())).map(drop);
    let failed = |error: std::io::Error| {
        Error::refused(format!("cannot write {}: {error}", to.display())).help("see to the folder's rights and space")
    };
    // The folder that DuckDB spills to is the only one that it may write in.
    fs::create_dir_all(spill).map_err(failed)?;
    let folder = tempfile::tempdir_in(spill).map_err(failed)?;
    let (draft, name) = (folder.path().join("draft.duckdb"), format!("_oncommit_copy{}", std::process::id()));
    execute(format!("ATTACH {} AS {name} ({STORAGE}, READ_WRITE)", literal(&draft.to_string_lossy())))?;
    let copied = execute(format!("COPY FROM DATABASE {CATALOG} TO {name}; DROP TABLE IF EXISTS {name}.{MARK}"));
    copied.and_then(|()| execute(format!("CHECKPOINT {name}"))).and(execute(format!("DETACH {name}")))?;
    let place = || {
        let beside = to.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let (whole, original) = (tempfile::NamedTempFile::new_in(beside)?, file.metadata()?);
        fs::copy(&draft, &whole)?;
        fs::set_permissions(&whole, original.permissions())?;
        if rustix::process::geteuid().is_root() {
            use std::os::unix::fs::{MetadataExt, chown};
            chown(&whole, Some(original.uid()), Some(original.gid()))?;
        }
        whole.as_file().sync_all()?;
        whole.persist(to)?;
        fs::File::open(beside)?.sync_all()
    };
    let placed = place().map_err(failed);
    drop(folder);
    fs::remove_dir(spill).ok();
    placed
}
