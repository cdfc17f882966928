#!/bin/sh
# Copies all that a worker has made into the Host's record, and leaves it as one commit at refs/snapshot.
# Runs in the sandbox. The worker's own repository is only fetched from, so its hooks, filters and index count for nothing.
set -eu
work=$1 record=$2 published=$3 title=$4

export GIT_DIR="$record" GIT_NO_LAZY_FETCH=1
# A crash leaves locks behind. Nothing else writes here.
find "$record" -name objects -prune -o -name '*.lock' -exec rm -f {} +
git fetch -q --no-tags --prune --no-recurse-submodules "$work/.git" \
  +HEAD:refs/head '+refs/heads/*:refs/worker/heads/*' '+refs/stash*:refs/worker/stash*'
head=$(git rev-parse refs/head)

cd "$work"
export GIT_WORK_TREE="$work"
git read-tree --reset "$head"
git ls-files -z --cached --others --exclude-standard | git update-index -z --add --remove --replace --stdin
tree=$(git write-tree)

# It descends from what was published, so that publishing again never needs force.
if [ -z "$published" ] || git merge-base --is-ancestor "$published" "$head"; then
  set -- -p "$head"
elif git merge-base --is-ancestor "$head" "$published"; then
  set -- -p "$published"
else
  set -- -p "$published" -p "$head"
fi
if [ $# = 2 ] && [ "$(git rev-parse "$2^{tree}")" = "$tree" ]; then
  commit=$2
else
  commit=$(git commit-tree "$@" -m "$title" "$tree")
fi
git update-ref refs/snapshot "$commit"
git update-ref "refs/kept/$commit" "$commit"
