use std::path::PathBuf;

use posel_controller::{ClusterOptions, DatabaseUrl, EtcdEndpoint, EtcdSettings, ServeError, ServeOptions};
use posel_pki::Address;

use crate::client::Context;
use crate::error::{Error, Result, SUCCESS};
use crate::session::signals::Interrupts;
use crate::telemetry::LogOptions;

const EXAMPLES: &str = "\
Examples:
  posel serve                          other posel commands of this profile now go through it
  posel serve --listen 0.0.0.0:7443    also take workers and clients from the network
  posel serve --listen 0.0.0.0:7443 --etcd etcd1:2379,etcd2:2379,etcd3:2379 --database postgres://posel@db/posel
                                       as one of several controllers, which take over from each other";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Also listen on this address, with TLS
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Serve Prometheus metrics on this address, at /metrics, with no TLS and no token
    #[arg(long, env = "POSEL_METRICS", value_name = "ADDR")]
    pub metrics: Option<String>,
    #[command(flatten)]
    pub log: LogOptions,
    /// Leave the terminal's session, as `run --detach` needs
    #[arg(long, hide = true)]
    detached: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
struct ClusterArgs {
    /// etcd's members, with commas: be one of the controllers that use them and the same database
    #[arg(long, env = "POSEL_ETCD", value_name = "URLS", value_delimiter = ',', requires = "database")]
    etcd: Vec<String>,
    /// The PostgreSQL database, as postgres://USER@HOST/NAME
    #[arg(long, env = "POSEL_DATABASE", value_name = "URL", hide_env_values = true, requires = "etcd")]
    database: Option<String>,
    /// Where the other controllers reach this one [default: the address of --listen, or the one that reaches etcd]
    #[arg(long, env = "POSEL_ADVERTISE", value_name = "HOST:PORT", requires = "etcd")]
    advertise: Option<Address>,
    /// The authority that signed etcd's certificates [default: the system's]
    #[arg(long, env = "POSEL_ETCD_CA", value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// A certificate to show to etcd
    #[arg(long, env = "POSEL_ETCD_CERT", value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "POSEL_ETCD_KEY", value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// Log in to etcd as this user, with the password in POSEL_ETCD_PASSWORD
    #[arg(long, env = "POSEL_ETCD_USER", value_name = "NAME", requires = "etcd")]
    etcd_user: Option<String>,
}

impl ClusterArgs {
    /// With the database's address.
    fn resolve(self) -> Result<Option<(DatabaseUrl, ClusterOptions)>> {
        let Some(database) = self.database else { return Ok(None) };
        let (authority, identity) = (self.etcd_ca, self.etcd_cert.zip(self.etcd_key));
        // Neither address is left to clap, which would show a password in its error.
        let endpoints = self.etcd.iter().map(|text| text.parse::<EtcdEndpoint>().map_err(Error::usage));
        let etcd = EtcdSettings { endpoints: endpoints.collect::<Result<_>>()?, authority, identity, user: None };
        etcd.check().map_err(Error::usage)?;
        let database = database.parse().map_err(Error::usage)?;
        Ok(Some((database, ClusterOptions { etcd, etcd_user: self.etcd_user, advertise: self.advertise })))
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result<u8> {
        if self.detached {
            rustix::process::setsid().map_err(std::io::Error::from).map_err(Error::io("leave the terminal"))?;
        }
        let mut interrupts = Interrupts::listen()?;
        let shutdown = async move {
            interrupts.next().await;
        };
        let (database, cluster) = self.cluster.resolve()?.unzip();
        let options = ServeOptions { listen: self.listen, cluster };
        match context.own_controller_on(database.as_ref()).await?.serve(options, shutdown).await {
            Ok(()) => Ok(SUCCESS),
            Err(error @ ServeError::NoEtcdPassword) => Err(Error::usage(error)),
            Err(error) => Err(Error::failed(error)),
        }
    }
}
