//! `resp`: what Redis commands cost the server, beside `SET` on Valkey. `python/resp.py` does the work.

use anyhow::Result;

use crate::args::Args;
use crate::job::Job;
use crate::scratch::ScratchFile;

pub fn run(args: &Args) -> Result<()> {
    println!("## Redis clients");
    let path = |name| Job::new(name).program().to_owned();
    let scratch = ScratchFile::new("resp", false)?;
    let job = Job::new(".tools/near/bin/python")
        .arg(path("bench/python/resp.py"))
        .arg(path("target/release/maybeset"))
        .arg(scratch.path.with_file_name(""))
        .arg(format!("--rounds={}", args.rounds));
    job.output(|mut output| Ok(std::io::copy(&mut output, &mut std::io::stdout()).map(drop)?))
}
