# shellcheck shell=bash
# What the other scripts need of the machine. Each function does nothing when its part is there.

fail() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

# install_package WHAT DEBIAN_PACKAGE HOMEBREW_FORMULA
install_package() {
  echo "Installing $1..." >&2
  if has apt-get; then
    # One broken source must not stop an installation from the others.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$2"
  elif has brew; then
    brew install "$3"
  else
    false
  fi >&2 || fail "could not install $1. Install it with your package manager, then run this again."
}

need_rust() {
  has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  has cargo || fail "Rust is missing. Install it from https://rustup.rs, then run this again."
  has "${CC:-cc}" || fail "a C compiler is missing. Run 'apt-get install build-essential' or 'xcode-select --install'."
}

# need_rust_targets TRIPLE...: puts a Rust that can compile for those targets on the PATH. Where micromamba is,
# that is conda-forge's, kept in target/, so that the system's own Rust stays as it is.
need_rust_targets() {
  local rust=$target/tools/rust version=1.96.0 triple lacking=() parts
  for triple; do
    [[ -d $(rustc --print target-libdir --target "$triple") ]] || lacking+=("$triple")
  done
  ((${#lacking[@]})) || return 0
  if ! has micromamba; then
    rustup target add "${lacking[@]}" >&2 || fail "Rust can't compile for $*. Install rustup or micromamba."
    return
  fi
  parts=("rust=$version")
  for triple in "$(rustc --print host-tuple)" "$@"; do parts+=("rust-std-$triple=$version"); done
  # Its dependencies are a C compiler, which the system already has.
  from_conda_forge rust --no-deps "${parts[@]}"
  PATH=$rust/bin:$PATH
}

# Zig compiles C for macOS with no Apple SDK. Its makers publish it on PyPI.
need_zig() {
  local folder=$target/tools/zig version=0.15.2
  if [[ ! -d $folder/ziglang-$version.dist-info ]]; then
    need_python_tools
    echo "Installing Zig in $folder..." >&2
    rm -rf "$folder"
    python -m pip install --quiet --disable-pip-version-check --target "$folder" "ziglang==$version" >&2
  fi
  PATH=$folder/ziglang:$PATH
}

# Looks where the server does (services/devtools/src/postgres/installation.rs).
has_postgres() {
  local initdb
  for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb /usr/pgsql-*/bin/initdb \
    /{opt/homebrew,usr/local}/opt/postgresql*/bin/initdb; do
    [[ -x $initdb && $("$initdb" --version) =~ \)\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 15)) && return
  done
  return 1
}

need_postgres() {
  if [[ -n ${COUNTERSIGN_POSTGRES_BIN:-} ]] || has_postgres; then return; fi
  install_package PostgreSQL postgresql postgresql@17
  has_postgres || fail "this system's PostgreSQL is older than 15. See https://www.postgresql.org/download/."
}

# Go's signed-note library checks our checkpoints. Without apt, that one test is skipped.
need_go() {
  has apt-get || return 0
  has go || install_package Go golang-go go
  [[ -d /usr/share/gocode/src/golang.org/x/mod ]] || install_package "Go's x/mod" golang-golang-x-mod-dev go
}

# Playwright drives the system's Chromium. Without apt, and without a Chromium, those tests are skipped.
need_chromium() {
  has apt-get || return 0
  has chromium || has chromium-browser || has google-chrome || install_package Chromium chromium chromium
}

# The tests start an OpenSSH server of their own, on loopback.
need_sshd() {
  if has sshd || [[ -x /usr/sbin/sshd ]]; then return; fi
  if has apt-get; then
    echo "Creating /etc/ssh/sshd_not_to_be_run, so that installing OpenSSH opens no port." >&2
    as_root install -D -m 644 /dev/null /etc/ssh/sshd_not_to_be_run
  fi
  install_package "OpenSSH's server" openssh-server openssh
}

# The tests start GNOME Keyring on a D-Bus of their own. Without apt, and without it, they are skipped.
need_keyring() {
  has apt-get || return 0
  has dbus-daemon || install_package D-Bus dbus-daemon dbus
  has gnome-keyring-daemon || install_package "GNOME Keyring" gnome-keyring gnome-keyring
  has secret-tool || install_package secret-tool libsecret-tools libsecret
}

# The tests ship through a real proxy. Debian's tinyproxy-bin starts no service.
need_tinyproxy() {
  has tinyproxy || install_package Tinyproxy tinyproxy-bin tinyproxy
}

# Small programs that single tests call. Debian's systemd package starts nothing where systemd is not running.
need_system_tools() {
  has apt-get || return 0
  has curl || install_package curl curl curl
  has git || install_package Git git git
  has systemd-analyze || install_package systemd-analyze systemd systemd
}

# The fault harness sets clocks with it. Without apt, its tests are skipped.
need_faketime() {
  has apt-get || return 0
  compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1' >/dev/null || install_package libfaketime libfaketime libfaketime
}

# from_conda_forge FOLDER PACKAGE...: keeps them in target/tools/FOLDER. Fails where there is no micromamba.
from_conda_forge() {
  local prefix=$target/tools/$1
  shift
  [[ -e $prefix/installed && $(<"$prefix/installed") == "$*" ]] && return
  has micromamba || return
  echo "Installing $* in $prefix..." >&2
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >&2 || fail "could not install $*."
  echo "$*" >"$prefix/installed"
}

# What the production drills meet. A drill whose program is missing is skipped, or in CI fails.
need_production_tools() {
  from_conda_forge operations vault=2.0 kubernetes-helm=4.2 kubernetes-{server,client}=1.34 etcd=3.4 || true
  from_conda_forge postgresql postgresql=18 || true
  from_conda_forge broker gitea=1.25 gh=2 awscli=2 seaweedfs=4.18 || true
  has apt-get || return 0
  has haproxy || [[ -x /usr/sbin/haproxy ]] || install_package HAProxy haproxy haproxy
  has pgbouncer || [[ -x /usr/sbin/pgbouncer ]] || install_package PgBouncer pgbouncer pgbouncer
  has dpkg-shlibdeps || install_package "Debian's packaging tools" dpkg-dev dpkg
  has promtool || [[ -x $target/tools/usr/bin/promtool ]] || unpack_promtool
}

# Installing Debian's package would start a Prometheus on every interface, and conda-forge's has no promtool.
unpack_promtool() (
  echo "Unpacking promtool in $target/tools..." >&2
  mkdir -p "$target/tools" && cd "$target/tools" || exit
  as_root apt-get update -qq || true
  apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus
  dpkg-deb --fsys-tarfile prom*.deb | tar -x ./usr/bin/promtool
  rm prom*.deb
)

need_release_linters() {
  if has cargo-deny && has buf && has actionlint; then return; fi
  from_conda_forge linters cargo-deny=0.19 buf=1.66 actionlint=1.7 ||
    fail "install micromamba, or else cargo-deny, buf and actionlint."
  PATH=$PATH:$target/tools/linters/bin
}

has_python() {
  python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

# Puts the tools of tests/requirements.txt on the PATH.
need_python_tools() {
  local venv=$target/venv
  if ! cmp -s tests/requirements.txt "$venv/requirements.txt" || ! "$venv/bin/pytest" --version &>/dev/null; then
    has_python || install_package Python python3-venv python
    has_python || fail "the tests need python3 to be Python 3.11 or later."
    echo "Installing the test tools in $venv..." >&2
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement tests/requirements.txt
    cp tests/requirements.txt "$venv/"
  fi
  PATH=$venv/bin:$PATH
}

has_node() {
  node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(+(a * 100 + b < 2019))' 2>/dev/null
}

# Installs the packages of tests/package-lock.json for the programs in tests/node, and puts their tools on the PATH.
need_node_tools() {
  local tools=$target/node
  has_node || install_package Node.js nodejs node
  has_node || fail "the tests need Node.js 20.19 or later. See https://nodejs.org/en/download."
  if ! cmp -s tests/package-lock.json "$tools/installed.json"; then
    has npm || install_package npm npm node
    echo "Installing the test tools in $tools..." >&2
    mkdir -p "$tools"
    cp tests/package.json tests/package-lock.json "$tools/"
    (cd "$tools" && npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error) >&2
    cp tests/package-lock.json "$tools/installed.json"
  fi
  # A plain `npm install` in tests/ leaves a folder in the link's place.
  [[ -L tests/node_modules ]] || rm -rf tests/node_modules
  ln -sfn "$tools/node_modules" tests/node_modules
  PATH=$tools/node_modules/.bin:$PATH
}

# Installs Claude Code, Codex and Gemini CLI (800 MB). Their tests need a network namespace, and are skipped without.
need_agent_clients() {
  local clients=$target/clients
  unshare --map-root-user --net true 2>/dev/null || return 0
  if ! cmp -s tests/clients/package-lock.json "$clients/installed.json"; then
    echo "Installing the real agent clients in $clients..." >&2
    mkdir -p "$clients"
    cp tests/clients/package.json tests/clients/package-lock.json "$clients/"
    (cd "$clients" && npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error) >&2
    cp tests/clients/package-lock.json "$clients/installed.json"
  fi
  ln -sfn "$clients/node_modules" tests/clients/node_modules
}

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
target=${CARGO_TARGET_DIR:-target}
[[ $target == /* ]] || target=$PWD/$target
