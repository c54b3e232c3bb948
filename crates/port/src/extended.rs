//! The extended protocol: prepared statements, and portals whose rows can be fetched in parts.

use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::*;

use crate::parameters;
use crate::query::{Piece, Task};
use crate::session::{Cursor, Session};
use crate::statement::Statement;
use crate::wire::{Fault, Result};

const MOST_PREPARED: usize = 1000;
const MOST_PORTALS: usize = 16;
/// Of all of a session's prepared statements.
const MOST_BYTES: usize = 8 << 20;

pub struct Prepared {
    statement: Statement,
    /// Each parameter's type. Zero where it is left to the statement.
    types: Vec<u32>,
    bytes: usize,
}

pub struct Portal {
    statement: Statement,
    formats: Vec<i16>,
    pub cursor: Option<Cursor>,
}

impl Session<'_> {
    pub fn extended(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Parse(parse) => self.parse(parse),
            Request::Bind(bind) => self.bind(bind),
            Request::Describe(Describe { target_type: TARGET_TYPE_BYTE_STATEMENT, name, .. }) => {
                self.describe_statement(&name.unwrap_or_default())
            }
            Request::Describe(Describe { name, .. }) => self.describe_portal(name.unwrap_or_default()),
            Request::Execute(Execute { name, max_rows, .. }) => {
                self.with_portal(name.unwrap_or_default(), |session, portal| {
                    let Some(cursor) = &mut portal.cursor else { return session.obey(portal.statement.clone()) };
                    let most = usize::try_from(max_rows).ok().filter(|most| *most > 0).unwrap_or(usize::MAX);
                    let count = session.fetch(cursor, most)?;
                    if count < most {
                        session.complete(format!("SELECT {count}"))
                    } else {
                        session.wire.send(PortalSuspended::new())
                    }
                })
            }
            Request::Close(Close { target_type, name, .. }) => {
                match target_type {
                    TARGET_TYPE_BYTE_STATEMENT => drop(self.prepared.remove(&name.unwrap_or_default())),
                    _ => drop(self.portals.remove(&name.unwrap_or_default())),
                }
                self.wire.send(CloseComplete::new())
            }
            Request::Flush(_) => self.wire.flush(),
            _ => Err(Fault::broken("this port does not take that message")),
        }
    }

    fn parse(&mut self, Parse { name, query, type_oids: mut types, .. }: Parse) -> Result<()> {
        self.prepared.remove(name.as_deref().unwrap_or_default());
        if self.prepared.len() >= MOST_PREPARED || self.prepared.values().map(|it| it.bytes).sum::<usize>() > MOST_BYTES
        {
            return Err(Fault::new("54000", "the session has too many prepared statements: close some"));
        }
        types.resize(types.len().max(parameters::count(&query)), 0);
        self.prepared.insert(
            name.unwrap_or_default(),
            Prepared { statement: Statement::only(&query)?, types, bytes: query.len() },
        );
        self.wire.send(ParseComplete::new())
    }

    fn prepared(&mut self, name: &str) -> Result<&mut Prepared> {
        self.prepared
            .get_mut(name)
            .ok_or_else(|| Fault::new("26000", format!("prepared statement {name:?} does not exist")))
    }

    fn bind(&mut self, bind: Bind) -> Result<()> {
        let Prepared { statement, types, .. } = self.prepared(bind.statement_name.as_deref().unwrap_or_default())?;
        let mut statement = statement.clone();
        if let Statement::Select(sql) | Statement::Declare(_, sql) = &mut statement {
            *sql = parameters::bind(sql, types, &bind.parameters, &bind.parameter_format_codes)?;
        }
        self.add_portal(bind.portal_name.unwrap_or_default(), statement, bind.result_column_format_codes)?;
        self.wire.send(BindComplete::new())
    }

    pub fn add_portal(&mut self, name: String, statement: Statement, formats: Vec<i16>) -> Result<()> {
        self.portals.remove(&name);
        if self.portals.len() >= MOST_PORTALS {
            return Err(Fault::new("54000", "the session has too many open cursors: close some"));
        }
        self.portals.insert(name, Portal { statement, formats, cursor: None });
        Ok(())
    }

    pub fn describe_portal(&mut self, name: String) -> Result<()> {
        self.with_portal(name, |session, portal| match (&portal.cursor, &portal.statement) {
            (Some(cursor), _) => session.describe(&cursor.fields),
            (_, Statement::Fetch(name, _)) => session.describe_portal(name.clone()),
            _ => session.wire.send(NoData::new()),
        })
    }

    fn describe_statement(&mut self, name: &str) -> Result<()> {
        let Prepared { statement, types, .. } = self.prepared(name)?;
        let (statement, mut types) = (statement.clone(), types.clone());
        let Statement::Select(sql) = statement else {
            return self.wire.send(ParameterDescription::new(types)).and_then(|()| self.wire.send(NoData::new()));
        };
        if types.contains(&0) {
            if let Piece::Parameters(found) = self.start(sql.clone(), Task::Infer(types.len()))?.next(&self.wire)? {
                types.iter_mut().zip(found).filter(|(ty, _)| **ty == 0).for_each(|(ty, found)| *ty = found);
            }
            self.prepared(name)?.types = types.clone();
        }
        let cursor = self.open(parameters::bind(&sql, &types, &vec![None; types.len()], &[])?, Task::Describe)?;
        self.wire.send(ParameterDescription::new(types)).and_then(|()| self.describe(&cursor.fields))
    }

    /// Starts its query if that is still to do. After an error the portal is gone.
    pub fn with_portal<T>(
        &mut self,
        name: String,
        work: impl FnOnce(&mut Self, &mut Portal) -> Result<T>,
    ) -> Result<T> {
        let mut portal =
            self.portals.remove(&name).ok_or_else(|| Fault::new("34000", format!("portal {name:?} does not exist")))?;
        if let (Statement::Select(sql), None) = (&portal.statement, &portal.cursor) {
            portal.cursor = Some(self.open(sql.clone(), Task::Run(portal.formats.clone()))?);
        }
        work(self, &mut portal).inspect(|_| drop(self.portals.insert(name, portal)))
    }
}
