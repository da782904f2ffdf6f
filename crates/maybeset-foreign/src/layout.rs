//! What a format implements, and the batch loops that all share.

use std::io::{self, Write};

use maybeset::{Filter, Info, Result};

use crate::bits::Bits;

/// The keys whose next bit is prefetched before the first of them is read.
const STRIP: usize = 256;

/// One array of bits, with what its header says or implies.
pub(crate) struct Stage {
    pub(crate) bits: Bits,
    /// How many positions there are, and how many a key has.
    pub(crate) positions: u64,
    pub(crate) hashes: u64,
    pub(crate) capacity: u64,
    pub(crate) rate: f64,
    /// The inserts that set a bit, in the formats that count them.
    pub(crate) count: u64,
    /// The file has no capacity and no rate, so these are the ones that its size suits best.
    pub(crate) is_implied: bool,
}

/// A format's way from a key to its positions, and its file around the bits.
pub(crate) trait Scheme: Send + Sync {
    type State;

    fn start(&self, key: &[u8]) -> Self::State;

    fn start_all(&self, keys: &[&[u8]], states: &mut Vec<Self::State>) {
        states.extend(keys.iter().map(|key| self.start(key)));
    }

    /// It is asked for each `number` in turn, from 0.
    fn position(&self, state: &mut Self::State, key: &[u8], number: u64) -> u64;

    fn write(&self, stage: &Stage, out: &mut dyn Write) -> io::Result<()>;

    /// Sets the hash, and any version or seed.
    fn describe(&self, info: &mut Info);
}

/// A whole filter in some format.
pub(crate) trait Layout: Send + Sync {
    fn stages(&self) -> Vec<&Stage>;

    /// Sets `found` for the keys that it reports, and leaves the rest.
    fn find(&self, keys: &[&[u8]], found: &mut [bool]);

    /// Stores the keys in order, and appends to `new` whether each was new.
    fn put(&mut self, keys: &[&[u8]], new: &mut Vec<bool>) -> Result<()>;

    fn write(&self, out: &mut dyn Write) -> io::Result<()>;

    fn describe(&self, info: &mut Info);

    /// The filter of maybeset's own that holds its bits, if it is in a format that is only read. It then has
    /// no stages.
    fn imported(&self) -> Option<&Filter> {
        None
    }
}

/// A filter of one stage.
pub(crate) struct Plain<S> {
    pub(crate) scheme: S,
    pub(crate) stage: Stage,
}

impl<S: Scheme> Plain<S> {
    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        let mut state = self.scheme.start(key);
        (0..self.stage.hashes)
            .all(|number| self.stage.bits.get(self.scheme.position(&mut state, key, number)))
    }
}

impl<S: Scheme> Layout for Plain<S> {
    fn stages(&self) -> Vec<&Stage> {
        vec![&self.stage]
    }

    /// Each round tests one more bit of the keys whose bits have all been set so far.
    fn find(&self, keys: &[&[u8]], found: &mut [bool]) {
        let (bits, mut states) = (&self.stage.bits, Vec::with_capacity(STRIP.min(keys.len())));
        for (keys, found) in keys.chunks(STRIP).zip(found.chunks_mut(STRIP)) {
            states.clear();
            self.scheme.start_all(keys, &mut states);
            let mut pending: [u8; STRIP] = std::array::from_fn(|index| index as u8);
            let (mut positions, mut left) = ([0; STRIP], keys.len());
            for number in 0..self.stage.hashes {
                for (position, key) in
                    positions.iter_mut().zip(pending[..left].iter().map(|&key| usize::from(key)))
                {
                    *position = self.scheme.position(&mut states[key], keys[key], number);
                    bits.prefetch(*position);
                }
                let mut kept = 0;
                for index in 0..left {
                    pending[kept] = pending[index];
                    kept += usize::from(bits.get(positions[index]));
                }
                left = kept;
                if left == 0 {
                    break;
                }
            }
            pending[..left].iter().for_each(|&key| found[usize::from(key)] = true);
        }
    }

    fn put(&mut self, keys: &[&[u8]], new: &mut Vec<bool>) -> Result<()> {
        let Stage { bits, hashes, count, .. } = &mut self.stage;
        let (mut states, mut positions, hashes) = (Vec::new(), Vec::new(), *hashes as usize);
        for keys in keys.chunks((2 * STRIP / hashes.max(1)).max(1)) {
            positions.clear();
            self.scheme.start_all(keys, &mut states);
            for (key, mut state) in keys.iter().zip(states.drain(..)) {
                let own =
                    (0..hashes as u64).map(|number| self.scheme.position(&mut state, key, number));
                positions.extend(own.inspect(|&position| bits.prefetch(position)));
            }
            for key in 0..keys.len() {
                let own = positions[key * hashes..][..hashes].iter();
                let is_new = own.fold(false, |is_new, &position| bits.set(position) | is_new);
                *count = count.wrapping_add(is_new.into());
                new.push(is_new);
            }
        }
        Ok(())
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.scheme.write(&self.stage, out)
    }

    fn describe(&self, info: &mut Info) {
        self.scheme.describe(info);
    }
}
