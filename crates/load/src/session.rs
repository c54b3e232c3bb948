//! A load's two connections, and what it has learnt through them.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use oncommit_core::crash::Point;
use oncommit_core::*;

use crate::books::{Books, Head};
use crate::life::{self, Need};
use crate::mapper::Widened;
use crate::mapping::Mapping;
use crate::poll::Poll;
use crate::rollup;
use crate::survey::{Survey, Surveyor};
use crate::{Entry, Load};
use oncommit_core::install::Purpose;

/// An error, with how much it stops.
#[derive(Debug)]
pub enum Failure {
    Load(Error),
    /// With the table's name in the source.
    Table(Box<TableName>, Error),
    Rollup(String, Error),
}

pub type Attempt<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn is_cramped(&self) -> bool {
        let (Self::Load(error) | Self::Table(_, error) | Self::Rollup(_, error)) = self;
        error.kind == Kind::Cramped
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Load(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Load(error) => error,
            Failure::Table(table, error) => error.about(table),
            Failure::Rollup(name, error) => error.about(name),
        }
    }
}

/// Blames a table for an error, unless waiting or reconnecting could cure it.
pub fn blame(table: &Table) -> impl Fn(Error) -> Failure {
    move |error| match error.kind {
        Kind::Refused | Kind::Cramped | Kind::Misfit { .. } => Failure::Table(table.name.clone().into(), error),
        Kind::Busy => Failure::Load(error.about(&table.name)),
        _ => Failure::Load(error),
    }
}

/// What one snapshot of the source shows.
pub struct Look {
    pub survey: Rc<Survey>,
    /// One for each of the survey's mappings.
    pub needs: Vec<Need>,
}

pub struct Session<'a> {
    pub entry: Entry<'a>,
    pub source: Rc<dyn Source>,
    pub feed: Box<dyn Feed>,
    pub identity: String,
    pub warehouse: Rc<dyn Warehouse>,
    pub head: Head,
    /// Whether this connection holds the watch of the load.
    pub watching: bool,
    has_books: bool,
    /// With the catalog version that it was made at.
    survey: Option<(String, Rc<Survey>)>,
    widened: Widened,
    /// Tables that failed, and when to try them again.
    pub failed: HashMap<TableName, (Error, Instant)>,
    pub failed_rollups: HashMap<String, (Error, Instant)>,
    /// When each table that its capture may fail is next compared.
    pub comparisons: HashMap<TableName, Instant>,
}

impl<'a> Session<'a> {
    /// The source comes first, so that a wrong URL leaves no empty warehouse behind.
    pub fn open(entry: Entry<'a>, access: Access) -> Result<Self> {
        let source = entry.setup.databases.source(&entry.load.from)?;
        Self::on(entry, source, entry.setup.databases.warehouse(&entry.load.to, access)?)
    }

    pub fn on(entry: Entry<'a>, source: Box<dyn Source>, warehouse: Box<dyn Warehouse>) -> Result<Self> {
        let source: Rc<dyn Source> = source.into();
        Ok(Self {
            entry,
            feed: open_feed(&source, entry.name, entry.load)?,
            identity: source.identity()?,
            source,
            warehouse: Rc::<dyn Warehouse>::from(warehouse),
            head: Head::default(),
            watching: false,
            has_books: false,
            survey: None,
            widened: Widened::new(),
            failed: HashMap::new(),
            failed_rollups: HashMap::new(),
            comparisons: HashMap::new(),
        })
    }

