//! Inserts, and the growth and rotation that they cause.

use maybeset::integration::sharded::{Digest, Layer, STRING_BYTES};
use maybeset::{Error, Keys, Kind};
use redis::Value;

use crate::find::{LayerLookup, by_shard, probes};
use crate::request::Request;
use crate::scripts;
use crate::session::{Abort, MOST_PROBES, Session};
use crate::shard::list;
use crate::version::{IndexedLayer, LENGTHS, Version};

/// One shard's keys that have no answer yet.
#[derive(Default)]
struct ShardBatch {
    shard: usize,
    keys: Vec<usize>,
    /// The layers that can no longer change and that have been asked about those keys.
    asked: Vec<IndexedLayer>,
    /// A layer that had no room for the first of them.
    full: Option<IndexedLayer>,
    /// No layer of an earlier role may take them.
    role: u64,
    /// The shard must be sent a call even if no keys are left.
    needs_request: bool,
    /// The keys that were found in earlier layers, which count as stored once that call is answered.
    found: Vec<usize>,
}

impl Session {
    /// Stores the keys, and says which were new. A window stores one that an earlier generation holds
    /// only if told to `renew` it. After a failure, `answers` has those of the keys that are known to be
    /// stored.
    pub(crate) fn put(
        &mut self,
        version: &Version,
        keys: Keys<'_>,
        renew: bool,
        answers: &mut Vec<Option<bool>>,
    ) -> Result<(), Abort> {
        answers.clear();
        let (digests, lengths) = version.spec.digests(keys)?;
        self.add_lengths(version, lengths)?;
        // A key that is found may be another client's, which the replicas do not have yet.
        let needs_request = self.nodes.waits();
        let batch =
            |(shard, keys)| ShardBatch { shard, keys, needs_request, ..ShardBatch::default() };
        let mut batches: Vec<ShardBatch> =
            by_shard(version, &digests).into_iter().map(batch).collect();
        let mut new = vec![true; digests.len()];
        let mut store = || {
            while !batches.is_empty() {
                let is_window = version.spec.kind() == Kind::Window;
                self.read_shards(version, batches.iter().map(|batch| batch.shard), is_window)?;
                // Time may pass while the layer is made, and the keys need not wait for yet another.
                for batch in &mut batches {
                    batch.role = self.shard(batch.shard).role;
                }
                self.grow(version, &batches)?;
                if self.ask_earlier_layers(version, &digests, &mut batches, &mut new, renew)? {
                    self.put_in_last_layers(version, &digests, &mut batches, &mut new)?;
                }
                batches.retain(|batch| batch.needs_request || !batch.keys.is_empty());
            }
            Ok(())
        };
        let result = store();
        answers.extend(new.into_iter().map(Some));
        for &key in batches.iter().flat_map(|batch| batch.keys.iter().chain(&batch.found)) {
            answers[key] = None;
        }
        result
    }

    /// Must precede the storing of entries that have these lengths.
    fn add_lengths(&mut self, version: &Version, lengths: u64) -> Result<(), Abort> {
        if lengths == 0 {
            return Ok(());
        }
        self.check()?;
        // Lengths that are there may not have reached the replicas.
        let mut must_write = self.nodes.waits();
        while std::mem::take(&mut must_write) || lengths & !self.lengths != 0 {
            let all = self.lengths | lengths;
            self.lengths = self.swap_field(version, LENGTHS, self.lengths, &all)?;
        }
        Ok(())
    }

    /// Gives a new last layer to each shard that needs one, unless another client is quicker.
    fn grow(&mut self, version: &Version, batches: &[ShardBatch]) -> Result<(), Abort> {
        let (mut requests, mut needs, mut before) = (Vec::new(), Vec::new(), Vec::new());
        for batch in batches {
            let (shard, spec) = (self.shard(batch.shard), &version.spec);
            if shard.last().is_some() && shard.last() != batch.full {
                continue;
            }
            let live = || shard.live(spec).map(|indexed| indexed.layer);
            let own: Vec<Layer> = live().filter(|layer| layer.role == shard.role).collect();
            let indexed =
                IndexedLayer { layer: spec.next_layer(shard.role, &own)?, index: own.len() };
            let (strings, lengths): (Vec<_>, Vec<_>) =
                version.strings(batch.shard, &indexed).unzip();
            let expired = shard.layers.iter().filter(|old| !spec.is_live(&old.layer, shard.role));
            let request = Request::script(scripts::GROW, &version.states[batch.shard], &strings)
                .arg(&shard.listed)
                .arg(list(live().chain([indexed.layer])))
                .arg(STRING_BYTES)
                .arg(lengths.last())
                .arg(
                    version
                        .expiry(&indexed.layer)
                        .map_or_else(String::new, |time| time.to_string()),
                );
            requests.push(expired.fold(request, |request, old| request.arg(old.fill_field())));
            needs.push((batch.shard, indexed.layer));
            before.push(shard.listed.clone());
        }
        if needs.is_empty() {
            return Ok(());
        }
        let grown =
            self.expect_room(version, &needs).and_then(|()| self.nodes.ask::<()>(&requests));
        if let Err(error @ Error::Io { .. }) = grown {
            return Err(error.into());
        }
        self.read_shards(version, needs.iter().map(|&(shard, _)| shard), true)?;
        // A lack of memory is no failure if another client has used it to make these same layers.
        if needs.iter().zip(before).all(|(&(shard, _), before)| self.shard(shard).listed == before)
        {
            grown?;
        }
        Ok(())
    }

