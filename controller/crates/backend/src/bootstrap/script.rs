//! The shell scripts, each as one line with its parameters in front.

use crate::ConnectError;
use crate::carried::Carried;
use crate::launch::Launch;

/// Architectures whose cached worker starts in one round trip. Others are found by the installer, in two.
const COMMON_ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

/// Without `use_cache`, it goes on to the installer, which checks a cached worker before it starts it.
pub(super) fn locate(launch: &Launch, use_cache: bool) -> String {
    let builds: String = COMMON_ARCHITECTURES
        .iter()
        .filter(|_| use_cache)
        .filter_map(|name| Some(format!("{name}) build={};; ", Carried::for_architecture(name).ok()?.hash())))
        .collect();
    let bridge = match launch.handover {
        Some(path) => format!("[ -e {path} ] || ln -sf \"$worker\" {path}; exec \"$worker\" bridge --no-start"),
        None => "exec \"$worker\" bridge".to_owned(),
    };
    format!(
        "choose_build() {{ case $machine in {builds}*) ;; esac; }}; bridge() {{ {bridge} {}; }}; {}",
        launch.arguments("$build").join(" "),
        one_line(include_str!("locate.sh"))
    )
}

pub(super) fn install(launch: &Launch, worker: &Carried) -> Result<String, ConnectError> {
    Ok(format!(
        "build={} plain_size={} gzip_size={} identity={}; {}\n",
        worker.hash(),
        worker.binary()?.len(),
        worker.gzip().len(),
        launch.identity,
        one_line(include_str!("install.sh"))
    ))
}

fn one_line(script: &str) -> String {
    let code: Vec<_> =
        script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    code.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_script_means_the_same_inside_any_shells_single_quotes() {
        let script = locate(&Launch::of(&["store", "target"], 60), true);
        assert!(!script.contains(['\'', '\\', '!', '\n']), "{script}");
    }
}
