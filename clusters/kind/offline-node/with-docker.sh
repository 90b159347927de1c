#!/bin/bash
# Usage (as root): with-docker.sh STATE_DIR IMAGE ARCHIVE COMMAND [ARG...]
#
# Runs COMMAND beside a private Docker engine that holds IMAGE, loaded from ARCHIVE if need be.
# Both share a new network namespace with no route out. The engine also has its own mount and
# PID namespaces, so ending its first process ends every container. Images stay in STATE_DIR.
set -euo pipefail
[ $# -ge 4 ] || { echo "usage: $0 STATE_DIR IMAGE ARCHIVE COMMAND [ARG...]" >&2; exit 2; }
here=$(dirname "$(realpath "$0")")
mkdir -p "$1"
state=$(realpath "$1")
image=$2 archive=$3
shift 3
exec 9>"$state/lock"
flock -n 9 || { echo "$0: $state is in use; --state-dir names another" >&2; exit 1; }

cgroup=private-docker-$$
engine='' command='' pass_on=TERM
export DOCKER_HOST=unix://$state/docker.sock DOCKER_CONFIG=$state/client
unset DOCKER_CONTEXT

# kind mounts /lib/modules, and Docker creates that directory if it is missing.
[ -e /lib/modules ] && had_modules=yes || had_modules=no

# Left in place, kind's nodes would restart with the next engine.
remove_containers() {
    timeout 10 docker ps -aq 2>/dev/null | xargs -r timeout 60 docker rm -fv >/dev/null
}

# shellcheck disable=SC2317,SC2329 # the trap below calls it
teardown() {
    set +e
    trap '' INT TERM HUP
    # The command gets a while to clean up and report, with its engine still there.
    if [ -n "$command" ] && kill -s "$pass_on" "$command" 2>/dev/null; then
        timeout 30 tail --pid="$command" -s 0.2 -f /dev/null || kill -KILL "$command"
    fi
    if [ -n "$engine" ]; then
        remove_containers
        init=$(pgrep -P "$engine")
        [ -z "$init" ] || kill "$init"
        timeout 20 tail --pid="$engine" -s 0.2 -f /dev/null || kill -KILL "$engine"
        wait "$engine"
    fi
    for dir in /sys/fs/cgroup/{,*/}"$cgroup"; do
        [ ! -d "$dir" ] || find "$dir" -depth -type d -delete
    done
    [ "$had_modules" = yes ] || rmdir /lib/modules 2>/dev/null
}
trap teardown EXIT
# Ctrl-C has reached the command too, and a second signal would cut its clean-up short.
trap 'pass_on=0; exit 130' INT
trap 'exit 143' TERM HUP

# Containers get a cgroup of their own, which the caller's memory limit doesn't cover: cap it.
if [ -d /sys/fs/cgroup/memory ]; then
    limit=/sys/fs/cgroup/memory/$cgroup/memory.limit_in_bytes
else
    limit=/sys/fs/cgroup/$cgroup/memory.max
fi
mkdir "$(dirname "$limit")"
echo 6G >"$limit"

# Without this setting, Docker 20.10 writes a key into /etc/docker.
printf '{"deprecated-key-path": "%s/key.json"}\n' "$state" >"$state/daemon.json"
rm -f "$state/docker.pid"
# A copy, since an installed package may not be executable, or may lie under /opt.
install "$here/runc-fewer-caps" "$state/"

# The tmpfs mounts hide the fixed paths that containerd writes to.
# --pdeathsig ends the engine even if this script is killed outright.
setsid setpriv --pdeathsig KILL unshare --net --pid --mount-proc --kill-child sh -ec '
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /opt
    ip link set lo up
    exec tini -- dockerd "$@"' sh \
    --config-file "$state/daemon.json" --host "$DOCKER_HOST" --pidfile "$state/docker.pid" \
    --data-root "$state/data" --exec-root /run/private-docker \
    --cgroup-parent "/$cgroup" --exec-opt native.cgroupdriver=cgroupfs \
    --add-runtime "fewer-caps=$state/runc-fewer-caps" --default-runtime fewer-caps \
    >"$state/dockerd.log" 2>&1 &
engine=$!

until docker version >/dev/null 2>&1; do
    if ! kill -0 "$engine" 2>/dev/null || [ "$SECONDS" -gt 60 ]; then
        tail -n 20 "$state/dockerd.log" >&2
        exit 1
    fi
    sleep 0.5
done
remove_containers
docker image inspect "$image" >/dev/null 2>&1 || docker load --quiet --input "$archive" >&2

# In the background, so that a signal reaches the traps at once. That would make it deaf to Ctrl-C.
env --default-signal=INT,QUIT nsenter --target "$engine" --net "$@" <&0 9>&- &
command=$!
status=0
wait "$command" || status=$?
command=''
exit "$status"
