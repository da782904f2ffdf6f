//! `elastic`: that kind against `scalable`, and against a `bloom` of the same size, on one thread.

use anyhow::Result;
use maybeset::prelude::*;

use crate::comparison::{Comparisons, INSERT, LOOKUP, print_contenders};
use crate::contenders::Contender;
use crate::contenders::maybeset::{Batches, bloom, integers_at};
use crate::keys::KeySet;
use crate::race::{race, race_filled};
use crate::ratio::Ratio;

const KEYS: u64 = 100_000_000;

/// The bits that a `bloom` at 1% takes for a key.
const BLOOM_BITS: f64 = 10.2;

const TERMS: &str = "\
`elastic` and `scalable` are asked for 1e-9 and told no capacity, so their inserts include all the
growth. A key's time is the mean over the whole fill. The `bloom` at 1% takes one cache miss a key,
in as many bytes as the `elastic` has.";

pub fn run() -> Result<()> {
    println!("## `elastic`, grown to 100M integers\n\n{TERMS}\n");
    let options = integers_at(1e-9);
    let mut contenders: [Box<dyn Contender>; 2] = [
        Box::new(Batches::new("`elastic`", Elastic::from_options(&options)?)),
        Box::new(Batches::new("`scalable`", Scalable::from_options(&options)?)),
    ];
    let mut outcomes = race(&mut contenders, KeySet::Int, KEYS)?;
    // Growth comes in bursts, which a median would leave out.
    outcomes.iter_mut().for_each(|outcome| outcome.insert = outcome.insert.mean());
    let mut table = Comparisons::new();
    table.row("Batch insert", INSERT, &outcomes[0], &outcomes[1], Ratio::Speed);
    table.row("Batch lookup", LOOKUP, &outcomes[0], &outcomes[1], Ratio::Speed);

    let [elastic, _] = contenders;
    let capacity = (elastic.bits()? as f64 / BLOOM_BITS) as u64;
    let mut same_size = Batches::new("`bloom`", bloom(KeySet::Int, capacity)?);
    for first in (0..KEYS).step_by(1_000_000) {
        KeySet::Int.with(first..first + 1_000_000, |keys| same_size.insert(keys))?;
    }
    let filled = [(&*elastic as _, Default::default()), (&same_size as _, Default::default())];
    let lookups = race_filled(filled, KeySet::Int, KEYS)?;
    table.baseline_row("Batch lookup", LOOKUP, &lookups[0], &lookups[1]);
    table.print();
    print_contenders(&outcomes, None);
    Ok(())
}
