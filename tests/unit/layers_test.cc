// The include rule: a folder uses only the folders before it in the list below.
#include "derail/core/text.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

// A file belongs to the longest entry that its path begins with. An entry without a slash at its end is one
// file.
const std::vector<std::string> layers = {
    "core/",

    "inject/",
    "inject/process/",
    "inject/disk/",
    "inject/network/",
    "inject/numbers/",
    "inject/kinds.cc",
    "diagnosis/",
    "worker/",

    "checkpoint/",
    "checkpoint/formats/",
    "checkpoint/unpack/",
    "checkpoint/compare/",
    "checkpoint/storage/",

    "supervisor/restart_policy.h",
    "supervisor/job/",
    "supervisor/loop/",
    "supervisor/process/",
    "supervisor/stack/",
    "supervisor/network/",
    "supervisor/sandbox/",
    "supervisor/python/",
    "supervisor/task/",
    "supervisor/s3/",
    "supervisor/intercept/decode.h",
    "supervisor/intercept/task_hooks.h",
    "supervisor/mounts/",
    "supervisor/intercept/",
    "supervisor/local/",
    "supervisor/policy/",
    "supervisor/control/",
    "supervisor/remote/",
    "supervisor/",
    "supervisor/rpc/",

    "scenarios/verdict/",
    "scenarios/spec/",
    "scenarios/analysis/",
    "scenarios/checks/",
    "scenarios/result/",
    "scenarios/deploy/",
    "scenarios/engine/",
    "scenarios/learn/",
    "scenarios/explain/",
    "scenarios/init/",
    "scenarios/run/",
    "scenarios/explore/",
    "scenarios/chaos/",
    "scenarios/report/",
    "scenarios/report/page/",
    "scenarios/publish/",
    "scenarios/host/",

    "testing/",
    "cli/",
};

size_t layer_of(const std::string& path) {
  size_t best = layers.size();
  for (size_t at = 0; at < layers.size(); ++at) {
    if (path.starts_with(layers[at]) && (best == layers.size() || layers[at].size() > layers[best].size()))
      best = at;
  }
  return best;
}

TEST(Layers, IncludesGoOneWay) {
  const std::string prefix = "#include \"derail/";
  int includes = 0;
  for (const char* top :
       {"core", "inject", "diagnosis", "worker", "checkpoint", "supervisor", "scenarios", "testing", "cli"}) {
    for (const Path& file : files_below(source_folder() / top)) {
      if (file.extension() != ".h" && file.extension() != ".cc") continue;
      const std::string name = file.lexically_relative(source_folder());
      const size_t layer = layer_of(name);
      if (layer == layers.size() ||
          layers[layer].find('/', Path(name).parent_path().native().size()) == std::string::npos)
        ADD_FAILURE() << name << " lies in a folder that is not listed";
      const std::string text = read_file(file);
      for (const std::string_view line : split(text, '\n')) {
        if (!line.starts_with(prefix)) continue;
        if (layer_of(std::string(line.substr(prefix.size()))) > layer) ADD_FAILURE() << name << ": " << line;
        ++includes;
      }
    }
  }
  EXPECT_GT(includes, 1000);
}

}  // namespace
}  // namespace derail::test
