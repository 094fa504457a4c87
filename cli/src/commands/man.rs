use std::path::PathBuf;

use clap::CommandFactory;

use crate::error::{Error, Result, SUCCESS};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  posel man ~/.local/share/man/man1")]
pub struct Args {
    /// Where posel.1 and a page for each command go
    directory: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        std::fs::create_dir_all(&self.directory)
            .and_then(|()| clap_mangen::generate_to(crate::Cli::command(), &self.directory))
            .map_err(Error::io("write the man pages"))?;
        Ok(SUCCESS)
    }
}
