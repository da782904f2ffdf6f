//! Cutting a batch into strips, each of which one version of the filter answers.

use std::ops::Range;

use maybeset::{Claimed, Code, Error, Keys, Result, Stopped};

use crate::filter::ValkeyFilter;
use crate::put::Action;
use crate::session::{Abort, Session};
use crate::version::Version;

/// The keys that are in flight at once.
const STRIP: usize = 4096;
/// With the module, a command costs more than its keys unless each shard gets hundreds of them.
const LONG_STRIP: usize = 8 * STRIP;

/// An empty batch has one strip, so that a filter that is not there is an error.
fn strips(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.max(1)).step_by(size).map(move |start| start..len.min(start + size))
}

fn strip_size(session: &mut Session, len: usize) -> Result<usize> {
    Ok(if len > STRIP && session.has_module()? { LONG_STRIP } else { STRIP })
}

impl ValkeyFilter {
    /// Looks keys up, and calls `then` after each strip with the version that answered it.
    pub(crate) fn find_in_strips(
        &self,
        keys: Keys<'_>,
        found: &mut [bool],
        mut then: impl FnMut(&mut Session, &Version) -> Result<(), Abort>,
    ) -> Result<()> {
        self.session(|session| {
            for strip in strips(keys.len(), strip_size(session, keys.len())?) {
                let (keys, found) = (keys.slice(strip.clone()), &mut found[strip.clone()]);
                let result = session.on_current(|session, version| {
                    if version.spec.covers() {
                        session.check()?;
                    }
                    version.spec.look_up(keys, session.lengths, found, |digests, found| {
                        session.find(version, digests, found)
                    })?;
                    then(session, version)
                });
                result.map_err(|error| Stopped::from(error).after(strip.start).cause)?;
            }
            Ok(())
        })
    }

    /// Stores or claims keys, and tells `answer` the index and the answer of each for which that is known.
    /// A commit says whether its claim still held them.
    pub(crate) fn apply(
        &self,
        action: Action,
        keys: Keys<'_>,
        mut answer: impl FnMut(usize, Claimed),
    ) -> Result<bool, Stopped> {
        self.session(|session| {
            loop {
                let has_features = session.has_features()?;
                let result = match has_features {
                    true => session.apply_to_texts(action, keys, &mut answer),
                    false => session.apply_to_keys(action, keys, &mut answer),
                };
                // The filter may have been replaced by one under the other sort of rule, which refuses the call.
                let was_refused = result.as_ref().is_err_and(|stopped| {
                    stopped.done == 0
                        && matches!(stopped.cause.code(), Code::Invalid | Code::Unsupported)
                });
                if !was_refused || session.has_features()? == has_features {
                    return result;
                }
            }
        })
    }
}

impl Session {
    fn apply_to_keys(
        &mut self,
        mut action: Action,
        keys: Keys<'_>,
        answer: &mut impl FnMut(usize, Claimed),
    ) -> Result<bool, Stopped> {
        // A shard ends a claim with the last of its keys, so a commit is not cut.
        let size = match action {
            Action::Commit(_) => keys.len().max(1),
            _ => strip_size(self, keys.len())?,
        };
        if keys.len() > size {
            self.on_current(|_, version| Ok(version.spec.hasher().check_keys(keys)?))?;
        }
        let mut were_held = true;
        for strip in strips(keys.len(), size) {
            // The shards do not stop at the same key, so any key may be without an answer.
            let mut known = Vec::new();
            self.in_doubt = false;
            let rest = keys.slice(strip.start..keys.len());
            let result = self.apply(action, rest, strip.len(), &mut known);
            for (key, known) in strip.clone().zip(&known) {
                known.inspect(|&known| answer(key, known));
            }
            were_held &= result.map_err(|cause| {
                let done = known.iter().take_while(|known| known.is_some()).count();
                Stopped { done, in_doubt: self.in_doubt, cause }.after(strip.start)
            })?;
            if let Action::Claim { renews_all, .. } = &mut action {
                *renews_all = false;
            }
        }
        Ok(were_held)
    }

    /// Applies the action to the first `count` keys, and tells any rebuild of those that it adds.
    fn apply(
        &mut self,
        action: Action,
        keys: Keys<'_>,
        count: usize,
        known: &mut Vec<Option<Claimed>>,
    ) -> Result<bool> {
        // A key that was new to a version that a rebuild then replaced keeps its winner, though the new
        // version may have it from the records of a loser.
        let mut won = Vec::new();
        let result = self.on_current(|session, version| {
            let put = session.put(version, keys.slice(0..count), action, known);
            let recorded = match &put {
                _ if matches!(action, Action::Claim { .. }) => Ok(()),
                Ok(_) => session.record_adds(version, keys.slice(0..count)),
                // The new filter may have room for the keys that this one refuses.
                Err(Abort::Error(Error::Full { .. } | Error::Refused { .. })) => {
                    session.record_adds(version, keys)
                }
                Err(_) => Ok(()),
            };
            match recorded {
                Err(Abort::Replaced) => won.clone_from(known),
                // They would be lost with this version, so none counts as stored.
                Err(Abort::Error(_)) if put.is_ok() => {
                    (*known, session.in_doubt) = (Vec::new(), true)
                }
                _ => return put,
            }
            recorded.and(put)
        });
        for (known, _) in known.iter_mut().zip(won).filter(|(_, won)| *won == Some(Claimed::New)) {
            *known = known.and(Some(Claimed::New));
        }
        result
    }
}
