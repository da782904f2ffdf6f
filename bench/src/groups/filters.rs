//! `batch` and `single`: the `bloom` kind against other filters, on one thread.
//!
//! Both groups come from one race a workload. The Rust peers have no batch calls, so the same
//! figures stand for them in both. Every peer and layout that fits the space limit races, and the
//! best peer of a row is the fastest of those that also met the rate.

use std::f64::consts::LN_2;

use anyhow::{Context, Result};

use crate::args::{Args, Group, Size};
use crate::chart::{self, Bar};
use crate::comparison::{Comparisons, INSERT, LOOKUP, Times, print_contenders};
use crate::contenders::boost::Boost;
use crate::contenders::fastbloom::Fastbloom;
use crate::contenders::floor::Floor;
use crate::contenders::maybeset::{Calls, Maybeset};
use crate::contenders::sbbf::Sbbf;
use crate::contenders::{Contender, Lookup, RATE};
use crate::keys::KeySet;
use crate::race::{Outcome, race};
use crate::ratio::Ratio;

#[derive(Clone, Copy)]
struct Workload {
    size: Size,
    set: KeySet,
    rate: f64,
}

impl Workload {
    fn title(self) -> String {
        let keys = if self.set == KeySet::Int { "integers" } else { "URLs" };
        format!("{} {keys} at {:e}", self.size.name(), self.rate)
    }

    /// The most space that a peer may take: 1.15 times the textbook filter's.
    fn bits_per_key_limit(self) -> f64 {
        1.15 * -self.rate.ln() / (LN_2 * LN_2)
    }

    /// The highest measured rate that counts as meeting the rate. Filters of 100k keys that are sized
    /// alike differ by a few hundredths of it, and at 1e-4 only a thousand lookups are hits.
    fn rate_limit(self) -> f64 {
        self.rate * if self.rate == RATE { 1.05 } else { 1.15 }
    }

    fn times_single_calls(self) -> bool {
        self.rate == RATE && (self.set == KeySet::Int || self.size == Size::Medium)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut bars = Vec::new();
    for &rate in &args.rates {
        for &set in &args.keys {
            for &size in &args.sizes {
                let workload = Workload { size, set, rate };
                let single = args.selects(Group::Single) && workload.times_single_calls();
                if single || args.selects(Group::Batch) {
                    println!("## {}\n", workload.title());
                    run_workload(workload, args.selects(Group::Batch), single, &mut bars)?;
                }
            }
        }
    }
    args.chart.as_ref().map_or(Ok(()), |path| Ok(std::fs::write(path, chart::svg(&bars)?)?))
}

fn run_workload(workload: Workload, batch: bool, single: bool, bars: &mut Vec<Bar>) -> Result<()> {
    let (Workload { size, set, rate }, capacity) = (workload, workload.size.keys());
    let mut contenders = peers(workload, batch)?;
    let (peer_count, rust_peers) = (contenders.len(), if rate == RATE { 2 } else { 1 });
    let mut calls = vec![];
    calls.extend(single.then_some([Calls::Exclusive, Calls::Shared]).into_iter().flatten());
    calls.extend(batch.then_some([Calls::Batch, Calls::Answers]).into_iter().flatten());
    for &calls in &calls {
        contenders.push(Box::new(Maybeset::new(set, capacity, rate, calls)?));
    }
    contenders.push(Box::new(Floor::new(contenders[peer_count].bits()?)?));

    let outcomes = race(&mut contenders, set, capacity)?;
    let (peers, ours) = outcomes.split_at(peer_count);
    let floor = &ours[calls.len()];
    let mut table = Comparisons::new();
    for (calls, ours) in calls.into_iter().zip(ours) {
        for &(work, times) in works(calls) {
            for peer in &peers[..rust_peers] {
                table.row(work, times, ours, peer, Ratio::Speed);
            }
            if calls != Calls::Batch {
                continue;
            }
            let best = fastest(peers, times, workload.rate_limit())?;
            table.row(work, times, ours, best, Ratio::Speed);
            if size == Size::Large && work == "Batch lookup" {
                table.baseline_row(work, times, ours, floor);
            }
            let speed = times(best).over(times(ours)).median();
            bars.push(Bar { workload: workload.title(), work, speed });
        }
    }
    table.print();
    print_contenders(&outcomes, Some(workload.rate_limit()));
    Ok(())
}

/// fastbloom, sbbf-rs at the rate where it fits the space limit, and the Boost layouts that do.
fn peers(workload: Workload, with_boost: bool) -> Result<Vec<Box<dyn Contender>>> {
    let (capacity, limit) = (workload.size.keys(), workload.bits_per_key_limit());
    let mut peers: Vec<Box<dyn Contender>> =
        vec![Box::new(Fastbloom::new(capacity, workload.rate))];
    if workload.rate == RATE {
        peers.push(Box::new(Sbbf::new(capacity)));
    }
    let mut too_big = Vec::new();
    for layout in Boost::layouts(workload.set, capacity, workload.rate).take_while(|_| with_boost) {
        let bits_per_key = layout.bits()? as f64 / capacity as f64;
        if bits_per_key <= limit {
            peers.push(Box::new(layout));
        } else {
            too_big.push(format!("{} ({bits_per_key:.2})", layout.name()));
        }
    }
    if !too_big.is_empty() {
        println!("Left out, over {limit:.2} bits a key: {}.\n", too_big.join("; "));
    }
    Ok(peers)
}

fn works(calls: Calls) -> &'static [(&'static str, Times)] {
    match calls {
        Calls::Batch => &[("Batch insert", INSERT), ("Batch lookup", LOOKUP)],
        Calls::Answers => &[("Batch insert, with answers", INSERT)],
        Calls::Exclusive => &[("One key, `contains`", LOOKUP), ("One key, `insert_mut`", INSERT)],
        Calls::Shared => &[("One key, `insert` (locks)", INSERT)],
    }
}

fn fastest(peers: &[Outcome], times: Times, rate_limit: f64) -> Result<&Outcome> {
    peers
        .iter()
        .filter(|peer| peer.rate <= rate_limit)
        .min_by(|a, b| times(a).median().total_cmp(&times(b).median()))
        .context("no peer met the rate within the space limit")
}
