//! Work that needs no order, such as looking keys up and gathering the records to print.

use std::marker::PhantomData;
use std::ops::ControlFlow;

use anyhow::Result;
use maybeset::Query;

use super::pipeline::Work;
use super::{Batch, Input};

pub(super) struct Preparing<F, T>(F, PhantomData<fn() -> T>);

impl<F: Fn(&Batch, &mut T) -> Result<()>, T> Preparing<F, T> {
    pub fn new(prepare: F) -> Self {
        Self(prepare, PhantomData)
    }
}

#[derive(Default)]
pub(super) struct Prepared<T> {
    value: T,
    failure: Option<anyhow::Error>,
}

impl<T> Prepared<T> {
    pub fn take(&mut self) -> Result<&mut T> {
        self.failure.take().map_or(Ok(&mut self.value), Err)
    }
}

impl<F, T> Work for Preparing<F, T>
where
    F: Fn(&Batch, &mut T) -> Result<()> + Sync,
    T: Default + Send + 'static,
{
    type Result = Prepared<T>;

    fn after_turns(&self, batch: &Batch, prepared: &mut Prepared<T>) {
        prepared.failure = (self.0)(batch, &mut prepared.value).err();
    }
}

impl Input<'_> {
    /// Calls `visit` with each batch, hashed for `filter`, as soon as its records are whole. It gives the
    /// number of keys.
    ///
    /// If the filter has been replaced by one that hashes differently, the first use of the keys
    /// fails; the batch is then hashed again, and `visit` called again.
    pub fn for_each(
        self,
        filter: &impl Query,
        mut visit: impl FnMut(&Batch) -> Result<ControlFlow<()>>,
    ) -> Result<u64> {
        self.for_each_prepared(filter, |_, _| Ok(()), |batch, _: &mut ()| visit(batch))
    }

    /// Does what [`Self::for_each`] does, after `prepare` has seen the batch on any thread. It may see batches
    /// that are never visited, so it must change nothing but its value, which an earlier batch has left.
    pub fn for_each_prepared<T: Default + Send + 'static>(
        self,
        filter: &impl Query,
        prepare: impl Fn(&Batch, &mut T) -> Result<()> + Sync,
        mut visit: impl FnMut(&Batch, &mut T) -> Result<ControlFlow<()>>,
    ) -> Result<u64> {
        let work = Preparing::new(prepare);
        let summary =
            self.deliver(filter, &work, |batch, prepared| visit(batch, prepared.take()?))?;
        Ok(summary.keys())
    }
}
