//! Which rows belong in a partition.

use arrow::array::{BooleanArray, RecordBatch};
use oncommit_core::sql::{ident, join, list};
use oncommit_core::*;

use crate::connection::MySql;
use crate::grants::quoted;
use crate::rows::spell;

/// `rows` are those of `partitions.sql` for one table.
pub fn describe(rows: &[Row], columns: &[Column]) -> Vec<Partition> {
    let partition = |(index, row): (usize, &Row)| {
        let (value, bound) = (format!("({})", row.text(3)), row.text(4));
        let condition = if row.text(2).starts_with("LIST") {
            // MariaDB's DEFAULT partition reads as 0, which keeps fewer rows than it had.
            let has_null =
                if bound.split(',').any(|it| it == "NULL") { format!(" OR {value} IS NULL") } else { String::new() };
            format!("{value} IN ({bound}){has_null}")
        } else {
            let below = |bound: &str| match bound.contains("MAXVALUE") {
                true => "TRUE".into(),
                false => format!("({value} < ({bound})) IS NOT FALSE"),
            };
            let after =
                index.checked_sub(1).map_or(String::new(), |it| format!(" AND NOT ({})", below(rows[it].text(4))));
            below(bound) + &after
        };
        let named = columns
            .iter()
            .filter(|column| row.text(3).contains(&quoted(&column.name)) || row.text(3).contains(&ident(&column.name)));
        let id = (stable_hash(&format!("{} {bound}", row.text(1))) >> 1) as i64;
        Partition { id, condition, columns: named.map(|column| column.name.clone()).collect() }
    };
    rows.iter().enumerate().map(partition).collect()
}

pub fn within(mysql: &MySql, partition: &Partition, columns: &[Column], rows: &RecordBatch) -> Result<BooleanArray> {
    let mut inside = Vec::new();
    for first in (0..rows.num_rows()).step_by(500) {
        let values = join(first..rows.num_rows().min(first + 500), " UNION ALL ", |row| {
            let value = |(column, array): (&Column, &arrow::array::ArrayRef)| {
                let part = keys_of(&[array.slice(row, 1)]).concat().pop().filter(|_| array.is_valid(row));
                format!("{} AS {}", part.map_or("NULL".into(), |part| spell(column, &part)), ident(&column.name))
            };
            format!("SELECT {row} AS _oncommit_row, {}", list(columns.iter().zip(rows.columns()), value))
        });
        // The condition was stored in the warehouse, so it gets no right to write here.
        let select = format!("SELECT ({}) IS TRUE FROM ({values}) t ORDER BY _oncommit_row", partition.condition);
        mysql.describe(&select)?;
        let found = mysql.select(&format!("START TRANSACTION READ ONLY; {select}"));
        mysql.execute("ROLLBACK")?;
        inside.extend(found?.iter().map(|row| row.flag(0)));
    }
    Ok(inside.into())
}
