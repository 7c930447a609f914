# shellcheck shell=bash
serve_bucket
run
run
python -c "import fsspec; assert fsspec.filesystem('s3').exists('runs/demo/last.ckpt')" || give_up "there is no save"
grep -q 'there is no last checkpoint available' "$log" || give_up "the resume found the checkpoint"
echo "kill lost-progress"
