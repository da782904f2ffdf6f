//! One file for each command.

mod add;
mod build;
mod check;
mod completions;
mod copy;
mod dedup;
mod delete;
mod info;
mod measure;
mod merge;
mod plan;
mod remove;
mod serve;
mod verify;

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Dedup(dedup::Args),
    Build(build::Args),
    Add(add::Args),
    Remove(remove::Args),
    Check(check::Args),
    Info(info::Args),
    Verify(verify::Args),
    Merge(merge::Args),
    Copy(copy::Args),
    Delete(delete::Args),
    Plan(plan::Args),
    Measure(measure::Args),
    Serve(serve::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Check(args) => return check::run(&args),
            Self::Measure(args) => return measure::run(&args),
            Self::Dedup(args) => dedup::run(&args),
            Self::Build(args) => build::run(&args),
            Self::Add(args) => add::run(&args),
            Self::Remove(args) => remove::run(&args),
            Self::Info(args) => info::run(&args),
            Self::Verify(args) => verify::run(&args),
            Self::Merge(args) => merge::run(&args),
            Self::Copy(args) => copy::run(&args),
            Self::Delete(args) => delete::run(&args),
            Self::Plan(args) => plan::run(&args),
            Self::Serve(args) => serve::run(&args),
            Self::Completions(args) => completions::run(&args),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
