# Stands in for a reader's terminal: it comes before the commands of each page.
set -eE -o pipefail
servers=()
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
trap 'kill -9 "${servers[@]}" 2>/dev/null || true' EXIT

# serve starts a server, and waits until it says that it is ready.
serve() {
  exec {output}< <(exec "$@" 2>&1)
  servers+=($!)
  while read -r line <&$output; do
    echo "$line"
    [[ $line =~ is\ ready|\ serves\  ]] && return
  done
  return 1
}

actionmesh() {
  case $1 in
  dev)
    # The new one takes the place of the last, whose output ends when it has gone.
    [ -z "$dev" ] || { kill -9 "$dev" && cat <&$dev_output; }
    serve "$BINARY" "$@" --listen "$BROKER" --http "$GATEWAY"
    dev=$! dev_output=$output
    ;;
  worker) serve "$BINARY" "$@" ;;
  *) "$BINARY" "$@" ;;
  esac
}

# Only "go run" comes here, and its programs are built already.
go() {
  local program=$EXAMPLES/${2##*/}
  [ "$2" != ./cmd/actionmesh ] || program=$BINARY
  ${BACKGROUND:+serve} "$program" "${@:3}"
}

# It tries again, as the gateway hears of a new worker a moment after it starts.
curl() { command curl -q --fail --no-progress-meter --noproxy '*' --retry 4 --retry-all-errors "$@"; }

actionmesh dev
