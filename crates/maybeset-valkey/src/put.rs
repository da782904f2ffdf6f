//! Storing and claiming keys: the earlier layers are asked, and a script or the module then deals with the last.

use std::time::{Duration, Instant};

use maybeset::integration::ClaimId;
use maybeset::integration::sharded::{Digest, fingerprint};
use maybeset::{Claimed, Code, Error, Keys, Kind};
use redis::Value;

use crate::find::{LayerLookup, by_shard, probes};
use crate::request::{Request, is_unavailable};
use crate::scripts;
use crate::session::{Abort, MOST_PROBES, Session};
use crate::version::{IndexedLayer, LENGTHS, Version};

/// For how long inserts come with fingerprints after a shard has asked for them.
const EXPECT_CLAIMS: Duration = Duration::from_secs(5);

/// What a shard says in place of its answers.
const LAYERS_CHANGED: i64 = 0;
const NEEDS_FINGERPRINTS: i64 = -2;
const TOO_MANY_CLAIMS: i64 = -3;

/// What is done with keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// A window stores even a key that an earlier generation holds.
    Insert,
    /// It leaves a key that is held to its holder.
    InsertIfAbsent,
    /// The lease is in milliseconds. With `renews_all`, even shards that get no key start it again.
    Claim {
        id: ClaimId,
        lease: u64,
        renews_all: bool,
    },
    Commit(ClaimId),
}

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

/// A batch's index, its shard's last layer, and how many of its keys go there in one command.
type Call = (usize, IndexedLayer, usize);

/// The keys of one call, and what is known of them so far.
struct Work<'a> {
    action: Action,
    digests: &'a [Digest],
    batches: Vec<ShardBatch>,
    answers: Vec<Claimed>,
    /// No shard has said that the claim which is being committed had ended.
    were_held: bool,
}

impl Session {
    /// Stores or claims the keys. After a failure, `answers` has those that are known to have taken
    /// effect. A commit says whether its claim still held them.
    pub(crate) fn put(
        &mut self,
        version: &Version,
        keys: Keys<'_>,
        action: Action,
        answers: &mut Vec<Option<Claimed>>,
    ) -> Result<bool, Abort> {
        answers.clear();
        let (digests, lengths) = version.spec.digests(keys)?;
        if !matches!(action, Action::Claim { .. }) {
            self.add_lengths(version, lengths)?;
        }
        self.put_digests(version, &digests, action, answers)
    }

    pub(crate) fn put_digests(
        &mut self,
        version: &Version,
        digests: &[Digest],
        action: Action,
        answers: &mut Vec<Option<Claimed>>,
    ) -> Result<bool, Abort> {
        let mut shards = by_shard(version, digests);
        let is_for_all = match action {
            Action::Claim { renews_all, .. } => renews_all,
            // Texts end their claim with no digests, and any shard may have a part of it.
            Action::Commit(_) => digests.is_empty() && version.spec.hasher().has_features(),
            _ => false,
        };
        if is_for_all {
            (0..version.states.len()).for_each(|shard| _ = shards.entry(shard).or_default());
        }
        // A key that is found may be another client's, which the replicas do not have yet.
        let needs_request = is_for_all || self.nodes.waits();
        let batch =
            |(shard, keys)| ShardBatch { shard, keys, needs_request, ..ShardBatch::default() };
        let mut work = Work {
            action,
            digests,
            batches: shards.into_iter().map(batch).collect(),
            answers: vec![Claimed::New; digests.len()],
            were_held: true,
        };
        let result = self.finish(version, &mut work);
        answers.extend(work.answers.into_iter().map(Some));
        for &key in work.batches.iter().flat_map(|batch| batch.keys.iter().chain(&batch.found)) {
            answers[key] = None;
        }
        result.map(|()| work.were_held)
    }

    fn finish(&mut self, version: &Version, work: &mut Work<'_>) -> Result<(), Abort> {
        let is_window = version.spec.kind() == Kind::Window;
        while !work.batches.is_empty() {
            self.read_shards(version, work.batches.iter().map(|batch| batch.shard), is_window)?;
            // Time may pass while the layer is made, and the keys need not wait for yet another.
            for batch in &mut work.batches {
                batch.role = self.shard(batch.shard).role;
            }
            self.grow(version, work.batches.iter().map(|batch| (batch.shard, batch.full)))?;
            // A claim has already found that the earlier layers lack its keys.
            if matches!(work.action, Action::Commit(_)) || self.ask_earlier_layers(version, work)? {
                self.put_in_last_layers(version, work)?;
            }
            work.batches.retain(|batch| batch.needs_request || !batch.keys.is_empty());
        }
        Ok(())
    }

