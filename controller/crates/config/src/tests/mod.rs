mod editing;
mod env_file;
mod expansion;
mod reading;

use std::fs;

use tempfile::TempDir;

use crate::{Config, Loaded, Profile};

struct Files {
    profile: Profile,
    _dir: TempDir,
}

impl Files {
    fn new(config: impl AsRef<[u8]>, env: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let profile = Profile::at(dir.path());
        fs::write(profile.config_path(), config).unwrap();
        fs::write(profile.env_path(), env).unwrap();
        Self { profile, _dir: dir }
    }

    fn load(&self) -> Loaded {
        Config::load(&self.profile).unwrap()
    }

    fn error(&self) -> String {
        Config::load(&self.profile).unwrap_err().to_string()
    }

    fn text(&self) -> String {
        fs::read_to_string(self.profile.config_path()).unwrap()
    }
}

/// Up to `most` of the pieces, joined at random.
fn jumble(rng: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}
