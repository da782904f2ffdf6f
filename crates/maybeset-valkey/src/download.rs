//! Writing the filter's file, a few strings at a time.

use std::fs::File;
use std::path::Path;

use maybeset::Kind;
use maybeset::integration::sharded::{STRING_BYTES, StreamWriter};

use crate::request::Request;
use crate::session::{Abort, Session};
use crate::survey::SurveyedLayer;
use crate::version::Version;

/// The most bytes of strings that a copy has in flight.
pub(crate) const IN_FLIGHT: u64 = 4 * STRING_BYTES;

/// The fill for a file, which has one count for all shards and goes on adding keys to all alike.
fn fill_for_file(version: &Version, surveyed: &SurveyedLayer, next: Option<&SurveyedLayer>) -> u64 {
    let (layer, kind) = (surveyed.indexed.layer, version.spec.kind());
    if kind == Kind::Window && next.is_some_and(|next| next.indexed.layer.role == layer.role) {
        // A window in a file would put keys here without asking the later layer.
        return surveyed.fill().max(layer.capacity());
    }
    if kind == Kind::Bloom && surveyed.indexed.index == 0 || next.is_some() {
        return surveyed.fill();
    }
    // A shard that is ahead of the others by more than chance must not be filled past its share.
    let fullest = surveyed.fills.iter().copied().max().unwrap_or(0);
    let beyond_chance = fullest.saturating_sub(4 * fullest.isqrt() + 4);
    surveyed.fill().max(beyond_chance.saturating_mul(version.spec.shards()))
}

impl Session {
    /// The file holds every key that was stored when this began. `name` is for messages.
    pub(crate) fn download(
        &mut self,
        version: &Version,
        file: &File,
        name: &Path,
    ) -> Result<(), Abort> {
        let mut writer = StreamWriter::new(file, name, &version.spec)?;
        let mut layers = self.survey(version)?;
        for SurveyedLayer { indexed, shards, .. } in &layers {
            let strings = (0..version.states.len()).flat_map(|shard| {
                version.strings(shard, indexed).map(move |(name, length)| (shard, name, length))
            });
            let strings: Vec<_> = strings.collect();
            for group in strings.chunks((IN_FLIGHT / strings[0].2) as usize) {
                let has = |shard: &usize| shards.binary_search(shard).is_ok();
                let requests = group
                    .iter()
                    .filter(|(shard, ..)| has(shard))
                    .map(|(_, name, _)| Request::read("GET", name));
                let mut replies = self.round(requests.collect())?.into_iter();
                for (shard, _, length) in group {
                    let reply = if has(shard) { replies.next() } else { None };
                    let bits = reply
                        .map(|reply| self.nodes.read::<Option<Vec<u8>>>(reply))
                        .transpose()?
                        .flatten();
                    match bits.filter(|bits| bits.len() as u64 == *length) {
                        Some(bits) => writer.bits(&bits)?,
                        None => {
                            if has(shard) {
                                self.expect_expired(version, *shard, *indexed)?;
                            }
                            writer.bits(&vec![0; *length as usize])?;
                        }
                    }
                }
            }
            writer.end(&indexed.layer)?;
        }
        // Read last, so that the counts and the lengths cover whatever was stored meanwhile.
        let mut contents = self.contents(version, &mut layers)?;
        self.check_again()?;
        contents.lengths = self.lengths;
        contents.may_have_lost_writes |= self.may_have_lost_writes(version)?;
        for (index, (_, fill)) in contents.layers.iter_mut().enumerate() {
            *fill = fill_for_file(version, &layers[index], layers.get(index + 1));
        }
        Ok(writer.finish(&contents)?)
    }
}
