use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error(
        "this posel was built without cluster support: use a release build, \
         or install protoc and build it with `--features cluster`"
    )]
    NotBuilt,
    #[error("`{0}` is not an address of etcd: write http://HOST:PORT or https://HOST:PORT")]
    Endpoint(String),
    #[error("an address of etcd takes no login: give --etcd-user, and the password in POSEL_ETCD_PASSWORD")]
    LoginInEndpoint,
    #[error("etcd's certificates were given, so its address must start with https://, and {0} does not")]
    NotEncrypted(String),
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot use etcd: {0}")]
    Etcd(String),
}
