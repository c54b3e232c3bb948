//! What we install in a source. Comparing the wanted with the installed gives `plan`, the install,
//! the audit and `uninstall`.

/// Leaves room for the rest of [`object_name`] in the 63 bytes that PostgreSQL allows.
pub const MAX_ENTRY_NAME: usize = 36;

/// Something that an entry needs in its source. It is created and dropped as a whole.
#[derive(Debug, Clone)]
pub struct Object {
    pub name: String,
    /// The tag of the table that it captures. None where every table needs it.
    pub tag: Option<i64>,
    pub create: Vec<String>,
    /// What [`Installed::fingerprint`] reads while the object is intact.
    pub fingerprint: String,
}

#[derive(Debug, Clone)]
pub struct Installed {
    pub name: String,
    /// Whether the application's writes pass through it. Those are dropped first.
    pub is_trigger: bool,
    pub drop: Vec<String>,
    pub fingerprint: String,
    /// Changes when the object is made again, or switched off and on.
    pub incarnation: String,
}

/// `role` has no underscore, so that [`entry_of`] can find where the entry's name ends.
pub fn object_name(entry: &str, role: &str) -> String {
    format!("oncommit_{entry}_{role}")
}

/// The config entry that an object with this name belongs to.
pub fn entry_of(object: &str) -> Option<&str> {
    Some(object.trim_start_matches('_').strip_prefix("oncommit_")?.rsplit_once('_')?.0)
}

/// What an object with this name is to its entry.
pub fn role_of(object: &str) -> &str {
    object.rsplit('_').next().unwrap_or_default()
}
