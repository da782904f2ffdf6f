//! `python`: the package against abloom and rbloom at rate 1e-2, as `bench/python/race.py` times them.
//!
//! abloom is serializable. rbloom has Python's own hash, with which it cannot be saved. Half of the
//! keys that are looked up are present.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::job::Job;
use crate::ratio::Ratio;
use crate::rounds::Series;
use crate::table::{Table, figure};

const SIZES: [(&str, &str); 2] = [("1M", "1000000"), ("10M", "10000000")];

/// Our call, and the peers' call that it is compared with.
const CALLS: [(&str, &str); 5] = [
    ("add", "add"),
    ("in", "in"),
    ("update", "update"),
    ("add_many", "update"),
    ("contains_many", "update"),
];

pub fn run() -> Result<()> {
    let race = SIZES
        .iter()
        .fold(Job::new("bench/python/run").arg("race.py"), |job, (_, count)| job.arg(count));
    let report = race.output(|output| Ok(std::io::read_to_string(output)?))?;
    let times = report.lines().map(parse).collect::<Result<HashMap<_, _>>>()?;

    println!("## Python\n");
    println!("`add_many` and `contains_many` get Arrow strings or NumPy integers, and are set");
    println!("against the peers' `update` from a list. The ratio is to abloom.\n");
    let mut table = Table::new(&["Work", "Ours", "abloom", "rbloom", "Ratio"]);
    for (size, count) in SIZES {
        for keys in ["strings", "integers"] {
            let of = |call, name| times.get(&[count, keys, call, name]).context("a row is missing");
            for (call, theirs) in CALLS {
                let all = [of(call, "maybeset")?, of(theirs, "abloom")?, of(theirs, "rbloom")?];
                let cells = all.map(|series| figure(series.median(), " ns"));
                let work = format!("{size} {keys}: `{call}`");
                let speed = Ratio::Speed.peer_cell(all[0], all[1]);
                table.row([work].into_iter().chain(cells).chain([speed]));
            }
        }
    }
    table.print();
    Ok(())
}

fn parse(line: &str) -> Result<([&str; 4], Series)> {
    let fields: Vec<_> = line.split('\t').collect();
    let (labels, figures) = fields.split_first_chunk().context("a line of the race is short")?;
    let mut series = Series::default();
    for figure in figures {
        series.push(figure.parse()?);
    }
    Ok((*labels, series))
}
