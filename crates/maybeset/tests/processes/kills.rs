//! `kill -9` at random moments leaves no lock held, loses no acknowledged key, and damages nothing.

use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use maybeset::prelude::*;

use crate::case::{Case, Folder, WINDOW, assert_holds};
use crate::journal::{Journal, STEPS, time_of};
use crate::process::{Process, is_locked, wait_until};
use crate::worker::Worker;

/// For each case. Only those that meet a writer at work count.
const KILLS: usize = 60;
/// The writers that die on one file. New files keep a share of the kills among the first growths.
const WRITERS: u64 = 10;

/// Takes every step of a journal, with a flush now and then unless `flush_every` is 0.
pub fn write(worker: &Worker, writer: u64, flush_every: u64) {
    let (filter, journal) = (worker.filter(), Journal::of(&worker.path, worker.case, writer));
    for step in 0..STEPS {
        let time = time_of(filter);
        match worker.case {
            Case::Window => {
                filter.advance_to(UNIX_EPOCH + Duration::from_millis(time) + WINDOW / 40).unwrap();
            }
            Case::ClockWindow => sleep(WINDOW / 200),
            _ => {}
        }
        filter.insert_many(&journal.kept(step)).unwrap();
        journal.acknowledge(time);
        if worker.case.removes() {
            let passing = journal.passing(step);
            filter.insert_many(&passing).unwrap();
            assert!(!filter.remove_many(&passing).unwrap().contains(&false));
        }
        if (step as u64 + 1).is_multiple_of(flush_every) {
            filter.flush().unwrap();
        }
    }
}

/// Has writers die in pairs on one file, and counts the kills and the keys that were checked.
fn kill_on_one_file(case: Case, random: &mut fastrand::Rng) -> (usize, usize) {
    let (folder, residents) = (Folder::with(case), case.residents());
    let path = folder.filter();
    let witness = FilterFile::open_read_only(&path).unwrap();
    let journals: Vec<_> = (0..WRITERS).map(|writer| Journal::of(&path, case, writer)).collect();
    let (mut kills, mut checked) = (0, 0);
    for first in (0..WRITERS).step_by(2) {
        // A flush takes far longer than a step, and would draw nearly every kill.
        let flush_every = if random.u8(..4) == 0 { random.u64(1..4) } else { 0 };
        let mut pair = [first, first + 1].map(|writer| (writer, Process::writer(case, &folder)));
        for (writer, process) in &mut pair {
            process.order(format!("write {writer} {flush_every}"));
        }
        for (writer, process) in pair {
            // The second of the pair can only get this far if the first has left it the lock.
            let journal = &journals[writer as usize];
            let goal = STEPS.min(journal.steps() + random.usize(..6));
            wait_until(|| journal.steps() >= goal);
            sleep(Duration::from_micros(random.u64(..1500)));
            process.kill();
            kills += usize::from(journal.steps() < STEPS);
        }

        assert!(!is_locked(&path), "{case:?}");
        let reopened = FilterFile::open_read_only(&path).unwrap();
        reopened.verify(|_| {}).unwrap();
        assert!(!reopened.info().unwrap().may_have_lost_writes, "{case:?}");
        assert_holds(&reopened, &residents);
        for journal in &journals {
            checked += journal.assert_kept(&reopened, STEPS);
            journal.assert_kept(&witness, STEPS);
        }
    }

    let survivor = FilterFile::open(&path).unwrap();
    survivor.flush().unwrap();
    assert_eq!(survivor.verify(|_| {}).unwrap().dirty_chunks, 0, "{case:?}");
    let loaded = Filter::load(&path).unwrap();
    assert_holds(&loaded, &residents);
    journals.iter().for_each(|journal| _ = journal.assert_kept(&loaded, STEPS));
    (kills, checked)
}

fn survives_kills(case: Case, wanted: usize) {
    let mut random = fastrand::Rng::with_seed(case as u64);
    let (mut kills, mut checked) = (0, 0);
    for _ in 0..wanted {
        let (more_kills, more_checked) = kill_on_one_file(case, &mut random);
        (kills, checked) = (kills + more_kills, checked + more_checked);
        if kills >= wanted && checked > 0 {
            return;
        }
    }
    panic!("{case:?}: only {kills} kills met a writer at work, with {checked} keys acknowledged");
}

#[test]
fn bloom_survives_kills() {
    survives_kills(Case::Bloom, KILLS);
}

#[test]
fn classic_survives_kills() {
    survives_kills(Case::Classic, KILLS);
}

#[test]
fn scalable_survives_kills_while_it_grows() {
    survives_kills(Case::Scalable, KILLS);
}

#[test]
fn window_survives_kills_while_it_rotates() {
    survives_kills(Case::Window, KILLS);
}

#[test]
fn counting_survives_kills_among_inserts_and_removals() {
    survives_kills(Case::Counting, KILLS);
}

/// A move takes a few nanoseconds, so it takes more kills to meet one.
#[test]
fn cuckoo_survives_kills_among_evictions() {
    survives_kills(Case::Cuckoo, 3 * KILLS);
    survives_kills(Case::NarrowCuckoo, 3 * KILLS);
}

#[test]
fn elastic_survives_kills_while_it_grows() {
    survives_kills(Case::Elastic, 2 * KILLS);
}
