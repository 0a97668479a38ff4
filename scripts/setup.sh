# Sourced by the other scripts: `setup EXTRA` installs what is missing, and puts .venv on the PATH.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

has_python() {
  python3 -c 'import ensurepip, os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null
}

# Each argument is PROGRAM or PROGRAM:PACKAGE, by its Debian name.
install_system_packages() {
  local wanted missing=() sudo=()
  for wanted in fusermount3:fuse3 cc:gcc pkg-config git bwrap:bubblewrap "$@"; do
    command -v "${wanted%%:*}" >/dev/null || missing+=("${wanted##*:}")
  done
  pkg-config --exists fuse3 2>/dev/null || missing+=(libfuse3-dev libc6-dev)
  has_python || missing+=(python3 python3-venv python3-dev)
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  if command -v apt-get >/dev/null; then
    echo "Installing with ${sudo[*]:+sudo }apt-get: ${missing[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  else
    echo "Install what your system calls these Debian packages, then run this again: ${missing[*]}" >&2
    return 1
  fi
  has_python || { echo "tmfs needs Python 3.11 or later as python3, with its headers." >&2; return 1; }
}

setup() {
  local extra=$1 stamp
  shift
  install_system_packages "$@"
  stamp=$checkout/.venv/installed-$extra-$(cat "$checkout"/{pyproject.toml,requirements.lock} | cksum | cut -d' ' -f1)
  if [[ ! -e $stamp ]]; then
    echo "Installing tmfs[$extra] into $checkout/.venv, at the versions in requirements.lock"
    python3 -m venv "$checkout/.venv"
    "$checkout/.venv/bin/python" -m pip install --quiet --constraint "$checkout/requirements.lock" --editable "$checkout[$extra]"
    touch "$stamp"
  fi
  PATH=$checkout/.venv/bin:$PATH
  # pip does this for any install but an editable one. Under PYTHONDONTWRITEBYTECODE, each start would take twice as long.
  python -m compileall -q "$checkout"/{tmfs,tm_plugin}
}

# The tests use the newest Git beside the system's, for reftable and SHA-256 repositories, and jj, zsh and fish.
install_test_tools() {
  local tools=$checkout/.tools/git
  install_system_packages zsh fish
  [[ -x $tools/bin/git && -x $tools/bin/jj ]] && return
  command -v micromamba >/dev/null || { echo "The tests need micromamba, to install Git and jj." >&2; return 1; }
  echo "Installing Git and jj from conda-forge into $tools"
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge 'git>=2.45' jujutsu
}

install_pnpm() {
  [[ -x $checkout/.venv/bin/pnpm ]] && return
  echo "Installing pnpm from the npm registry into $checkout/.venv"
  npm install --silent --global --prefix "$checkout/.venv" pnpm@10.34.11
}
