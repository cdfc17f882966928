#!/bin/sh
# Makes a worker's clone, and the Host's record beside it. Both borrow the owner's objects. Runs in the sandbox.
set -eu
source=$1 work=$2 record=$3 start=$4 uncommitted=$5 excludes=$6 name=$7 email=$8

[ -e "$record/HEAD" ] || git clone -q --shared --bare --template= "$source" "$record"
git clone -q --shared --no-checkout --template= "$source" "$work"
ignored=$(cd "$source" && cat "$(git rev-parse --git-path info/exclude)" 2>/dev/null) || true
for repository in "$record" "$work/.git"; do
  mkdir -p "$repository/info"
  printf '%s\n' "$ignored" "$excludes" >"$repository/info/exclude"
  git --git-dir="$repository" config user.name "$name"
  git --git-dir="$repository" config user.email "$email"
  git --git-dir="$repository" config gc.auto 0
  git --git-dir="$repository" config maintenance.auto false
done

cd "$work"
git cat-file -e "$start" 2>/dev/null || git fetch -q "$record" "$start"
git reset -q --hard "$start"

if [ "$uncommitted" = true ]; then
  (
    cd "$source"
    export GIT_DIR="$work/.git" GIT_WORK_TREE="$source"
    git ls-files -z --cached --others --exclude-standard | git update-index -z --add --remove --replace --stdin
  )
  git diff --cached --quiet || git commit -q -m "Keep uncommitted changes"
  git checkout-index --all --force
  git clean -q -d --force
fi
git -C "$record" fetch -q --no-tags "$work" +HEAD:refs/base
