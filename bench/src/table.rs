//! Markdown tables, padded so that they also read well in a terminal.

pub struct Table {
    /// The heading comes first.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(heading: &[&str]) -> Self {
        let rows = vec![heading.iter().map(|&cell| cell.into()).collect()];
        Self { rows }
    }

    /// Cells left off the end are blank.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut row: Vec<_> = cells.into_iter().collect();
        assert!(row.len() <= self.rows[0].len(), "more cells than columns");
        row.resize(self.rows[0].len(), String::new());
        self.rows.push(row);
    }

    pub fn print(mut self) {
        self.rows.insert(1, vec!["---".into(); self.rows[0].len()]);
        let mut widths = vec![0; self.rows[0].len()];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        for row in &self.rows {
            for (cell, width) in row.iter().zip(&widths) {
                print!("| {cell:width$} ");
            }
            println!("|");
        }
        println!();
    }
}

/// Three significant digits, or all the whole ones, and a unit.
pub fn figure(value: f64, unit: &str) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}{unit}")
}

pub fn percent(share: f64) -> String {
    let decimals = if share < 1e-4 { 5 } else { 3 };
    format!("{:.decimals$}%", share * 100.0)
}
