#!/bin/sh
# Usage: bare_perf.sh SECONDS HOST...
# The least that profiles of a fleet take: ssh to all hosts at once, and hand-tuned perf on each.
# It starts no Python, checks nothing, and needs frame pointers.
set -eu
export ON_HOST="
    set -e; cd /var/tmp
    sudo perf record -F 99 -g --pid=\$(pgrep -x busy) --no-bpf-event --no-buildid -o data \
        -- sleep $1
    sudo perf report -g --no-inline --stdio -i data
    sudo perf script --no-inline -i data"
shift
printf '%s\n' "$@" | xargs -P 0 -n 1 sh -c 'ssh -n "$0" "$ON_HOST" > "$0.txt"'
