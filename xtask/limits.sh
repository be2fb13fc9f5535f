#!/bin/bash
# Measures the programs at and past the limits on input, each with 2 GB of address space.
#
#   xtask/limits.sh DIRECTORY_OF_THE_PROGRAMS [CASE...]
#
# It needs GNU time, and no cluster: a stand-in for Slurm takes every job and then forgets it.
set -u
programs=$(realpath "$1")
shift
HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
unset XDG_STATE_HOME XDG_CONFIG_HOME
export HOME PATH=$HOME/bin:$programs:/usr/bin:/bin SLURM_CONF=/nonexistent
mkdir "$HOME/bin" && cd "$HOME/bin" || exit
echo 1 >../next
printf '#!/bin/bash\nid=$(<~/next); echo $((id + 1)) >~/next; echo $id\n' >sbatch
for name in squeue sacct scancel scontrol sinfo srun; do echo '#!/bin/sh' >$name; done
chmod +x ./*

# measure INPUT OUTPUT COMMAND...: prints memory, time, exit code, and the error if there is one.
measure() {
    (ulimit -v 1953125 && exec /usr/bin/time -o ~/time -f '%M %e %x' "${@:3}" <"$1" >"$2" 2>~/said)
    read -r kilobytes seconds code < <(tail -1 ~/time)
    printf '%-10s %-15s %5d MB %7s s  exit %s  %s\n' "$case" "$3" $((kilobytes * 1024 / 1000000)) \
        "$seconds" "$code" "$(grep -hm1 '^error\|^memory\|signal' ~/said ~/time | cut -c1-110)"
}

# Takes the records in the file $1 through every program that reads records or ids.
through_all() {
    measure "$1" /dev/null slurm-sweep - extra=1
    measure "$1" /dev/null slurm-snapshot -
    measure "$1" ~/queued slurm-submit - --json
    slurm-status - --get id <~/queued >~/ids 2>/dev/null
    measure ~/ids /dev/null slurm-status - --json
    measure ~/queued /dev/null slurm-wait - --json
    measure ~/queued /dev/null slurm-cancel -
    measure ~/ids /dev/null slurm-resume - --fresh
    measure ~/queued /dev/null slurm-resume - --fresh
}

zeros() { printf "%0$1d" 0; }
repeat() { yes "$2" | head -n "$1" | tr -d '\n'; }
# records COUNT MEMBERS: in MEMBERS, & stands for the number of the record.
records() { seq "$1" | sed 's/.*/{"command":["true","{params}"],"params":{"n":"&"},'"$2}/" >~/records; }

many() {
    measure /dev/null ~/records slurm-sweep n=1..100000 -- true '{params}' "$(zeros 300)"
    through_all ~/records
}
long() {
    measure /dev/null ~/records slurm-sweep n=1..2200 -- true '{params}' "$(zeros 60000)"
    through_all ~/records
}
options() { records 100000 '"options":{"retries":&}' && through_all ~/records; }
values() { records 225 "\"x\":[$(repeat 10000 0,)0]" && through_all ~/records; }
nested() { records 7300 "\"x\":$(repeat 100 '{"a":')0$(repeat 100 '}')" && through_all ~/records; }

ids() {
    seq 1000001 1100000 >~/ids
    for program in slurm-{status,wait,cancel,resume}; do measure ~/ids /dev/null "$program" -; done
}

files() {
    { seq -s, -f 'c%g' 10 && yes "$(repeat 9 "$(zeros 72),")0" | head -n 100000; } >~/t.csv
    measure /dev/null /dev/null slurm-sweep --table ~/t.csv -- true '{params}'
    { echo n && repeat 67000000 ,; } >~/t.csv
    measure /dev/null /dev/null slurm-sweep --table ~/t.csv -- true '{params}'
    yes -- "- $(zeros 660)" | head -n 100000 >~/list.yaml
    measure /dev/null /dev/null slurm-sweep --list n="$HOME/list.yaml" -- true '{params}'
    yes -- '- a' | head -n 16000000 >~/list.yaml
    measure /dev/null /dev/null slurm-sweep --list n="$HOME/list.yaml" -- true '{params}'
    seq -f 'profile.p%g.retries=1' 40000 >slurmline.toml
    measure /dev/null /dev/null slurm-submit -- true
}

past() {
    seq 46000000 >~/ids
    measure ~/ids /dev/null slurm-status -
    seq 15000000 >~/ids
    measure ~/ids /dev/null slurm-status -
    { echo -n '[' && repeat 60000000 0, && echo '0]'; } >~/ids
    measure ~/ids /dev/null slurm-status -
    measure /dev/null /dev/null slurm-sweep n=1..100000 -- true '{n}' "$(zeros 60000)"
    records 100000 '"x":0'
    measure ~/records /dev/null slurm-submit - -- true '{n}' "$(zeros 60000)"
    records 32 "\"x\":[$(repeat 100 "$(repeat 100 '[')0$(repeat 100 ']'),")0]"
    { cat ~/records{,,,} | head -n 77 && echo "{\"x\":[$(repeat 20000 "$(repeat 100 '[')0$(repeat 100 ']'),")0]}"; } >~/deep
    measure ~/deep /dev/null slurm-submit -
}

(($#)) || set -- many long options values nested ids files past
for case; do
    mkdir "$HOME/in-$case" && cd "$HOME/in-$case" && touch pyproject.toml && "$case"
    rm -rf "${HOME:?}/in-$case" ~/.local
done
