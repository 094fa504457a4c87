use crate::{Config, ConfigError, Profile, Variables, Watch};

#[derive(Debug, Clone)]
pub struct Loaded {
    pub config: Config,
    pub variables: Variables,
    pub notices: Vec<String>,
    watch: Watch,
}

impl Config {
    pub fn load(profile: &Profile) -> Result<Loaded, ConfigError> {
        let variables = Variables::load(profile)?;
        Ok(Loaded { config: Self::default(), variables, notices: Vec::new(), watch: Watch::default() })
    }
}

impl Loaded {
    pub fn changed(&self) -> bool {
        self.watch.changed()
    }
}
