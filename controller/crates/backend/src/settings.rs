use std::path::PathBuf;

/// What the back ends need to know about the controller that they serve.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Two stores share no worker and no container.
    pub store_id: String,
    /// Holds what can be made again, such as the local worker's binary. It is made when it is first needed.
    pub cache_directory: PathBuf,
    /// Variables of this process that must not reach the local worker: provider keys and Posel's own credentials.
    pub withheld_variables: Vec<String>,
}
