//! A file that a thread compresses, syncs and puts in place, while the work goes on to the next.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow};

use super::file::{Form, Framing, OutputFile};
use crate::input::Gathered;

/// The batches that may wait for the thread. They take up to 16 MiB.
const DEPTH: usize = 64;

enum Piece {
    Records(Option<Framing>, Gathered),
    End,
}

/// If it is dropped before its [end](Self::end), the file never appears.
pub struct Background {
    pieces: Option<SyncSender<Piece>>,
    thread: Option<JoinHandle<Result<bool>>>,
    /// That of the next records.
    pub(super) framing: Option<Framing>,
}

impl Background {
    /// The file replaces whatever has its name.
    pub fn start(path: PathBuf, form: Form) -> Result<Self> {
        let (pieces, received) = sync_channel(DEPTH);
        let thread = thread::Builder::new()
            .spawn(move || write(OutputFile::replacing(&path, form)?, &received));
        let thread = thread.context("cannot start a thread to write the output")?;
        Ok(Self { pieces: Some(pieces), thread: Some(thread), framing: None })
    }

    pub(super) fn records(&mut self, records: &Gathered) -> Result<()> {
        let piece = Piece::Records(self.framing.take(), records.clone());
        self.send(piece)
    }

    /// Says that there are no more records.
    pub fn end(&mut self) -> Result<()> {
        self.records(&Gathered::default()).and_then(|()| self.send(Piece::End))
    }

    fn send(&mut self, piece: Piece) -> Result<()> {
        match &self.pieces {
            Some(pieces) if pieces.send(piece).is_ok() => Ok(()),
            _ => self.wait().map(drop),
        }
    }

    pub fn is_done(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Says whether the file is in place, as it is after its end unless a signal came.
    pub fn wait(&mut self) -> Result<bool> {
        self.pieces = None;
        let outcome = self.thread.take().and_then(|thread| thread.join().ok());
        outcome.unwrap_or_else(|| Err(anyhow!("the thread that writes the output has failed")))
    }
}

impl Drop for Background {
    /// The thread may have a temporary file to remove.
    fn drop(&mut self) {
        let _ = self.wait();
    }
}

fn write(mut file: OutputFile, pieces: &Receiver<Piece>) -> Result<bool> {
    for piece in pieces {
        let Piece::Records(framing, records) = piece else { return file.finish() };
        framing.map_or(Ok(()), |framing| file.frame(framing))?;
        file.gathered(&records)?;
    }
    Ok(false)
}