    pub fn books(&self) -> Books<'_> {
        Books { warehouse: &*self.warehouse, entry: self.entry.name }
    }

    /// Says whether the warehouse has heard of this load.
    pub fn read_head(&mut self) -> Result<bool> {
        self.has_books = self.has_books || self.books().exist(&self.warehouse.tables()?);
        let head = if self.has_books { self.books().head()? } else { None };
        let known = head.is_some();
        let head = head.unwrap_or_default();
        if head.batch != self.head.batch {
            self.resurvey();
        }
        self.head = head;
        Ok(known)
    }

    /// As `read_head`, and tells the warehouse of this load if need be.
    pub fn open_books(&mut self) -> Result<()> {
        if !self.read_head()? {
            self.books().open()?;
            self.read_head()?;
        }
        Ok(())
    }

    pub fn resurvey(&mut self) {
        self.survey = None;
    }

    pub fn snapshot<T, E: From<Error>>(
        &mut self,
        read: impl FnOnce(&mut Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        self.source.begin()?;
        let result = read(self);
        let ended = self.source.end();
        let value = result?;
        ended?;
        Ok(value)
    }

    /// The identity that the source had at the last batch, if it was another.
    fn former(&self) -> Option<&String> {
        self.head.source.as_ref().filter(|known| **known != self.identity)
    }

    /// Starts a batch. To be called in a snapshot, after `read_head`.
    pub fn look(&mut self) -> Result<Look> {
        let from = &self.entry.load.from;
        if let Some(known) = self.former()
            && self.source.succession(known)? == Succession::None
        {
            return Err(self.stranger(format!("{from} is not the database that this warehouse was loaded from")));
        }
        let survey = self.survey()?;
        let gap = match self.feed.resume(self.head.position.as_deref())? {
            // Only a table's id shows a TRUNCATE, and a replica has ids of its own.
            Continuity::Intact if self.former().is_some() && self.entry.load.capture == Capture::Triggers => {
                Some("another server has taken the source's place".into())
            }
            Continuity::Intact => None,
            Continuity::Gap(reason) => Some(reason),
            // We stalled, and lost our turn.
            Continuity::Diverged
                if self.has_books && self.books().head()?.is_some_and(|it| it.batch != self.head.batch) =>
            {
                return Err(Error::busy("another process loaded a batch first"));
            }
            Continuity::Diverged => {
                let to = &self.entry.load.to;
                return Err(self.stranger(format!("{from} and {to} do not share one past: one was restored or copied")));
            }
        };
        let need = |mapping: &Mapping| match self.failed.get(&mapping.table.name) {
            Some((error, _)) => Need::Stop(error.clone()),
            _ => life::need(mapping, &survey.landed, gap.as_deref()),
        };
        Ok(Look { needs: survey.mappings.iter().map(need).collect(), survey })
    }

    /// Looks without holding the load's turn, so a batch may commit meanwhile and spoil the look.
    pub fn observe<T>(&mut self, read: impl Fn(&mut Self, Look) -> Result<T>) -> Result<T> {
        self.read_head()?;
        for _ in 0..100 {
            Point::Observing.reached();
            let seen = self.snapshot(|session| session.look().and_then(|look| read(session, look)));
            let before = self.head.batch;
            match seen {
                Err(error) if error.kind == Kind::Busy => {
                    stop::sleep(Duration::from_millis(50))?;
                    self.read_head()?;
                }
                Err(error) if self.read_head().is_err() || self.head.batch == before => return Err(error),
                Err(_) => {}
                seen => return seen,
            }
        }
        self.snapshot(|session| session.look().and_then(|look| read(session, look)))
    }

    pub fn stranger(&self, message: String) -> Error {
        let Load { from, to, .. } = self.entry.load;
        Error::refused(message).help(format!(
            "check the URLs; if they are right, say what happened with `oncommit adopt {from} --as moved|restored|copy` \
             (or `adopt {to}`), and every table is compared and mended"
        ))
    }

    pub fn survey(&mut self) -> Result<Rc<Survey>> {
        let version = self.source.catalog_version()?;
        match &self.survey {
            Some((known, survey)) if *known == version => return Ok(survey.clone()),
            // A migration may have mended what failed.
            Some(_) => (self.failed, self.failed_rollups) = Default::default(),
            None => {}
        }
        let surveyor = Surveyor {
            entry: self.entry,
            identity: &self.identity,
            is_heir: self.former().is_some() && self.entry.load.capture == Capture::Log,
            warehouse: &*self.warehouse,
            widened: &self.widened,
            claims: if self.has_books { self.books().claims()? } else { Vec::new() },
            landed: self.warehouse.tables()?,
        };
        let survey = Rc::new(surveyor.survey(&*self.source, &*self.feed)?);
        self.survey = Some((version, survey.clone()));
        Ok(survey)
    }

    /// Widens the column that a value did not fit, or else stops the table for a while.
    pub fn absorb(&mut self, table: TableName, mut error: Error) {
        let mappings = self.survey.iter().flat_map(|(_, survey)| &survey.mappings);
        let mapping = mappings.into_iter().find(|mapping| mapping.table.name == table);
        if let (Kind::Misfit { column, wider }, Some(mapping)) = (&error.kind, mapping) {
            let heading = self.entry.heading(&table);
            let is_named = |source: &&Column| source.name == *column;
            let source = mapping.table.columns.iter().find(is_named);
            if mapping.options.types.contains_key(column) {
                error.help = Some(format!("give it a wider type in {heading}, or remove it from `types`"));
            } else if source.is_some_and(|source| source.ty != self.warehouse.dialect().holds(wider)) {
                tracing::info!("{}: {table}: {}, so it becomes {wider}", self.entry.name, error.message);
                self.widened.insert((table, column.clone()), wider.clone());
                return self.resurvey();
            } else {
                error.help.get_or_insert(format!("mend the value, or add exclude = [{column:?}] to {heading}"));
            }
        }
        let wait = Duration::from_secs(if error.kind == Kind::Busy { 2 } else { 60 });
        self.failed.insert(table, (error, Instant::now() + wait));
    }

    /// Lets the load go on without a rollup for a while. It is rebuilt once it works again.
    pub fn set_aside(&mut self, name: String, error: Error) -> Result<()> {
        rollup::note_failure(self.entry, &*self.warehouse, &name, &error)?;
        self.failed_rollups.insert(name, (error, Instant::now() + Duration::from_secs(60)));
        Ok(())
    }

    /// Whether a table's retry or comparison has come due.
    pub fn has_chores(&self) -> bool {
        let now = Instant::now();
        self.failed
            .values()
            .chain(self.failed_rollups.values())
            .map(|(_, retry)| retry)
            .chain(self.comparisons.values())
            .any(|due| *due <= now)
    }
}

impl Look {
    /// The tables that are stopped, each with its name in front of its error.
    pub fn stops(&self) -> Vec<Error> {
        let stop = |(need, table): (&Need, &Table)| match need {
            Need::Stop(error) => Some(error.clone().about(&table.name)),
            _ => None,
        };
        self.needs.iter().zip(&self.survey.tables).filter_map(stop).collect()
    }

    /// Whether the capture of this table is still to be installed.
    pub fn awaits_install(&self, table: &Table) -> bool {
        let purposes = [Purpose::Shared, Purpose::Table(table.tag())];
        self.survey.steps.iter().any(|step| purposes.contains(&step.purpose))
    }
}

pub fn open_feed(source: &Rc<dyn Source>, name: &str, load: &Load) -> Result<Box<dyn Feed>> {
    match load.capture {
        Capture::Poll => Ok(Box::new(Poll::new(source.clone(), load.table.clone()))),
        capture => source.feed(name, capture),
    }
}
