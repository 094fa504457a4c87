# Leads a server's process group, and ends the group when its own stdin closes. That happens however the
# controller ends. Its stdout is the pipe of the server's stderr, by which it finds those that left the group.
trap '' HUP INT TERM

signal() {
    for process in /proc/[0-9]*; do
        [ "$process/fd/2" -ef "/proc/$$/fd/1" ] && kill -s "$1" "${process#/proc/}"
    done
    kill -s "$1" 0
}

read -r _
signal TERM
sleep 1
signal KILL
