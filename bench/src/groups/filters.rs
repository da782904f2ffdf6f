//! `batch` and `single`: the `bloom` kind against other filters, on one thread.
//!
//! Both groups come from one race a workload. The Rust peers have no batch calls, so the same
//! figures stand for them in both. Boost races in every layout that fits the space limit, and each
//! row takes the fastest of those that also met the rate.

use std::f64::consts::LN_2;
use std::ops::Range;

use anyhow::{Context, Result};

use crate::args::{Args, Group, Size};
use crate::comparison::{Comparisons, INSERT, LOOKUP, Times, print_contenders};
use crate::contenders::boost::Boost;
use crate::contenders::fastbloom::Fastbloom;
use crate::contenders::maybeset::{Calls, Maybeset};
use crate::contenders::sbbf::Sbbf;
use crate::contenders::{Contender, Lookup, RATE};
use crate::keys::KeySet;
use crate::race::{Outcome, race};
use crate::target::Target::{Faster, Within};

const WORKLOADS: [(&str, Size, KeySet); 4] = [
    ("100k integers", Size::Small, KeySet::Int),
    ("10M integers", Size::Medium, KeySet::Int),
    ("200M integers", Size::Large, KeySet::Int),
    ("10M URLs", Size::Medium, KeySet::Url),
];

/// The most space that a Boost layout may take: 1.15 times the textbook filter's.
fn bits_per_key_limit() -> f64 {
    1.15 * -RATE.ln() / (LN_2 * LN_2)
}

/// The highest measured rate that counts as meeting [`RATE`]. Filters of 100k keys sized for the
/// same rate differ by a few hundredths of it.
const RATE_LIMIT: f64 = RATE * 1.05;

pub fn run(args: &Args) -> Result<()> {
    for (title, size, set) in WORKLOADS {
        if args.sizes.contains(&size) && args.keys.contains(&set) {
            println!("## {title} at a rate of {}%\n", RATE * 100.0);
            run_workload(args, size, set)?;
        }
    }
    Ok(())
}

fn run_workload(args: &Args, size: Size, set: KeySet) -> Result<()> {
    let capacity = size.keys();
    let mut contenders: Vec<Box<dyn Contender>> = Vec::new();
    let mut enter = |contender| {
        contenders.push(contender);
        contenders.len() - 1
    };
    let fastbloom = enter(Box::new(Fastbloom::new(capacity)));
    let sbbf = enter(Box::new(Sbbf::new(capacity)));
    let mut ours = Vec::new();
    for (group, calls) in [
        (Group::Batch, Calls::Batch),
        (Group::Single, Calls::Exclusive),
        (Group::Single, Calls::Shared),
    ] {
        if args.selects(group) {
            ours.push((calls, enter(Box::new(Maybeset::new(set, capacity, calls)?))));
        }
    }
    let boost = if args.selects(Group::Batch) && set == KeySet::Int {
        Some(enter_boost(&mut contenders, capacity)?)
    } else {
        None
    };

    let outcomes = race(&mut contenders, set, capacity)?;
    let (fastbloom, sbbf) = (&outcomes[fastbloom], &outcomes[sbbf]);
    let mut table = Comparisons::new();
    for (calls, index) in ours {
        for &(work, times) in works(calls) {
            let mut peers = match (calls, size) {
                (Calls::Batch, Size::Small) => vec![],
                (Calls::Batch, _) => vec![(fastbloom, Faster(5.0)), (sbbf, Faster(2.5))],
                _ => vec![(fastbloom, Faster(1.5)), (sbbf, Faster(1.0))],
            };
            if let (Calls::Batch, Some(layouts)) = (calls, boost.clone()) {
                peers.push((fastest(&outcomes[layouts], times)?, Within(1.25)));
            }
            for (peer, target) in peers {
                table.row(work, times, &outcomes[index], peer, target);
            }
        }
    }
    table.print();
    print_contenders(&outcomes, Some(RATE_LIMIT));
    Ok(())
}

/// Adds the layouts that fit the space limit, names the others, and returns the places taken.
fn enter_boost(contenders: &mut Vec<Box<dyn Contender>>, capacity: u64) -> Result<Range<usize>> {
    let (first, limit) = (contenders.len(), bits_per_key_limit());
    let mut too_big = Vec::new();
    for layout in Boost::layouts(capacity) {
        let bits_per_key = layout.bits()? as f64 / capacity as f64;
        if bits_per_key <= limit {
            contenders.push(Box::new(layout));
        } else {
            too_big.push(format!("{} ({bits_per_key:.2})", layout.name()));
        }
    }
    if !too_big.is_empty() {
        println!("Left out, over {limit:.2} bits a key: {}.\n", too_big.join("; "));
    }
    Ok(first..contenders.len())
}

fn works(calls: Calls) -> &'static [(&'static str, Times)] {
    match calls {
        Calls::Batch => &[("Batch insert", INSERT), ("Batch lookup", LOOKUP)],
        Calls::Exclusive => &[("One key, `contains`", LOOKUP), ("One key, `insert_mut`", INSERT)],
        Calls::Shared => &[("One key, `insert` (locks)", INSERT)],
    }
}

fn fastest(layouts: &[Outcome], times: Times) -> Result<&Outcome> {
    layouts
        .iter()
        .filter(|layout| layout.rate <= RATE_LIMIT)
        .min_by(|a, b| times(a).median().total_cmp(&times(b).median()))
        .context("no Boost layout met the rate within the space limit")
}
