//! `/metrics`, in the text format of Prometheus.

mod filters;
mod requests;

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

pub use filters::Usage;
pub use requests::Requests;

use crate::refusal::Result;
use crate::service::Service;

/// The text so far, and the name of the family that it ends in.
#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.text += &format!("# HELP maybeset_{name} {help}\n# TYPE maybeset_{name} {kind}\n");
        self.family = name;
        self
    }

    /// `rest` is any suffix and labels. No name of a route or a filter has a character to escape.
    fn sample(&mut self, rest: impl Display, value: f64) {
        let whole = value.fract() == 0.0;
        let value = if whole { value.to_string() } else { format!("{value:?}") };
        self.text += &format!("maybeset_{}{rest} {value}\n", self.family);
    }
}

/// It blocks, to open and sample the filters.
pub fn render(service: &Service) -> Result<String> {
    let mut out = Exposition::default();
    service.requests.render(&mut out);
    filters::render(service, &mut out)?;
    out.family("memory_limit_bytes", "gauge", "The most that all filters may take.")
        .sample("", service.limits.total_bytes as f64);
    if let Some(edge) = &service.edge {
        out.family(
            "max_age_seconds",
            "gauge",
            "The age past which this edge copy refuses to answer.",
        )
        .sample("", edge.max_age().as_secs_f64());
        out.family(
            "sync_failures_total",
            "counter",
            "Failures to list or copy the origin's filters.",
        )
        .sample("", edge.failures.load(Relaxed) as f64);
    }
    Ok(out.text)
}