    /// Must precede the storing of entries that have these lengths.
    pub(crate) fn add_lengths(&mut self, version: &Version, lengths: u64) -> Result<(), Abort> {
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

    /// Answers for the keys that are in a layer before the last. Says `false` if it must be done again.
    fn ask_earlier_layers(
        &mut self,
        version: &Version,
        work: &mut Work<'_>,
    ) -> Result<bool, Abort> {
        let Work { action, digests, batches, answers, .. } = work;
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
                answers[key] = Claimed::Seen;
            }
            let batch = &mut batches[owner];
            if *action != Action::Insert || indexed.layer.role >= batch.role {
                let found = batch.keys.extract_if(.., |key| keys.binary_search(key).is_ok());
                batch.found.extend(found.filter(|_| batch.needs_request));
            }
            batch.asked.push(indexed);
        }
        Ok(true)
    }

    /// The command for a call. `call.lua` and the module read the same arguments.
    fn request(
        &self,
        version: &Version,
        work: &Work<'_>,
        (batch, last, count): Call,
        by_module: bool,
    ) -> Request {
        let (batch, per_key) = (&work.batches[batch], last.layer.probes());
        let digests = || batch.keys[..count].iter().map(|&key| work.digests[key]);
        let (probes, mut keys) = probes(version, (batch.shard, &last), digests(), 0..per_key);
        let expects_claims = self.met_claims.is_some_and(|met| met.elapsed() < EXPECT_CLAIMS);
        let (code, id, lease) = match work.action {
            Action::Insert => (b'i', None, 0),
            Action::InsertIfAbsent => (b'a', None, 0),
            Action::Claim { id, lease, .. } => (b'h', Some(id), lease),
            Action::Commit(id) => (if count < batch.keys.len() { b'c' } else { b'l' }, Some(id), 0),
        };
        let names_claims = expects_claims || id.is_some();
        let limit = version.spec.limit(&last.layer, last.index);
        let numbers = [limit, self.calls, id.map_or(0, |id| id.number), lease];
        let mut call = vec![code, names_claims.into(), per_key as u8];
        call.extend(numbers.iter().flat_map(|&number| (number as f64).to_le_bytes()));
        match id {
            Some(id) => call.extend(id.holder.to_string().bytes()),
            None => call.extend([0; 32]),
        }
        if names_claims {
            keys.splice(..0, version.claim_keys(batch.shard));
            if !matches!(work.action, Action::Commit(_)) {
                digests().for_each(|digest| call.extend(fingerprint(digest)));
            }
        }
        let (layers, receipt) = (&self.shard(batch.shard).listed, format!("receipt:{}", self.id));
        let arguments = (call, probes.packed, layers, last.fill_field(), receipt);
        let (command, script) = match work.action {
            Action::Claim { .. } => ("MAYBESET.CLAIM", &scripts::CLAIM),
            _ => ("MAYBESET.ADD", &scripts::PUT),
        };
        let state = &version.states[batch.shard];
        if by_module {
            let request = Request { writes: true, ..Request::at(state.slot, command) };
            request.arg(arguments).arg(&state.text).keys(&keys)
        } else {
            Request::loaded(script, state, &keys).arg(arguments)
        }
    }

    /// Sends the calls to the module if there is one, and otherwise to the scripts.
    fn send_calls(
        &mut self,
        version: &Version,
        work: &Work<'_>,
        calls: &[Call],
        by_module: bool,
    ) -> Result<Vec<Value>, Abort> {
        let requests = calls.iter().map(|&call| self.request(version, work, call, by_module));
        let mut replies = self.round(requests.collect())?;
        if by_module && replies.iter().any(is_unavailable) {
            // The module may have run an earlier attempt, so the script must get the call under the same number.
            self.do_without_module();
            let (again, refused): (Vec<Call>, Vec<_>) = calls
                .iter()
                .copied()
                .zip(&mut replies)
                .filter(|(_, reply)| is_unavailable(reply))
                .unzip();
            for (place, reply) in
                refused.into_iter().zip(self.send_calls(version, work, &again, false)?)
            {
                *place = reply;
            }
        }
        Ok(replies)
    }

    fn put_in_last_layers(&mut self, version: &Version, work: &mut Work<'_>) -> Result<(), Abort> {
        let by_module = self.has_module()?;
        self.calls += 1;
        let mut calls = Vec::new();
        for (index, batch) in work.batches.iter().enumerate() {
            let last = self.shard(batch.shard).layers.last();
            if let Some(&last) = last.filter(|last| last.layer.role >= batch.role)
                && (batch.needs_request || !batch.keys.is_empty())
            {
                let count = batch.keys.len().min(MOST_PROBES / last.layer.probes() as usize);
                calls.push((index, last, count));
            }
        }
        let writes_sent = self.nodes.writes_sent;
        let replies = self.send_calls(version, work, &calls, by_module);
        self.in_doubt =
            matches!(replies, Err(Abort::Error(_))) && self.nodes.writes_sent > writes_sent;
        let (mut stale, mut failed) = (Vec::new(), Vec::new());
        for ((index, last, count), reply) in calls.into_iter().zip(replies?) {
            let batch = &mut work.batches[index];
            let mut answers = match reply {
                Value::Int(LAYERS_CHANGED) => {
                    stale.push(batch.shard);
                    // A failover may have taken the shard back to before they were stored.
                    if !batch.found.is_empty() {
                        batch.keys.append(&mut batch.found);
                        batch.keys.sort_unstable();
                        batch.asked.clear();
                    }
                    continue;
                }
                Value::Int(NEEDS_FINGERPRINTS) => {
                    self.met_claims = Some(Instant::now());
                    continue;
                }
                Value::BulkString(answers) => answers,
                reply => {
                    failed.push((reply, batch.shard, last));
                    continue;
                }
            };
            work.were_held &= answers.pop_if(|end| end.is_ascii_alphabetic()) != Some(b'n');
            answers.truncate(count);
            batch.full = (answers.len() < count).then_some(last);
            (batch.needs_request, batch.found) = (false, Vec::new());
            for (key, answer) in batch.keys.drain(..answers.len()).zip(answers) {
                match (answer, &mut work.answers[key]) {
                    (b'1', _) => {}
                    (b'2', so_far @ Claimed::New) => *so_far = Claimed::Held,
                    (_, so_far) => *so_far = Claimed::Seen,
                }
            }
        }
        for (reply, shard, last) in failed {
            if self.nodes.read::<i64>(reply)? == TOO_MANY_CLAIMS {
                let reason =
                    "a shard can hold no more claimed keys; commit some, or use more shards";
                return Err(
                    Error::refused(&self.locator.shown, Code::TooLarge, reason, None).into()
                );
            }
            self.expect_expired(version, shard, last)?;
        }
        self.read_shards(version, stale.into_iter(), true)
    }
}
