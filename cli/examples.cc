#include "derail/cli/examples.h"

#include <map>

namespace derail::cli {

std::string examples_for(const std::string& command) {
  static const std::map<std::string, std::string> examples = {
      {"", R"(  derail explore -- python train.py           # try every moment of every save
  derail init -- python train.py              # write what that learns into derail.yaml
  derail run --out report derail.yaml         # crash the job once, and judge how it comes back

Exit status: 0 pass, 1 the job failed a check, 2 bad input, 3 inconclusive.
`derail COMMAND --help` has more. NO_COLOR turns colours off.)"},
      {"init", R"(  derail init -- python train.py --steps 40
  derail init -n 2 --file two-ranks.yaml -- python train.py
  derail init --checkpoints out/saves --timeout 5m -- ./train.sh
  derail init train.sbatch
  derail init pytorchjob.yaml

Give the job settings with which it ends soon and saves at least three times. It runs in a copy of this folder.)"},
      {"run", R"(  derail run --out report crash.yaml
  derail run --quiet --out report --shard 2/4 scenarios/
  derail run "$(derail library)/worker-segfault.yaml")"},
      {"explore",
       R"(  derail explore -- python train.py
  derail explore --resume-with '--resume {newest:out/*.pt}' -- python train.py
  derail explore --out report --faults all --budget 10m derail.yaml)"},
      {"chaos",
       "  derail chaos --out report --seed 7 --budget 30m derail.yaml\n  derail chaos --faults kill,disk "
       "--runs 100 derail.yaml"},
      {"launch",
       "  derail launch -n 4 --hang-timeout 2m -- python train.py\n  derail launch --restart group --out "
       "report -- ./train.sh"},
      {"report",
       R"(  derail report report                            # write its page, JUnit file and trace again
  derail report --out merged shard-1 shard-2      # merge the reports of shards
  derail report --markdown report > summary.md    # for a CI page or a message)"},
      {"validate", "  derail validate scenarios/\n  derail validate --list matrix.yaml"},
      {"checkpoint",
       "  derail checkpoint diff --tolerance 1e-6 a/model.safetensors b/model.safetensors\n  derail "
       "checkpoint verify ckpt/backup"},
      {"diff", "  derail checkpoint diff --ignore 'optimizer.*' a/final.pt b/final.pt"},
      {"list", "  derail checkpoint list ckpt/backup"},
      {"verify", "  derail checkpoint verify ckpt/backup"},
      {"ctl",
       "  derail ctl status\n  derail ctl inject freeze worker-1\n  derail ctl stacks\n  derail ctl heal "
       "worker-1"},
      {"doctor", "  derail doctor\n\nIt exits with 3 only if no job can be run here."},
      {"library", "  derail run \"$(derail library)\"\n  cp \"$(derail library)/hang.yaml\" ."},
      {"schema", R"(  derail schema --markdown | less
  derail schema > derail.schema.json

Then begin a scenario file with the line:
  # yaml-language-server: $schema=derail.schema.json)"},
      {"completion",
       "  eval \"$(derail completion bash)\"\n  eval \"$(derail completion zsh)\"\n  derail completion fish "
       "| source"}};
  const auto found = examples.find(command);
  return found != examples.end() ? "Examples:\n" + found->second : "";
}

}  // namespace derail::cli
