//! The tables that a purge takes rows from, how they hang together, and what forbids it.

use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use super::PurgeEntry;

pub struct Member {
    /// With every column, in the types that the archive keeps.
    pub table: Table,
    /// How its rows belong to those of an earlier member. None for the first.
    pub link: Option<Link>,
}

pub struct Link {
    pub parent: usize,
    /// Each of the child's columns, with the parent's.
    pub columns: Vec<(String, String)>,
}

pub struct Family {
    pub members: Vec<Member>,
    /// The other ways in which a row can refer to a member's, each with that member's index.
    pub referrers: Vec<(Reference, usize)>,
    /// What forbids the purge.
    pub problems: Vec<Error>,
    pub notes: Vec<Error>,
    /// The catalog version that all this holds for.
    pub version: String,
}

fn find<'t>(entry: PurgeEntry, tables: &'t [Table], name: &str) -> Result<&'t Table> {
    let (heading, database) = (entry.heading(), &entry.purge.database);
    Table::find(tables, name, format!("{heading} names the table {name}, which {database} does not have"))
}

fn require(entry: PurgeEntry, table: &Table, column: &str) -> Result<usize> {
    table.column(column).ok_or_else(|| {
        let likely = nearest(column, table.columns.iter().map(|column| &column.name));
        Error::config(format!("{} names the column {column}, which {} does not have", entry.heading(), table.name))
            .help(likely.map_or("remove it".into(), |it| format!("did you mean {it}?")))
    })
}

/// The columns of other tables that are named as if they referred to this one's key.
pub fn likely_children<'t>(parent: &Table, tables: &'t [Table]) -> Vec<(&'t Table, &'t str)> {
    let [key] = parent.key_columns().collect::<Vec<_>>()[..] else { return Vec::new() };
    let plain = |name: &str| name.to_lowercase().replace('_', "");
    let (table, key) = (plain(&parent.name.name), plain(&key.name));
    let stems = [&table, table.strip_suffix('s').unwrap_or(&table)];
    let is_named =
        |name: String| stems.iter().any(|stem| name == format!("{stem}id") || name == key && key.starts_with(stem));
    let others = tables.iter().filter(|other| other.name != parent.name);
    others
        .filter_map(|it| Some((it, it.columns.iter().find(|column| is_named(plain(&column.name)))?.name.as_str())))
        .collect()
}

impl Family {
    pub fn read(entry: PurgeEntry, source: &dyn Source) -> Result<Self> {
        let (version, writer) = (source.catalog_version()?, source.writer());
        let (tables, references) = (source.tables(Capture::Poll)?, writer.references()?);
        let root = find(entry, &tables, &entry.purge.table)?;
        let mut family =
            Self { members: Vec::new(), referrers: Vec::new(), problems: Vec::new(), notes: Vec::new(), version };
        family.admit(entry, writer, root, None);
        let mut waiting: Vec<_> = entry.purge.with.iter().collect();
        while !waiting.is_empty() {
            let links = waiting.iter().map(|child| family.link(entry, &tables, &references, child));
            let Some((index, (table, link))) =
                links.collect::<Result<Vec<_>>>()?.into_iter().enumerate().find_map(|(index, it)| Some((index, it?)))
            else {
                let error = Error::config(format!(
                    "{} cannot tell which rows of `{}` belong to {}",
                    entry.heading(),
                    waiting[0],
                    root.name
                ));
                return Err(
                    error.help("state the join, as in \"CHILD.COLUMN = PARENT.COLUMN\", and list that parent too")
                );
            };
            if family.member(&table.name).is_some() {
                return Err(
                    Error::config(format!("{} names {} twice", entry.heading(), table.name)).help("name it once")
                );
            }
            waiting.remove(index);
            family.admit(entry, writer, table, Some(link));
        }
        family.check_columns(entry)?;
        family.weigh_references(entry, references);
        family.weigh_triggers(entry, &writer.triggers()?);
        family.note_likely_children(entry, &tables);
        Ok(family)
    }

    /// Fails with what forbids the purge.
    pub fn cleared(self) -> Result<Self> {
        self.problems.first().cloned().map_or(Ok(self), Err)
    }

    pub fn root(&self) -> &Table {
        &self.members[0].table
    }

    pub fn member(&self, name: &TableName) -> Option<usize> {
        self.members.iter().position(|member| member.table.name == *name)
    }

