//! How full a filter of a fixed size is, and when it must refuse keys.

use maybeset::{Error, Estimate, Result};

use crate::layout::{Layout, Stage};

pub(crate) fn estimate(stage: &Stage) -> Estimate {
    Estimate::of_classic(stage.bits.ones, stage.positions, stage.hashes)
}

/// The greatest capacity that it may have been made with. Where the file implies one, the number of
/// hashes was rounded.
fn greatest_capacity(stage: &Stage) -> f64 {
    let hashes = stage.hashes as f64;
    stage.capacity as f64 * if stage.is_implied { hashes / (hashes - 0.5) } else { 1.0 }
}

/// The count in a file is no guide alone: two formats have none, and a union in pybloom starts at 0.
pub(crate) fn is_overfull(stage: &Stage) -> bool {
    // With no hashes, which a rate near 1 can give, it reports every key from the start.
    let capacity = greatest_capacity(stage);
    stage.hashes == 0
        || stage.count > stage.capacity
        || estimate(stage).keys > capacity + 3.0 * capacity.sqrt()
}

/// The new keys that it may take before it is looked at again. It has no room once it is past its
/// capacity by four standard deviations of the estimate, and past its rate by half.
fn room(stage: &Stage) -> usize {
    let (capacity, Estimate { keys, rate, .. }) = (greatest_capacity(stage), estimate(stage));
    let deviation = (0.5 * capacity / stage.hashes as f64).sqrt();
    // One hash is the least there can be, and so implies no rate: it may be any above a third.
    let has_rate = !stage.is_implied || stage.hashes > 1;
    if has_rate
        && keys > capacity + 4.0 * deviation
        && rate > (1.5 * stage.rate).min(f64::midpoint(stage.rate, 1.0))
    {
        return 0;
    }
    (capacity - keys).max(capacity / 512.0).max(1.0) as usize
}

/// Stores the keys in a filter of one stage, as far as the first new one that it has no room for.
pub(crate) fn put_or_refuse(
    layout: &mut dyn Layout,
    keys: &[&[u8]],
    new: &mut Vec<bool>,
) -> Result<()> {
    while new.len() < keys.len() {
        let (rest, stage) = (&keys[new.len()..], layout.stages()[0]);
        let mut count = room(stage).min(rest.len());
        if count == 0 {
            let mut found = vec![false; rest.len()];
            layout.find(rest, &mut found);
            count = found.iter().take_while(|&&found| found).count();
        }
        if count == 0 {
            return Err(Error::Full { capacity: stage.capacity });
        }
        layout.put(&rest[..count], new)?;
    }
    Ok(())
}
