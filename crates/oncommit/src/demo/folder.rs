//! The demo's folder: what is put in it, and what it comes to hold.

use std::net::TcpListener;
use std::path::Path;
use std::{fs, io};

use oncommit_core::{Error, Result};

pub const CONFIG: &str = "oncommit.toml";
pub const CHART: &str = "forecast.png";
const TEXT: &str = include_str!("oncommit.toml");
const TEMPLATE: &str = include_str!("../../../../examples/invoice/invoice.typ");
const MADE: [&str; 11] = [
    CONFIG,
    CHART,
    "invoice.typ",
    "shop.db",
    "billing.db",
    "bus.db",
    "reports.duckdb",
    "archive",
    "invoices",
    "outbox",
    ".oncommit",
];

/// Starts afresh only in a folder that the demo made, or that has none of its files. Gives the SQL port's URL.
pub fn prepare(dir: &Path) -> Result<String> {
    let is_ours = fs::read_to_string(dir.join(CONFIG)).is_ok_and(|text| text.lines().next() == TEXT.lines().next());
    let paths =
        MADE.iter().flat_map(|name| ["", "-wal", "-shm", ".wal"].map(|ending| dir.join(format!("{name}{ending}"))));
    let present: Vec<_> = paths.filter(|path| path.exists()).collect();
    if let Some(path) = present.first().filter(|_| !is_ours) {
        return Err(Error::config(format!("{} is not the demo's", path.display())).help("name a new folder with --dir"));
    }
    let password = hex::encode(oncommit_port::listen::random::<8>()?);
    let write = || {
        present
            .iter()
            .try_for_each(|path| if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })?;
        fs::create_dir_all(dir)?;
        let (console, sql) = (free_port(7070)?, free_port(5439)?);
        let text = TEXT.replace(":7070", &format!(":{console}")).replace(":5439", &format!(":{sql}"));
        fs::write(dir.join(CONFIG), text.replace("PASSWORD", &password))?;
        fs::write(dir.join("invoice.typ"), TEMPLATE.replace("Example Fasteners", "Example Roasters"))?;
        Ok(format!("postgres://demo:{password}@127.0.0.1:{sql}/reports"))
    };
    write().map_err(|error: io::Error| {
        Error::refused(format!("cannot write in {}: {error}", dir.display())).help("name another folder with --dir")
    })
}

fn free_port(usual: u16) -> io::Result<u16> {
    Ok(TcpListener::bind(("127.0.0.1", usual)).or_else(|_| TcpListener::bind(("127.0.0.1", 0)))?.local_addr()?.port())
}

/// Each file, or a folder's first that starts so, with what it is.
pub fn results(dir: &Path) -> Vec<(String, &'static str)> {
    let wanted = [
        ("", "reports.duckdb", "the warehouse"),
        ("", CHART, "the forecast"),
        ("archive/old_orders/orders/", "", "purged orders"),
        ("outbox/", "reorder", "the buyer's email"),
        ("invoices/", "", "the invoice"),
    ];
    let find = |(folder, start, what): (&str, &str, _)| {
        let names = fs::read_dir(dir.join(folder)).ok()?.filter_map(|file| file.ok()?.file_name().into_string().ok());
        Some((folder.to_owned() + &names.filter(|name| name.starts_with(start)).min()?, what))
    };
    wanted.into_iter().filter_map(find).collect()
}
