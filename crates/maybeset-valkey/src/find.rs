//! Lookups.

use std::collections::BTreeMap;
use std::ops::Range;

use maybeset::Error;
use maybeset::sharding::{Digest, Probes};
use redis::Value;

use crate::request::{Name, Request};
use crate::session::{Fault, MOST_PROBES, Session};
use crate::version::{Placed, Version};

/// Which of some keys, given by their places in a batch, are in one shard of one layer?
pub(crate) struct Question {
    pub(crate) shard: usize,
    pub(crate) placed: Placed,
    pub(crate) keys: Vec<usize>,
}

/// The places of the digests in each shard.
pub(crate) fn by_shard(version: &Version, digests: &[Digest]) -> BTreeMap<usize, Vec<usize>> {
    let mut shards = BTreeMap::<usize, Vec<usize>>::new();
    for (index, &digest) in digests.iter().enumerate() {
        shards.entry(version.blueprint.shard_of(digest)).or_default().push(index);
    }
    shards
}

/// The probes of some keys, and the strings that they fall in.
pub(crate) fn probes(
    version: &Version,
    (shard, placed): (usize, &Placed),
    digests: impl Iterator<Item = Digest>,
    numbers: Range<u64>,
) -> (Probes, Vec<Name>) {
    let probes = version.blueprint.probes(&placed.layer, digests, numbers);
    let strings =
        probes.strings.iter().map(|&number| version.string(shard, placed, number)).collect();
    (probes, strings)
}

impl Session {
    pub(crate) fn find(
        &mut self,
        version: &Version,
        digests: &[Digest],
        found: &mut [bool],
    ) -> Result<(), Fault> {
        let (shards, blueprint) = (by_shard(version, digests), &version.blueprint);
        loop {
            // Every key that was stored before now is in a layer that this finds.
            self.look_at(version, shards.keys().copied(), blueprint.kind().grows())?;
            let mut questions = Vec::new();
            for (&shard, keys) in &shards {
                let ask = |placed| Question { shard, placed, keys: keys.clone() };
                questions.extend(self.shard(shard).live(blueprint).map(ask));
            }
            if self.answer(version, digests, &mut questions)? {
                found.fill(false);
                questions
                    .iter()
                    .flat_map(|question| &question.keys)
                    .for_each(|&key| found[key] = true);
                return Ok(());
            }
        }
    }

    /// Leaves in each question the keys that are in its layer. It says `false`, and the questions must
    /// be put anew, if a layer or the module went away meanwhile.
    pub(crate) fn answer(
        &mut self,
        version: &Version,
        digests: &[Digest],
        questions: &mut [Question],
    ) -> Result<bool, Fault> {
        // The first probe turns away nearly every absent key.
        Ok(self.narrow(version, digests, questions, |_| 0..1)?
            && self.narrow(version, digests, questions, |all| 1..all)?)
    }

    fn narrow(
        &mut self,
        version: &Version,
        digests: &[Digest],
        questions: &mut [Question],
        numbers: fn(u64) -> Range<u64>,
    ) -> Result<bool, Fault> {
        let by_module = self.has_module()?;
        let per_key = |question: &Question| numbers(question.placed.layer.probes()).count();
        let (mut requests, mut calls) = (Vec::new(), Vec::new());
        for (index, question) in
            questions.iter().enumerate().filter(|(_, question)| per_key(question) > 0)
        {
            let Question { shard, placed, keys } = question;
            for keys in keys.chunks(MOST_PROBES / per_key(question)) {
                let digests = keys.iter().map(|&key| digests[key]);
                let (probes, strings) =
                    probes(version, (*shard, placed), digests, numbers(placed.layer.probes()));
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
            Err(Fault::Error(Error::Refused { .. })) if by_module => Vec::new().into_iter(),
            replies => replies?.into_iter(),
        };
        let mut passes = vec![Vec::new(); questions.len()];
        for (index, probes) in calls {
            if by_module {
                match replies.next() {
                    Some(Value::BulkString(answers)) if answers.len() == probes.iter().len() => {
                        passes[index].extend(answers.iter().map(|&answer| answer == b'1'));
                        continue;
                    }
                    // Whatever the cause, the stock commands will find it or get by.
                    _ => self.do_without_module(),
                }
                return Ok(false);
            }
            for (probe, reply) in probes.iter().zip(&mut replies) {
                let Some(passed) = probe.is_in(&self.nodes.read::<Vec<u8>>(reply)?) else {
                    return self
                        .excuse(version, questions[index].shard, questions[index].placed)
                        .map(|()| false);
                };
                passes[index].push(passed);
            }
        }
        for (question, passes) in
            questions.iter_mut().zip(passes).filter(|(_, passes)| !passes.is_empty())
        {
            let mut passes = passes.chunks(per_key(question));
            question.keys.retain(|_| passes.next().is_some_and(|key| !key.contains(&false)));
        }
        Ok(true)
    }
}
