//! Turns Ansible's connection variables into a target's settings. What cannot be honoured refuses the host, since
//! connecting some other way could reach some other machine.

use std::path::{Path, PathBuf};

use posel_config::{BackendKind, Password, TargetConfig, file::resolve_path, yaml::boolean};

use super::{
    ssh_args::SshArgs,
    variables::{Var, Vars},
};

// The spellings of each setting. The first that is set wins, as in Ansible.
const HOST: &[&str] = &["ansible_ssh_host", "ansible_host"];
const USER: &[&str] = &["ansible_ssh_user", "ansible_user"];
const PORT: &[&str] = &["ansible_ssh_port", "ansible_port"];
const KEY: &[&str] = &["ansible_ssh_private_key_file", "ansible_private_key_file"];
const PASSWORD: &[&str] = &["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"];
const HOST_KEY_CHECKING: &[&str] = &["ansible_ssh_host_key_checking", "ansible_host_key_checking"];
const TIMEOUT: &[&str] = &["ansible_ssh_timeout", "ansible_timeout"];

/// Variables that change which machine is reached or how, and have no counterpart.
const SSH_UNSUPPORTED: [&str; 3] = ["ansible_ssh_pkcs11_provider", "ansible_ssh_private_key", "ansible_private_key"];
const DOCKER_UNSUPPORTED: [&str; 2] = ["ansible_docker_extra_args", "ansible_docker_docker_host"];

/// The settings, and the reason if the host must not be connected to.
pub(super) fn settings(name: &str, vars: &Vars, roots: &[PathBuf]) -> (TargetConfig, Option<String>) {
    let mut settings = TargetConfig { backend: BackendKind::Ssh, ..TargetConfig::default() };
    let refusal = Host { name, vars, roots }.apply(&mut settings).err();
    (settings, refusal)
}

struct Host<'a> {
    name: &'a str,
    vars: &'a Vars,
    /// The directories of the inventory's sources.
    roots: &'a [PathBuf],
}

