//! `near`: the `near` and `ngram` rules on real text. `python/near.py` does the work, since the peers and the
//! exact similarities need Python.

use anyhow::Result;

use crate::args::Args;
use crate::job::Job;
use crate::scratch::ScratchFile;

pub fn run(args: &Args) -> Result<()> {
    println!("## Near-duplicates and n-grams");
    let path = |name| Job::new(name).program().to_owned();
    let scratch = ScratchFile::new("near", false)?;
    let mut job = Job::new(".tools/near/bin/python")
        .arg(path("bench/python/near.py"))
        .arg(path("target/release/maybeset"))
        .arg(std::env::current_exe()?.with_file_name("stopwatch"))
        .arg(path(".tools/gcide/usr/share/dictd/gcide.dict.dz"))
        .arg(scratch.path.with_file_name(""))
        .arg(format!("--rounds={}", args.rounds));
    if let Some(curve) = &args.curve {
        job = job.arg("--curve").arg(curve);
    }
    job.output(|mut output| Ok(std::io::copy(&mut output, &mut std::io::stdout()).map(drop)?))
}
