//! `sync`: what an edge copy's syncs move, and how long the origin's writers wait. `python/sync.py` does
//! the work, and can be given any build of the command.

use anyhow::Result;

use crate::job::Job;
use crate::scratch::ScratchFile;

pub fn run() -> Result<()> {
    println!("## Edge copies\n");
    let scratch = ScratchFile::new("sync", false)?;
    Job::shell(r#"python3 "$@""#)
        .arg(Job::new("bench/python/sync.py").program())
        .arg(Job::maybeset("serve").program())
        .arg(&scratch.path)
        .output(|mut output| Ok(std::io::copy(&mut output, &mut std::io::stdout()).map(drop)?))
}
