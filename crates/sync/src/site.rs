//! A service's database, and its config held against its table.

use oncommit_core::sql::{ident, list, literal, mentions};
use oncommit_core::*;
use oncommit_react::queue::{Head, Queue};

use crate::ServiceEntry;
use crate::replica::{OnDelete, Role};
use crate::store::{PENDING, Place, TABLES};

/// One value of a row, as a service reads it.
pub struct Slot {
    pub name: Str,
    pub sql: String,
    /// None for an expression.
    pub column: Option<Column>,
}

pub struct Site<'a> {
    pub entry: ServiceEntry<'a>,
    pub source: Box<dyn Source>,
    pub version: String,
    /// With the columns that the config names, and the shared key as its key.
    pub table: Table,
    pub slots: Vec<Slot>,
    pub role: Role,
    can_overlook: bool,
}

pub fn queue<'a>(entry: ServiceEntry<'a>, source: &'a dyn Source) -> Queue<'a> {
    Queue { source, entry: entry.name, database: entry.database, folder: entry.folder }
}

impl<'a> Site<'a> {
    pub fn open(entry: ServiceEntry<'a>) -> Result<Self> {
        let (source, service) = (entry.sources.source(entry.database)?, entry.service());
        let version = source.catalog_version()?;
        let whole = Table::hookable(source.tables(Capture::Triggers)?, &service.table)
            .map_err(|it| entry.blame("table", it))?;
        let find = |name: &str| {
            whole.column(name).or_else(|| whole.columns.iter().position(|it| it.name.eq_ignore_ascii_case(name)))
        };
        let require = |key: &str, name: &String| {
            let help =
                nearest(name, whole.columns.iter().map(|it| &it.name)).map(|likely| format!("did you mean {likely}?"));
            find(name).ok_or_else(|| {
                entry.blame(key, Error { help, ..Error::config(format!("{} has no column {name}", whole.name)) })
            })
        };
        let slot = |name: Str, column: &Column| Slot { name, sql: ident(&column.name), column: Some(column.clone()) };
        let mut slots = Vec::new();
        for (field, sql) in &service.publish {
            let expression = || Slot { name: field.into(), sql: format!("({sql}\n)"), column: None };
            slots.push(find(sql).map_or_else(expression, |index| slot(field.into(), &whole.columns[index])));
        }
        let mut role = Role {
            name: entry.database.into(),
            policy: entry.topic.policy(),
            published: service.publish.keys().map(Str::from).collect(),
            on_delete: service.on_delete.clone(),
            on_join: service.on_join,
            ..Role::default()
        };
        for (field, name) in &service.subscribe {
            let column = &whole.columns[require("subscribe", name)?];
            let is_published = slots.iter().any(|it| it.name == *field && it.column.as_ref() == Some(column));
            let name = Str::from(if is_published { field.clone() } else { format!("<{field}") });
            slots.extend((!is_published).then(|| slot(name.clone(), column)));
            role.subscribed.insert(field.into(), (name, column.clone()));
        }
        service.defaults.keys().try_for_each(|name| require("defaults", name).map(drop))?;
        if let OnDelete::Set(columns) = &service.on_delete {
            columns.keys().try_for_each(|name| require("on_delete", name).map(drop))?;
        }
        let key = service.key.iter().map(|name| require("key", name)).collect::<Result<Vec<_>>>()?;
        let is_used = |index: &usize| {
            key.contains(index) || slots.iter().any(|it| mentions(&it.sql, &whole.columns[*index].name))
        };
        let used: Vec<_> = (0..whole.columns.len()).filter(is_used).collect();
        let table = Table { key, ..whole }.project(&used);
        let site = Self { entry, source, version, table, slots, role, can_overlook: false };
        // A trigger from format 1 does its job, and replacing it may take an administrator.
        let can_overlook = !site.queue().hooking(Some(&site.hook()), &site.source.installed()?)?.is_empty();
        Ok(Self { can_overlook, ..site })
    }