    fn admit(&mut self, entry: PurgeEntry, writer: &dyn Writer, table: &Table, link: Option<Link>) {
        let mut table = table.clone();
        if table.key.is_empty() {
            let stated = entry.loads().find_map(|it| it.load.options_of(&table).filter(|it| !it.key.is_empty()));
            table.key =
                stated.and_then(|it| it.key.iter().map(|name| table.column(name)).collect()).unwrap_or_default();
        }
        table.columns.iter_mut().for_each(|column| column.ty = writer.exact(column));
        let keyless =
            || Error::refused("it has no key to delete by").help("give it a primary key, or state a `key` in its load");
        let unwatched = if let Watch::Nothing(why) = &table.watch { Some(why.clone()) } else { None };
        let problem = table.problem.clone().or(unwatched).or_else(|| table.key.is_empty().then(keyless));
        self.problems.extend(problem.map(|problem| problem.about(format!("cannot purge {}", table.name))));
        self.members.push(Member { table, link });
    }

    /// None while the child's parent is no member yet.
    fn link<'t>(
        &self,
        entry: PurgeEntry,
        tables: &'t [Table],
        references: &[Reference],
        child: &str,
    ) -> Result<Option<(&'t Table, Link)>> {
        if child.contains('=') {
            return self.stated_link(entry, tables, child);
        }
        let table = find(entry, tables, child.trim())?;
        let own = references.iter().filter(|it| it.table == table.name);
        let mut links: Vec<_> =
            own.filter_map(|it| Some(Link { parent: self.member(&it.parent)?, columns: it.columns.clone() })).collect();
        links.sort_by_key(|link| link.parent);
        if let [first, second, ..] = &links[..]
            && first.parent == second.parent
        {
            let (parent, (ours, theirs)) = (&self.members[first.parent].table.name, &first.columns[0]);
            let error = Error::config(format!("{} has several foreign keys to {parent}", table.name));
            return Err(
                error.help(format!("state the one that counts, as in \"{}.{ours} = {parent}.{theirs}\"", table.name))
            );
        }
        Ok(links.into_iter().next().map(|link| (table, link)))
    }

    fn stated_link<'t>(&self, entry: PurgeEntry, tables: &'t [Table], text: &str) -> Result<Option<(&'t Table, Link)>> {
        let garbled = || {
            Error::config(format!("{} cannot read the join `{text}`", entry.heading()))
                .help("write \"CHILD.COLUMN = PARENT.COLUMN\", with AND between several such")
        };
        let side = |side: &str| {
            let side = side.replace(['"', '`'], "");
            let (table, column) = side.trim().rsplit_once('.').ok_or_else(garbled)?;
            let table = find(entry, tables, table)?;
            require(entry, table, column).map(|_| (table, column.to_owned()))
        };
        let (mut ends, mut columns) = (Vec::new(), Vec::new());
        for equation in text.replace(" and ", " AND ").split(" AND ") {
            let (left, right) = equation.split_once('=').ok_or_else(garbled)?;
            let (left, right) = (side(left)?, side(right)?);
            let (child, parent) = if self.member(&right.0.name).is_some() { (left, right) } else { (right, left) };
            let Some(index) = self.member(&parent.0.name) else { return Ok(None) };
            ends.push((child.0, index));
            columns.push((child.1, parent.1));
        }
        ends.dedup_by_key(|(child, parent)| (child.name.clone(), *parent));
        let [(child, parent)] = ends[..] else { return Err(garbled()) };
        Ok(Some((child, Link { parent, columns })))
    }

    fn check_columns(&self, entry: PurgeEntry) -> Result<()> {
        let column = &self.root().columns[require(entry, self.root(), &entry.purge.column)?];
        // Only SQLite, whose schema is called so, keeps times as text.
        let is_spelt = column.natural.is_text() && self.root().schema == "main";
        let is_time = matches!(column.natural, ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz);
        if !(is_time || is_spelt || column.natural.is_integer()) {
            let error = Error::config(format!("{} goes by {}, which holds no times", entry.heading(), column.name));
            return Err(error.help("name a date, a timestamp, or a count of seconds since 1970"));
        }
        for name in &entry.purge.discard {
            let is_it = |table: &Table, column: &Column| is_discarded(std::slice::from_ref(name), table, column);
            if self.members.iter().any(|it| it.table.key_columns().any(|column| is_it(&it.table, column)))
                || *name == column.name
            {
                return Err(
                    Error::config(format!("the archive cannot do without {name}")).help("remove it from `discard`")
                );
            }
            if !self.members.iter().any(|it| it.table.columns.iter().any(|column| is_it(&it.table, column))) {
                require(entry, self.root(), name)?;
            }
        }
        Ok(())
    }

    fn weigh_references(&mut self, entry: PurgeEntry, references: Vec<Reference>) {
        let mut declared = Vec::new();
        for reference in references {
            let (Some(parent), child) = (self.member(&reference.parent), self.member(&reference.table)) else {
                continue;
            };
            let (table, columns) = (&reference.table, list(&reference.columns, |(ours, _)| ident(ours)));
            if !reference.is_indexed {
                let error = Error::refused(format!(
                    "no index finds the rows of {table} that refer to {}, so the purge is slow",
                    reference.parent
                ));
                self.notes.push(error.help(format!("create an index on {table} ({columns})")));
            }
            let is_link = |link: &Link| link.parent == parent && link.columns == reference.columns;
            if child.is_some_and(|child| self.members[child].link.as_ref().is_some_and(is_link)) {
                declared.extend(child);
            } else if reference.cascades && child.is_none() {
                let error =
                    Error::refused(format!("cannot purge {}: a delete would cascade to {table}", reference.parent));
                self.problems.push(error.help(format!("add \"{table}\" to the `with` of {}", entry.heading())));
            } else {
                self.referrers.push((reference, parent));
            }
        }
        // A stated join may give a child to two parents, and then both must stay.
        for (child, member) in self.members.iter().enumerate().filter(|(child, _)| !declared.contains(child)) {
            let Some(Link { parent, columns }) = &member.link else { continue };
            let Table { name, from, .. } = self.members[*parent].table.clone();
            if !self.members[*parent]
                .table
                .key_columns()
                .all(|key| columns.iter().any(|(_, theirs)| *theirs == key.name))
            {
                let columns = columns.iter().map(|(ours, theirs)| (theirs.clone(), ours.clone())).collect();
                let parent = member.table.name.clone();
                self.referrers
                    .push((Reference { table: name, from, parent, columns, cascades: false, is_indexed: true }, child));
            }
        }
    }

    fn weigh_triggers(&mut self, entry: PurgeEntry, triggers: &[Trigger]) {
        let fired = triggers.iter().filter(|it| it.on_delete && self.member(&it.table).is_some());
        self.problems.extend(unlisted(entry, fired, "purge", "delete"));
    }

    fn note_likely_children(&mut self, entry: PurgeEntry, tables: &[Table]) {
        let mut notes = Vec::new();
        for Member { table: parent, .. } in &self.members {
            let is_known = |name| self.member(name).is_some() || self.referrers.iter().any(|(it, _)| it.table == *name);
            for (child, column) in
                likely_children(parent, tables).into_iter().filter(|(child, _)| !is_known(&child.name))
            {
                let (child, key) = (&child.name, join(parent.key_columns(), "", |key| key.name.clone()));
                let note = Error::refused(format!(
                    "{child} looks like a child of {}, and its rows would be left behind",
                    parent.name
                ));
                let stated = format!("{child}.{column} = {}.{key}", parent.name);
                notes.push(note.help(format!("add {stated:?} to the `with` of {}", entry.heading())));
            }
        }
        self.notes.extend(notes);
    }

    /// The members' indexes, each before those that it refers to as far as that can be.
    pub fn deletion_order(&self) -> Vec<usize> {
        let (mut left, mut order): (Vec<_>, _) = ((0..self.members.len()).collect(), Vec::new());
        while !left.is_empty() {
            let has_child = |parent: usize| {
                left.iter().any(|&it| self.members[it].link.as_ref().is_some_and(|it| it.parent == parent))
            };
            let is_referred = |parent: usize| {
                let referrers = self.referrers.iter().filter(|(_, to)| *to == parent);
                referrers.filter_map(|(it, _)| self.member(&it.table)).any(|it| it != parent && left.contains(&it))
            };
            let free = left.iter().rposition(|&it| !has_child(it) && !is_referred(it));
            order.push(left.remove(free.unwrap_or(left.len() - 1)));
        }
        order
    }
}

/// `discard` names a column alone, or after its table.
pub fn is_discarded(discard: &[String], table: &Table, column: &Column) -> bool {
    let is_of_table =
        |name: &str| name.strip_suffix(&format!(".{}", column.name)).is_some_and(|it| table.is_called(it));
    discard.iter().any(|name| *name == column.name || is_of_table(name))
}

/// The refusal for those of these triggers that the config does not allow.
pub fn unlisted<'t>(
    entry: PurgeEntry,
    fired: impl Iterator<Item = &'t Trigger>,
    verb: &str,
    event: &str,
) -> Option<Error> {
    let unlisted: Vec<_> = fired.filter(|it| !entry.purge.allow_triggers.contains(&it.name)).collect();
    let Trigger { table, name, .. } = unlisted.first()?;
    let all: indexmap::IndexSet<_> =
        entry.purge.allow_triggers.iter().chain(unlisted.iter().map(|it| &it.name)).collect();
    let error = Error::refused(format!("cannot {verb} {table}: the {event} trigger {name} would fire for each row"));
    Some(error.help(format!(
        "if that is wanted, add allow_triggers = {:?} to {}",
        Vec::from_iter(all),
        entry.heading()
    )))
}
