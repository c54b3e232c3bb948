//! Charts of figures over time, as SVG or PNG in the shape of a slide.

mod scale;
mod svg;

use std::path::{Path, PathBuf};

use jiff::civil::Date;
use oncommit_core::{Error, Result};
use oncommit_load::rollup::Grain;
use resvg::{tiny_skia, usvg};

/// More lines than this cannot be told apart, so the largest stand for the rest.
const MOST_LINES: usize = 8;

pub struct Chart {
    pub title: String,
    pub note: String,
    pub grain: Grain,
    pub periods: Vec<Date>,
    pub lines: Vec<Line>,
}

#[derive(Default)]
pub struct Line {
    pub label: String,
    /// Each of these has a value for the periods from the first on.
    pub known: Vec<Option<f64>>,
    /// Drawn dashed: a forecast, or a period that is under way.
    pub unsure: Vec<Option<f64>>,
    pub band: Vec<Option<(f64, f64)>>,
    pub average: Vec<Option<f64>>,
}

/// For clap.
pub fn file(text: &str) -> std::result::Result<PathBuf, &'static str> {
    let is_picture = [".svg", ".png"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    if is_picture { Ok(text.into()) } else { Err("name a file that ends in .svg or .png") }
}

impl Chart {
    pub fn write(mut self, path: &Path) -> Result<()> {
        let size = |line: &Line| line.known.iter().chain(&line.unsure).flatten().map(|value| value.abs()).sum::<f64>();
        self.lines.sort_by(|a, b| size(b).total_cmp(&size(a)));
        if self.lines.len() > MOST_LINES {
            self.note = format!("The largest {MOST_LINES} of {} groups. {}", self.lines.len(), self.note);
            self.lines.truncate(MOST_LINES);
        }
        let (svg, is_png) = (svg::draw(&self), path.extension().is_some_and(|it| it.eq_ignore_ascii_case("png")));
        let bytes =
            if is_png { png(&svg).ok_or_else(|| Error::refused("cannot draw the chart"))? } else { svg.into_bytes() };
        let failed = |error| {
            Error::refused(format!("cannot write {}: {error}", path.display()))
                .help("name a file in a folder that is there")
        };
        std::fs::write(path, bytes).map_err(failed)
    }
}

fn png(svg: &str) -> Option<Vec<u8>> {
    let fonts = usvg::FontdbResolver::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        [dejavu::sans::regular(), dejavu::sans::bold()].iter().for_each(|font| fonts.load_font_data(font.to_vec()));
        fonts
    });
    let tree =
        usvg::Tree::from_str(svg, &Default::default(), &usvg::Resolvers { font: &fonts, ..Default::default() }).ok()?;
    let mut picture = tiny_skia::Pixmap::new(1920, 1080)?;
    let scale = 1920.0 / tree.size().width();
    resvg::render(&tree, tiny_skia::Transform::from_scale(scale, scale), &mut picture.as_mut());
    picture.encode_png().ok()
}

/// A line of blocks, each as high as the mean of its share of the values.
pub fn sparkline(values: &[Option<f64>], width: usize) -> String {
    let mean = |run: &[Option<f64>]| {
        Some(run.iter().flatten().sum::<f64>() / run.iter().flatten().count() as f64).filter(|it| !it.is_nan())
    };
    let means: Vec<_> = values.chunks(values.len().div_ceil(width).max(1)).map(mean).collect();
    let (low, high) =
        means.iter().flatten().fold((0.0, f64::MIN_POSITIVE), |(low, high), it| (it.min(low), it.max(high)));
    let block = |value: f64| {
        ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(((value - low) / (high - low) * 7.0).round() as usize).min(7)]
    };
    means.into_iter().map(|mean| mean.map_or(' ', block)).collect()
}
