//! `kinds`: `cuckoo`, `static` and `scalable` against crates of the same kind, on one thread.

use anyhow::{Result, ensure};
use maybeset::prelude::*;

use crate::args::Args;
use crate::comparison::{Comparisons, INSERT, LOOKUP, print_contenders};
use crate::contenders::cuckoofilter::Cuckoofilter;
use crate::contenders::growable::Growable;
use crate::contenders::maybeset::{Batches, integers_at};
use crate::contenders::qfilter::Qfilter;
use crate::contenders::xorf::{Fuse8, Fuse16};
use crate::contenders::{Contender, Lookup, RATE};
use crate::keys::{KeySet, integers};
use crate::race::{Outcome, race, race_filled};
use crate::ratio::Ratio;
use crate::rounds::{Series, timed, turns};

const KEYS: u64 = 10_000_000;

/// qfilter rounds its table up to a power of two, which takes its rate from 1% to 0.47%.
const CUCKOO_RATE: f64 = 0.004;

const TERMS: &str = "\
Both sides start from the same `u64` keys, and hashing is timed. Lookups are of absent keys; the
peers have no batch calls and run in a plain loop. cuckoofilter and qfilter are given foldhash; xorf
and growable-bloom-filter take no hasher. `cuckoo` is set against the faster of its two peers and
sized for a lower rate than either, and `static` has xorf's fingerprint width. Its build also
removes repeated keys, which xorf leaves to the caller. `scalable` and its peer are both asked for
1%, start at the same capacity and double. Rates within three standard errors count as equal.";

pub fn run(args: &Args) -> Result<()> {
    println!("## Other kinds, on 10M integers\n\n{TERMS}\n");
    let mut table = Comparisons::new();
    let outcomes = [
        cuckoo(&mut table)?,
        fuse(&mut table, 8, Fuse8::build, args.rounds)?,
        fuse(&mut table, 16, Fuse16::build, args.rounds)?,
        scalable(&mut table, "1M", 1_000_000)?,
        scalable(&mut table, "10k", 10_000)?,
    ];
    table.print();
    print_contenders(&outcomes.into_iter().flatten().collect::<Vec<_>>(), None);
    Ok(())
}

fn cuckoo(table: &mut Comparisons) -> Result<Vec<Outcome>> {
    let ours = Cuckoo::from_options(&integers_at(CUCKOO_RATE).capacity(KEYS))?;
    let mut contenders: [Box<dyn Contender>; 3] = [
        Box::new(Batches::new("`cuckoo`", ours)),
        Box::new(Cuckoofilter::new(KEYS)),
        Box::new(Qfilter::new(KEYS)?),
    ];
    let outcomes = race(&mut contenders, KeySet::Int, KEYS)?;
    let faster = if outcomes[1].lookup.median() <= outcomes[2].lookup.median() { 1 } else { 2 };
    table.row("`cuckoo`: batch lookup", LOOKUP, &outcomes[0], &outcomes[faster], Ratio::Speed);
    Ok(outcomes)
}

/// A round is one whole build by each side, with its allocations. The last builds take the lookups.
fn fuse<P: Lookup + 'static>(
    table: &mut Comparisons,
    width: u32,
    build_peer: fn(&[u64]) -> Result<P>,
    rounds: u64,
) -> Result<Vec<Outcome>> {
    let name = format!("`static`, {width} bits");
    let keys = integers(0..KEYS);
    let build_ours = || {
        let filter = Static::from_options(&keys, &integers_at(1.0 / f64::from(1 << width)))?;
        ensure!(filter.info()?.fingerprint_bits == Some(width), "{name} has another width");
        Ok(Box::new(Batches::new(&name, filter)) as _)
    };
    let builds: [&dyn Fn() -> Result<Box<dyn Lookup>>; 2] =
        [&build_ours, &|| Ok(Box::new(build_peer(&keys)?))];

    let mut filters = [None, None];
    let mut times: [Series; 2] = Default::default();
    for round in 0..rounds {
        for turn in turns(round, builds.len()) {
            let (filter, seconds) = timed(builds[turn])?;
            times[turn].push(seconds * 1e9 / KEYS as f64);
            filters[turn] = Some(filter);
        }
    }
    let filled = filters.iter().flatten().map(|filter| &**filter).zip(times);
    let outcomes = race_filled(filled, KeySet::Int, KEYS)?;
    let (ours, peer) = (&outcomes[0], &outcomes[1]);
    table.row(&format!("{name}: batch lookup"), LOOKUP, ours, peer, Ratio::Speed);
    table.row(&format!("{name}: build"), INSERT, ours, peer, Ratio::Cost);
    Ok(outcomes)
}

fn scalable(table: &mut Comparisons, label: &str, first_capacity: u64) -> Result<Vec<Outcome>> {
    let name = format!("`scalable` from {label}");
    let ours = Scalable::from_options(&integers_at(RATE).capacity(first_capacity))?;
    let mut contenders: [Box<dyn Contender>; 2] =
        [Box::new(Batches::new(&name, ours)), Box::new(Growable::new(first_capacity))];
    let outcomes = race(&mut contenders, KeySet::Int, KEYS)?;
    table.row(&format!("{name}: batch lookup"), LOOKUP, &outcomes[0], &outcomes[1], Ratio::Speed);
    Ok(outcomes)
}
