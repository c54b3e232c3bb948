//! Respells the literals that DuckDB would read otherwise than PostgreSQL: bytes, and arrays.

use oncommit_core::sql::{list, optional, respell};

use crate::parameters::text_items;

pub fn translate(sql: &str) -> String {
    let mut before = String::new();
    respell(sql, |word, rest| {
        let text = word.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        let respelt = text.and_then(|text| literal(&text.replace("''", "'"), &before, rest));
        if word.starts_with(char::is_alphanumeric) || text.is_some() {
            before = word.to_lowercase();
        }
        respelt
    })
}

fn literal(text: &str, word_before: &str, rest: &str) -> Option<String> {
    let rest = rest.trim_start_matches([')', ' ']);
    let cast = rest
        .strip_prefix("::")
        .or_else(|| rest.split_at_checked(3).filter(|it| it.0.eq_ignore_ascii_case("as ")).map(|it| it.1));
    let cast = cast.unwrap_or_default().trim_start();
    let (ty, after) = cast.split_at(cast.find(|it: char| !it.is_alphanumeric()).unwrap_or(cast.len()));
    if after.starts_with("[]") || ["any", "all"].contains(&word_before) {
        return Some(format!("[{}]", list(text_items(text)?, |item| optional(item.as_deref()))));
    }
    let digits =
        text.strip_prefix("\\x").filter(|digits| ty.eq_ignore_ascii_case("bytea") && hex::decode(digits).is_ok())?;
    Some(format!("unhex('{digits}')"))
}
