# Continues locate.sh: puts the worker in the first directory that can hold it and run it, and starts it.
#
# Given: $build, its SHA-256; $plain_size and $gzip_size; and $identity.

has() { command -v "$1" >/dev/null; };
sound() {
    [ -x "$1" ] && [ $(wc -c <"$1") = "$plain_size" ] &&
        if has sha256sum; then [ "$(sha256sum <"$1")" = "$build  -" ]; fi;
};
# Other controllers may carry other builds, so the three newest stay.
prune() (
    cd "$dir" || exit;
    ls -t worker-* | { read -r old; read -r old; read -r old; while read -r old; do rm -f "$old"; done; };
    find . -name "part-*" -mmin +60 -exec rm -f {} +;
);

if has gzip; then format=gzip size=$gzip_size unpack="gzip -dc"; else format=plain size=$plain_size unpack=cat; fi;
[ -d "$HOME" ] && mkdir -p "$HOME/.cache";
for base do
    [ -d "$base" ] || continue;
    dir=$base/$name;
    worker=$dir/worker-$build;
    # Hosts that share a home can have the same process id.
    part=$dir/part-$identity-$$;
    mkdir -m 700 "$dir" 2>/dev/null || [ -d "$dir" ] || { echo "$base: cannot make a directory" >&2; continue; };
    private || { echo "$dir: not a private directory of this account" >&2; continue; };

    if ! { echo exit >"$part" && chmod 700 "$part"; } 2>/dev/null; then
        echo "$base: full or read-only" >&2;
    elif ! "$part" 2>/dev/null; then
        echo "$base: programs may not run from here" >&2;
    else
        [ -e "$worker" ] && ! sound "$worker" && rm -f "$worker";
        if [ ! -e "$worker" ]; then
            step send "$format";
            # What does not fit is still read, so that the next directory starts afresh.
            head -c "$size" | { $unpack >"$part" || cat >/dev/null; };
            # A link never replaces a file that another host is running.
            sound "$part" && { ln "$part" "$worker" || [ -e "$worker" ] || mv "$part" "$worker"; prune; } 2>/dev/null;
        fi;
        [ -e "$worker" ] && rm -f "$part" && start;
        echo "$base: the worker did not fit, or did not arrive whole" >&2;
    fi;
    rm -f "$part" 2>/dev/null;
done;
echo "no directory can hold the worker and run it; TMPDIR on the target can name one" >&2;
exit 1
