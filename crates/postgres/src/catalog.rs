//! Describes a PostgreSQL database's tables.

use std::collections::HashMap;

use oncommit_core::sql::{ident, join};
use oncommit_core::*;

use crate::connection::Postgres;
use crate::types::{Traits, Types};

#[derive(Default)]
pub struct Catalog {
    pub layouts: HashMap<TableName, Layout>,
    pub types: Types,
}

/// What reading and capturing a table need to know besides its [`Table`].
#[derive(Debug, Clone, Default)]
pub struct Layout {
    /// Its name with its schema, in SQL.
    pub name: String,
    /// The relations that hold its rows, each with its id. Empty if they cannot be read one by one.
    pub heaps: Vec<(i64, String)>,
    pub needs_row_triggers: bool,
    /// Whether logical replication gives its key, so that publishing it breaks no write.
    pub can_publish: bool,
    /// Each column's type id.
    pub type_ids: HashMap<String, i64>,
}

/// A row of `tables.sql`.
struct Relation<'a>(&'a Row);

impl Relation<'_> {
    fn id(&self) -> i64 {
        self.0.int(1)
    }

    fn name(&self) -> String {
        format!("{}.{}", ident(self.0.text(2)), ident(self.0.text(3)))
    }

    fn kind(&self) -> &str {
        self.0.text(4)
    }

    fn is_readable(&self) -> bool {
        self.0.flag(7)
    }

    fn hides_rows(&self) -> bool {
        self.0.flag(8)
    }

    fn foreign_owner(&self) -> Option<&str> {
        self.0.optional(9)
    }

    fn replica_identity(&self) -> &str {
        self.0.text(11)
    }
}

pub fn describe(postgres: &Postgres, capture: Capture) -> Result<(Vec<Table>, Catalog)> {
    let relations = postgres.select(include_str!("../sql/tables.sql"))?;
    let (columns, keys) =
        (postgres.select(include_str!("../sql/columns.sql"))?, postgres.select(include_str!("../sql/keys.sql"))?);
    let traits = |row: &Row| {
        (row.text(4).to_owned(), Traits { is_text: row.flag(6), equality: row.optional(7).map(str::to_owned) })
    };
    let mut catalog = Catalog { types: Types(columns.iter().map(traits).collect()), ..Catalog::default() };
    let columns: HashMap<_, _> =
        columns.chunk_by(|a, b| a.text(0) == b.text(0)).map(|rows| (rows[0].int(0), rows)).collect();
    let keys: HashMap<_, _> = keys.iter().map(|row| (row.int(0), row)).collect();

    let mut tables = Vec::new();
    for tree in relations.chunk_by(|a, b| a.text(0) == b.text(0)) {
        let (tree, id): (Vec<_>, _) = (tree.iter().map(Relation).collect(), tree[0].int(0));
        let (columns, key) = (columns.get(&id).copied().unwrap_or_default(), keys.get(&id).copied());
        let table = table(postgres, capture, &catalog.types, &tree, columns, key);
        catalog.layouts.insert(table.name.clone(), layout(&tree, columns, key));
        tables.push(table);
    }
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    Ok((tables, catalog))
}

fn table(
    postgres: &Postgres,
    capture: Capture,
    types: &Types,
    tree: &[Relation],
    columns: &[Row],
    key: Option<&Row>,
) -> Table {
    let (root, schema, role) = (&tree[0], tree[0].0.text(2), ident(&postgres.role));
    let column = |row: &Row| {
        let native = format!("{}{}", row.text(4), "[]".repeat(row.int(5) as usize));
        let natural = types.natural(&native);
        Column { id: Some(row.int(1)), native, ..Column::new(row.text(2), natural) }
    };
    let position = |number: &str| columns.iter().position(|row| row.text(1) == number);
    let storage =
        join(tree, " ", |relation| format!("{}:{}:{}", relation.id(), relation.0.text(5), relation.0.text(10)));
    let shape = join(columns, " ", |row| format!("{}:{}:{}", row.text(1), row.text(3), row.text(8)));
    let partition_key =
        tree.iter().flat_map(|it| serde_json::from_str::<Vec<String>>(it.0.text(13)).unwrap_or_default());
    let partition_key: Vec<_> = partition_key.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
    let partition = |it: &Relation| {
        Some(Partition { id: it.id(), condition: it.0.optional(12)?.into(), columns: partition_key.clone() })
    };

    let problem =
        match () {
            () if !root.is_readable() => Some(Error::refused(format!("{} may not read it", postgres.role)).help(
                format!("GRANT USAGE ON SCHEMA {} TO {role}; GRANT SELECT ON {} TO {role}", ident(schema), root.name()),
            )),
            () if root.hides_rows() => Some(
                Error::refused("row-level security would hide rows of it").help(format!("ALTER ROLE {role} BYPASSRLS")),
            ),
            () => None,
        };
    let obstacle = tree.iter().find_map(Relation::foreign_owner).filter(|_| capture != Capture::Poll).map(|owner| {
        Error::refused(format!("only its owner, {owner}, can install its capture")).help(format!(
            "GRANT {} TO {role}, have the owner apply `oncommit plan`, or set capture = \"poll\"",
            ident(owner)
        ))
    });
    let is_foreign = tree.iter().any(|relation| relation.kind() == "f");
    Table {
        name: TableName::new(Some(schema).filter(|schema| *schema != postgres.default_schema), root.0.text(3)),
        schema: schema.into(),
        from: format!("{}{}", if root.kind() == "p" { "" } else { "ONLY " }, root.name()),
        id: Some(root.id()),
        columns: columns.iter().map(column).collect(),
        key: key.iter().flat_map(|key| key.text(1).split(' ')).filter_map(position).collect(),
        stamp: format!("{:016x}", stable_hash(&(storage + &shape))),
        rows: tree.iter().filter(|relation| relation.kind() == "r").map(|relation| relation.0.int(6) as u64).sum(),
        problem,
        obstacle,
        watch: if is_foreign {
            Watch::Nothing(Error::refused("a partition of it is a foreign table"))
        } else {
            Watch::All
        },
        partitions: tree.iter().filter_map(partition).collect(),
        ..Table::default()
    }
}

fn layout(tree: &[Relation], columns: &[Row], key: Option<&Row>) -> Layout {
    let leaves = || tree.iter().filter(|relation| relation.kind() != "p");
    let is_open = |leaf: &Relation| leaf.kind() == "r" && leaf.is_readable() && !leaf.hides_rows();
    let is_partitioned = tree[0].kind() == "p";
    let generated = || columns.iter().filter(|column| column.flag(9));
    let logs_key = |key: &Row, relation: &Relation| match relation.replica_identity() {
        // These are not logged, and from version 18 one in a replica identity fails the application's updates.
        _ if generated().any(|column| key.text(1).split(' ').any(|number| number == column.text(1))) => false,
        "f" if generated().next().is_some() => false,
        "d" => key.flag(3),
        // A partition that is added later starts with the default identity.
        "f" => key.flag(3) || !is_partitioned,
        "i" => key.flag(4) && !is_partitioned,
        _ => false,
    };
    Layout {
        name: tree[0].name(),
        heaps: if leaves().all(is_open) { leaves().map(|leaf| (leaf.id(), leaf.name())).collect() } else { Vec::new() },
        needs_row_triggers: tree[0].0.flag(10),
        can_publish: key.is_some_and(|key| key.flag(2) && tree.iter().all(|relation| logs_key(key, relation))),
        type_ids: columns.iter().map(|row| (row.text(2).to_owned(), row.int(3))).collect(),
    }
}
