//! Reads a text file that a user wrote.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::{Error, Result};

const MOST_MEGABYTES: u64 = 8;

/// Without any byte order mark, and with each line ended by LF.
pub fn read_text(path: &Path) -> Result<String> {
    let (mut text, limit) = (String::new(), MOST_MEGABYTES << 20);
    let unread = |why: &dyn std::fmt::Display| Error::config(format!("cannot read {}: {why}", path.display()));
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 > limit => Err(unread(&format!("it is larger than {MOST_MEGABYTES} MB"))),
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(unread(&error).help("save it as UTF-8")),
        Err(error) => Err(unread(&error)),
    }
}

/// Help for a line that does not parse, where it has a character that passes for another.
pub fn lookalike(line: &str) -> Option<String> {
    line.chars().find_map(|c| {
        let (name, plain) = match c {
            '\u{200b}' | '\u{feff}' => ("an invisible character", "remove it"),
            '‘' | '’' | '“' | '”' => ("a curly quote", "type a straight one"),
            _ if c.is_whitespace() && !c.is_ascii() => ("a no-break or other special space", "type a plain one"),
            _ => return None,
        };
        Some(format!("the line has {name}, U+{:04X}: {plain}", c as u32))
    })
}
