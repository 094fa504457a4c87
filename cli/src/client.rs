//! Reaching a controller: the one that is named or logged in to, else the profile's `posel serve`, else one in this process.

mod daemon;
mod persist;
pub mod remote;
mod route;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use hyper_util::rt::TokioIo;
use posel_config::{Profile, ShortPath};
use posel_controller::{Controller, DatabaseUrl};
use posel_proto::controller_client::ControllerClient;
use posel_proto::{Caller, MAX_MESSAGE_BYTES, WINDOW_BYTES};
use tokio::net::UnixStream;
use tokio::sync::OnceCell;
use tonic::body::Body;
use tonic::codegen::{StdError, http};
use tonic::transport::{Channel, Endpoint};
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};

pub use self::persist::{FAILOVER, PAUSE, persist};
use self::remote::Remote;
pub use self::route::UNREACHED;
use crate::error::{Error, Result, root_cause};
use crate::keyboard;
use crate::render::screen;

pub type Client = ControllerClient<Transport>;
type Transport = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::Status>;

/// The options that every command takes.
#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The profile to use, in place of the default one
    #[arg(short, long, global = true, env = "POSEL_PROFILE", value_name = "NAME")]
    pub profile: Option<String>,
    /// The controller to use, as https://HOST:PORT or unix:PATH, or several of a cluster with commas [default: the one logged in to, else the profile's `posel serve`, else a built-in one]
    #[arg(long, global = true, env = "POSEL_CONTROLLER", value_name = "URL")]
    pub controller: Option<String>,
    /// An Ansible inventory, or hosts with commas (`web1,web2,`), in place of the profile's; repeatable
    #[arg(short, long, global = true, value_name = "INVENTORY")]
    pub inventory: Vec<String>,
}

/// What a command gets to work with. Nothing is opened until it is asked for.
pub struct Context {
    pub options: Options,
    own_controller: OnceCell<Controller>,
}

impl Context {
    pub fn new(options: Options) -> Self {
        Self { options, own_controller: OnceCell::new() }
    }

    pub fn profile(&self) -> Result<Profile> {
        Profile::locate(self.options.profile.as_deref()).map_err(Error::usage)
    }

    pub async fn client(&self) -> Result<Client> {
        match self.running_controller().await? {
            Some(client) => Ok(client),
            None => Ok(client_over(self.own_controller().await?.embedded())),
        }
    }

    /// A controller that outlives this process: the profile's `posel serve` is started if there is none.
    pub async fn lasting_client(&self) -> Result<Client> {
        match self.running_controller().await? {
            Some(client) => Ok(client),
            None => Ok(client_over(daemon::start(&self.profile()?).await?)),
        }
    }

    /// The controller inside this process.
    pub async fn own_controller(&self) -> Result<&Controller> {
        self.own_controller_on(None).await
    }

    /// The same, on a cluster's database if one is given.
    pub async fn own_controller_on(&self, database: Option<&DatabaseUrl>) -> Result<&Controller> {
        let open = || async {
            let opened = match database {
                Some(url) => Controller::open_shared(self.profile()?, url).await,
                None => Controller::open(self.profile()?).await,
            };
            let controller = opened?;
            controller.notices().iter().for_each(|notice| screen::warning(notice));
            Ok(controller)
        };
        self.own_controller.get_or_try_init(open).await
    }

    pub fn caller(&self) -> Caller {
        let entry = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Bytes::from([name.as_bytes(), b"=", value.as_bytes()].concat())
        };
        // Another machine has no use for this one's directory and variables, and must not be sent them.
        let here = !self.is_remote();
        Caller {
            directory: if here { current_directory() } else { String::new() },
            environment: std::env::vars_os().filter(|_| here).map(entry).collect(),
            interactive: keyboard::is_attended(),
            request: if here { String::new() } else { crate::session::new_key() },
            inventory: self.options.inventory.iter().map(|source| absolute_if_path(source)).collect(),
        }
    }

    /// Whether commands go to a controller over the network.
    pub fn is_remote(&self) -> bool {
        match self.options.controller.as_deref().filter(|url| !url.is_empty()) {
            Some(url) => !url.starts_with("unix:"),
            None => self.profile().and_then(|profile| Remote::saved(&profile)).is_ok_and(|saved| saved.is_some()),
        }
    }

    pub async fn close(self) {
        if let Some(controller) = self.own_controller.into_inner() {
            controller.close().await;
        }
    }

    async fn running_controller(&self) -> Result<Option<Client>> {
        let Some(url) = self.options.controller.as_deref().filter(|url| !url.is_empty()) else {
            if let Some(remote) = Remote::saved(&self.profile()?)? {
                return remote.connect().await.map(Some);
            }
            let socket = self.profile()?.socket_path();
            // A socket that refuses was left by a controller that was killed.
            return Ok(if socket.exists() { connect_unix(socket).await.ok().map(client_over) } else { None });
        };
        let Some(path) = url.strip_prefix("unix://").or_else(|| url.strip_prefix("unix:")) else {
            return Remote::at(url, &self.profile()?)?.connect().await.map(Some);
        };
        let channel = connect_unix(path.into())
            .await
            .map_err(|error| Error::Usage(format!("cannot reach the controller at {url}: {}", root_cause(&error))))?;
        Ok(Some(client_over(channel)))
    }
}

/// One that has been removed is `PATH (deleted)`, which no command can enter. With none, commands would run at home.
fn current_directory() -> String {
    let directory = std::env::current_dir().or_else(|_| std::fs::read_link("/proc/self/cwd"));
    posel_proto::text::encode(directory.unwrap_or_default().as_os_str())
}

/// A `posel serve` has a directory of its own.
fn absolute_if_path(source: &str) -> String {
    match std::path::absolute(source) {
        Ok(path) if !source.contains(',') || Path::new(source).exists() => path.to_string_lossy().into_owned(),
        _ => source.to_owned(),
    }
}

async fn connect_unix(path: PathBuf) -> Result<Channel, tonic::transport::Error> {
    let connector = tower::service_fn(move |_| {
        let path = path.clone();
        async move { UnixStream::connect(&ShortPath::to(&path)?).await.map(TokioIo::new) }
    });
    endpoint().connect_with_connector(connector).await
}

fn endpoint() -> Endpoint {
    // The connection's window is the larger, so that a stream that nobody reads cannot hold up a cancel.
    Endpoint::from_static("http://posel")
        .initial_stream_window_size(WINDOW_BYTES / 4)
        .initial_connection_window_size(WINDOW_BYTES)
        // The default frame would take sixteen writes for each chunk of output.
        .max_frame_size(256 << 10)
}

fn client_over<S>(service: S) -> Client
where
    S: Service<http::Request<Body>, Response = http::Response<Body>> + Clone + Send + Sync + 'static,
    S::Error: Into<StdError>,
    S::Future: Send + 'static,
{
    let service = service.map_request(|mut request: http::Request<Body>| {
        posel_telemetry::inject(request.headers_mut());
        request
    });
    let transport = Transport::new(service.map_err(|error| tonic::Status::from_error(error.into())));
    ControllerClient::new(transport).max_decoding_message_size(MAX_MESSAGE_BYTES)
}
