//! The numbers of binlog events. MariaDB's own start at 160.

pub const QUERY: u8 = 2;
pub const ROTATE: u8 = 4;
pub const FORMAT_DESCRIPTION: u8 = 15;
pub const XID: u8 = 16;
pub const EXECUTE_LOAD_QUERY: u8 = 18;
pub const TABLE_MAP: u8 = 19;
pub const INCIDENT: u8 = 26;
pub const HEARTBEAT: u8 = 27;
pub const GTID: u8 = 33;
pub const ANONYMOUS_GTID: u8 = 34;
pub const XA_PREPARE: u8 = 38;
pub const PARTIAL_UPDATE_ROWS: u8 = 39;
pub const TRANSACTION_PAYLOAD: u8 = 40;
pub const TAGGED_GTID: u8 = 42;
pub const MARIADB_GTID: u8 = 162;
pub const COMPRESSED_QUERY: u8 = 165;

/// They change no row: a stop, values and files for the statement that follows, padding, a
/// statement's text, lists of earlier GTIDs, group replication's notes, a newer heartbeat, a
/// checkpoint, and the start of encryption.
pub const HARMLESS: [u8; 21] =
    [ROTATE, FORMAT_DESCRIPTION, XID, HEARTBEAT, 3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 41, 160, 161, 163, 164];

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Insert,
    Update,
    Delete,
}

/// How an event of rows is laid out.
#[derive(Clone, Copy)]
pub struct RowsKind {
    pub verb: Verb,
    pub has_extra_header: bool,
    pub is_compressed: bool,
    pub is_partial: bool,
}

impl RowsKind {
    pub fn of(kind: u8) -> Option<Self> {
        let first = [23, 30, 166, 169].into_iter().find(|first| (*first..first + 3).contains(&kind));
        let is_partial = kind == PARTIAL_UPDATE_ROWS;
        let verb = if is_partial {
            Verb::Update
        } else {
            [Verb::Insert, Verb::Update, Verb::Delete][usize::from(kind - first?)]
        };
        Some(Self { verb, has_extra_header: !matches!(first, Some(23 | 166)), is_compressed: kind >= 166, is_partial })
    }
}
