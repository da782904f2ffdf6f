//! Inserting a batch one stripe at a time, so that writers who share a filter follow each other through it.
//!
//! Keys of different stripes share no block, and those of one stripe keep their order, so the answers are
//! those of inserting the batch in order. Each key of the next strip is hashed and sorted while one of this
//! strip waits for its cache miss. Sorting between the strips would take half of what a second thread gains.

use super::Blocks;
use super::kernel::{Insert, Kernel};
use crate::keys::Digest;
use crate::store::{MAX_STRIPES, Stripes};

/// Keys sorted at a time. More would save on locks, but would not stay near the processor.
const STRIP: usize = 2048;

/// The first links are the heads of the stripes' lists, and the rest belong to the digests.
const HEADS: usize = MAX_STRIPES as usize;

/// Digests in a linked list for each stripe. Unlike a counting sort, this takes each as it comes.
struct Lists {
    digests: Vec<Digest>,
    /// The link that follows each link.
    next: Vec<u16>,
    /// The last link of each stripe's list.
    last: [u16; HEADS],
}

impl Lists {
    fn new(room: usize) -> Self {
        let last = std::array::from_fn(|stripe| stripe as u16);
        Self { digests: vec![Digest::default(); room], next: vec![0; HEADS + room], last }
    }

    #[inline(always)]
    fn add(&mut self, index: usize, digest: Digest, stripes: Stripes<'_>) {
        let link = (HEADS + index) as u16;
        let last = std::mem::replace(&mut self.last[stripes.index_of(digest)], link);
        self.next[usize::from(last)] = link;
        self.digests[index] = digest;
    }

    /// Joins the lists into one, and gives its first link. The next `add` starts new lists.
    fn join(&mut self) -> u16 {
        let mut first = 0;
        for (stripe, last) in self.last.iter_mut().enumerate().rev() {
            // If the list is empty, its last link is its head, and `first` stays as it is.
            self.next[usize::from(*last)] = first;
            (first, *last) = (self.next[stripe], stripe as u16);
        }
        first
    }
}

impl Blocks<'_> {
    /// Inserts into a layer that has `PROBES` probes, and holds one stripe at a time.
    #[inline(always)]
    pub(super) fn put_by_stripe<I, const PROBES: usize>(
        self,
        stripes: Stripes<'_>,
        inputs: &[I],
        new: &mut [bool],
        digest: impl Fn(&I) -> Digest + Copy,
    ) {
        let (mut strips, room) = (inputs.chunks(STRIP), inputs.len().min(STRIP));
        let (mut sorted, mut coming) =
            (Lists::new(room), Lists::new(STRIP.min(inputs.len() - room)));
        let (mut order, mut answers) = (vec![0; room], vec![false; room]);
        for (index, input) in strips.next().unwrap_or_default().iter().enumerate() {
            sorted.add(index, digest(input), stripes);
        }
        for new in new.chunks_mut(STRIP) {
            let (mut link, later) = (sorted.join(), strips.next().unwrap_or_default());
            let (digests, next) = (&sorted.digests[..], &sorted.next[..]);
            let (lists, indices, mut step) = (&mut coming, &mut order[..], 0);
            Kernel::current().many_locked::<Insert, _, PROBES, _>(
                &[(); STRIP][..new.len()],
                &mut answers[..new.len()],
                #[inline(always)]
                move |()| {
                    if let Some(input) = later.get(step) {
                        lists.add(step, digest(input), stripes);
                    }
                    let index = usize::from(link) - HEADS;
                    indices[step] = index as u16;
                    (link, step) = (next[usize::from(link)], step + 1);
                    (self.spots(digests[index]), stripes.of(digests[index]))
                },
            );
            for (&index, &answer) in order[..new.len()].iter().zip(&answers) {
                new[usize::from(index)] = answer;
            }
            std::mem::swap(&mut sorted, &mut coming);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::kinds::Engine;
    use crate::prelude::*;
    use crate::store::Locks;

    #[test]
    fn the_answers_and_the_bits_are_those_of_inserting_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for stripes in [1, 2, 16, MAX_STRIPES] {
            // It is overfilled, so many answers depend on the keys that came earlier.
            let options = Options::new().capacity(500).rate(1e-4).shards(64).seed(1);
            let filters = [(); 2].map(|()| Bloom::from_options(&options).unwrap());
            let layers = filters.each_ref().map(|filter| filter.store().layer(0).unwrap());
            let ([ours, plain], locks) = (layers.map(Blocks::of), Locks::new(stripes));
            assert_eq!(ours.geometry.probes, 2);
            for len in [0, 1, 63, 65, STRIP - 1, STRIP, STRIP + 1, 2 * STRIP, 5 * STRIP + 77] {
                let keys = Vec::from_iter((0..len).map(|_| random.u32(..30_000)));
                let digest = |key: &u32| filters[0].store().prepare_key(key).unwrap();
                let mut new = vec![false; len];
                ours.put_by_stripe::<_, 2>(locks.stripes(), &keys, &mut new, digest);
                assert!(keys.iter().map(|key| plain.insert(digest(key))).eq(new), "{len} keys");
            }
            let words =
                layers.map(|layer| Vec::from_iter(layer.data.iter().map(|w| w.load(Relaxed))));
            assert!(words[0] == words[1]);
            assert!(locks.try_run(0..stripes as usize).is_some(), "a stripe is still held");
        }
    }
}
