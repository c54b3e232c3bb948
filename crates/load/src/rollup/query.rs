//! What a rollup's SQL reads, and how much of it a change can reach.

use std::ops::ControlFlow;

use oncommit_core::sql::ident;
use oncommit_core::*;
use sqlparser::ast::*;
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::RollupEntry;
use crate::transform::volatile;

/// Gives a table's name as the SQL spells it, and may put a query in its place.
pub type Substitute<'a> = dyn FnMut(&TableName) -> Option<String> + 'a;

pub struct Query {
    pub from: Vec<TableWithJoins>,
    pub time: Expr,
    pub filter: Option<Expr>,
    pub by: Vec<Expr>,
    pub measures: Vec<Expr>,
}

fn parse<T>(
    entry: RollupEntry,
    key: &[&str],
    sql: &str,
    read: impl Fn(&mut Parser) -> std::result::Result<T, ParserError>,
) -> Result<T> {
    if let Some(name) = volatile(sql) {
        let error = Error::config(format!("it uses {name}, so past periods would not stay right"));
        return Err(
            entry.mistake(key, error.help("filter by date with `report --from`, or in a query of the rollup's tables"))
        );
    }
    let parsed =
        Parser::new(&GenericDialect).try_with_sql(&oncommit_core::sql::dollar_quoted(sql)).and_then(|mut parser| {
            let parsed = read(&mut parser)?;
            parser.expect_token(&Token::EOF).map(|_| parsed)
        });
    parsed.map_err(|error| {
        let message = error.to_string().replace("sql parser error: ", "");
        entry.mistake(key, Error::config(format!("cannot read this SQL: {message}")).help("write the warehouse's SQL"))
    })
}

/// A name that is not quoted is in lower case to PostgreSQL, and DuckDB minds neither.
fn table_name(name: &ObjectName) -> TableName {
    let parts = name.0.iter().filter_map(|part| part.as_ident());
    let mut parts =
        parts.rev().map(|part| if part.quote_style.is_some() { part.value.clone() } else { part.value.to_lowercase() });
    let name = parts.next().unwrap_or_default();
    TableName { schema: parts.next(), name }
}

/// A table's name, and what the SQL calls it.
fn plain(factor: &TableFactor) -> Option<(TableName, Ident)> {
    let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
    let called = alias.as_ref().map(|alias| &alias.name).or(name.0.last()?.as_ident())?;
    Some((table_name(name), called.clone()))
}

struct Substitution<'a, 's> {
    substitute: &'a mut Substitute<'s>,
    /// What WITH has named, which hides any table of that name.
    named: Vec<String>,
}

impl VisitorMut for Substitution<'_, '_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut sqlparser::ast::Query) -> ControlFlow<()> {
        self.named
            .extend(query.with.iter().flat_map(|with| &with.cte_tables).map(|it| it.alias.name.value.to_lowercase()));
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        let table = plain(factor).filter(|(table, _)| table.schema.is_some() || !self.named.contains(&table.name));
        if let (Some((table, called)), TableFactor::Table { name, alias, .. }) = (table, factor)
            && let Some(query) = (self.substitute)(&table)
        {
            // An identifier without quotes is written out as it is.
            *name = ObjectName::from(Ident::new(format!("({query})")));
            if alias.is_none() {
                *name = ObjectName::from(Ident::new(format!("({query}) {called}")));
            }
        }
        ControlFlow::Continue(())
    }
}

fn any_part(within: &impl Visit, mut is_it: impl FnMut(&Expr) -> bool) -> bool {
    visit_expressions(within, |part| if is_it(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

/// Whether a column of the table called `alias` may be meant.
fn may_be_of(part: &Expr, alias: &Ident) -> bool {
    match part {
        Expr::CompoundIdentifier(names) => names.iter().any(|name| name.value.eq_ignore_ascii_case(&alias.value)),
        part => matches!(part, Expr::Identifier(_)),
    }
}

fn is_column(part: &Expr) -> bool {
    match part {
        Expr::Cast { expr, .. } | Expr::Nested(expr) => is_column(expr),
        part => matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)),
    }
}

/// Whether each of its terms equates two columns, or reads only the table that it joins.
fn is_equijoin(on: &Expr, joined: &Ident) -> bool {
    match on {
        Expr::Nested(inner) => is_equijoin(inner, joined),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            is_equijoin(left, joined) && is_equijoin(right, joined)
        }
        Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_column(left) && is_column(right) => true,
        term => !any_part(term, |part| {
            matches!(part, Expr::Identifier(_)) || is_column(part) && !any_part(part, |it| may_be_of(it, joined))
        }),
    }
}

