//! `oncommit init`: reads a database, and writes a config that works as it stands.

use std::io::Write;
use std::path::Path;
use std::{fs, path};

use oncommit_core::*;
use oncommit_load::installed_entries;

use super::Health;
use crate::config::draft::{Draft, WAREHOUSE, free_name, secrets, skip_reason};
use crate::database::Database;
use crate::output::{print, visible};

const LOAD: &str = "everything";

#[derive(clap::Args)]
pub struct Arguments {
    /// postgres://user@host/database, mysql://user@host/database or sqlite:FILE
    url: String,
    /// Replace the config, if there is one
    #[arg(long)]
    force: bool,
}

pub fn run(path: &Path, arguments: &Arguments) -> Result<Health> {
    if path.exists() && !arguments.force {
        let help = "add --force to replace it, or --config FILE to write another";
        return Err(Error::config(format!("{} is already there", path.display())).help(help));
    }
    let database = Database::parse(&arguments.url, Path::new(""))?;
    let source = database.source()?;
    let (capture, tables) = best_capture(&*source)?;
    // Another config may be loading this database, and two must not share one capture.
    let installed = if path.exists() { Default::default() } else { installed_entries(&*source)? };
    let load = free_name(LOAD, |name| !installed.contains(name));
    let url = match &database {
        Database::Sqlite(file) if path.parent() != Some(Path::new("")) => {
            format!("sqlite:{}", path::absolute(file).unwrap_or(file.clone()).display())
        }
        _ => Address::without_password(arguments.url.trim()),
    };
    let draft =
        Draft { source: source_name(&url), url, load, capture, tables, references: source.writer().references()? };
    write(path, &draft.text()).map_err(|error| {
        Error::refused(format!("cannot write {}: {error}", path.display())).help("name another place with --config")
    })?;

    let (loaded, skipped): (Vec<_>, Vec<_>) = draft.tables.iter().partition(|table| skip_reason(table).is_none());
    print(format_args!(
        "Wrote {}: {}, with capture = \"{capture}\".",
        path.display(),
        count(loaded.len() as u64, "table")
    ))?;
    for table in skipped {
        print(visible(&format!("  skips {}: {}", table.name, skip_reason(table).unwrap_or_default())))?;
    }
    for (table, column) in loaded.iter().flat_map(|table| secrets(table).map(move |column| (table, column))) {
        print(visible(&format!("  excludes {}.{}: it looks like a secret", table.name, column.name)))?;
    }
    if let Some(variable) = database.password_variable().filter(|_| draft.url != arguments.url.trim()) {
        print(format_args!("The password is not written: export {variable}, or put ${{VAR}} in the URL."))?;
    }
    print("Next: `oncommit plan` shows what will be installed, and `oncommit run` starts.")?;
    Ok(Health::Good)
}

/// All or nothing, so that a full disk leaves no half of a config.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(folder)?;
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// The first safe capture that this user can install on every table. Polling always can.
fn best_capture(source: &dyn Source) -> Result<(Capture, Vec<Table>)> {
    for capture in source.captures()? {
        let tables = source.tables(capture)?;
        let can_install = tables.iter().all(|table| table.obstacle.is_none() || skip_reason(table).is_some());
        if can_install && source.obstacles(capture)?.is_empty() {
            return Ok((capture, tables));
        }
    }
    Ok((Capture::Poll, source.tables(Capture::Poll)?))
}

/// The database's or the file's own name, where that makes a plain key.
fn source_name(url: &str) -> String {
    let place = url.split('?').next().unwrap_or_default();
    let name = place.rsplit(['/', ':']).next().and_then(|last| last.split('.').next()).unwrap_or_default();
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if is_plain && name != WAREHOUSE { name } else { "source" }.into()
}
