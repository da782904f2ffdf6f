//! A thread that reads a pipe, or unpacks a file, ahead of the workers.
//!
//! It may block for ever, so nobody waits for it to end.

use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use maybeset_records::{Block, Text};

use super::schedule::Bell;
use super::sizing::Sizing;

/// The blocks that have been used. Fresh memory for each would cost nearly as much as unpacking it.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Block>>>);

impl Pool {
    pub fn put(&self, block: Block) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(block);
    }

    fn take(&self) -> Block {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default()
    }
}

pub struct Feeder(Receiver<Result<Block>>);

/// Rings when it is dropped, so that even a panic is noticed.
struct Ringing(Bell);

impl Drop for Ringing {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Feeder {
    /// Reads the text that `open` gives, up to `depth` blocks ahead.
    pub fn start(
        open: impl FnOnce() -> Result<Text> + Send + 'static,
        (mut sizing, depth): (Sizing, usize),
        pool: Pool,
        bell: Bell,
    ) -> Result<Self> {
        let (sender, blocks) = sync_channel(depth);
        let feed = move || {
            // The channel must be closed before the last ring.
            let bell = Ringing(bell);
            let sender = sender;
            let mut text = match open() {
                Ok(text) => text,
                Err(error) => return drop(sender.send(Err(error))),
            };
            loop {
                let mut block = pool.take();
                text.read(&mut block, sizing.next_len());
                sizing.learn_from(&block);
                sizing.count(block.text().len());
                let is_last = block.is_last();
                if sender.send(Ok(block)).is_err() || is_last {
                    return;
                }
                (bell.0)();
            }
        };
        std::thread::Builder::new()
            .spawn(feed)
            .context("cannot start a thread to read the input")?;
        Ok(Self(blocks))
    }

    /// The next block, if it has been read.
    pub fn try_next(&self) -> Result<Option<Block>> {
        match self.0.try_recv() {
            Ok(block) => block.map(Some),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => {
                Err(anyhow!("the thread that reads the input has failed"))
            }
        }
    }
}
