# A sandbox's main process: it waits for the worker to be uploaded, and runs it. The sandbox ends when this does.
#
# Arguments: the workspace, the path at which the worker appears, tenths of a second to wait, and the worker's flags.

worker=$2 patience=$3 waited=0
mkdir -p "$1"
shift 3
until [ -x "$worker" ]; do
    # An upload that is making progress may take as long as it needs.
    now=$(ls -ln "$HOME"/.cache/posel-bin-* /var/tmp/posel-bin-* /tmp/posel-bin-* 2>/dev/null)
    [ "$now" = "$before" ] || before=$now waited=0
    [ $((waited += 1)) -le "$patience" ] || exit 1
    sleep 0.1 || { sleep 1; waited=$((waited + 9)); }
done
# Not `exec`: a shell that waits also reaps orphans.
"$worker" serve --lease "$@"
exit
