//! Handing the batches to the command in order, with their messages, and with upkeep in between.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Result, bail};
use maybeset::integration::Backend;
use maybeset::prelude::*;
use maybeset::{Code, Error};
use maybeset_records::{Hashing, Summary};

use super::pipeline::{Job, Next, Pipeline, Plan, Work};
use super::report::tell;
use super::{Batch, Input, Purpose, Report, time};
use crate::interrupt;
use crate::messages::warn_of_new_loss;

impl Input<'_> {
    /// Calls `visit` with each batch, and with what `work` has made of it.
    pub(super) fn deliver<W: Work>(
        mut self,
        filter: &impl Query,
        work: &W,
        mut visit: impl FnMut(&Batch, &mut W::Result) -> Result<ControlFlow<()>>,
    ) -> Result<Summary> {
        let (info, backend) = (filter.info()?, filter.backend());
        self.options.check_for(info.keys, info.match_rule)?;
        let report =
            self.report.clone().unwrap_or_else(|| Report::new(self.progress("reading")).into());
        let plan = Plan {
            sources: std::mem::take(&mut self.sources),
            is_hashing_final: backend.as_memory().is_some(),
            // A server gets one request at a time.
            leaves_work: self.leaves_work || backend.properties().is_remote,
            ..self.plan(&info.options(), self.hashing(filter)?)
        };
        let mut summary = plan.reader.summary();
        let pipeline = Pipeline::new(plan, work);
        if self.catch_interrupt {
            let bell = pipeline.bell();
            interrupt::catch(move || bell())?;
        }
        let hash_again = |batch: &mut Batch, wants_text: bool| {
            let hashing = self.hashing(filter)?;
            pipeline.set_hashing(hashing);
            batch.hash(&match hashing {
                Hashing::Hash(hasher) if wants_text => Hashing::Check(hasher),
                hashing => hashing,
            });
            Ok(())
        };
        pipeline.run(|jobs| {
            loop {
                let pause = self.upkeep.map_or(Ok(None), |upkeep| upkeep.tend())?;
                let job = match jobs
                    .next(pause.map(|pause| Instant::now() + pause), interrupt::requested)
                {
                    Next::Job(job) => job,
                    Next::Nothing if !interrupt::requested() => continue,
                    Next::Nothing | Next::End => return anyhow::Ok(()),
                };
                let Job { failure, has_lines, batch, is_hashed, is_worked, result, .. } = job;
                failure.take().map_or(Ok(()), Err)?;
                if *has_lines {
                    batch.notes.iter().filter(|_| !self.is_repeated).for_each(tell);
                    // Only the filter as it is now may refuse a key. The workers may have hashed for one that
                    // has been replaced.
                    if !*is_hashed {
                        hash_again(batch, false)?;
                    }
                    let flow = self.visit_in_steps(batch, filter, &hash_again, &mut |batch| {
                        if !std::mem::take(is_worked) {
                            work.do_whole(batch, result);
                        }
                        visit(batch, result)
                    })?;
                    warn_of_new_loss(filter);
                    summary.add(batch);
                    if flow.is_break() {
                        return Ok(());
                    }
                    batch.take_error()?;
                    self.upkeep.inspect(|upkeep| upkeep.after_batch());
                }
                report.progress.borrow_mut().advance(batch.source_bytes);
            }
        })?;
        if !self.is_repeated {
            report.add(&summary);
        }
        if self.report.is_none() {
            report.conclude();
        }
        summary.unused_exceptions().filter(|_| !self.keeps_exceptions).iter().for_each(tell);
        summary.check()?;
        Ok(summary)
    }

    fn hashing(&self, filter: &impl Query) -> Result<Hashing> {
        let info = filter.info()?;
        if matches!(self.purpose, Purpose::Lookup { .. }) && info.needs_text() {
            return Ok(Hashing::None);
        }
        // A filter on a server may be replaced between two requests of one batch, so it gets the text.
        let backend = filter.backend();
        let hasher = if backend.properties().is_remote { None } else { backend.key_hasher()? };
        Ok(match hasher {
            Some(hasher) => Hashing::Hash(hasher),
            None => info.key_checker()?.map_or(Hashing::None, Hashing::Check),
        })
    }

    /// Calls `visit` with the whole batch, or under `--time` with a part for each step of the window.
    fn visit_in_steps(
        &self,
        batch: &mut Batch,
        filter: &impl Query,
        hash_again: &dyn Fn(&mut Batch, bool) -> Result<()>,
        visit: &mut dyn FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let (mut start, mut was_hashed_again) = (0, false);
        loop {
            batch.set_view(start..batch.record_count());
            if let Some(advance) = &self.advance {
                let info = filter.info()?;
                if let Some(upkeep) = self.upkeep.filter(|_| time::rotates(batch, &info)) {
                    upkeep.before_rotation()?;
                    // A signal cuts that short, and one batch may have thousands of rotations.
                    if interrupt::requested() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                let count = time::advance(batch, &info, advance)?;
                batch.set_view(start..start + count);
            }
            match visit(batch) {
                Ok(flow) => {
                    start += batch.len();
                    if flow.is_break() || start >= batch.record_count() {
                        return Ok(flow);
                    }
                }
                Err(error) => match error.downcast_ref() {
                    Some(Error::OtherHasher) => {
                        // While a guard rebuilds a filter, it takes only the text of keys.
                        hash_again(batch, std::mem::replace(&mut was_hashed_again, true))?;
                    }
                    Some(cause)
                        if cause.code() == Code::Unsupported && filter.info()?.awaits_time() =>
                    {
                        bail!(
                            "this window takes its time from the records, and has none yet; give \
                             --time FIELD"
                        );
                    }
                    _ => return Err(error),
                },
            }
        }
    }
}
