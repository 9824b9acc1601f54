# shellcheck shell=bash
# A cluster's programs. Each leads a process group, recorded in pids/NAME, and writes to logs/NAME.

: "${state:?}"

# start NAME COMMAND...: the command line must name the state folder, which is how `running` knows it.
start() {
  local name=$1
  shift
  (
    cd "$state" || exit
    set -m
    nohup "$@" </dev/null >>"logs/$name" 2>&1 &
    echo $! >"pids/$name"
  )
}

# Like `start`, in the node's private network if there is one.
start_inside() {
  if has_node; then
    start "$1" nsenter --target "$(<"$state/pids/node")" --net "${@:2}"
  else
    start "$@"
  fi
}

has_node() { [[ -e $state/network ]]; }

# A recorded id may since have gone to a stranger, so the command line is compared too.
running() {
  [[ -s $state/pids/$1 && $(ps -ww -o args= -p "$(<"$state/pids/$1")") == *"$state"* ]]
}

group_has_ended() {
  ps -A -o pgid= -o stat= | awk -v group="$1" '$1 == group && $2 !~ /^Z/ { exit 1 }'
}

stop() {
  if running "$1"; then
    local group
    group=$(<"$state/pids/$1")
    kill -KILL -- "-$group" 2>/dev/null || true
    eventually group_has_ended "$group"
  fi
  rm -f "$state/pids/$1"
}

# ready_when NAME COMMAND...: waits for the command to succeed, but not for a program that has ended.
ready_when() {
  local name=$1 deadline=$((SECONDS + 300))
  shift
  until "$@" >/dev/null 2>&1; do
    sleep 0.3
    if ! running "$name" || ((SECONDS > deadline)); then
      tail -n 20 "$state/logs/$name" >&2
      die "$name did not become ready; its log ends as above"
    fi
  done
}

inside() {
  if has_node; then nsenter --target "$(<"$state/pids/node")" --net "$@"; else "$@"; fi
}

admin() { inside kubectl --kubeconfig "$state/kubeconfig" --cache-dir "$state/kubectl-cache" "$@"; }