    /// Answers for the keys that are in a layer before the last. Says `false` if it must be done again.
    fn ask_earlier_layers(
        &mut self,
        version: &Version,
        digests: &[Digest],
        batches: &mut [ShardBatch],
        new: &mut [bool],
        renew: bool,
    ) -> Result<bool, Abort> {
        let (mut lookups, mut owners) = (Vec::new(), Vec::new());
        for (owner, ShardBatch { shard, keys, asked, .. }) in batches.iter().enumerate() {
            let seen = self.shard(*shard);
            let is_earlier = |indexed: &IndexedLayer| {
                Some(indexed) != seen.layers.last() && !asked.contains(indexed)
            };
            for indexed in seen.live(&version.spec).filter(is_earlier) {
                lookups.push(LayerLookup { shard: *shard, indexed, keys: keys.clone() });
                owners.push(owner);
            }
        }
        if !self.answer(version, digests, &mut lookups)? {
            return Ok(false);
        }
        for (LayerLookup { indexed, keys, .. }, owner) in lookups.into_iter().zip(owners) {
            for &key in &keys {
                new[key] = false;
            }
            let batch = &mut batches[owner];
            if !renew || indexed.layer.role >= batch.role {
                let found = batch.keys.extract_if(.., |key| keys.binary_search(key).is_ok());
                batch.found.extend(found.filter(|_| batch.needs_request));
            }
            batch.asked.push(indexed);
        }
        Ok(true)
    }

    fn put_in_last_layers(
        &mut self,
        version: &Version,
        digests: &[Digest],
        batches: &mut [ShardBatch],
        new: &mut [bool],
    ) -> Result<(), Abort> {
        let (by_module, spec) = (self.has_module()?, &version.spec);
        self.calls += 1;
        let (mut requests, mut calls) = (Vec::new(), Vec::new());
        for batch in
            batches.iter_mut().filter(|batch| batch.needs_request || !batch.keys.is_empty())
        {
            let shard = self.shard(batch.shard);
            let Some(&last) = shard.layers.last().filter(|last| last.layer.role >= batch.role)
            else {
                continue;
            };
            let per_key = last.layer.probes();
            let count = batch.keys.len().min(MOST_PROBES / per_key as usize);
            let digests = batch.keys[..count].iter().map(|&key| digests[key]);
            let (probes, strings) = probes(version, (batch.shard, &last), digests, 0..per_key);
            let request = Request::script_by(
                "EVALSHA",
                &scripts::PUT_HASH,
                &version.states[batch.shard],
                &strings,
            )
            .arg(&shard.listed)
            .arg(last.fill_field())
            .arg(spec.limit(&last.layer, last.index))
            .arg(format!("receipt:{}", self.id))
            .arg(self.calls)
            .arg(per_key)
            .arg(by_module)
            .arg(probes.packed);
            requests.push(request);
            calls.push((batch, last, count));
        }
        let writes_sent = self.nodes.writes_sent;
        let replies = self.round(requests);
        self.in_doubt =
            matches!(replies, Err(Abort::Error(_))) && self.nodes.writes_sent > writes_sent;
        let (mut stale, mut failed) = (Vec::new(), Vec::new());
        for ((batch, last, count), reply) in calls.into_iter().zip(replies?) {
            match reply {
                Value::Int(0) => {
                    stale.push(batch.shard);
                    // A failover may have taken the shard back to before they were stored.
                    if !batch.found.is_empty() {
                        batch.keys.append(&mut batch.found);
                        batch.keys.sort_unstable();
                        batch.asked.clear();
                    }
                }
                Value::BulkString(answers) if answers.len() <= count => {
                    batch.full = (answers.len() < count).then_some(last);
                    (batch.needs_request, batch.found) = (false, Vec::new());
                    for (key, answer) in batch.keys.drain(..answers.len()).zip(answers) {
                        new[key] &= answer == b'1';
                    }
                }
                reply => failed.push((reply, batch.shard, last)),
            }
        }
        for (reply, shard, last) in failed {
            self.nodes.read::<i8>(reply)?;
            self.expect_expired(version, shard, last)?;
        }
        self.read_shards(version, stale.into_iter(), true)
    }
}
