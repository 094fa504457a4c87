# Starts the worker if it is cached, and otherwise runs the installer that comes on stdin.
#
# Both scripts are sent as one line, so each statement ends with a semicolon. This one also passes through any login
# shell inside single quotes: it must hold no single quote, backslash or exclamation mark.
#
# Given: choose_build, which sets $build for $machine; and bridge, which execs $worker.

step() { echo; echo "POSEL-STEP $*"; };
start() { step starting; bridge; };
private() { [ -O "$dir" ] && case $(ls -ldn "$dir") in drwx--[-S]---*) ;; *) false;; esac; };

{ read -r system </proc/sys/kernel/ostype && read -r machine </proc/sys/kernel/arch; } 2>/dev/null ||
    { system=$(uname -s); machine=$(uname -m); };
name=posel-bin-${USER:-$(id -u)};
# The last ones are in memory, for when every disk is full.
set -- "${HOME:+$HOME/.cache}" "$TMPDIR" /var/tmp /tmp "$XDG_RUNTIME_DIR" /dev/shm /run /dev;

build=;
choose_build;
for base do
    dir=$base/$name;
    worker=$dir/worker-$build;
    [ "$base" ] && [ -f "$worker" ] && private && start;
done;

step missing "$system" "$machine";
while read -r installer && [ -z "$installer" ]; do :; done;
eval "$installer"
