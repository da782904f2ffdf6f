//! Inserts, and the growth and rotation that they cause.

use maybeset::sharding::{Digest, Layer, STRING_BYTES};
use maybeset::{Key, Kind};
use redis::Value;

use crate::find::{Question, by_shard, probes};
use crate::request::Request;
use crate::scripts;
use crate::session::{Fault, MOST_PROBES, Session};
use crate::shard::list;
use crate::version::{Placed, Version};

/// One shard's keys that have no answer yet.
#[derive(Default)]
struct Share {
    shard: usize,
    keys: Vec<usize>,
    /// The layers that can no longer change and that have been asked about those keys.
    asked: Vec<Placed>,
    /// A layer that had no room for the first of them.
    full: Option<Placed>,
    /// No layer of an earlier role may take them.
    role: u64,
    /// The shard must be sent a call even if no keys are left.
    owes_call: bool,
    /// The keys that were found in earlier layers, which count as stored once that call is answered.
    found: Vec<usize>,
}

impl Session {
    /// Stores the keys, and says which were new. A window stores one that an earlier generation holds
    /// only if told to `renew` it. After a failure, `answers` has those of the keys that are known to be
    /// stored.
    pub(crate) fn put<K: Key>(
        &mut self,
        version: &Version,
        keys: &[K],
        renew: bool,
        answers: &mut Vec<Option<bool>>,
    ) -> Result<(), Fault> {
        answers.clear();
        let (digests, lengths) = version.blueprint.digests(keys)?;
        self.add_lengths(version, lengths)?;
        // A key that is found may be another client's, which the replicas do not have yet.
        let owes_call = self.locator.wait > 0;
        let share = |(shard, keys)| Share { shard, keys, owes_call, ..Share::default() };
        let mut shares: Vec<Share> = by_shard(version, &digests).into_iter().map(share).collect();
        let mut new = vec![true; digests.len()];
        let mut store = || {
            while !shares.is_empty() {
                let is_window = version.blueprint.kind() == Kind::Window;
                self.look_at(version, shares.iter().map(|share| share.shard), is_window)?;
                // Time may pass while the layer is made, and the keys need not wait for yet another.
                shares.iter_mut().for_each(|share| share.role = self.shard(share.shard).role);
                self.grow(version, &shares)?;
                if self.ask_earlier_layers(version, &digests, &mut shares, &mut new, renew)? {
                    self.put_in_last_layers(version, &digests, &mut shares, &mut new)?;
                }
                shares.retain(|share| share.owes_call || !share.keys.is_empty());
            }
            Ok(())
        };
        let result = store();
        answers.extend(new.into_iter().map(Some));
        shares
            .iter()
            .flat_map(|share| share.keys.iter().chain(&share.found))
            .for_each(|&key| answers[key] = None);
        result
    }

    /// Must precede the storing of entries that have these lengths.
    fn add_lengths(&mut self, version: &Version, lengths: u64) -> Result<(), Fault> {
        if lengths == 0 {
            return Ok(());
        }
        self.check()?;
        // Lengths that are there may not have reached the replicas.
        let mut must_write = self.locator.wait > 0;
        while std::mem::take(&mut must_write) || lengths & !self.lengths != 0 {
            let request = Request::script(scripts::LENGTHS, &self.meta, &[]).arg(&version.id);
            self.lengths = self
                .nodes
                .ask_one::<Option<u64>>(request.arg(self.lengths).arg(self.lengths | lengths))?
                .ok_or(Fault::Replaced)?;
        }
        Ok(())
    }