impl Host<'_> {
    fn apply(&self, settings: &mut TargetConfig) -> Result<(), String> {
        if let Some(file) = &self.vars.sealed {
            return Err(format!("{} is vault-encrypted, and may say how to connect", file.display()));
        }
        let connection = self.value(&["ansible_connection"])?.unwrap_or_else(|| "ssh".to_owned());
        match connection.rsplit('.').next().unwrap_or_default() {
            "ssh" | "smart" => self.ssh(settings),
            "paramiko" | "paramiko_ssh" => {
                let own: Vec<_> = self.vars.names().filter(|name| name.starts_with("ansible_paramiko_")).collect();
                self.refuse(&own).and_then(|()| self.ssh(settings))
            }
            "local" => {
                settings.backend = BackendKind::Local;
                Ok(())
            }
            "docker" | "docker_api" => {
                settings.backend = BackendKind::Docker;
                settings.docker_container =
                    self.value(&["ansible_docker_host", "ansible_host"])?.or(Some(self.name.into()));
                settings.docker_user = self.value(&["ansible_docker_user", "ansible_user"])?;
                self.refuse(&DOCKER_UNSUPPORTED)
            }
            _ => Err(format!("ansible_connection={connection} is not supported; ssh, local and docker are")),
        }
    }

    fn ssh(&self, settings: &mut TargetConfig) -> Result<(), String> {
        self.refuse(&SSH_UNSUPPORTED)?;
        if self.value(&["ansible_ssh_executable"])?.is_some_and(|program| !Path::new(&program).ends_with("ssh")) {
            self.refuse(&["ansible_ssh_executable"])?;
        }
        if self.value(&["ansible_shell_type"])?.is_some_and(|shell| ["cmd", "powershell"].contains(&shell.as_str())) {
            return Err("Windows hosts are not supported".to_owned());
        }

        // In the order of Ansible's command line, where the first value of an option wins.
        let mut args = SshArgs::default();
        self.arguments("ansible_ssh_args", &mut args)?;
        if self.value(HOST_KEY_CHECKING)?.is_some_and(|check| check == "0" || boolean(&check) == Some(false)) {
            args.option("StrictHostKeyChecking", "no");
        }
        for (option, names) in [("Port", PORT), ("IdentityFile", KEY), ("User", USER), ("ConnectTimeout", TIMEOUT)] {
            self.value(names)?.inspect(|value| args.option(option, value));
        }
        self.arguments("ansible_ssh_common_args", &mut args)?;
        self.arguments("ansible_ssh_extra_args", &mut args)?;

        let place = self.value(HOST)?.unwrap_or_else(|| self.name.to_owned());
        let (login, host) =
            place.rsplit_once('@').map_or((None, &*place), |(user, host)| (Some(user.to_owned()), host));
        let user = args.user.or(login);
        for (what, word) in [("host", Some(host)), ("user", user.as_deref())] {
            let is_odd =
                |word: &&str| word.starts_with('-') || word.contains(['#', ';']) || word.contains(char::is_control);
            if let Some(word) = word.filter(is_odd) {
                return Err(format!("{word:?} is not a {what} name"));
            }
        }
        let port = |port: String| port.parse().ok().filter(|port| *port > 0).ok_or(format!("{port:?} is not a port"));
        settings.ssh_port = args.port.map(port).transpose()?;
        settings.ssh_host = Some(host.to_owned());
        settings.ssh_user = user;
        settings.ssh_key = args.key.map(|key| self.path(&key));
        settings.ssh_config = args.config.map(|config| self.path(&config));
        settings.ssh_options = args.options;
        // A password that cannot be read changes no destination: a key may do, or the operator is asked.
        settings.ssh_password = self.value(PASSWORD).ok().flatten().map(Password::new);
        Ok(())
    }

    fn arguments(&self, name: &str, args: &mut SshArgs) -> Result<(), String> {
        self.value(&[name])?.map_or(Ok(()), |text| args.read(&text)).map_err(|cause| format!("{name}: {cause}"))
    }

    fn value(&self, names: &[&str]) -> Result<Option<String>, String> {
        let Some((name, var)) = names.iter().find_map(|name| Some((name, self.vars.get(name)?))) else {
            return Ok(None);
        };
        let text = match var {
            Var::Text(text) => text.to_string(),
            Var::Templated(template) => self.fill(template).ok_or_else(|| format!("{name} is templated"))?,
            _ => return Err(format!("{name} is vaulted")),
        };
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    /// Fills in a template that only names plain variables, such as `{{ inventory_hostname }}.example.org`.
    fn fill(&self, template: &str) -> Option<String> {
        const MAX_BYTES: usize = 4096;
        let mut pieces = template.split("{{");
        let mut text = pieces.next()?.to_owned();
        for piece in pieces {
            let (name, after) = piece.split_once("}}")?;
            let value = match name.trim() {
                "inventory_hostname" => self.name,
                "inventory_dir" if self.roots.len() == 1 => self.roots.first()?.to_str()?,
                name => self.vars.text(name)?,
            };
            text.extend([value, after]);
            if text.len() > MAX_BYTES {
                return None;
            }
        }
        matches!(Var::from_text(&text), Var::Text(_)).then_some(text)
    }

    fn refuse(&self, names: &[&str]) -> Result<(), String> {
        let is_set = |name: &&&str| self.vars.get(name).is_some() && self.vars.text(name) != Some("");
        names.iter().find(is_set).map_or(Ok(()), |name| Err(format!("{name} is not supported")))
    }

    /// Ansible starts a relative path where it is run: usually beside the inventory, or one directory above.
    fn path(&self, path: &str) -> PathBuf {
        let bases = self.roots.iter().flat_map(|root| root.ancestors().take(2));
        let from_here = || resolve_path(path, &std::env::current_dir().unwrap_or_default());
        bases.map(|base| resolve_path(path, base)).find(|path| path.exists()).unwrap_or_else(from_here)
    }
}
