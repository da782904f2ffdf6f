//! A process that only looks keys up never misses one that a writer has acknowledged.

use maybeset::prelude::*;

use crate::case::{Case, Folder, assert_holds};
use crate::journal::{Journal, STEPS};
use crate::process::Process;
use crate::worker::Worker;

const WRITERS: u64 = 3;

/// Follows the writers to their end, through a handle that is older than their work and through new
/// ones. It counts the keys that it checked.
pub fn watch(worker: &mut Worker, writers: u64) -> u64 {
    let open = || FilterFile::open_read_only(&worker.path).unwrap();
    let journals: Vec<_> =
        (0..writers).map(|writer| Journal::of(&worker.path, worker.case, writer)).collect();
    let (old, residents) = (open(), worker.case.residents());
    worker.link.send("");
    let (mut pass, mut checked) = (0u64, 0);
    while journals.iter().any(|journal| journal.steps() < STEPS) {
        pass += 1;
        let new = pass.is_multiple_of(32).then(open);
        let filter = new.as_ref().unwrap_or(&old);
        checked += journals.iter().map(|journal| journal.assert_kept(filter, 4)).sum::<usize>();
        assert_holds(filter, &residents);
        if pass.is_multiple_of(50) {
            filter.verify(|_| {}).unwrap();
        }
    }
    checked as u64
}

#[test]
fn readers_see_every_acknowledged_key_through_growth_rotation_and_eviction() {
    for case in Case::ALL {
        let folder = Folder::with(case);
        let mut readers = [(); 2].map(|()| Process::start(case, &folder));
        readers.iter_mut().for_each(|reader| _ = reader.ask(format!("watch {WRITERS}")));
        let mut writers: Vec<_> = (0..WRITERS).map(|_| Process::writer(case, &folder)).collect();
        for (number, writer) in writers.iter_mut().enumerate() {
            writer.order(format!("write {number} 150"));
        }
        writers.iter_mut().for_each(|writer| _ = writer.answer());
        let checked: u64 = readers.iter_mut().map(|reader| reader.answer()[0]).sum();
        assert!(checked > 0, "{case:?}: no reader ran beside the writers");

        let filter = Filter::load(folder.filter()).unwrap();
        for writer in 0..WRITERS {
            Journal::of(&folder.filter(), case, writer).assert_kept(&filter, STEPS);
        }
    }
}
