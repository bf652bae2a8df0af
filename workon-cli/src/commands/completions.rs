//! `workon completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use crate::{app::Result, output::print};

#[derive(clap::Args)]
pub struct Args {
    /// The shell to print a script for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(mut command: clap::Command, Args { shell }: Args) -> Result {
    // Written straight to stdout, the script would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "workon", &mut script);
    print(String::from_utf8(script)?.trim_end());
    Ok(ExitCode::SUCCESS)
}
