//! Turns a request's `Work` into something that runs.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use posel_proto::work::Kind;
use posel_proto::{Context, Exit, FileOperation, JobInput, OutputMode, Process, Work, process, text};
use rustix::process::geteuid;
use tokio::net::UnixListener;
use tokio::sync::OnceCell;

use super::process::{Elevation, Plan, run as run_process};
use super::supervisors::Supervisors;
use super::{Execution, cancellation, failure};
use crate::files::{self, Place};
use crate::modes;
use crate::shell::environment::{self, Environment};
use crate::shell::login;
use crate::shell::state::Origin;
use crate::supervisor::messages::{Launch, Program};
use crate::system::host::Account;
use crate::system::{own_binary, random_name, socket};

/// Start-up files that take longer are given up on.
const LOGIN_TIMEOUT_MS: u64 = 5_000;

/// What all of a worker's executions share.
pub struct Runner {
    account: Account,
    /// Where the askpass finds the daemon.
    callbacks: String,
    descriptor_limit: Option<u64>,
    login: OnceCell<Environment>,
    supervisors: Arc<Supervisors>,
}

impl Runner {
    pub fn new(account: Account, callbacks: String, descriptor_limit: Option<u64>) -> Self {
        Self { account, callbacks, descriptor_limit, login: OnceCell::new(), supervisors: Arc::default() }
    }

    /// Gives up what is kept only for speed.
    pub fn rest(&self) {
        self.supervisors.dismiss_spare();
    }

    /// Returns when the execution is drained. `job` is the execution that job input is for.
    pub async fn run(&self, execution: &Arc<Execution>, work: Work, job: Option<Arc<Execution>>) {
        let context = work.context.unwrap_or_default();
        let through_sudo = work.sudo && !geteuid().is_root();
        let result = match work.kind {
            Some(Kind::Process(process)) => self.run_process(execution, process, context, through_sudo).await,
            Some(Kind::File(operation)) => self.run_file(execution, operation, context, through_sudo).await,
            Some(Kind::JobInput(input)) => run_input(execution, input, job).await,
            None => Err(io::Error::other("this worker does not know that kind of work")),
        };
        if let Err(error) = result {
            execution.conclude(failure(error));
        }
        execution.refuse_input();
        execution.disconnect_input().await;
    }

    async fn run_process(
        &self,
        execution: &Execution,
        mut process: Process,
        context: Context,
        through_sudo: bool,
    ) -> io::Result<()> {
        let home = self.home(&context);
        let workdir = match context.workdir.as_str() {
            relative if !relative.starts_with('~') => relative.into(),
            _ => self.place(&context)?.directory,
        };
        let transfer = |mode: &str, path: &str| {
            let path = self.place(&context)?.resolve(path).map_err(io::Error::other)?;
            let program = Program::executable(own_binary::PATH, &[mode.as_ref(), path.as_ref()]);
            io::Result::Ok(self.launch(program, &Environment::new()))
        };
        let mut launch = match process.program.take() {
            Some(process::Program::Command(command)) => Launch {
                directory: bytes(self.directory(&context)?.unwrap_or_default()),
                workdir: bytes(workdir),
                home: bytes(home),
                pty: process.pty,
                collect_state: process.collect_state && !through_sudo,
                ..self.launch(Program::Command(command), &Environment::new())
            },
            Some(process::Program::Pack(path)) => transfer(modes::PACK, &path)?,
            Some(process::Program::Unpack(path)) => transfer(modes::UNPACK, &path)?,
            None => return Err(io::Error::other("this worker does not know that kind of program")),
        };

        let is_command = matches!(launch.program, Some(Program::Command(_)));
        let mut base = if is_command { self.base_environment(&context).await } else { self.bare_environment(&context) };
        // Under sudo, root keeps the environment that sudo gives it.
        let for_sudo = through_sudo.then(|| std::mem::take(&mut base));
        environment::add_defaults(&mut base, &process);
        let mut given = base.clone();
        environment::add_state(&mut given, &context.state.clone().unwrap_or_default());
        environment::add_call(&mut given, &context);
        launch.environment = environment::to_entries(&given);

        let plan = match for_sudo {
            Some(environment) => self.elevate(process, launch, &environment)?,
            None => {
                let origin = launch.collect_state.then_some(Origin { context, base, given });
                Plan { process, launch, origin, elevation: None }
            }
        };
        if execution.cancelled.load(Ordering::Relaxed) {
            execution.conclude(cancellation());
            return Ok(());
        }
        run_process(execution, plan, &self.supervisors).await
    }

    async fn run_file(
        &self,
        execution: &Arc<Execution>,
        operation: FileOperation,
        context: Context,
        through_sudo: bool,
    ) -> io::Result<()> {
        let place = self.place(&context)?;
        if through_sudo {
            let launch = Launch {
                program: Some(Program::File(Box::new(operation))),
                directory: bytes(place.directory),
                home: bytes(place.home),
                ..Launch::default()
            };
            let process = Process { merge_stderr: true, ..Process::default() };
            let plan = self.elevate(process, launch, &self.bare_environment(&context))?;
            return run_process(execution, plan, &self.supervisors).await;
        }
        let shared = execution.clone();
        let exit = tokio::task::spawn_blocking(move || file_operation(operation, &place, &shared.cancelled)).await?;
        execution.conclude(exit);
        Ok(())
    }

