//! What `report` and `forecast` share: which figures to read, and how to print numbers.

use std::path::PathBuf;

use jiff::civil::Date;
use oncommit_core::{ColumnType, Notation, Result};
use oncommit_load::rollup::{self, Figures, Grain, Selection};

use super::assignment;
use crate::chart;
use crate::config::Config;
use crate::output::Formatted;

#[derive(clap::Args)]
pub struct Choice {
    /// A rollup of the config
    pub rollup: String,
    /// day, week, month, quarter or year
    #[arg(long, value_name = "GRAIN")]
    pub per: Grain,
    /// Only the groups with this value; may be repeated
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = assignment)]
    group: Vec<(String, String)>,
    /// Start with the period of this day, as in 2026-01-31
    #[arg(long, value_name = "DATE")]
    pub from: Option<Date>,
    /// Also draw it, as SVG or PNG
    #[arg(long, value_name = "FILE", value_parser = chart::file)]
    pub chart: Option<PathBuf>,
    #[command(flatten)]
    pub output: Formatted,
}

impl Choice {
    pub fn read(&self, config: &Config, measures: &[String], [from, to]: [Option<Date>; 2]) -> Result<Figures> {
        let selection = Selection { measures: measures.into(), groups: self.group.clone(), from, to };
        rollup::figures(config.rollup(&self.rollup)?, self.per, &selection)
    }

    pub fn title(&self, figures: &Figures) -> String {
        let group = if let [only] = &figures.series[..]
            && !only.group.is_empty()
        {
            format!(": {}", only.label())
        } else {
            String::new()
        };
        let title = format!("{} per {}{group}", figures.measures[0].0.name.replace('_', " "), self.per);
        title.chars().take(1).flat_map(char::to_uppercase).chain(title.chars().skip(1)).collect()
    }
}

pub fn notation(ty: &ColumnType) -> Notation {
    match ty {
        ColumnType::Bool => Notation::Bool,
        ColumnType::Float32 | ColumnType::Float64 | ColumnType::Decimal { .. } => Notation::Number,
        _ if ty.is_integer() => Notation::Number,
        _ => Notation::Text,
    }
}

/// With two decimals, or as many more as a small number needs to show four digits.
pub fn spell(number: f64) -> String {
    let decimals = if number == 0.0 { 2.0 } else { (3.0 - number.abs().log10().floor()).clamp(2.0, 12.0) };
    format!("{number:.0$}", decimals as usize)
}
