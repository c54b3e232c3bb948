//! Results on standard output, as a table, CSV or JSON.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use clap::{Args, ValueEnum};
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use oncommit_core::{Answer, Error, Notation, Result};

/// A longer result is drawn as several tables, so that memory stays bounded.
const ROWS_PER_TABLE: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

#[derive(Args, Clone, Copy, Default)]
pub struct Formatted {
    /// How to print the result
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
}

pub fn print(line: impl Display) -> Result<()> {
    writeln!(Out, "{line}").or_else(unwritten)
}

pub fn print_bytes(bytes: &[u8]) -> Result<()> {
    Out.write_all(bytes).and_then(|()| Out.flush()).or_else(unwritten)
}

thread_local! {
    /// What this thread has printed and remarked, while that is being kept.
    static DIVERTED: RefCell<Option<(Vec<u8>, Vec<String>)>> = const { RefCell::new(None) };
}

/// Also gives what `work` printed and remarked, which then goes nowhere else.
pub fn divert<T>(work: impl FnOnce() -> T) -> (T, Vec<u8>, Vec<String>) {
    DIVERTED.set(Some(Default::default()));
    let done = work();
    let (printed, remarks) = DIVERTED.take().unwrap_or_default();
    (done, printed, remarks)
}

pub fn is_diverted() -> bool {
    DIVERTED.with_borrow(Option::is_some)
}

struct Out;

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        DIVERTED.with_borrow_mut(|kept| {
            kept.as_mut().map_or_else(|| io::stdout().write(bytes), |(printed, _)| printed.write(bytes))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// A microsecond since 1970, to the second.
pub fn moment(micros: i64) -> Option<String> {
    jiff::Timestamp::from_microsecond(micros).ok().map(|at| format!("{at:.0}"))
}

/// A line on standard error, which may be closed.
pub fn remark(line: impl Display) {
    DIVERTED.with_borrow_mut(|kept| match kept {
        Some((_, remarks)) => remarks.push(line.to_string()),
        None if crate::log::is_json() => tracing::info!("{line}"),
        None => drop(writeln!(io::stderr(), "{line}")),
    });
}

fn unwritten(error: io::Error) -> Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe {
        // As `head` expects, and as any program ends that leaves the signal alone.
        signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGPIPE).ok();
    }
    Err(Error::refused(format!("cannot write the result: {error}")))
}

/// Prints rows that are all at hand.
pub fn list<const N: usize>(
    format: Format,
    columns: [(&str, Notation); N],
    rows: impl IntoIterator<Item = [Option<String>; N]>,
) -> Result<()> {
    let mut printer = Printer::new(format, "");
    printer.columns(columns.map(|(name, notation)| (name.to_owned(), notation)).into())?;
    rows.into_iter().try_for_each(|row| printer.row(&row.each_ref().map(Option::as_deref)))?;
    printer.finish()
}

pub struct Printer {
    format: Format,
    /// How a table shows NULL.
    null: &'static str,
    out: BufWriter<Out>,
    columns: Vec<(String, Notation)>,
    rows: usize,
    undrawn: Vec<Vec<String>>,
}

impl Printer {
    pub fn new(format: Format, null: &'static str) -> Self {
        let out = BufWriter::with_capacity(1 << 16, Out);
        Self { format, null, out, columns: Vec::new(), rows: 0, undrawn: Vec::new() }
    }

    pub fn finish(mut self) -> Result<()> {
        let ending = match self.format {
            Format::Table if self.rows == 0 || !self.undrawn.is_empty() => self.draw(),
            Format::Json => writeln!(self.out, "{}", if self.rows == 0 { "[]" } else { "\n]" }),
            _ => Ok(()),
        };
        ending.and_then(|()| self.out.flush()).or_else(unwritten)
    }

    fn draw(&mut self) -> io::Result<()> {
        let mut table = Table::new();
        table.load_style(presets::UTF8_FULL_CONDENSED).set_content_arrangement(ContentArrangement::Dynamic);
        table.set_header(self.columns.iter().map(|(name, _)| visible(name))).add_rows(self.undrawn.drain(..));
        let numbers = table.column_iter_mut().zip(&self.columns).filter(|(_, (_, it))| *it == Notation::Number);
        numbers.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        writeln!(self.out, "{table}")
    }

    fn json(&mut self, row: &[Option<&str>]) -> io::Result<()> {
        self.out.write_all(if self.rows == 0 { b"[\n{" } else { b",\n{" })?;
        for (index, ((name, notation), value)) in self.columns.iter().zip(row).enumerate() {
            self.out.write_all(if index == 0 { b"" } else { b"," })?;
            serde_json::to_writer(&mut self.out, name)?;
            self.out.write_all(b":")?;
            // JSON has no NaN or infinity, so those go as strings.
            let is_json = |text: &&str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
            match value.filter(|_| *notation != Notation::Text).filter(is_json) {
                Some(json) => self.out.write_all(json.as_bytes())?,
                None => serde_json::to_writer(&mut self.out, value)?,
            }
        }
        self.out.write_all(b"}")
    }
}

impl Answer for Printer {
    fn columns(&mut self, columns: Vec<(String, Notation)>) -> Result<()> {
        self.columns = columns;
        let names: Vec<_> = self.columns.iter().map(|(name, _)| Some(name.as_str())).collect();
        if self.format == Format::Csv { csv(&mut self.out, &names).or_else(unwritten) } else { Ok(()) }
    }

    fn row(&mut self, row: &[Option<&str>]) -> Result<()> {
        let written = match self.format {
            Format::Csv => csv(&mut self.out, row),
            Format::Json => self.json(row),
            Format::Table => {
                self.undrawn.push(row.iter().map(|value| visible(value.unwrap_or(self.null))).collect());
                if self.undrawn.len() == ROWS_PER_TABLE { self.draw() } else { Ok(()) }
            }
        };
        self.rows += 1;
        written.or_else(unwritten)
    }
}

/// NULL is an empty field, so empty text is quoted.
fn csv(out: &mut impl Write, row: &[Option<&str>]) -> io::Result<()> {
    for (index, value) in row.iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        match value {
            Some(text) if text.is_empty() || text.bytes().any(|byte| b",\"\n\r".contains(&byte)) => {
                write!(out, "\"{}\"", text.replace('"', "\"\""))?
            }
            _ => out.write_all(value.unwrap_or_default().as_bytes())?,
        }
    }
    out.write_all(b"\n")
}

/// Spells out the characters that a terminal would obey.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}
