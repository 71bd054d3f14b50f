#!/bin/bash
# Wrote this folder; see README.md. Run it in the root of a checkout of the release.
set -eu
[ "${1:-}" = inside ] || exec unshare --map-root-user --mount --uts --net bash "$0" inside
if [ "$PWD" != /srv/ringcheck ]; then
  hostname node1
  ip link set lo up
  mount -t tmpfs none /srv
  mkdir /srv/ringcheck /srv/tmp
  mount --bind . /srv/ringcheck
  cd /srv/ringcheck
  exec env -i PATH="$PWD/.venv/bin:/usr/bin:/bin" PYTHONPATH="$PWD/src" HOME=/srv USER=ci \
    TMPDIR=/srv/tmp LANG=C.UTF-8 NUM_GPUS=0 HYDRA_IFACE=lo \
    PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 bash "$0" inside
fi
tests=$PWD/tests venv=$PWD/.venv
stored=$(realpath "$(dirname "$0")")
cp -r "$stored/project" /srv/project
cd /srv/project

c++ unit.cc -lgtest -pthread -o unit
mkdir replay choosing recorded logs
c++ -std=c++17 "$tests/tune/native/choosing_perf.cpp" -o choosing/all_reduce_perf
c++ -shared -fPIC -DVERSION=23007 "$tests/library/native/library.cpp" -o librccl.so
for kind in faulty slow; do
  c++ -shared -fPIC "$tests/bench/native/${kind}_mpi.cpp" -I"$venv/include" \
    "$venv/lib/libmpi.so.12" -Wl,-rpath,"$venv/lib" -o "lib$kind.so"
done
{ echo '#!/usr/bin/env python'; cat "$tests/experiments/replay_perf.py"; } > replay/all_reduce_perf
chmod +x replay/all_reduce_perf
cp -r "$tests/recorded/nccl2.30_one_host" recorded
sed -i 's/\bvm\b/node1/g' replay/all_reduce_perf recorded/*/*
# Every variant of the experiment gets a note for this.
echo 'node1:1:1 [0] NCCL WARN NUMA auto balancing enabled' | tee -a recorded/*/*.log

# run NAME STATUS ARGUMENTS...
run() {
  local status=0
  python -m ringcheck "${@:3}" --out "runs/$1" || status=$?
  [ "$status" = "$2" ] || { echo "$1: status $status, not $2" >&2; exit 1; }
}
# stop NAME SIGNAL: with this seed, three tests end before the one that is stuck.
stop() {
  STUCK=1 python -m ringcheck test --gtest unit --filter 'Ring.*' -j 1 --seed 12 --out "runs/$1" &
  timeout 30 sh -c "until grep -qs case_ended runs/$1/events.jsonl; do sleep 0.1; done"
  sleep 1
  kill "-$2" $!
  wait $! || true
}
mpi=(bench --engine mpi --launcher mpich --ranks 2 --min-bytes 4K --max-bytes 4K --iters 2)
binaries=(bench --bin-dir bin --ranks-per-process 2 --min-bytes 1M --max-bytes 2M)
ring=(test --gtest unit --filter 'Ring.*' -j 1 --seed 1)

# The runs of the history.
export RINGCHECK_HOME=/srv/home
for slow in 1.00 1.01 0.99; do SLOW=$slow NUM_GPUS=2 run "usual_$slow" 0 "${binaries[@]}"; done
SLOW=1.5 NUM_GPUS=2 run bench_slower 1 "${binaries[@]}" --baseline last-good
SLOW=1.51 NUM_GPUS=2 run slower_again 1 "${binaries[@]}" --baseline last-good
python -m ringcheck history pin runs/usual_1.00
mv runs/usual_1.00 runs/bench_binaries
rm -r runs/usual_* runs/slower_again
touch fail-once
BROKEN=1 run test_failed 1 "${ring[@]}" --gtest unbuilt --retries 1
# No server listens in this network namespace, so the upload stays queued.
PACED=1 run test_passed 0 test --gtest unit --filter 'Many/*' -j 2 --seed 1 \
  --results-url http://127.0.0.1:8000

export RINGCHECK_HOME=/srv/other-home
run bench_passed 0 "${mpi[@]}"
FAULT=untouched run bench_wrong 1 "${mpi[@]}" --library libfaulty.so
run bench_against 1 "${mpi[@]}" --library libslow.so --against "$venv/lib/libmpi.so.12" \
  --launches 2 --tolerance 10%
BROKEN=1 run test_known 0 "${ring[@]}" --exclude '*Crashes' --known-failures known.yaml
run test_ranks 1 test --pytest on_ranks.py --ranks 2 --launcher local
for part in 1 2; do run "shard_$part" 0 "${ring[@]}" --shard "$part/2"; done
run merged 0 report runs/shard_1 runs/shard_2
stop interrupted TERM
stop killed KILL
python -m ringcheck report runs/killed || [ $? = 1 ]  # it left no result.json
LAUNCHES=/srv/launches RECORDED=$PWD/recorded NUM_GPUS=4 run experiment 1 experiment study.yaml
NUM_GPUS=2 run tune 0 tune --bin-dir choosing --ranks-per-process 2 --min-bytes 1M --max-bytes 1M
for pair in 12 13 14 23 24 34; do
  case $pair in *4) slow=2 ;; *) slow=1 ;; esac
  ./table $slow "node${pair:0:1}" "node${pair:1}" > "logs/$pair.log"
done
run nodes_slow 1 nodes --from logs
rm logs/?4.log
run nodes_good 0 nodes --from logs

rm -rf "$stored"/{runs,home,answers}
find runs -maxdepth 2 -regextype egrep -regex '.*/(events.jsonl|result.json|.*\.(csv|conf|txt))' \
  -exec cp --parents {} "$stored" \;
mkdir "$stored/home"
cp -r /srv/home/uploads "$stored/home"
cp /srv/home/*.sqlite "$stored/home"
PYTHONPATH=$PYTHONPATH:$tests python -m compatibility.record "$stored"
