# Sourced by the other scripts: sets $root and $version, and defines need_packages.
root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
# shellcheck disable=SC2034 # not every script reads it
version=$(sed -n 's/^#define TY_VERSION "\(.*\)"/\1/p' "$root/engine/include/tycho.h")

# Installs whichever of the given Debian packages are missing. Off Debian and Ubuntu it can only name them.
need_packages() {
  [ -z "${TYCHO_PREBUILT:-}" ] || return 0
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    [ -n "${TYCHO_HAVE_PACKAGES:-}" ] && return
    echo "Install your system's equivalents of these Debian packages, then set TYCHO_HAVE_PACKAGES=1: $*" >&2
    exit 1
  fi
  local installed package missing=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]}" >&2
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  {
    flock 8 # apt takes one caller at a time, and scripts may run side by side
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
  } 8<"$root/scripts/packages.sh"
}
