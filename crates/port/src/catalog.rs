//! Answers the queries with which PostgreSQL's tools look around.
//!
//! Such a query is rewritten for DuckDB, over temporary views that stand for the catalog. Any SELECT
//! from a part of it that a warehouse has nothing in, such as indexes, becomes one that gives no rows.

use std::ops::ControlFlow;

use oncommit_core::sql::{dollar_quoted, ident, list, mentions, respell};
use oncommit_core::{Connection, Result};
use oncommit_duckdb::{CATALOG, DuckDb};
use sqlparser::ast::*;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;

use crate::literals;
use crate::query::Job;
use crate::statement::{SETTINGS, setting};
use crate::types::TYPES;

const EMPTY: &str = "pg_aggregate pg_auth_members pg_collation pg_constraint pg_cursors pg_depend pg_enum pg_event_trigger pg_extension \
    pg_foreign_server pg_foreign_table pg_index pg_indexes pg_inherits pg_matviews pg_opclass pg_partitioned_table pg_policy \
    pg_proc pg_publication pg_publication_namespace pg_publication_rel pg_range pg_rewrite pg_sequence pg_shdescription \
    pg_statistic_ext pg_trigger pg_views";
const SIGNS: &str = "pg_catalog information_schema pg_attribute pg_class pg_database pg_namespace pg_roles pg_settings pg_tables pg_type";
/// PostgreSQL's functions, each with what stands for a call of it. Any other `pg_` one gives NULL.
const CALLS: [(&str, &str); 6] = [
    ("current_schemas", "ARRAY['public']"),
    ("pg_get_userbyid", "'oncommit'"),
    ("pg_encoding_to_char", "'UTF8'"),
    ("pg_type_is_visible", "true"),
    ("pg_is_in_recovery", "false"),
    ("pg_backend_pid", "1"),
];
const MACROS: [&str; 3] = ["format_type", "pg_table_is_visible", "current_setting"];
const SUBSTITUTES: [&str; 3] = ["schemata", "tables", "columns"];

fn has_public(duck: &DuckDb) -> Result<bool> {
    Ok(!duck.select("SELECT 1 FROM duckdb_schemas() WHERE schema_name = 'public'")?.is_empty())
}

/// DuckDB's default schema goes by PostgreSQL's name for it, unless another has that.
pub fn search_path(duck: &DuckDb, path: &str) -> Result<String> {
    let public = if has_public(duck)? { "public" } else { "main" };
    let schemas = path.split(',').filter(|schema| !["$user", "pg_catalog"].contains(schema));
    Ok(schemas.map(|schema| if schema == "public" { public } else { schema }).collect::<Vec<_>>().join(","))
}

/// Gives the SQL for DuckDB, having made the views that it needs.
pub fn translate(duck: &DuckDb, job: &Job) -> Result<String> {
    let (mut sql, mut is_catalog) = (literals::translate(&job.sql), false);
    if mentions(&sql, "public") && !has_public(duck)? {
        sql = in_main(&sql, &job.database);
    }
    let mut is_dropping = false;
    let bare = respell(&sql, |word, rest| {
        let name = word.trim_matches('"').to_lowercase();
        is_catalog |= SIGNS.split(' ').any(|sign| sign == name);
        let is_prefix = name == "pg_catalog" && rest.starts_with('.');
        (std::mem::replace(&mut is_dropping, is_prefix) || is_prefix).then(String::new)
    });
    let parsed = is_catalog.then(|| Parser::parse_sql(&PostgreSqlDialect {}, &dollar_quoted(&bare)).ok()).flatten();
    if let Some(mut statement) = parsed.and_then(|mut all| all.pop()) {
        let _ = VisitMut::visit(&mut statement, &mut Translator);
        sql = statement.to_string();
    }
    let mut wanted: Vec<String> = Vec::new();
    for definition in definitions(&job.database).into_iter().rev() {
        let name = definition.split([' ', '(']).nth(1).unwrap_or_default().trim_matches('"');
        // A table of the user's may have the name of one that only a translated query needs.
        let is_meant = is_catalog || !name.starts_with('_');
        if wanted.iter().chain(is_meant.then_some(&sql)).any(|sql| mentions(sql, name)) {
            wanted.push(definition);
        }
    }
    wanted.iter().rev().try_for_each(|definition| duck.execute(&format!("CREATE TEMP {definition}")).map(drop))?;
    Ok(sql)
}

/// For `public.` and `DATABASE.public.`, unless the query has a table by that name.
fn in_main(sql: &str, database: &str) -> String {
    let is = |word: &str, name: &str| word.eq_ignore_ascii_case(name) || word == ident(name);
    let (mut has_own, mut is_dropping, mut before) = (false, false, String::new());
    let respelt = respell(sql, |word, rest| {
        let is_prefix = is(word, database) && [".public.", ".\"public\"."].iter().any(|it| rest.starts_with(it));
        has_own |= is(word, "public") && !rest.starts_with('.') && (is(&before, "from") || is(&before, "join"));
        before = if word.trim().is_empty() { std::mem::take(&mut before) } else { word.into() };
        let dropped = (std::mem::replace(&mut is_dropping, is_prefix) || is_prefix).then(String::new);
        dropped.or_else(|| (is(word, "public") && rest.starts_with('.')).then(|| format!("{CATALOG}.main")))
    });
    if has_own { sql.into() } else { respelt }
}

