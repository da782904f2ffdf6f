//! Memory or disk space that requests share, and take as their bytes arrive. A client that stalls
//! holds only what it has sent.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The bytes that one permit stands for.
const UNIT: u64 = 256 << 10;

/// Requests that each hold a part and wait for more would wait for ever. So when the budget is spent,
/// this many at a time may run to their end beyond it.
const OVERDRAFTS: usize = 2;

#[derive(Clone)]
pub struct Budget {
    units: Arc<Semaphore>,
    overdrafts: Arc<Semaphore>,
}

/// What one request holds of a budget, until it is dropped.
#[derive(Default)]
pub struct Share {
    units: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

fn units(bytes: u64) -> u32 {
    bytes.div_ceil(UNIT).try_into().unwrap_or(u32::MAX)
}

impl Budget {
    pub fn new(bytes: u64) -> Self {
        let units = Semaphore::new((units(bytes) as usize).min(Semaphore::MAX_PERMITS));
        Self { units: Arc::new(units), overdrafts: Arc::new(Semaphore::new(OVERDRAFTS)) }
    }

    /// Waits until `share` covers this many bytes in all.
    pub async fn grow(&self, share: &mut Share, bytes: u64) {
        let lacking = units(bytes).saturating_sub(share.held());
        if lacking == 0 || share.overdraft.is_some() {
            return;
        }
        let mut more = pin!(self.units.clone().acquire_many_owned(lacking));
        let mut overdraft = pin!(self.overdrafts.clone().acquire_owned());
        poll_fn(|context| {
            if let Poll::Ready(Ok(mut more)) = more.as_mut().poll(context) {
                if let Some(held) = share.units.take() {
                    more.merge(held);
                }
                share.units = Some(more);
                return Poll::Ready(());
            }
            overdraft.as_mut().poll(context).map(|permit| share.overdraft = permit.ok())
        })
        .await;
    }
}

impl Share {
    fn held(&self) -> u32 {
        self.units.as_ref().map_or(0, |units| units.num_permits() as u32)
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_none() && self.overdraft.is_none()
    }

    /// Gives back whatever this many bytes do not need.
    pub fn shrink(&mut self, bytes: u64) {
        if let Some(kept) = self.units.as_mut().and_then(|held| held.split(units(bytes) as usize)) {
            *self = Self { units: Some(kept), overdraft: None };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    fn grows(budget: &Budget, share: &mut Share, units: u64) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        pin!(budget.grow(share, units * UNIT)).poll(&mut context).is_ready()
    }

    #[test]
    fn requests_that_have_spent_it_between_them_finish_in_turn() {
        let budget = Budget::new(40 * UNIT);
        let mut shares: [Share; 4] = Default::default();
        assert!(shares.iter_mut().all(|share| grows(&budget, share, 10)));
        let grown = shares.each_mut().map(|share| grows(&budget, share, 30));
        assert_eq!(grown, [true, true, false, false]);
        shares[0].shrink(UNIT);
        assert!(grows(&budget, &mut shares[2], 30) && !grows(&budget, &mut shares[3], 30));
        assert!(grows(&budget, &mut shares[3], 19));
    }
}
