//! Standard quoting. Each engine sets its sessions up to read it.

pub fn ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn optional(text: Option<&str>) -> String {
    text.map_or_else(|| "NULL".to_owned(), literal)
}

/// Spells each item and puts `separator` between them.
pub fn join<T>(items: impl IntoIterator<Item = T>, separator: &str, spell: impl FnMut(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(separator)
}

pub fn list<T>(items: impl IntoIterator<Item = T>, spell: impl FnMut(T) -> String) -> String {
    join(items, ", ", spell)
}

/// Whether `name` stands in `sql` as a word of its own, in any case.
pub fn mentions(sql: &str, name: &str) -> bool {
    let (sql, name) = (sql.to_lowercase(), name.to_lowercase());
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    let is_word = |at: usize| !sql[..at].ends_with(is_in_word) && !sql[at + name.len()..].starts_with(is_in_word);
    // Such a name may be quoted in several ways.
    name.contains(['`', '"']) || sql.match_indices(&name).any(|(at, _)| is_word(at))
}

/// True where `value` counts seconds since 1970, to before this microsecond. A smaller number, such
/// as 0 or 20270105, is no such count.
pub fn is_second_before(value: &str, micros: i64) -> String {
    format!("{value} BETWEEN 100000000 AND {}", micros / 1_000_000 - 1)
}

/// Replaces words outside quotes and comments. `replace` sees each word, with any one colon before
/// it, and all that follows.
pub fn respell(sql: &str, mut replace: impl FnMut(&str, &str) -> Option<String>) -> String {
    const SKIPPED: [(&str, &str); 7] =
        [("'", "'"), ("\"", "\""), ("`", "`"), ("$$", "$$"), ("--", "\n"), ("/*", "*/"), ("::", "")];
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut respelt, mut rest) = (String::new(), sql);
    while let Some(first) = rest.chars().next() {
        let skipped = SKIPPED.iter().find_map(|(open, close)| Some((rest.strip_prefix(open)?, close)));
        let after = &rest[first.len_utf8()..];
        let after = match skipped {
            Some((inside, close)) => inside.split_once(close).map_or("", |(_, after)| after),
            None if first == ':' || is_in_word(first) => after.trim_start_matches(is_in_word),
            None => after,
        };
        let word = &rest[..rest.len() - after.len()];
        respelt += replace(word, after).as_deref().unwrap_or(word);
        rest = after;
    }
    respelt
}

#[test]
fn only_bare_words_are_respelt() {
    let bind = |word: &str, _: &str| (word == ":id").then(|| "7".into());
    assert_eq!(respell("a=:id::id, ':id' /* :id */ :idé -- :id", bind), "a=7::id, ':id' /* :id */ :idé -- :id");
}
