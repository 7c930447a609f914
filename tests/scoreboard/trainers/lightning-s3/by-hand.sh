# shellcheck shell=bash
serve_bucket
run
run
grep -q 'there is no last checkpoint available' "$log" || give_up "the resume found the checkpoint"
python -c "import fsspec; assert fsspec.filesystem('s3').exists('runs/demo/last-v1.ckpt')" ||
  give_up "last.ckpt was replaced"
echo "kill diverged"