    pub fn queue(&self) -> Queue<'_> {
        queue(self.entry, &*self.source)
    }

    pub fn hook(&self) -> Hook<'_> {
        Hook {
            entry: self.entry.name,
            table: &self.table,
            ops: &Op::ALL,
            condition: None,
            can_be_muted: false,
            can_overlook: self.can_overlook,
            hints: false,
        }
    }

    /// The statements that create those of its own tables that are missing, apart from the queue's.
    pub fn creation(&self) -> Result<Vec<String>> {
        let (installed, mut statements) = (self.source.installed()?, Vec::new());
        for (role, definitions) in
            TABLES.into_iter().chain([PENDING]).filter(|(role, _)| !self.queue().has(&installed, role))
        {
            statements.extend(self.source.writer().create_own(self.entry.name, role, definitions)?);
            statements.extend(self.source.outbox().tune(&self.queue().table(role)));
        }
        Ok(statements)
    }

    /// Changes whenever rows may have changed with no trigger firing, or now mean something else.
    pub fn stamp(&self) -> String {
        let (service, slots) = (self.entry.service(), list(&self.slots, |slot| format!("{} {}", slot.name, slot.sql)));
        format!(
            "{:x}",
            stable_hash(&format!("{} {slots} {:?} {:?}", self.table.stamp, service.accept, service.on_delete))
        )
    }

    pub fn place(&self, head: &Head) -> Result<Place> {
        let (service, key) = (self.entry.database.to_owned(), self.entry.service().key.clone());
        let Some(stored) = &head.place else { return Ok(Place { service, key, ..Place::default() }) };
        let place: Place = serde_json::from_str(stored)?;
        if place.service != service || place.key != key {
            let error = Error::config(format!(
                "this database joined as {}, with the key {}",
                place.service,
                place.key.join(", ")
            ));
            return Err(self.entry.blame(
                "key",
                error.help(format!("write that, or `oncommit uninstall {}` and join anew", self.entry.name)),
            ));
        }
        Ok(place)
    }

    /// Runs `work` in a transaction that also moves it from one place to the next. None where another
    /// process has moved it first, or it is paused.
    pub fn advance<T>(&self, from: &Place, to: &mut Place, mut work: impl FnMut() -> Result<T>) -> Result<Option<T>> {
        to.turn = from.turn + 1;
        let [was, is] = [serde_json::to_string(from)?, serde_json::to_string(to)?].map(|place| literal(&place));
        let was = if from.turn == 0 { "place IS NULL".into() } else { format!("place = {was}") };
        let (update, mut done) = (self.queue().update_head(&format!("place = {is} WHERE mode = 0 AND {was}")), None);
        self.source.writer().write(Author { origin: self.entry.database, is_purge: false }, &mut || {
            if self.queue().connection().execute(&update)? == 1 {
                done = Some(work()?);
            }
            Ok(())
        })?;
        Ok(done)
    }

    /// Does `work` on all items at once, within a transaction. Where the database refuses that, it
    /// halves them until it has found those at fault, and gives them with their errors.
    pub fn sparing<'i, T>(
        &self,
        items: &'i [T],
        work: &mut impl FnMut(&'i [T]) -> Result<()>,
    ) -> Result<Vec<(&'i T, Error)>> {
        if items.is_empty() {
            return Ok(Vec::new());
        }
        let connection = self.queue().connection();
        connection.execute("SAVEPOINT oncommit")?;
        let error = match work(items) {
            Ok(()) => return connection.execute("RELEASE SAVEPOINT oncommit").map(|_| Vec::new()),
            Err(error) if error.kind == Kind::Refused => error,
            Err(error) => return Err(error),
        };
        connection.execute("ROLLBACK TO SAVEPOINT oncommit; RELEASE SAVEPOINT oncommit")?;
        if let [item] = items {
            return Ok(vec![(item, error)]);
        }
        let (first, second) = items.split_at(items.len() / 2);
        let mut failed = self.sparing(first, work)?;
        failed.extend(self.sparing(second, work)?);
        Ok(failed)
    }
}
