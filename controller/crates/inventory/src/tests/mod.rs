mod ansible;
mod properties;
mod selecting;

use std::{fs, sync::Arc};

use posel_config::{Config, ConfigError, Variables};
use tempfile::TempDir;

use crate::{Inventory, Target};

/// A directory with a `config.yaml`, an SSH configuration of its own and any other files.
struct Site(TempDir);

impl Site {
    fn new(files: &[(&str, &str)]) -> Self {
        let site = Self(TempDir::new().unwrap());
        [("ssh", ""), ("config.yaml", "inventory: hosts")]
            .iter()
            .chain(files)
            .for_each(|(path, text)| site.write(path, text));
        site
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("$SITE", self.0.path().to_str().unwrap())).unwrap();
    }

    fn load(&self) -> Result<Inventory, ConfigError> {
        let text = fs::read_to_string(self.0.path().join("config.yaml")).unwrap() + "\nssh_config: ssh";
        Inventory::load(&Config::parse(&text, &Variables::default(), self.0.path()).unwrap(), &[])
    }

    fn target(&self, name: &str) -> Arc<Target> {
        self.load().unwrap().select(name).unwrap().remove(0)
    }
}

/// The selected names with spaces between them, or the error.
fn selected(inventory: &Inventory, selector: &str) -> String {
    match inventory.select(selector) {
        Ok(targets) => targets.iter().map(|target| target.name.as_str()).collect::<Vec<_>>().join(" "),
        Err(error) => format!("error: {error}"),
    }
}

/// Up to `most` of the pieces, joined at random.
fn jumble(rng: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}
