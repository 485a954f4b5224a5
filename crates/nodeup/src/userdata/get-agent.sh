# shellcheck shell=sh
# Comments are left out of the user data.
fail() {
  echo "nodeup: $1" >&2
  exit 1
}

# The URL goes through standard input, since it may hold a secret.
fetch() {
  if command -v curl >/dev/null; then
    printf 'url = "%s"\n' "$1" | curl -gfsSL --connect-timeout 10 --speed-limit 1 --speed-time 30 -K - -o "$2"
  else
    printf '%s\n' "$1" | wget -q -T 30 -t 1 -i - -O "$2"
  fi
}

has_hash() {
  [ -f "$1" ] && [ "$(sha256sum <"$1" | cut -c1-64)" = "$2" ]
}

# get_agent HASH URL...: sets $agent. A source with the wrong bytes is not asked again.
get_agent() {
  hash=$1
  shift
  agent=/usr/local/bin/nodeup
  [ -w /usr/local/bin ] || agent=/opt/bin/nodeup
  has_hash "$agent" "$hash" && return
  # User data that runs again must not undo an update.
  has_hash "$agent" "$(cat /var/lib/nodeup/agent.sha256 2>/dev/null)" && return
  command -v curl >/dev/null || command -v wget >/dev/null || fail "this machine has neither curl nor wget"
  mkdir -p "${agent%/*}"
  new=${agent%/*}/.nodeup.download
  round=0
  while [ $# -gt 0 ] && [ $round -lt 60 ]; do
    for url; do
      shift
      address=${url%%\?*}
      if ! fetch "$url" "$new"; then
        echo "nodeup: cannot download ${address##*@}" >&2
        set -- "$@" "$url"
        continue
      fi
      case $address in *.xz) xz -d <"$new" >"$new.out" && mv "$new.out" "$new" ;; esac
      if has_hash "$new" "$hash"; then
        chmod 755 "$new"
        sync "$new"
        mv "$new" "$agent"
        return
      fi
      echo "nodeup: ${address##*@} does not have the SHA-256 $hash" >&2
    done
    round=$((round + 1))
    [ $# -eq 0 ] || sleep $((round < 5 ? round : 5))
  done
  rm -f "$new" "$new.out"
  fail "no source gave the agent; check --agent-url and --agent-sha256"
}
