# Sourced by the scripts here. Makes a virtual environment with kscheduler and the extras in
# $extras (default: dev), at the pinned versions, and puts it first on PATH.
# KSCHEDULER_VENV names a ready environment to use instead; PYTHON, the interpreter for a new one.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${KSCHEDULER_VENV:-$root/.venv}

if [ -z "${KSCHEDULER_VENV:-}" ]; then
  python=${PYTHON:-python3}
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "kscheduler needs Python 3.11 or later; set PYTHON to such an interpreter" >&2
    exit 2
  fi
  stamp=$venv/installed-${extras:=dev}
  wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing kscheduler[$extras] into $venv" >&2
    [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
    "$venv/bin/pip" install --quiet --constraint "$root/constraints.txt" --editable "$root[$extras]" >&2
    echo "$wanted" >"$stamp"
  fi
fi

export PATH="$venv/bin:$PATH"
