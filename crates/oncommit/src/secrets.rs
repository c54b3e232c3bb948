//! Guesses from their names which tables and columns hold secrets.

use oncommit_core::{Column, ColumnType, Table};

/// Found anywhere in a name.
const FRAGMENTS: [&str; 17] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "apikey",
    "privatekey",
    "accesskey",
    "cardnumber",
    "creditcard",
    "ccnumber",
    "ccexpires",
    "cardverification",
    "sessionid",
    "sessionkey",
    "sesskey",
    "recoverycode",
    "backupcode",
];
/// Found as a whole word.
const WORDS: [&str; 12] =
    ["pwd", "pw", "token", "salt", "cvv", "cvv2", "cvc", "ssn", "otp", "totp", "credentials", "passhash"];
/// A last word that says that the column only describes a secret.
const HARMLESS_ENDINGS: [&str; 7] = ["at", "on", "date", "type", "count", "length", "last4"];

fn words(name: &str) -> Vec<String> {
    heck::AsSnakeCase(name).to_string().split('_').map(str::to_owned).collect()
}

pub fn is_secret(column: &Column) -> bool {
    use ColumnType::*;
    let words = words(&column.name);
    let (whole, last) = (words.concat().replace("secretar", ""), words.last().map_or("", String::as_str));
    let is_named = FRAGMENTS.iter().any(|fragment| whole.contains(fragment))
        || words.iter().any(|word| WORDS.contains(&word.as_str()))
        || ["pass", "pin"].contains(&whole.as_str());
    match column.natural {
        Bool | Date | Time | Timestamp | TimestampTz | Interval | Float32 | Float64 => false,
        // Such a number refers to another row.
        Int16 | Int32 | Int64 if last == "id" => false,
        _ => is_named && !HARMLESS_ENDINGS.contains(&last),
    }
}

/// Whether too little would be left of it without its secrets.
pub fn is_all_secret(table: &Table) -> bool {
    let holds_sessions = words(&table.name.name).last().is_some_and(|word| ["session", "sessions"].contains(&&**word));
    holds_sessions || table.key_columns().any(is_secret) || table.columns.iter().all(is_secret)
}

#[test]
fn names_are_judged_by_their_words() {
    let judged = |name: &&str| is_secret(&Column::new(*name, ColumnType::Text));
    let secret = ["customers_password", "PasswordHash", "cc_number", "apiKey", "reset_token", "CVV", "session_id"];
    let plain = ["secretary", "passenger", "password_changed_at", "token_type", "tokens_used", "card_type", "basalt"];
    assert!(secret.iter().all(judged));
    assert!(!plain.iter().any(judged));
}
