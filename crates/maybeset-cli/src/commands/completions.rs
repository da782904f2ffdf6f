//! `maybeset completions`

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::Output;

const EXAMPLES: &str = "\
Examples:
  source <(maybeset completions bash)
  maybeset completions zsh > ~/.zfunc/_maybeset
  maybeset completions fish > ~/.config/fish/completions/maybeset.fish";

/// Print a script that completes commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "maybeset", &mut script);
    Output::standard()?.text(script)
}
