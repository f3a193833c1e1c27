#!/usr/bin/env bash
# Usage: scenarios.sh JOB MPIRUN [FLAG...]
# Runs job.cpp on 4 ranks under Open MPI, losing rank 2 in one way after another. No run may hang.
set -uo pipefail
job=$1
mpirun=("${@:2}" -n 4)
failures=0

# expect STATUS COUNT TEXT COMMAND...: the command ends with `ok`, `fails` or `either`, and COUNT lines match TEXT.
expect() {
  local wanted=$1 count=$2 text=$3 output status ended=ok
  shift 3
  output=$(timeout -k 5 40 "$@" 2>&1 </dev/null)
  status=$?
  ((status == 0)) || ended=fails
  if ((status == 124)) || [[ $wanted != either && $wanted != "$ended" ]] ||
    (($(grep -cE -- "$text" <<<"$output") < count)); then
    printf '%s\nended with %s, expected "%s" and %s lines with "%s":\n%s\n\n' "$*" $status "$wanted" "$count" "$text" "$output"
    failures=$((failures + 1))
  fi
}

expect ok 1 '^1 from 1 ranks' "$job"
expect ok 4 '^16 from 4 ranks' "${mpirun[@]}" "$job"
expect ok 4 '^16 from 4 ranks' "${mpirun[@]}" --mca btl self,tcp --mca btl_tcp_if_include lo "$job"
expect ok 4 '^16 from 4 ranks' "${mpirun[@]}" "$job" own-mpi
expect fails 1 'expected MPI_THREAD_SERIALIZED' "${mpirun[@]}" "$job" single-threaded
expect fails 3 'weft::all_reduce: rank 2 has exited' "${mpirun[@]}" "$job" exits
expect fails 3 'weft::all_reduce: .*rank 2.* did not answer' "${mpirun[@]}" "$job" stalls
expect fails 1 'not every rank reached its exit' "${mpirun[@]}" "$job" stalls-at-exit
# mpirun ends the job as soon as a process dies, unless it is told not to.
expect fails 1 'rank 2 .*signal 9' "${mpirun[@]}" "$job" killed
expect either 3 'weft::all_reduce: .*rank 2' "${mpirun[@]}" --enable-recovery "$job" killed
expect either 3 'weft::all_reduce: .*rank [0-9]' "${mpirun[@]}" --enable-recovery "$job" killed-midway
((failures == 0))
