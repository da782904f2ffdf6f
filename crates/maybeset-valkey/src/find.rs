//! Lookups.

use std::collections::BTreeMap;
use std::ops::Range;

use maybeset::Error;
use maybeset::integration::sharded::{Digest, Probes};
use redis::Value;

use crate::request::{KeyName, Request};
use crate::session::{Abort, MOST_PROBES, Session};
use crate::version::{IndexedLayer, Version};

/// A lookup of some keys, given by their indices in a batch, in one shard of one layer.
pub(crate) struct LayerLookup {
    pub(crate) shard: usize,
    pub(crate) indexed: IndexedLayer,
    pub(crate) keys: Vec<usize>,
}

/// The indices of the digests in each shard.
pub(crate) fn by_shard(version: &Version, digests: &[Digest]) -> BTreeMap<usize, Vec<usize>> {
    let mut shards = BTreeMap::<usize, Vec<usize>>::new();
    for (index, &digest) in digests.iter().enumerate() {
        shards.entry(version.spec.shard_of(digest)).or_default().push(index);
    }
    shards
}

/// The probes of some keys, and the strings that they fall in.
pub(crate) fn probes(
    version: &Version,
    (shard, indexed): (usize, &IndexedLayer),
    digests: impl Iterator<Item = Digest>,
    numbers: Range<u64>,
) -> (Probes, Vec<KeyName>) {
    let probes = version.spec.probes(&indexed.layer, digests, numbers);
    let strings =
        probes.strings.iter().map(|&number| version.string(shard, indexed, number)).collect();
    (probes, strings)
}

impl Session {
    pub(crate) fn find(
        &mut self,
        version: &Version,
        digests: &[Digest],
        found: &mut [bool],
    ) -> Result<(), Abort> {
        let (shards, spec) = (by_shard(version, digests), &version.spec);
        loop {
            // Every key that was stored before now is in a layer that this finds.
            self.read_shards(version, shards.keys().copied(), spec.may_grow())?;
            let mut lookups = Vec::new();
            for (&shard, keys) in &shards {
                let ask = |indexed| LayerLookup { shard, indexed, keys: keys.clone() };
                lookups.extend(self.shard(shard).live(spec).map(ask));
            }
            if self.answer(version, digests, &mut lookups)? {
                found.fill(false);
                for &key in lookups.iter().flat_map(|lookup| &lookup.keys) {
                    found[key] = true;
                }
                return Ok(());
            }
        }
    }

    /// Leaves in each lookup the keys that are in its layer. It says `false`, and the lookups must
    /// be made again, if a layer or the module went away meanwhile.
    pub(crate) fn answer(
        &mut self,
        version: &Version,
        digests: &[Digest],
        lookups: &mut [LayerLookup],
    ) -> Result<bool, Abort> {
        // The first probe turns away nearly every absent key.
        Ok(self.test_probes(version, digests, lookups, |_| 0..1)?
            && self.test_probes(version, digests, lookups, |all| 1..all)?)
    }

    fn test_probes(
        &mut self,
        version: &Version,
        digests: &[Digest],
        lookups: &mut [LayerLookup],
        numbers: fn(u64) -> Range<u64>,
    ) -> Result<bool, Abort> {
        let by_module = self.has_module()?;
        let per_key = |lookup: &LayerLookup| numbers(lookup.indexed.layer.probes()).count();
        let (mut requests, mut calls) = (Vec::new(), Vec::new());
        for (index, lookup) in lookups.iter().enumerate().filter(|(_, lookup)| per_key(lookup) > 0)
        {
            let LayerLookup { shard, indexed, keys } = lookup;
            for keys in keys.chunks(MOST_PROBES / per_key(lookup)) {
                let digests = keys.iter().map(|&key| digests[key]);
                let (probes, strings) =
                    probes(version, (*shard, indexed), digests, numbers(indexed.layer.probes()));
                if by_module {
                    requests.push(
                        Request::at(strings[0].slot, "MAYBESET.TEST")
                            .arg(&probes.packed)
                            .keys(&strings),
                    );
                } else {
                    requests.extend(probes.iter().map(|probe| {
                        Request::read("GETRANGE", &strings[probe.string])
                            .arg(probe.offset)
                            .arg(probe.end())
                    }));
                }
                calls.push((index, probes));
            }
        }
        if requests.is_empty() {
            return Ok(true);
        }
        let mut replies = match self.round(requests) {
            // A server that lacks a command quotes its arguments, and the reply is then not even text.
            Err(Abort::Error(Error::Refused { .. })) if by_module => Vec::new().into_iter(),
            replies => replies?.into_iter(),
        };
        let mut passes = vec![Vec::new(); lookups.len()];
        for (index, probes) in calls {
            if by_module {
                match replies.next() {
                    Some(Value::BulkString(answers)) if answers.len() == probes.iter().len() => {
                        passes[index].extend(answers.iter().map(|&answer| answer == b'1'));
                        continue;
                    }
                    // Fall back to the stock commands, which either work or report the cause.
                    _ => self.do_without_module(),
                }
                return Ok(false);
            }
            for (probe, reply) in probes.iter().zip(&mut replies) {
                let Some(passed) = probe.is_in(&self.nodes.read::<Vec<u8>>(reply)?) else {
                    self.expect_expired(version, lookups[index].shard, lookups[index].indexed)?;
                    return Ok(false);
                };
                passes[index].push(passed);
            }
        }
        for (lookup, passes) in
            lookups.iter_mut().zip(passes).filter(|(_, passes)| !passes.is_empty())
        {
            let mut passes = passes.chunks(per_key(lookup));
            lookup.keys.retain(|_| passes.next().is_some_and(|key| !key.contains(&false)));
        }
        Ok(true)
    }
}
