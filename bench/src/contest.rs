//! Racing the command against its first release and against other tools, and the rows that report it.

use anyhow::{Result, ensure};

use crate::job::{Job, Usage};
use crate::ratio::Ratio;
use crate::rounds::turns;
use crate::table::Table;

/// One command line of ours, and those that do the same work.
pub struct Contest<'a> {
    pub work: &'a str,
    pub ours: &'a Job,
    pub peers: &'a [(&'a str, Job)],
}

impl Contest<'_> {
    /// Adds a row for each of the others, with the fastest peer first. `prepare` is called before each timed run.
    pub fn run(
        &self,
        table: &mut Table,
        rounds: u64,
        prepare: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let release = self.ours.of_first_release();
        let peers = self.peers.iter().map(|(_, job)| job);
        let jobs = Vec::from_iter([self.ours, &release].into_iter().chain(peers));
        let mut usages = vec![Usage::default(); jobs.len()];
        for round in 0..rounds {
            for turn in turns(round, jobs.len()) {
                prepare()?;
                jobs[turn].time(&mut usages[turn])?;
            }
        }
        let (ours, release) = (&usages[0], &usages[1]);
        let mut row = |name: &str, other: &Usage, ratio| {
            let cell = |usage: &Usage| format!("{}, {}", usage.time(), usage.memory());
            table.row([self.work.into(), cell(ours), format!("{name}: {}", cell(other)), ratio]);
        };
        row("0.1.0", release, Ratio::Speed.cell(&ours.seconds, &release.seconds));
        let mut peers = Vec::from_iter(self.peers.iter().zip(&usages[2..]));
        peers.sort_by(|(_, a), (_, b)| a.seconds.median().total_cmp(&b.seconds.median()));
        for ((name, _), peer) in peers {
            row(name, peer, Ratio::Speed.peer_cell(&ours.seconds, &peer.seconds));
        }
        Ok(())
    }

    /// Fails unless each peer prints this many lines, so that none is timed at less work.
    pub fn expect_lines_of_peers(&self, lines: u64) -> Result<()> {
        for (name, job) in self.peers {
            let printed = job.lines()?;
            ensure!(printed == lines, "{name} printed {printed} lines, not {lines}");
        }
        Ok(())
    }
}
