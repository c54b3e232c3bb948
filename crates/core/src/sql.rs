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

/// Follows an integer, and is true where that is one of these. None if there are gaps between them.
pub fn range_of(numbers: &[i64]) -> Option<String> {
    let mut sorted = numbers.to_vec();
    sorted.sort_unstable();
    let (low, high) = (sorted.first()?, sorted.last()?);
    sorted.windows(2).all(|pair| pair[1].abs_diff(pair[0]) <= 1).then(|| format!("BETWEEN {low} AND {high}"))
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

/// Replaces words. `replace` sees each, with any one colon before it, and all that follows. A string, a quoted
/// name and a comment are each one word.
pub fn respell(sql: &str, mut replace: impl FnMut(&str, &str) -> Option<String>) -> String {
    let (mut respelt, mut rest) = (String::new(), sql);
    while !rest.is_empty() {
        let (word, after) = rest.split_at(word_length(rest));
        respelt += replace(word, after).as_deref().unwrap_or(word);
        rest = after;
    }
    respelt
}

fn word_length(sql: &str) -> usize {
    let name_end =
        |from: usize| sql.len() - sql[from..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').len();
    let past = |from: usize, close: &str| sql[from..].find(close).map(|at| from + at + close.len());
    match sql.as_bytes() {
        [quote @ (b'\'' | b'"' | b'`'), ..] => quoted_length(sql, 1, *quote, false),
        [b'e' | b'E', b'\'', ..] => quoted_length(sql, 2, b'\'', true),
        [b'-', b'-', ..] => past(2, "\n").unwrap_or(sql.len()),
        [b'/', b'*', ..] => {
            // Where they do not pair up, it is an engine in which comments do not nest.
            let mut ends = sql[2..].match_indices("*/").map(|(at, _)| at + 4).take(16).zip(1..);
            let paired = ends.find(|(end, closed)| sql[..*end].matches("/*").count() == *closed);
            paired.map(|(end, _)| end).or(past(2, "*/")).unwrap_or(sql.len())
        }
        [b'$', next, ..] if !next.is_ascii_digit() && sql[name_end(1)..].starts_with('$') => {
            past(name_end(1) + 1, &sql[..=name_end(1)]).unwrap_or(sql.len())
        }
        [b':', b':', ..] => 2,
        [b':', ..] => name_end(1),
        // A name may go on with a dollar, which then opens nothing.
        _ if name_end(0) > 0 && !sql.starts_with(|c: char| c.is_ascii_digit()) => {
            sql.len() - sql.trim_start_matches(|c: char| c.is_alphanumeric() || matches!(c, '_' | '$')).len()
        }
        _ => name_end(0).max(sql.ceil_char_boundary(1)),
    }
}

fn quoted_length(sql: &str, mut at: usize, quote: u8, has_escapes: bool) -> usize {
    loop {
        match sql.as_bytes().get(at..).unwrap_or_default() {
            [] => return sql.len(),
            [first, second, ..] if [*first, *second] == [quote; 2] || has_escapes && *first == b'\\' => at += 2,
            [first, ..] if *first == quote => return at + 1,
            _ => at += 1,
        }
    }
}

/// Puts each string that has a quote in it between dollars, since sqlparser does not print others back as they were.
pub fn dollar_quoted(sql: &str) -> String {
    respell(sql, |word, _| {
        let text = word.strip_prefix('\'')?.strip_suffix('\'').filter(|text| text.contains('\''))?.replace("''", "'");
        let tag = format!("q{}", "_".repeat(text.split(|c| c != '_').map(str::len).max()? + 1));
        Some(format!(" ${tag}${text}${tag}$"))
    })
}

#[test]
fn every_kind_of_string_and_comment_is_one_word() {
    for word in [
        "'a'';'",
        r"'\'",
        r"E'a\';é'",
        "$x$a;$$b$x$",
        "$$;$$",
        "/* /* ; */ ; */",
        "/* /* ; */",
        "a$b$",
        "\"a\"\";\"",
        "é",
    ] {
        assert_eq!(word_length(&format!("{word};'x'")), word.len(), "{word}");
    }
}

#[test]
fn only_bare_words_are_respelt() {
    let bind = |word: &str, _: &str| (word == ":id").then(|| "7".into());
    assert_eq!(respell("a=:id::id, ':id' /* :id */ :idé -- :id", bind), "a=7::id, ':id' /* :id */ :idé -- :id");
}

#[test]
fn fuzz_words() {
    oncommit_fuzz::text(&[r#"SELECT E'a\'b', 'c''d', "e""f", $x$g$x$, :id::int /* /* h */ */ -- i"#], |sql| {
        assert_eq!(respell(sql, |_, _| None), sql);
        _ = (dollar_quoted(sql), mentions(sql, "id"));
    });
}

#[test]
fn a_range_takes_in_no_other_number() {
    assert_eq!(range_of(&[1, -1, 0, 1]).unwrap(), "BETWEEN -1 AND 1");
    assert_eq!([&[][..], &[1, 1, 3], &[i64::MIN, i64::MAX]].map(range_of), [None, None, None]);
}
