//! What this account may do, and what it lacks.

use oncommit_core::*;
use wildmatch::WildMatchPattern;

use crate::connection::MySql;

/// A name as the user's own client reads it, in a statement that we suggest.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The privileges that hold in our database, those of active roles included.
pub struct Grants<'a> {
    mysql: &'a MySql,
    held: Vec<String>,
}

impl<'a> Grants<'a> {
    pub fn read(mysql: &'a MySql) -> Result<Self> {
        let mut held = Vec::new();
        for row in mysql.select("SHOW GRANTS")? {
            let granted =
                row.text(0).strip_prefix("GRANT ").and_then(|rest| rest.split_once(" TO ")?.0.split_once(" ON "));
            let Some((privileges, scope)) = granted else { continue };
            let pattern = scope.rsplit_once('.').unwrap_or_default().0.trim_matches(['`', '"']).replace('\\', "");
            if scope == "*.*" || WildMatchPattern::<'%', '_'>::new(&pattern).matches(&mysql.database) {
                let all = if scope == "*.*" { "EVERYTHING" } else { "ALL" };
                held.extend(privileges.split(',').map(|privilege| privilege.trim().replace("ALL PRIVILEGES", all)));
            }
        }
        Ok(Self { mysql, held })
    }

    fn has(&self, any: &[&str]) -> bool {
        self.held.iter().any(|held| held == "EVERYTHING" || any.contains(&held.as_str()))
    }

    /// A check for [`unmet`], of privileges on our database.
    pub fn lacking(&self, wanted: &[&str]) -> (bool, String, String) {
        let missing: Vec<_> = wanted.iter().copied().filter(|privilege| !self.has(&["ALL", privilege])).collect();
        self.check(!missing.is_empty(), &missing.join(", "), &format!("{}.*", quoted(&self.mysql.database)))
    }

    fn check(&self, is_lacking: bool, privileges: &str, on: &str) -> (bool, String, String) {
        let (account, grantee) = (&self.mysql.account, self.mysql.grantee());
        (is_lacking, format!("{account} lacks {privileges}"), format!("GRANT {privileges} ON {on} TO {grantee}"))
    }
}

/// The grants and settings that a capture lacks.
pub fn obstacles(mysql: &MySql, capture: Capture) -> Result<Vec<Error>> {
    let grants = Grants::read(mysql)?;
    let gtids = if mysql.is_mariadb { "1" } else { "@@gtid_mode = 'ON'" };
    let row = mysql.select_one(&format!(
        "SELECT concat(@@read_only) NOT IN ('0', 'OFF'), @@log_bin, @@log_bin_trust_function_creators, @@global.binlog_format, {gtids}"
    ))?;
    let set = if mysql.is_mariadb { "SET GLOBAL" } else { "SET PERSIST" };
    let setting = |failed: bool, fact: &str, fix: &str| (failed, fact.to_owned(), fix.to_owned());
    let writable = setting(row.flag(0), "it is read-only", "connect to the primary, or set capture = \"poll\"");
    let own_tables = ["SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"];
    let global = |any: &[&str]| grants.check(!grants.has(any), any[0], "*.*");
    Ok(match capture {
        Capture::Poll => unmet([grants.lacking(&["SELECT"])]),
        Capture::Triggers => unmet([
            writable,
            grants.lacking(&[&own_tables[..], &["TRIGGER"]].concat()),
            setting(
                row.flag(1) && !row.flag(2) && !grants.has(&["SUPER"]),
                "with a binlog, the server lets only SUPER create triggers",
                &format!("{set} log_bin_trust_function_creators = 1"),
            ),
        ]),
        Capture::Log => unmet([
            writable,
            grants.lacking(&own_tables),
            global(&["REPLICATION SLAVE", "REPLICATION REPLICA"]),
            global(&["REPLICATION CLIENT", "BINLOG MONITOR"]),
            setting(!row.flag(1), "the server keeps no binlog", "add log_bin to its options, then restart it"),
            setting(row.text(3) != "ROW", "binlog_format is not ROW", &format!("{set} binlog_format = 'ROW'")),
            setting(
                !row.flag(4),
                "gtid_mode is not ON",
                "SET PERSIST enforce_gtid_consistency = ON; SET GLOBAL gtid_mode = OFF_PERMISSIVE; \
                 SET GLOBAL gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON",
            ),
        ]),
    })
}