fn definitions(database: &str) -> Vec<String> {
    let types = list(&TYPES, |ty| {
        let (oid, array, size, [name, long]) = (ty.oid, ty.array_oid, ty.size, ty.names);
        let [plain, lists] = ["", "[]"].map(|end| list(ty.duckdb, |name| format!("'{name}{end}'")));
        format!(
            "({oid}, '{name}', '{long}', {size}, {array}, 0, [{plain}]), ({array}, '_{name}', '{long}[]', -1, 0, {oid}, [{lists}])"
        )
    });
    let settings = list(SETTINGS.into_iter().chain([("database", database)]), |(name, value)| {
        format!("('{name}', {})", setting(name, value))
    });
    let given = [
        format!("VIEW _types AS FROM (VALUES {types}) t (oid, typname, long_name, typlen, typarray, typelem, duckdb)"),
        format!("VIEW _settings AS FROM (VALUES {settings}) t (name, setting)"),
    ];
    given.into_iter().chain(include_str!("catalog.sql").split("\n\n").skip(1).map(str::to_owned)).collect()
}

fn expression(sql: &str) -> Expr {
    Parser::new(&PostgreSqlDialect {})
        .try_with_sql(sql)
        .and_then(|mut it| it.parse_expr())
        .unwrap_or(Expr::value(Value::Null))
}

/// The name that PostgreSQL would give a column.
fn heading(expr: &Expr) -> Option<Ident> {
    match expr {
        Expr::Identifier(name) => Some(name.clone()),
        Expr::CompoundIdentifier(path) => path.last().cloned(),
        Expr::Function(call) => call.name.0.last()?.as_ident().cloned(),
        Expr::Cast { expr, .. } => heading(expr),
        _ => None,
    }
}

struct Translator;

impl VisitorMut for Translator {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if query.body.as_select().is_some_and(is_empty) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let is_empty = is_empty(select);
        for item in &mut select.projection {
            let (expr, alias) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr.clone(), Some(alias.clone())),
                SelectItem::UnnamedExpr(expr) if is_empty || matches!(expr, Expr::Function(_)) => {
                    (expr.clone(), heading(expr))
                }
                _ if is_empty => (expression("NULL"), None),
                _ => continue,
            };
            let expr = if is_empty { expression("NULL") } else { expr };
            *item =
                alias.map_or(SelectItem::UnnamedExpr(expr.clone()), |alias| SelectItem::ExprWithAlias { expr, alias });
        }
        if is_empty {
            (select.from, select.selection, select.having) = (Vec::new(), Some(expression("false")), None);
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        let lowered = name.to_string().to_lowercase().replace('"', "");
        if let Some(view) = lowered.strip_prefix("information_schema.").filter(|view| SUBSTITUTES.contains(view)) {
            *name = vec![Ident::new(format!("_information_{view}"))].into();
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Some(sql) = substitute(expr) {
            *expr = expression(&sql);
        }
        ControlFlow::Continue(())
    }
}

fn is_empty(select: &Select) -> bool {
    let is_inner = |join: &&Join| {
        matches!(join.join_operator, JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_))
    };
    let mut relations = select
        .from
        .iter()
        .flat_map(|it| it.joins.iter().filter(is_inner).map(|join| &join.relation).chain([&it.relation]));
    relations.any(
        |it| matches!(it, TableFactor::Table { name, .. } if EMPTY.split(' ').any(|empty| empty == name.to_string())),
    )
}

fn substitute(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Collate { expr, collation } if ["default", "\"default\"", "\"C\""].contains(&&*collation.to_string()) => {
            Some(expr.to_string())
        }
        Expr::BinaryOp { left, op, right } => {
            let operator = op.to_string().replace("OPERATOR(", "").replace(')', "");
            let (not, flags) =
                (if operator.starts_with('!') { "NOT " } else { "" }, if operator.ends_with('*') { "i" } else { "c" });
            match operator.trim_matches(['!', '*']) {
                "~" => Some(format!("({not}regexp_matches({left}, {right}, '{flags}'))")),
                _ => matches!(op, BinaryOperator::PGCustomBinaryOperator(_))
                    .then(|| format!("{left} {operator} {right}")),
            }
        }
        Expr::Cast { expr, data_type, .. } => match data_type.to_string().to_lowercase().as_str() {
            "regclass" if expr.to_string().trim_start_matches('(').starts_with('\'') => {
                Some(format!("_regclass({expr})"))
            }
            "regclass" | "regtype" | "regproc" | "regnamespace" | "name" | "\"char\"" => {
                Some(format!("CAST({expr} AS text)"))
            }
            _ => None,
        },
        Expr::Function(call) => match call.name.to_string().to_lowercase().as_str() {
            name if MACROS.contains(&name) => Some(format!("_{name}{}", call.args)),
            "to_regclass" => Some(format!("_regclass{}", call.args)),
            name => {
                let known = CALLS.iter().find(|(known, _)| *known == name).map(|(_, sql)| *sql);
                known.or((name.starts_with("pg_") || name == "to_regtype").then_some("NULL")).map(String::from)
            }
        },
        _ => None,
    }
}
