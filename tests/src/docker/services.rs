//! Stand-ins for the images that `deploy/` names by default, made of this machine's programs.

use std::process::Command;

use super::{cli, debian};
use crate::{Launch, repository};

/// Each recipe fills `root`, which is laid over the Debian image, and writes the rest of the Dockerfile.
const BASE: &str = r#"
    (cd root; bash "$RECIPES/programs.sh" /usr/bin/openssl; cp -rL --parents /usr/lib/ssl/openssl.cnf .)"#;
const ETCD: &str = r#"
    (cd root; bash "$RECIPES/programs.sh" /usr/bin/etcd)
    echo 'CMD ["etcd"]' >>Dockerfile"#;
const POSTGRES: &str = r#"
    home=$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -1 | xargs dirname)
    (cd root; bash "$RECIPES/programs.sh" $home/bin/{postgres,initdb,pg_isready} $home/lib/{plpgsql,dict_snowball}.so
     cp -r --parents "${home/lib/share}" .
     install -D "$RECIPES/postgres.sh" usr/local/bin/entrypoint)
    printf '%s\n' 'RUN useradd --system postgres' "ENV PATH=$home/bin:\$PATH PGDATA=/var/lib/postgresql/data" \
        'ENTRYPOINT ["entrypoint"]' >>Dockerfile"#;

pub struct ServiceImages {
    /// Has the packages that the Dockerfile would install.
    pub base: &'static str,
    pub etcd: &'static str,
    pub postgres: &'static str,
}

/// The engine keeps them between runs: raise a tag when its recipe changes.
pub fn service_images() -> Option<ServiceImages> {
    let debian = debian()?;
    let layer = |name: &'static str, recipe: &str| {
        if cli(["image", "inspect", name]).code() != 0 {
            let script = format!(
                "mkdir root; printf 'FROM {debian}\\nCOPY root /\\n' >Dockerfile\n{recipe}\ndocker build --force-rm -t {name} ."
            );
            let (context, mut build) = (tempfile::tempdir().unwrap(), Command::new("bash"));
            build
                .args(["-eo", "pipefail", "-c", &script])
                .env("RECIPES", repository().join("tests/src/docker/recipes"));
            build.current_dir(context.path()).start().wait_within(super::images::BUILD_DEADLINE).ok();
        }
        name
    };
    Some(ServiceImages {
        base: layer("posel-test-base:1", BASE),
        etcd: layer("posel-test-etcd:1", ETCD),
        postgres: layer("posel-test-postgres:1", POSTGRES),
    })
}