impl Query {
    pub fn parse(entry: RollupEntry) -> Result<Self> {
        let (rollup, expression) =
            (entry.rollup, |key: &[&str], sql: &str| parse(entry, key, sql, |parser| parser.parse_expr()));
        let mut taken = vec!["period".to_owned()];
        let mut all = |key, named: &indexmap::IndexMap<String, String>| -> Result<Vec<_>> {
            let one = |(name, sql): (&String, &String)| {
                if taken.contains(&name.to_lowercase()) {
                    return Err(entry.mistake(
                        &[key, name],
                        Error::config(format!("the rollup already has a column {name}")).help("rename it"),
                    ));
                }
                taken.push(name.to_lowercase());
                expression(&[key, name], sql)
            };
            named.iter().map(one).collect()
        };
        if rollup.measures.is_empty() {
            return Err(entry.mistake(
                &["measures"],
                Error::config("it has no measure").help("add one, as in { orders = \"count(*)\" }"),
            ));
        }
        Ok(Self {
            from: parse(entry, &["from"], &rollup.from, |parser| {
                parser.parse_comma_separated(Parser::parse_table_and_joins)
            })?,
            time: expression(&["time"], &rollup.time)?,
            filter: rollup.filter.as_ref().map(|sql| expression(&["where"], sql)).transpose()?,
            by: all("by", &rollup.by)?,
            measures: all("measures", &rollup.measures)?,
        })
    }

    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        [&self.time].into_iter().chain(&self.filter).chain(&self.by).chain(&self.measures)
    }

    /// A part of it as SQL.
    pub fn spell<T: VisitMut + Clone + std::fmt::Display>(part: &T, substitute: &mut Substitute) -> String {
        let mut part = part.clone();
        _ = part.visit(&mut Substitution { substitute, named: Vec::new() });
        part.to_string()
    }

    /// Every table that it names.
    pub fn tables(&self) -> Vec<TableName> {
        let mut tables = Vec::new();
        let mut note = |table: &TableName| {
            tables.push(table.clone());
            None
        };
        self.from.iter().for_each(|from| _ = Self::spell(from, &mut note));
        self.expressions().for_each(|expression| _ = Self::spell(expression, &mut note));
        tables
    }

    /// Each joined table with what the SQL calls it, if the rows that a change reaches can be found by joining it.
    pub fn joined(&self) -> Option<Vec<(TableName, String)>> {
        let [from] = &self.from[..] else { return None };
        let mut joined = vec![plain(&from.relation)?];
        for join in &from.joins {
            let (table, called) = plain(&join.relation)?;
            let (constraint, is_optional) = match &join.join_operator {
                JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (constraint, false),
                JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (constraint, true),
                _ => return None,
            };
            let is_plain = matches!(constraint, JoinConstraint::Using(_))
                || matches!(constraint, JoinConstraint::On(on) if is_equijoin(on, &called));
            // A row that finds no match could then have a day that no join to the change shows.
            let moves_time =
                is_optional && !is_column(&self.time) && any_part(&self.time, |part| may_be_of(part, &called));
            joined.push(Some((table, called)).filter(|_| is_plain && !moves_time)?);
        }
        let has_window =
            |expression| any_part(expression, |part| matches!(part, Expr::Function(Function { over: Some(_), .. })));
        // A subquery would name more tables.
        let is_near = self.tables().len() == joined.len() && !self.expressions().any(has_window);
        is_near.then(|| joined.into_iter().map(|(table, called)| (table, called.to_string())).collect())
    }

    /// For each measure that is one plain call of an aggregate, its name and whether it is DISTINCT.
    fn aggregates(&self) -> impl Iterator<Item = Option<(String, bool)>> {
        self.measures.iter().map(|measure| match measure {
            Expr::Function(Function { name, args: FunctionArguments::List(list), over: None, .. })
                if name.0.len() == 1 =>
            {
                let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
                (list.args.len() <= 1).then(|| (name.to_string().to_lowercase(), is_distinct))
            }
            _ => None,
        })
    }

    /// SQL for each measure over its own figures by day, if all can be had so.
    pub fn over_days<'n>(&self, names: impl Iterator<Item = &'n String>) -> Option<Vec<String>> {
        let over_days = |(aggregate, name): (Option<(String, bool)>, &String)| match aggregate? {
            (function, false) if ["sum", "count"].contains(&&*function) => Some(format!("sum({})", ident(name))),
            (function, _) if ["min", "max"].contains(&&*function) => Some(format!("{function}({})", ident(name))),
            _ => None,
        };
        self.aggregates().zip(names).map(over_days).collect()
    }

    /// Whether a period with no rows has 0 of this measure, as of a sum, and not no figure, as of a mean.
    pub fn counts_from_zero(&self, measure: usize) -> bool {
        let calls = |names: &[&str]| {
            any_part(
                &self.measures[measure],
                |part| matches!(part, Expr::Function(it) if names.contains(&&*it.name.to_string().to_lowercase())),
            )
        };
        let totals = ["sum", "count", "count_if", "fsum", "approx_count_distinct"];
        let is_ratio = |part: &Expr| matches!(part, Expr::BinaryOp { op: BinaryOperator::Divide, right, .. } if any_part(right, |it| matches!(it, Expr::Function(_))));
        calls(&totals) && !calls(&["avg", "min", "max", "median"]) && !any_part(&self.measures[measure], is_ratio)
    }
}
