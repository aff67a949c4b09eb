# Shell functions that set up a checkout. The other scripts source this file.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

# Installs Debian packages where that needs no password, and fails elsewhere.
install_packages() {
    local as_root=()
    command -v apt-get >/dev/null || return 1
    if [ "$(id -u)" != 0 ]; then
        sudo -n true 2>/dev/null || return 1
        as_root=(sudo -n)
    fi
    echo "Installing $* with apt-get" >&2
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

find_python() {
    local name
    for name in ${PYTHON:-} python3 python3.14 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "cusim needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 3
}

# Installs cusim into .venv, with the extras in $1, unless that was done for this pyproject.toml and version.
install_cusim() {
    local python stamp=$venv/installed-${1:-plain}
    local metadata=("$root/pyproject.toml" "$root/cusim/version.py")
    cat "${metadata[@]}" | cmp -s - "$stamp" && return
    if [ ! -x "$venv/bin/pip" ]; then
        python=$(find_python) || return
        "$python" -m venv "$venv" >&2 || { install_packages python3-venv && "$python" -m venv "$venv"; } || return
    fi
    echo "Installing cusim into $venv" >&2
    (cd "$root" && "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check --editable ".${1:+[$1]}" >&2) || return
    cat "${metadata[@]}" >"$stamp"
}
