# What tests/run and tests/bench share. They source it from the repository's root.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$target/tools
# An incremental cache would only be written and thrown away.
[ -z "${CI:-}" ] || export CARGO_INCREMENTAL=0

install_packages() {
  local missing=() as_root=()
  for package; do
    dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_program PACKAGE PROGRAM: puts one program of a package into $tools, without its service and dependencies.
unpack_program() {
  ! command -v "$2" >/dev/null || return 0
  mkdir -p "$tools"
  (cd "$tools" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$1")
  dpkg-deb --fsys-tarfile "$tools/$1"_*.deb | tar -x -C "$tools" --strip-components 3 "./usr/bin/$2"
  rm "$tools/$1"_*.deb
}

# install_python NAME REQUIREMENT...: sets $venv to an environment that has them.
install_python() {
  venv=$target/python/$1
  shift
  [ "$(cat "$venv/requirements" 2>/dev/null)" != "$*" ] || return 0
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
  echo "$*" >"$venv/requirements"
}
