//! Draws a chart. Several lines share a panel, unless they have bands, which would hide each other.

use oncommit_core::sql::join;

use super::{Chart, Line, scale};
use crate::output::visible;

const WIDTH: f64 = 1280.0;
const HEIGHT: f64 = 720.0;
const MARGIN: f64 = 48.0;
const TOP: f64 = 124.0;
const LEGEND: f64 = 190.0;
/// Readers with any colour vision can tell these apart.
const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555"];
const INK: &str = "#1f2933";
const FAINT: &str = "#66727f";

fn text(x: f64, y: f64, style: &str, words: &str, longest: usize) -> String {
    let mut words = visible(words).replace(['\u{fffe}', '\u{ffff}'], "");
    if let Some((end, _)) = words.char_indices().nth(longest - 1).filter(|_| words.chars().count() > longest) {
        words.replace_range(end.., "…");
    }
    format!(
        "<text x=\"{x:.1}\" y=\"{y:.1}\" {style}>{}</text>\n",
        words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    )
}

pub fn draw(chart: &Chart) -> String {
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {HEIGHT}\" width=\"{WIDTH}\" height=\"{HEIGHT}\" \
         font-family=\"DejaVu Sans, Verdana, sans-serif\" font-size=\"15\" fill=\"{FAINT}\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
    );
    svg += &text(MARGIN, 60.0, &format!("font-size=\"28\" font-weight=\"bold\" fill=\"{INK}\""), &chart.title, 64);
    svg += &text(MARGIN, 90.0, "font-size=\"16\"", &chart.note, 135);
    let (count, lines): (_, Vec<_>) = (chart.lines.len(), chart.lines.iter().zip(COLOURS).collect());
    let whole = Panel { chart, x: MARGIN, y: TOP, width: WIDTH - 2.0 * MARGIN, height: HEIGHT - TOP - 30.0 };
    if count > 1 && chart.lines.iter().any(|line| !line.band.is_empty()) {
        let (across, down) = [(2, 1), (2, 2), (3, 2), (4, 2)][(count - 1) / 2];
        let (width, height) = ((whole.width + 20.0) / across as f64, (whole.height + 16.0) / down as f64);
        for (index, line) in lines.iter().enumerate() {
            let (x, y) = (whole.x + (index % across) as f64 * width, whole.y + (index / across) as f64 * height);
            svg += &text(
                x,
                y + 12.0,
                &format!("font-weight=\"bold\" fill=\"{}\"", line.1),
                &line.0.label,
                (width / 11.0) as usize,
            );
            svg += &Panel { chart, x, y: y + 32.0, width: width - 20.0, height: height - 52.0 }.draw(&[*line]);
        }
    } else if count > 1 {
        svg += &Panel { width: whole.width - LEGEND, ..whole }.draw(&lines);
        for ((line, colour), place) in lines.iter().zip(0..) {
            let (x, y) = (WIDTH - MARGIN - LEGEND + 24.0, TOP + 30.0 * f64::from(place));
            svg += &format!("<rect x=\"{x}\" y=\"{y}\" width=\"14\" height=\"14\" rx=\"3\" fill=\"{colour}\"/>\n");
            svg += &text(x + 22.0, y + 12.5, &format!("fill=\"{INK}\""), &line.label, 20);
        }
    } else {
        svg += &whole.draw(&lines);
    }
    svg + "</svg>\n"
}

/// A part of the picture, with room for its axes.
struct Panel<'a> {
    chart: &'a Chart,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

impl Panel<'_> {
    fn draw(&self, lines: &[(&Line, &str)]) -> String {
        let values = lines.iter().flat_map(|(line, _)| {
            line.known
                .iter()
                .chain(&line.unsure)
                .flatten()
                .copied()
                .chain(line.band.iter().flatten().flat_map(|(low, high)| [*low, *high]))
        });
        let ticks = scale::numbers(values, if self.height > 300.0 { 7 } else { 4 });
        let (low, high) = (ticks[0].0, ticks[ticks.len() - 1].0);
        let left = self.x + 10.0 + 9.5 * ticks.iter().map(|(_, label)| label.len()).max().unwrap_or(0) as f64;
        let (right, bottom, last) =
            (self.x + self.width, self.y + self.height - 28.0, self.chart.periods.len().max(2) - 1);
        let x = |period: usize| left + 6.0 + (right - left - 12.0) * period as f64 / last as f64;
        let y = |value: f64| bottom - (bottom - self.y) * (value - low) / (high - low);
        let mut svg = String::new();
        for (value, label) in &ticks {
            let stroke = if *value == 0.0 { "#9aa5b1" } else { "#e4e7eb" };
            svg += &format!("<path d=\"M{left:.1} {:.1}H{right:.1}\" stroke=\"{stroke}\"/>\n", y(*value));
            svg += &text(left - 8.0, y(*value) + 5.0, "text-anchor=\"end\"", label, 30);
        }
        for (period, label) in scale::dates(&self.chart.periods, self.chart.grain, ((right - left) / 115.0) as usize) {
            svg += &format!("<path d=\"M{:.1} {bottom:.1}v5\" stroke=\"#9aa5b1\"/>\n", x(period));
            svg += &text(
                x(period).min(right + 12.0 - 4.5 * label.len() as f64),
                bottom + 23.0,
                "text-anchor=\"middle\"",
                &label,
                30,
            );
        }
        let is_crowded = last as f64 > (right - left) / 4.0;
        for (line, colour) in lines.iter().rev() {
            let stroke = |values: &[Option<f64>], style: &str| {
                let point = |(period, value): (usize, &Option<f64>)| {
                    let pen = if period > 0 && values[period - 1].is_some() { "L" } else { "M" };
                    // A step of nothing makes a point that stands alone show.
                    Some(format!("{pen}{:.1} {:.1}{}", x(period), y((*value)?), if pen == "M" { "h0" } else { "" }))
                };
                let path: String = values.iter().enumerate().filter_map(point).collect();
                format!(
                    "<path d=\"{path}\" fill=\"none\" stroke=\"{colour}\" stroke-linecap=\"round\" stroke-linejoin=\"round\" {style}/>\n"
                )
            };
            let band: Vec<_> =
                line.band.iter().enumerate().filter_map(|(period, ends)| Some((period, (*ends)?))).collect();
            let outline = band
                .iter()
                .map(|(period, ends)| (period, ends.1))
                .chain(band.iter().rev().map(|(period, ends)| (period, ends.0)));
            let outline = join(outline, " ", |(period, value)| format!("{:.1},{:.1}", x(*period), y(value)));
            let (width, has_average) =
                (if is_crowded { 1.4 } else { 2.6 }, lines.len() == 1 && !line.average.is_empty());
            svg += &format!("<polygon points=\"{outline}\" fill=\"{colour}\" fill-opacity=\"0.16\"/>\n");
            svg += &stroke(&line.known, &format!("stroke-width=\"{width}\""));
            svg += &stroke(
                &line.unsure,
                &format!("stroke-width=\"{width}\" stroke-dasharray=\"{} {}\"", 1.5 * width, 2.0 * width),
            );
            svg.extend(has_average.then(|| stroke(&line.average, "stroke-width=\"2\"").replace(colour, COLOURS[4])));
        }
        svg
    }
}