    /// Gives a new last layer to each shard that needs one, unless another client is quicker.
    fn grow(&mut self, version: &Version, shares: &[Share]) -> Result<(), Fault> {
        let (mut requests, mut needs, mut before) = (Vec::new(), Vec::new(), Vec::new());
        for share in shares {
            let (shard, blueprint) = (self.shard(share.shard), &version.blueprint);
            if shard.last().is_some() && shard.last() != share.full {
                continue;
            }
            let live = || shard.live(blueprint).map(|placed| placed.layer);
            let own: Vec<Layer> = live().filter(|layer| layer.role == shard.role).collect();
            let placed =
                Placed { layer: blueprint.next_layer(shard.role, &own)?, index: own.len() };
            let (strings, lengths): (Vec<_>, Vec<_>) =
                version.strings(share.shard, &placed).unzip();
            let expired =
                shard.layers.iter().filter(|old| !blueprint.is_live(&old.layer, shard.role));
            let request = Request::script(scripts::GROW, &version.states[share.shard], &strings)
                .arg(&shard.listed)
                .arg(list(live().chain([placed.layer])))
                .arg(STRING_BYTES)
                .arg(lengths.last())
                .arg(
                    version.expiry(&placed.layer).map_or_else(String::new, |time| time.to_string()),
                );
            requests.push(expired.fold(request, |request, old| request.arg(old.fill_field())));
            needs.push((share.shard, placed.layer));
            before.push(shard.listed.clone());
        }
        if needs.is_empty() {
            return Ok(());
        }
        let grown =
            self.expect_room(version, &needs).and_then(|()| self.nodes.ask::<()>(&requests));
        if let Err(error @ maybeset::Error::Io { .. }) = grown {
            return Err(error.into());
        }
        self.look_at(version, needs.iter().map(|&(shard, _)| shard), true)?;
        // The room that was lacking may have gone to another client's making of these very layers.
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
        shares: &mut [Share],
        new: &mut [bool],
        renew: bool,
    ) -> Result<bool, Fault> {
        let (mut questions, mut owners) = (Vec::new(), Vec::new());
        for (owner, Share { shard, keys, asked, .. }) in shares.iter().enumerate() {
            let seen = self.shard(*shard);
            let is_earlier =
                |placed: &Placed| Some(placed) != seen.layers.last() && !asked.contains(placed);
            for placed in seen.live(&version.blueprint).filter(is_earlier) {
                questions.push(Question { shard: *shard, placed, keys: keys.clone() });
                owners.push(owner);
            }
        }
        if !self.answer(version, digests, &mut questions)? {
            return Ok(false);
        }
        for (Question { placed, keys, .. }, owner) in questions.into_iter().zip(owners) {
            keys.iter().for_each(|&key| new[key] = false);
            let share = &mut shares[owner];
            if !renew || placed.layer.role >= share.role {
                let found = share.keys.extract_if(.., |key| keys.binary_search(key).is_ok());
                share.found.extend(found.filter(|_| share.owes_call));
            }
            share.asked.push(placed);
        }
        Ok(true)
    }

    fn put_in_last_layers(
        &mut self,
        version: &Version,
        digests: &[Digest],
        shares: &mut [Share],
        new: &mut [bool],
    ) -> Result<(), Fault> {
        let (by_module, blueprint) = (self.has_module()?, &version.blueprint);
        self.calls += 1;
        let (mut requests, mut calls) = (Vec::new(), Vec::new());
        for share in shares.iter_mut().filter(|share| share.owes_call || !share.keys.is_empty()) {
            let shard = self.shard(share.shard);
            let Some(&last) = shard.layers.last().filter(|last| last.layer.role >= share.role)
            else {
                continue;
            };
            let per_key = last.layer.probes();
            let count = share.keys.len().min(MOST_PROBES / per_key as usize);
            let digests = share.keys[..count].iter().map(|&key| digests[key]);
            let (probes, strings) = probes(version, (share.shard, &last), digests, 0..per_key);
            let limit = if blueprint.kind().grows() {
                last.layer.capacity().div_ceil(blueprint.shards())
            } else {
                u64::MAX
            };
            let request = Request::script_by(
                "EVALSHA",
                &scripts::PUT_HASH,
                &version.states[share.shard],
                &strings,
            )
            .arg(&shard.listed)
            .arg(last.fill_field())
            .arg(limit)
            .arg(format!("receipt:{}", self.id))
            .arg(self.calls)
            .arg(per_key)
            .arg(by_module)
            .arg(probes.packed);
            requests.push(request);
            calls.push((share, last, count));
        }
        let (mut stale, mut failed) = (Vec::new(), Vec::new());
        for ((share, last, count), reply) in calls.into_iter().zip(self.round(requests)?) {
            match reply {
                Value::Int(0) => {
                    stale.push(share.shard);
                    // A failover may have taken the shard back to before they were stored.
                    if !share.found.is_empty() {
                        share.keys.append(&mut share.found);
                        share.keys.sort_unstable();
                        share.asked.clear();
                    }
                }
                Value::BulkString(answers) if answers.len() <= count => {
                    share.full = (answers.len() < count).then_some(last);
                    (share.owes_call, share.found) = (false, Vec::new());
                    for (key, answer) in share.keys.drain(..answers.len()).zip(answers) {
                        new[key] &= answer == b'1';
                    }
                }
                reply => failed.push((reply, share.shard, last)),
            }
        }
        for (reply, shard, last) in failed {
            self.nodes.read::<i8>(reply)?;
            self.excuse(version, shard, last)?;
        }
        self.look_at(version, stale.into_iter(), true)
    }
}
