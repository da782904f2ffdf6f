//! The text format, in which the lines of each metric must be together.

use std::collections::BTreeMap;
use std::fmt::Display;

/// The lines of each metric so far.
#[derive(Default)]
pub struct Exposition(BTreeMap<&'static str, String>);

impl Exposition {
    /// Adds a line, in which `rest` is any suffix and labels. No name of a route or a filter has a
    /// character to escape. The metric's type follows from the end of its name.
    pub fn add(&mut self, name: &'static str, help: &str, rest: impl Display, value: f64) {
        let lines = self.0.entry(name).or_insert_with(|| {
            let kind = match name {
                _ if name.ends_with("_total") => "counter",
                _ if name.ends_with("_duration_seconds") => "histogram",
                _ => "gauge",
            };
            format!("# HELP maybeset_{name} {help}\n# TYPE maybeset_{name} {kind}\n")
        });
        let value = if value.fract() == 0.0 { value.to_string() } else { format!("{value:?}") };
        *lines += &format!("maybeset_{name}{rest} {value}\n");
    }

    pub fn into_text(self) -> String {
        self.0.into_values().collect()
    }
}
