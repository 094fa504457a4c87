use clap::CommandFactory;

use crate::error::{Result, SUCCESS};
use crate::render::screen::STDOUT;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  posel completions bash > ~/.local/share/bash-completion/completions/posel")]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "posel", &mut script);
        STDOUT.write(&script)?;
        Ok(SUCCESS)
    }
}
