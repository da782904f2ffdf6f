//! Drawing the measurements as SVG.

use maybeset::Plan;

use crate::verdict::{CONFIDENCE, Sample};

const LEFT: f64 = 70.0;
const RIGHT: f64 = 700.0;
const TOP: f64 = 72.0;
const BOTTOM: f64 = 388.0;
const CURVE_POINTS: u32 = 300;
/// The powers of ten that are shown below the promise.
const DEPTH: f64 = 3.0;
/// The most labels on the axis of rates.
const LABELS: f64 = 10.0;

const MODEL: &str = r##"fill="none" stroke="#1f6fb2" stroke-width="2""##;
const PROMISE: &str = r##"stroke="#555" stroke-width="1.5" stroke-dasharray="6 4""##;
const GRID: &str = r##"stroke="#e3e3e3""##;
const BAR: &str = r##"stroke="#c8500a" stroke-width="1.5""##;

/// Rate against fill: the model's curve, the promise and the measurements.
pub struct Plot {
    /// The filter whose rate is modelled.
    pub plan: Plan,
    pub(crate) max_fill: f64,
    pub(crate) points: Vec<Point>,
}

/// A measurement at some multiple of the capacity.
#[derive(Clone, Copy)]
pub struct Point {
    pub fill: f64,
    pub sample: Sample,
}

struct Axes {
    max_fill: f64,
    /// Powers of ten.
    lowest: f64,
    highest: f64,
}

impl Axes {
    fn x(&self, fill: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * fill / self.max_fill
    }

    fn y(&self, rate: f64) -> f64 {
        let height = (rate.log10() - self.lowest) / (self.highest - self.lowest);
        BOTTOM - (BOTTOM - TOP) * height.clamp(0.0, 1.0)
    }

    fn grid(&self) -> Vec<String> {
        let mut parts = Vec::new();
        let stride = ((self.highest - self.lowest) / LABELS).ceil() as usize;
        for power in (self.lowest as i32..=self.highest as i32).rev().step_by(stride) {
            let y = self.y(10f64.powi(power));
            let label = if power == 0 { "1".into() } else { format!("1e{power}") };
            parts.push(line([LEFT, y, RIGHT, y], GRID));
            parts.push(text(LEFT - 8.0, y + 4.0, "end", &label));
        }
        let step = (self.max_fill / 8.0).log2().ceil().exp2();
        for fill in (0..=(self.max_fill / step) as u32).map(|index| f64::from(index) * step) {
            let (x, label) = (self.x(fill), format!("{}%", 100.0 * fill));
            parts.push(line([x, TOP, x, BOTTOM], GRID));
            parts.push(text(x, BOTTOM + 18.0, "middle", &label));
        }
        parts
    }
}

fn line([x1, y1, x2, y2]: [f64; 4], style: &str) -> String {
    format!(r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" {style}/>"#)
}

fn text(x: f64, y: f64, anchor: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{words}</text>"#)
}

/// A rate, with a bar from `low` to `high`.
fn dot(x: f64, y: f64, [low, high]: [f64; 2]) -> String {
    let bar = line([x, low, x, high], BAR);
    format!(r##"{bar}<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="#c8500a"/>"##)
}

/// An upper bound, where there was no hit.
fn bound(x: f64, y: f64) -> String {
    format!(r#"<path d="M{:.1} {:.1}h9l-4.5 8z" fill="white" {BAR}/>"#, x - 4.5, y - 4.0)
}

impl Plot {
    /// Draws it as an SVG document. The `title` is SVG text, so escape any `<` or `&` in it.
    pub fn svg(&self, title: &str) -> String {
        let (plan, max_fill, points) = (&self.plan, self.max_fill, &self.points);
        let fills =
            (1..=CURVE_POINTS).map(|step| max_fill * f64::from(step) / f64::from(CURVE_POINTS));
        let rate_at = |fill: f64| plan.forecast((plan.capacity as f64 * fill).ceil() as u64);
        let curve: Vec<_> = fills.map_while(|fill| Some((fill, rate_at(fill)?.rate))).collect();
        let tops = points.iter().map(|point| point.sample.interval()[1]);
        let most =
            tops.clone().chain(curve.iter().map(|&(_, rate)| rate)).fold(plan.rate, f64::max);
        let seen =
            points.iter().filter(|point| point.sample.hits > 0).map(|point| point.sample.rate());
        let least = tops.chain(seen).fold(plan.rate, f64::min);
        let axes = Axes {
            max_fill,
            lowest: least.log10().min(plan.rate.log10() - DEPTH).floor(),
            highest: (1.2 * most).log10().ceil().min(0.0),
        };

        let mut parts = axes.grid();
        let promise = axes.y(plan.rate);
        parts.push(line([LEFT, promise, RIGHT, promise], PROMISE));
        let shown = curve.iter().filter(|(_, rate)| rate.log10() >= axes.lowest);
        let path: Vec<_> =
            shown.map(|&(fill, rate)| format!("{:.1},{:.1}", axes.x(fill), axes.y(rate))).collect();
        parts.push(format!(r#"<polyline points="{}" {MODEL}/>"#, path.join(" ")));
        parts.extend(points.iter().map(|Point { fill, sample }| {
            let (x, ends) = (axes.x(*fill), sample.interval().map(|rate| axes.y(rate)));
            if sample.hits == 0 { bound(x, ends[1]) } else { dot(x, axes.y(sample.rate()), ends) }
        }));
        parts.extend(captions(title));
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"730\" height=\"440\" viewBox=\"0 0 730 440\" \
             font-family=\"Helvetica, Arial, DejaVu Sans, sans-serif\" font-size=\"12\" fill=\"#222\">\n\
             <rect width=\"730\" height=\"440\" fill=\"white\"/>\n{}\n</svg>\n",
            parts.join("\n")
        )
    }
}

/// The title, the legend and the names of the axes.
fn captions(title: &str) -> [String; 11] {
    let (centre, y) = (f64::midpoint(LEFT, RIGHT), 52.0);
    let entry = |x: f64, words: &str| text(LEFT + x, y + 4.0, "start", words);
    let upright = text(-f64::midpoint(TOP, BOTTOM), 20.0, "middle", "False-positive rate");
    [
        format!(r#"<g font-size="16">{}</g>"#, text(LEFT, 28.0, "start", title)),
        line([LEFT, y, LEFT + 26.0, y], PROMISE),
        entry(32.0, "promised"),
        line([LEFT + 112.0, y, LEFT + 138.0, y], MODEL),
        entry(144.0, "modelled"),
        dot(LEFT + 230.0, y, [y - 8.0, y + 8.0]),
        entry(240.0, &format!("measured, with {}% interval", 100.0 * CONFIDENCE)),
        bound(LEFT + 446.0, y),
        entry(457.0, "no hits: upper bound"),
        text(centre, BOTTOM + 40.0, "middle", "Keys, as a share of the capacity"),
        format!(r#"<g transform="rotate(-90)">{upright}</g>"#),
    ]
}
