# Shared by run and long. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# A cluster that the developer's shell names must not replace the ones that the tests start.
unset RMQ_TEST_NAMESRV RMQ_TEST_BROKER RMQ_TEST_PROXY RMQ_TEST_GRPC NAMESRV_ADDR

timings=()
trap 'stop_aside; printf "%s\n" "" "${timings[@]}"; printf "%5d s  in all\n" "$SECONDS"' EXIT

# stage NAME COMMAND... runs a command and records its time. A failure ends the script.
stage() {
  local name=$1 began=$SECONDS
  shift
  echo "=== $name"
  timings+=("FAILED   $name")
  "$@"
  timings[-1]=$(printf '%5d s  %s' $((SECONDS - began)) "$name")
  echo "${timings[-1]}"
}

# start_aside COMMAND... runs a command in the background, on the CPU time that tests leave while they wait.
start_aside() {
  aside_log=$(mktemp)
  set -m # gives it a process group of its own
  (
    renice -n 19 $BASHPID >/dev/null
    "$@"
  ) </dev/null &>"$aside_log" &
  aside=$!
  set +m
}

# await_aside prints that command's output when it has ended, and returns its status.
await_aside() {
  local status=0
  wait "$aside" || status=$?
  aside=
  cat "$aside_log"
  return $status
}

stop_aside() {
  [ -z "${aside:-}" ] || kill -- "-$aside" 2>/dev/null || true
  rm -f "${aside_log:-}"
}

# in_modules DIRECTORY COMMAND... runs a command in each Go module at or under a directory.
in_modules() {
  local root=$1 file
  shift
  for file in $(find "$root" -name go.mod -not -path '*/testdata/*' | sort); do
    echo "--- ${file%/go.mod}"
    (cd "${file%/go.mod}" && "$@")
  done
}

install_packages() {
  local missing=() sudo=()
  command -v javac >/dev/null || missing+=(default-jdk-headless)
  command -v mvn >/dev/null || missing+=(maven)
  python3 -m pip --version &>/dev/null || missing+=(python3-pip)
  [ -z "${RMQ_TEST_LONG:-}" ] || command -v npm >/dev/null || missing+=(nodejs npm)
  command -v redis-server >/dev/null || missing+=(redis-server)
  compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null || command -v initdb >/dev/null || missing+=(postgresql)
  [ -x /usr/sbin/mysqld ] || command -v mysqld >/dev/null || missing+=(mariadb-server-core)
  command -v chromium >/dev/null || missing+=(chromium)
  command -v promtool >/dev/null || missing+=(prometheus)
  command -v ss >/dev/null || missing+=(iproute2)
  command -v gcc >/dev/null || missing+=(gcc libc6-dev) # for the race detector
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}
