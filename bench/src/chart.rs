//! Draws how many times as fast oncommit is as its fastest peer, for each workload that has one.

const ROW: usize = 26;
const LABELS: f64 = 470.0;
const PER_DOUBLING: f64 = 60.0;
/// Where a ratio of 1 stands.
const EVEN: f64 = LABELS + 2.0 * PER_DOUBLING;

/// Each bar is a label and a ratio.
pub fn svg(bars: &[(String, f64)]) -> String {
    let (height, x) = (ROW * (bars.len() + 2), |ratio: f64| EVEN + PER_DOUBLING * ratio.log2().clamp(-2.0, 5.0));
    let mut parts = vec![format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="950" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="18" font-weight="bold">Times as fast as the fastest peer</text>"##
    )];
    for ratio in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, shade) = (x(ratio), if ratio == 2.0 { "#555" } else { "#ddd" });
        parts.push(format!(r#"<path d="M{x} {ROW}V{height}" stroke="{shade}"/><text x="{x}" y="18" text-anchor="middle">{ratio}</text>"#));
    }
    for ((label, ratio), row) in bars.iter().zip(2..) {
        let (y, end, colour) = (row * ROW, x(*ratio), if *ratio >= 2.0 { "#2a7ab0" } else { "#d9822b" });
        let (label, after) = (label.replace('&', "&amp;").replace('<', "&lt;"), end.max(EVEN) + 6.0);
        parts.push(format!(
            r#"<text x="10" y="{y}">{label}</text><path d="M{EVEN} {}H{end:.1}" stroke="{colour}" stroke-width="16"/><text x="{after:.1}" y="{y}">{ratio:.1}</text>"#,
            y - 4,
        ));
    }
    parts.join("\n") + "\n</svg>\n"
}
