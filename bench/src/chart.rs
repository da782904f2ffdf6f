//! The batch group's speeds against the best peer, as a bar chart in SVG.

use std::fmt::{Result as Written, Write};

use anyhow::Result;

pub struct Bar {
    pub workload: String,
    pub work: &'static str,
    /// The best peer's time over ours.
    pub speed: f64,
}

const WIDTH: f64 = 720.0;
const LEFT: f64 = 270.0;
const TOP: f64 = 56.0;
const ROW: f64 = 19.0;

pub fn svg(bars: &[Bar]) -> Result<String> {
    let mut text = String::new();
    draw(&mut text, bars)?;
    Ok(text)
}

fn draw(svg: &mut String, bars: &[Bar]) -> Written {
    let longest = bars.iter().map(|bar| bar.speed).fold(1.0, f64::max);
    let unit = (WIDTH - LEFT - 60.0) / longest;
    let height = TOP + ROW * bars.len() as f64 + 12.0;
    writeln!(
        svg,
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="22" font-size="15" font-weight="bold">Speed against the fastest peer of each row</text>"##
    )?;
    let even = LEFT + unit;
    writeln!(
        svg,
        r##"<path d="M{even:.0} {}V{}" stroke="#555"/><text x="{even:.0}" y="{}" text-anchor="middle">as fast as the peer</text>"##,
        TOP - 8.0,
        height - 10.0,
        TOP - 12.0
    )?;
    for (index, Bar { workload, work, speed }) in bars.iter().enumerate() {
        let (top, length) = (TOP + ROW * index as f64, speed * unit);
        let (baseline, colour) = (top + 11.0, if *speed >= 1.0 { "#2b6cb0" } else { "#dd6b20" });
        if index == 0 || bars[index - 1].workload != *workload {
            write!(svg, r#"<text x="10" y="{baseline}">{workload}</text>"#)?;
        }
        writeln!(
            svg,
            r#"<text x="{}" y="{baseline}" text-anchor="end">{work}</text><rect x="{LEFT}" y="{top}" width="{length:.0}" height="14" fill="{colour}" fill-opacity="0.8"/><text x="{:.0}" y="{baseline}">{speed:.2}x</text>"#,
            LEFT - 8.0,
            (LEFT + length).max(even) + 6.0,
        )?;
    }
    writeln!(svg, "</svg>")
}
