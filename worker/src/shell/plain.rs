//! Recognises a command that is only a program and plain words, such as `systemctl is-active nginx`.
//!
//! All that bash would do with it is start the program, and starting bash takes twice as long as most such commands.
//! Whatever is in any doubt is left to bash.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::environment::Environment;

/// Bash's keywords and built-ins, less those that are not plain words.
const BASH_WORDS: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue \
    coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function \
    getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly \
    return select set shift shopt source suspend test then time times trap true type typeset ulimit umask unalias \
    unset until wait while";
/// Variables whose names start so can give bash functions, options or a file to read first.
const BASH_SETTINGS: [&str; 4] = ["BASH", "SHELLOPTS", "POSIX", "EXECIGNORE"];

pub struct Plain {
    pub program: PathBuf,
    /// The program's name comes first.
    pub arguments: Vec<OsString>,
    /// As bash would have passed it on.
    pub environment: Environment,
}

impl Plain {
    /// `environment` has the command's directory as PWD.
    pub fn recognise(command: &str, environment: &Environment) -> Option<Self> {
        if !command.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -_./:,+@%=".contains(&byte)) {
            return None;
        }
        let name = command.split_whitespace().next()?;
        let variable = |name: &str| environment.get(OsStr::new(name));
        let is_setting =
            |name: &OsString| BASH_SETTINGS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()));
        if name.contains(['=', '%', '/'])
            || BASH_WORDS.split(' ').any(|word| word == name)
            || environment.keys().any(is_setting)
            || Path::new(variable("PWD")?).iter().any(|part| part == "..")
        {
            return None;
        }
        let program = look_up(name, variable("PATH")?)?;
        let level = variable("SHLVL").map_or(Some(0), |level| level.to_str()?.parse::<u8>().ok())?;
        let mut environment = environment.clone();
        environment.retain(|name, _| name != "PS1" && name != "PS2");
        environment.insert("SHLVL".into(), level.checked_add(1)?.to_string().into());
        environment.insert("_".into(), program.clone().into());
        Some(Self { program, arguments: command.split_whitespace().map(Into::into).collect(), environment })
    }
}

fn look_up(name: &str, search_path: &OsStr) -> Option<PathBuf> {
    let directories = std::env::split_paths(search_path).take_while(|directory| directory.is_absolute());
    directories.map(|directory| directory.join(name)).find(|file| rustix::fs::access(file, Access::EXEC_OK).is_ok())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn environment(extra: &[(&str, &str)]) -> Environment {
        let usual = [("PATH", "/nowhere:/usr/bin:/bin"), ("PWD", "/"), ("OLDPWD", "/usr"), ("PS1", "> ")];
        usual.iter().chain(extra).map(|(name, value)| (name.into(), value.into())).collect()
    }

    fn lines(command: &mut Command, environment: &Environment) -> Vec<String> {
        let output = command.env_clear().envs(environment).current_dir("/").output().unwrap();
        let mut lines: Vec<_> = String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect();
        lines.sort();
        lines
    }

    fn in_bash(command: &str, environment: &Environment) -> Vec<String> {
        lines(Command::new("/bin/bash").args(["--norc", "-c", &format!("{command}; :")]), environment)
    }

    #[test]
    fn the_program_gets_what_bash_would_give_it() {
        for environment in [environment(&[]), environment(&[("SHLVL", "3")])] {
            for command in ["env", " basename  -a a=b:c,d+e@f%g -- ./-_ "] {
                let plain = Plain::recognise(command, &environment).unwrap();
                let direct = lines(Command::new(&plain.program).args(&plain.arguments[1..]), &plain.environment);
                assert_eq!(direct, in_bash(command, &environment));
            }
        }
    }

    #[test]
    fn anything_else_is_left_to_bash() {
        for command in ["", "A=b env", "ls ~", "ls *", "ls\nls", "ls #", "ls {a,b}", "ls $A", "./ls", "no-such"] {
            assert!(Plain::recognise(command, &environment(&[])).is_none(), "{command}");
        }
        for setting in [("BASH_ENV", "a"), ("BASH_FUNC_ls%%", "() { :; }"), ("PATH", ":/bin"), ("PWD", "/usr/..")] {
            assert!(Plain::recognise("ls", &environment(&[setting])).is_none(), "{setting:?}");
        }
        let own_words = in_bash("compgen -bk", &environment(&[]));
        let unlisted: Vec<_> = own_words.iter().filter(|word| !BASH_WORDS.split(' ').any(|w| w == *word)).collect();
        assert_eq!(unlisted, ["!", "[", "[[", "]]", "{", "}"]);
    }
}
