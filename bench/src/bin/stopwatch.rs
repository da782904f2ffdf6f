//! `stopwatch PROGRAM [ARG]...` runs a command with its output discarded, and prints the seconds
//! that it took, its peak resident memory in KiB, and the bytes that it gave the disk to write.
//!
//! This is a program of its own because Linux starts a child's peak at that of the process which
//! spawned it, and the harness has held gigabytes by then.

#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;
use std::{env, io, mem};

use anyhow::{Context, Result, ensure};

fn main() -> Result<()> {
    let mut args = env::args_os().skip(1);
    let program = args.next().context("usage: stopwatch PROGRAM [ARG]...")?;
    let start = Instant::now();
    let child = Command::new(&program)
        .args(args)
        .stdout(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot start {}", program.display()))?;

    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: both pointers are to live locals, and nothing else waits for this child.
    if unsafe { libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage) } < 0 {
        return Err(io::Error::last_os_error()).context("cannot wait for the command");
    }
    let seconds = start.elapsed().as_secs_f64();

    let status = ExitStatus::from_raw(status);
    ensure!(status.success(), "{} ended with {status}", program.display());
    // Linux counts these blocks of 512 bytes as the process dirties pages of the cache.
    println!("{seconds} {} {}", usage.ru_maxrss, usage.ru_oublock * 512);
    Ok(())
}
