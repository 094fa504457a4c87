# programs.sh PROGRAM...: copies programs of this machine, and the libraries that they load, to the same places under
# the current directory.
set -euo pipefail
for file in "$@" $(ldd "$@" 2>/dev/null | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u); do
  # /lib is a link in the image too.
  install -D "$file" ".$(realpath "$(dirname "$file")")/$(basename "$file")"
done
