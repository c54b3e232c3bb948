//! Runs a user's query.

use oncommit_core::*;

use crate::connection::{Http, rows};
use crate::types;

const FORMAT: &str = "JSONCompactEachRowWithNamesAndTypes";
/// The server lets a read-only query call these.
const READ_FILES: [&str; 2] = ["file", "catboostevaluate"];

pub fn answer(http: &Http, sql: &str, answer: &mut dyn Answer) -> Result<()> {
    let refusal =
        || Error::refused("that is not one SELECT").help("`query` runs one statement, only reads, and reaches no file");
    let ask = |sql: String| {
        let response = http.post(&[("default_format", FORMAT), ("readonly", "1")], sql.into())?;
        let is_as_asked = response.headers().get("X-ClickHouse-Format").is_none_or(|format| format == FORMAT);
        if is_as_asked { Ok(rows(response)) } else { Err(refusal()) }
    };
    // In brackets, only a query parses, and only one that names no file or format for its answer.
    let sql = sql.trim_end_matches([';', ' ', '\n']);
    let tree = ask(format!("EXPLAIN AST SELECT * FROM ({sql}\n)"))
        .map_err(|it| Error { help: refusal().help, ..it })?
        .skip(2)
        .collect::<Result<Vec<_>>>()?;
    let nodes = Vec::from_iter(tree.iter().flat_map(|row| row.text(0).lines()).map(|node| node.trim().to_lowercase()));
    let calls = |node: &String, name: &&str| node.starts_with(&format!("function {name} "));
    if nodes.iter().any(|node| READ_FILES.iter().any(|name| calls(node, name))) {
        return Err(refusal());
    }
    let mut lines = ask(sql.into())?;
    let [names, types] = [lines.next().ok_or_else(refusal)??, lines.next().ok_or_else(refusal)??];
    answer.columns(
        (0..names.0.len()).map(|it| (names.text(it).into(), notation(types::bare(types.text(it))))).collect(),
    )?;
    lines.try_for_each(|row| {
        stop::check().and_then(|()| answer.row(&Vec::from_iter(row?.0.iter().map(Option::as_deref))))
    })
}

fn notation(name: &str) -> Notation {
    let is_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    match name {
        "Bool" => Notation::Bool,
        _ if is_any(&["Int", "UInt", "Float", "Decimal"]) => Notation::Number,
        _ if is_any(&["Array", "Tuple", "Map", "JSON"]) => Notation::Json,
        _ => Notation::Text,
    }
}
