#!/usr/bin/env bash
# Runs the main job from the wheel, the sdist and a git URL of HEAD, without and with [cpu].
set -euo pipefail
project="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
export NEARFIELD_HOME="$work/home"
unset PYTHONPATH
trap '"$work/env/bin/nearfield" server stop >/dev/null || true; rm -rf "$work"' EXIT

git clone --quiet "$project" "$work/source"
"$project/.venv/bin/python" -m build --outdir "$work/dist" "$work/source" >/dev/null 2>&1
python3 -m venv "$work/env"
PATH="$work/env/bin:$PATH"

# A user's own packages, with the names of ours.
mkdir -p "$work"/user/{flows,tasks,core} && cd "$work/user"
for own in flows tasks core; do echo "raise SystemExit('imported $own')" >"$own/__init__.py"; done
python "$project/docs/examples/language_reference.py" all.jsonl
head -n 6 all.jsonl >corpus.jsonl

for extra in "" "[cpu]"; do
  for source in "file://$(echo "$work"/dist/*.whl)" "file://$(echo "$work"/dist/*.tar.gz)" \
    "git+file://localhost$work/source"; do
    pip uninstall --quiet --yes nearfield 2>/dev/null
    pip install --quiet --constraint "$project/constraints.txt" "nearfield$extra @ $source"
    rm -rf map
    nearfield knn corpus.jsonl --out map --search "$([ "$extra" ] && echo clustered || echo auto)" >/dev/null
    nearfield verify map >/dev/null
    test -s map/report.html
    echo "ok: nearfield$extra $(nearfield --version) from ${source##*/}"
    export HF_HUB_OFFLINE=1 # the models are cached now
  done
  nearfield doctor
done
