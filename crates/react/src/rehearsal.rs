//! Renders a reaction for rows that are already there. Installs and sends nothing.

use std::path::{Path, PathBuf};

use oncommit_core::*;

use crate::message::Message;
use crate::parcel::{Packer, Task};
use crate::queue::Delivery;
use crate::site::Site;
use crate::{ReactionEntry, lookup};

pub enum Sample<'a> {
    /// The table's rows that meet this SQL, up to so many.
    Rows(&'a str, usize),
    /// One row, as JSON.
    Given(&'a str),
}

/// Gives each file that it wrote, and each error in making one.
pub fn rehearse(entry: ReactionEntry, sample: Sample, out: &Path) -> Result<Vec<Result<PathBuf>>> {
    let (site, packer, mut results) = (Site::open(entry)?, Packer::new(entry)?, Vec::new());
    let rows = match (sample, site.hook()?) {
        (Sample::Given(json), _) => {
            vec![serde_json::from_str(json).map_err(|error| Error::config(format!("--row: {error}")))?]
        }
        (Sample::Rows(..), None) => return Err(Error::config("it has no table").help("give it a row, with --row JSON")),
        (Sample::Rows(condition, most), Some(Hook { table, .. })) => {
            let (query, mut rows) =
                (format!("SELECT * FROM {} WHERE ({condition}\n) LIMIT {most}", table.from), Vec::new());
            let mut keep = |row| {
                rows.push(row);
                Ok(())
            };
            in_snapshot(&*site.source, || site.source.outbox().records(&query, &mut keep))
                .map_err(|error| error.about("--where"))?;
            rows
        }
    };
    let op = entry.reaction.ops()[0];
    let groups: Vec<_> = rows.chunks(if entry.reaction.digest.is_some() { usize::MAX } else { 1 }).collect();
    for (rows, seq) in groups.into_iter().zip(1..) {
        let mut delivery = Delivery { seq, at: now(), op: Some(op.name().into()), ..Delivery::default() };
        let mut message = Message::new(entry, &delivery, Record::clone(&rows[0]));
        message.old = entry.reaction.ops().iter().any(|op| *op != Op::Insert).then(|| rows[0].clone());
        message.rows = entry.reaction.digest.map(|_| rows.into());
        lookup::fill(&site, &mut message)?;
        let write = |extension: &str, bytes: &[u8]| {
            let path = out.join(format!("{}-{seq}.{extension}", entry.name));
            let written = std::fs::create_dir_all(out).and_then(|()| std::fs::write(&path, bytes));
            written.map_err(|error| Error::refused(format!("cannot write {}: {error}", path.display()))).map(|()| path)
        };
        results.push(write("json", serde_json::to_string_pretty(&message)?.as_bytes()));
        for (action, task) in packer.parcel(&mut delivery, Ok(serde_json::to_string(&message)?)).tasks {
            match task {
                Ok(Task::Email(letter)) => results.push(write("eml", letter.for_file().as_bytes())),
                Ok(_) => {}
                Err(error) => results.push(Err(error.about(format!("row {seq}: {}", action.name())))),
            }
        }
        let rendered = delivery.rendered.as_deref().map(serde_json::from_str::<crate::parcel::Rendered>).transpose()?;
        results.extend(rendered.filter(|it| it.document.is_some()).map(|it| write("pdf", &it.pdf())));
    }
    Ok(results)
}
