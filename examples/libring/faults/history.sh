#!/bin/sh
# Makes history/, a repository for `ringcheck bisect` to search: sh faults/history.sh slowdown
# Of the 12 commits after the tag `good`, the 6th does not build, and the 9th has the fault.
set -eu
fault=$PWD/faults/${1:?name a fault}.patch
about=$(head -n 1 "$fault")

rm -rf history && mkdir history && cp -r Makefile pytest.ini ringcheck.yaml src tests history
cd history
commit() {
  git add . && git -c user.name=libring -c user.email=libring@example.com commit -q -m "$1"
}
git init -q && commit "Add libring" && git tag good
for number in $(seq 12); do
  subject="Change $number"
  sed -i '/^#error/d' src/ring.c
  echo "/* $subject */" >> src/ring.c
  case $number in
    6) echo "#error unfinished" >> src/ring.c ;;
    9) patch -s src/ring.c "$fault" && subject=${about%.} ;;
  esac
  commit "$subject"
done