    /// A plan that starts sudo, and has the supervisor under it run `launch`. Nothing of the work is in sudo's
    /// arguments or environment.
    fn elevate(&self, process: Process, launch: Launch, environment: &Environment) -> io::Result<Plan> {
        let address = format!("@posel-root/{}", random_name()?);
        let listener = UnixListener::from_std(socket::listen(&address)?)?;
        let (binary, uid) = (own_binary::path_for_root(), geteuid().as_raw().to_string());
        let arguments =
            ["-A".as_ref(), binary.as_os_str(), modes::SUPERVISE_AS_ROOT.as_ref(), address.as_ref(), uid.as_ref()];
        let sudo = Launch { pty: process.pty, ..self.launch(Program::executable("sudo", &arguments), environment) };
        Ok(Plan { process, launch: sudo, origin: None, elevation: Some(Elevation { listener, launch }) })
    }

    fn launch(&self, program: Program, environment: &Environment) -> Launch {
        Launch {
            program: Some(program),
            environment: environment::to_entries(environment),
            descriptor_limit: self.descriptor_limit,
            ..Launch::default()
        }
    }

    fn home(&self, context: &Context) -> PathBuf {
        let home = context.base_environment.iter().find_map(|entry| entry.strip_prefix(b"HOME=/"));
        home.map_or_else(|| self.account.home.clone(), |home| Path::new("/").join(os_str(home)))
    }

    /// The agent's directory, if it has one. One from the configuration may be relative, or start with `~`.
    fn directory(&self, context: &Context) -> io::Result<Option<PathBuf>> {
        let Some(state) = context.state.as_ref().filter(|state| !state.directory.is_empty()) else { return Ok(None) };
        if state.directory.starts_with('/') {
            return Ok(Some(text::decode(&state.directory).into()));
        }
        let home = self.home(context);
        Place { directory: home.clone(), home }.resolve(&state.directory).map(Some).map_err(io::Error::other)
    }

    fn place(&self, context: &Context) -> io::Result<Place> {
        let home = self.home(context);
        let mut place = Place { directory: self.directory(context)?.unwrap_or_else(|| home.clone()), home };
        if !context.workdir.is_empty() {
            place.directory = place.resolve(&context.workdir).map_err(io::Error::other)?;
        }
        Ok(place)
    }

    async fn base_environment(&self, context: &Context) -> Environment {
        if !context.base_environment.is_empty() {
            return self.bare_environment(context);
        }
        let mut environment = self.login.get_or_init(|| self.read_login_environment()).await.clone();
        environment::add_essentials(&mut environment, &self.callbacks);
        environment
    }

    /// The environment for what is not worth reading start-up files for.
    fn bare_environment(&self, context: &Context) -> Environment {
        let mut environment = match context.base_environment.as_slice() {
            [] => login::inherited(&self.account),
            entries => environment::from_entries(entries.iter().map(AsRef::as_ref)),
        };
        environment::add_essentials(&mut environment, &self.callbacks);
        environment
    }

    async fn read_login_environment(&self) -> Environment {
        let inherited = login::inherited(&self.account);
        let launch =
            Launch { home: bytes(self.account.home.clone()), ..self.launch(login::program(&self.account), &inherited) };
        let process = Process { timeout_ms: LOGIN_TIMEOUT_MS, ..Process::default() };
        let plan = Plan { process, launch, origin: None, elevation: None };
        let shell = Arc::new(Execution::new(Some(OutputMode::Lossless)));
        // A task of its own, since start-up files may leave something running, such as an ssh-agent.
        let (driven, supervisors) = (shell.clone(), self.supervisors.clone());
        tokio::spawn(async move {
            if let Err(error) = run_process(&driven, plan, &supervisors).await {
                driven.conclude(failure(error));
            }
        });
        shell.until(|progress| progress.finished.is_some()).await;
        let output = shell.progress().output[0].read(0, u64::MAX, usize::MAX);
        login::read(&output.ok().flatten().unwrap_or_default().1, inherited)
    }
}

/// Runs a file operation on this thread.
pub fn file_operation(operation: FileOperation, place: &Place, cancelled: &AtomicBool) -> Exit {
    match files::run(operation, place, cancelled) {
        Ok(result) => Exit { file: Some(result), ..Exit::default() },
        Err(_) if cancelled.load(Ordering::Relaxed) => cancellation(),
        Err(error) => failure(error),
    }
}

async fn run_input(execution: &Execution, input: JobInput, job: Option<Arc<Execution>>) -> io::Result<()> {
    let job = job.filter(|job| job.is_process).ok_or_else(|| io::Error::other("the job is not running"))?;
    execution.conclude(tokio::select! {
        biased;
        () = execution.kill_requested.notified() => cancellation(),
        typed = job.type_input(input) => typed.map_or_else(failure, |()| Exit::default()),
    });
    Ok(())
}

fn bytes(path: PathBuf) -> Vec<u8> {
    path.into_os_string().into_vec()
}

fn os_str(bytes: &[u8]) -> &OsStr {
    std::os::unix::ffi::OsStrExt::from_bytes(bytes)
}
