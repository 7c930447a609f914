// The keys at the top of a scenario file.
#include <fmt/core.h>

#include <climits>

#include "derail/checkpoint/storage/storage_model.h"
#include "derail/core/paths.h"
#include "derail/core/text.h"
#include "derail/scenarios/spec/tables.h"
#include "derail/supervisor/sandbox/workspace.h"

namespace derail::spec {
namespace {

constexpr size_t max_faults = 1000;
constexpr size_t max_paths_weight = size_t{4} << 20;

Codec<Path> source_of(const Job& job) {
  return {text("path").type,
          [&job](const Field& field) {
            const Path source = job.source / expand_home(field.text());
            if (std::error_code error; !std::filesystem::is_directory(source, error))
              field.refuse(fmt::format("{} is not a folder", normalized(source).native()));
            return std::filesystem::canonical(source);
          },
          Node::scalar};
}

Codec<RestartPolicy> restart_policy() {
  using enum RestartPolicy;
  const auto words = choice<RestartPolicy>({{"none", none}, {"task", task}, {"group", group}});
  return {
      either({words.type, {.kind = Type::Kind::other, .name = "`false`", .schema = R"({"const": false})"}}),
      [words](const Field& field) { return field.as_flag() == false ? none : words.read(field); },
      words.write};
}

// `unlimited` is how the member stores "none".
template <typename Limit>
Codec<Limit> time_limit(Limit unlimited) {
  return {either({duration().type, one_of({"none"})}),
          [=](const Field& field) -> Limit {
            if (!field.limit()) return unlimited;
            const Duration given = *field.limit();
            return given;
          },
          [](std::optional<Duration> limit) {
            return limit && limit < forever ? duration().write(*limit) : Node::scalar("none");
          }};
}

Codec<std::vector<Convention>> conventions() {
  using Choice = std::optional<Convention>;
  std::vector<std::pair<std::string, Choice>> choices = {{"none", std::nullopt}};
  choices.insert(choices.end(), all_conventions().begin(), all_conventions().end());
  const auto list = list_of(choice(choices));
  return {list.type,
          [list](const Field& field) {
            std::vector<Convention> chosen;
            for (const Choice& one : list.read(field)) {
              if (one) chosen.push_back(*one);
            }
            return chosen;
          },
          [list](const std::vector<Convention>& chosen) {
            return chosen.empty() ? Node::scalar("none") : list.write({chosen.begin(), chosen.end()});
          }};
}

// Is read after the faults, which may have asked for separate networks already.
Binding network_of(Job& job) {
  const auto words = word({"host", "private", "separate"});
  Binding binding{
      words.type,
      [&job, words](const Field& field) {
        const std::string kind = words.read(field);
        field.require(kind != "host" || !job.separate_networks,
                      "network faults need networks of derail's own; leave this out, or say `separate`");
        job.private_network = kind != "host";
        job.wants_host_network = kind == "host";
        job.separate_networks |= kind == "separate";
        field.checking([&] {
          check_workspace(
              {.private_network = job.private_network, .separate_networks = job.separate_networks});
        });
      },
      [&job] {
        return Node::scalar(job.separate_networks ? "separate" : job.private_network ? "private" : "host");
      }};
  binding.is_optional = job.wants_host_network;
  return binding;
}

Codec<std::string> storage_kind() {
  std::vector<std::string> names;
  for (const StorageModel* model : storage_models()) names.emplace_back(model->name());
  return word(names);
}

[[gnu::cold]] Table storage_table(StorageSettings& storage) {
  std::vector<Key> keys = {
      {"kind", storage.kind, storage_kind(), required, "What the checkpoints' folder stands for"},
      {"ranks_per_node", storage.ranks_per_node, whole(1, max_tasks), "1",
       "So many ranks in a row share a node"},
      {"cache", storage.cache, duration(), "2s",
       "How long a node remembers attributes, listings and absent names"},
      {"allow_overwrite", storage.allows_overwrite, flag(), "false", "Mountpoint's `--allow-overwrite`"},
      {"allow_delete", storage.allows_delete, flag(), "false", "Mountpoint's `--allow-delete`"},
      {"rename_folders", storage.renames_folders, flag(), "false",
       "gcsfuse's `--rename-dir-limit`: a folder is renamed file by file"},
  };
  return {"Storage",
          "[Storage](storage.md) says how each kind behaves. The runs without faults are on a local disk.",
          std::move(keys)};
}

Codec<StorageSettings> storage_settings() {
  const auto map = record<StorageSettings>([](StorageSettings& one) { return storage_table(one); });
  return {either({storage_kind().type, map.type}),
          [map](const Field& field) {
            return field.is_map() ? map.read(field) : StorageSettings{storage_kind().read(field)};
          },
          [map](const StorageSettings& storage) {
            return storage == StorageSettings{storage.kind} ? Node::scalar(storage.kind) : map.write(storage);
          }};
}

void check_faults(const Field& field, Job& job) {
  if (job.faults.size() > max_faults)
    field.items()[max_faults].refuse(fmt::format("a scenario has at most {} faults", max_faults));
  if (!has_separate_networks(job)) return;
  job.private_network = job.separate_networks = true;
  field.checking([] { check_workspace({.separate_networks = true}); });
}

std::vector<std::string> read_paths(const Field& field, const Job& job) {
  std::vector<std::string> all;
  size_t weight = 0;
  for (const Field& item : field.items()) {
    if (item.text().size() >= PATH_MAX) item.refuse(fmt::format("a path has at most {} bytes", PATH_MAX - 1));
    std::string expanded;
    item.checking([&] { expanded = expand_home(item.text()); });
    for (std::string& path : for_each_rank(expanded, job)) {
      weight += Node::own_weight + path.size();
      item.require(weight <= max_paths_weight, "with a path for each rank, this is larger than 4 MiB");
      all.push_back(std::move(path));
    }
  }
  return all;
}

Codec<std::pair<int, int>> exit_code_range() {
  return {text("code or range").type,
          [](const Field& field) {
            const std::vector<std::string_view> ends = split(field.text(), '-');
            const int64_t first = ends.empty() ? 0 : parse_integer(ends.front()).value_or(0);
            const int64_t last = ends.empty() ? 0 : parse_integer(ends.back()).value_or(0);
            field.require(ends.size() <= 2 && first >= 1 && first <= last && last <= 255,
                          "expected an exit code, or a range such as 1-127");
            return std::pair(static_cast<int>(first), static_cast<int>(last));
          },
          [](const std::pair<int, int>& range) {
            return Node::scalar(range.first == range.second
                                    ? std::to_string(range.first)
                                    : fmt::format("{}-{}", range.first, range.second));
          }};
}

[[gnu::cold]] Table deployment_table(Deployment& deployment) {
  std::vector<Key> keys = {
      {"scheduler", deployment.scheduler,
       choice<Scheduler>({{"slurm", Scheduler::slurm}, {"kubernetes", Scheduler::kubernetes}}), required,
       "Whose variables, commands and rules the job gets"},
      {"signal", deployment.signal, signal_number(), "SIGTERM",
       "The warning that `explore` and `chaos` send"},
      {"process", deployment.process, choice(process_choices()), "workload",
       "Which of each task's processes gets it"},
      {"requeue", deployment.may_requeue, flag(), "true", "Whether `scontrol requeue` is allowed"},
      {"final_exit_codes", deployment.final_exit_codes, list_of(exit_code_range()), "",
       "After these the scheduler gives the job up, so they are a failure after a warning"},
      {"ephemeral", deployment.ephemeral, list_of(text("path")), "",
       "Places that end with a pod, so resuming from one after a preemption is a failure"},
      {"lasting", deployment.lasting, list_of(text("path")), "",
       "Places that outlast a pod. The longest path decides, and one that is in both lists is inconclusive. "
       "The relative ones of both are made as folders before the job starts"},
      {"volumes", deployment.has_volumes, flag(), "true",
       "If false, resuming from any file after a preemption gets a warning"},
  };
  return {"Deployment",
          "`derail init` [derives it](deployments.md) from a batch script or a manifest. With it, "
          "`early-success` is a failure.",
          std::move(keys)};
}

}  // namespace

Codec<std::vector<std::string>> paths(const Job& job) {
  return texts("path").reading([&job](const Field& field) { return read_paths(field, job); });
}

Codec<std::vector<std::string>> output_paths(const Job& job) {
  return texts("path").reading([&job](const Field& field) {
    std::vector<std::string> all = read_paths(field, job);
    for (const Field& item : field.items()) {
      Job only_this{.source = job.source, .wants_host_network = true};
      (field.key() == "checkpoints" ? only_this.checkpoints : only_this.outputs) = {expand_home(item.text())};
      item.checking([&] { check_workspace(only_this); });
    }
    return all;
  });
}

Table scenario_table(Scenario& scenario, const std::string& description) {
  Job& job = scenario.job;
  const auto limit = time_limit<std::optional<Duration>>(std::nullopt);
  const auto other = [](const char* name, const char* schema) {
    return Type{.kind = Type::Kind::other, .name = name, .schema = schema};
  };
  std::vector<Key> keys = {
      {"name", scenario.name, text(), "", "By default the file's stem"},
      {"description",
       {other("any", "{}"), {}, [description] { return Node::scalar(description); }},
       "",
       "For readers"},
      {"format", whole(1, format_version).type, "1", "The version of this format"},
      {"source", job.source, source_of(job), "",
       "The folder that the job runs in a copy of. By default the file's"},
      {"env", job.environment, variables(), "",
       "Variables for all tasks, on top of derail's own environment"},
      {"inherit_env", job.inherited, texts("glob"), "",
       "The variables of derail's own that tasks get. By default all"},
      {"conventions", job.conventions, conventions(), "",
       "Which frameworks' variables are set. By default `torch`, if there are several tasks"},
      {"seed", job.seed, whole(0), "", "Becomes `DERAIL_SEED`, and picks the bit that `corrupt` flips"},
      {"entropy", job.entropy, whole(0), "",
       "Seeds the bytes that the first attempt gets from `getrandom` and `/dev/urandom`. Later attempts get "
       "the kernel's. derail sets this by itself for a job whose runs without faults differ"},
      {"restart", job.restart, restart_policy(), "none",
       "After a death or a hang, start the `task` or the whole `group` again"},
      {"max_restarts", job.max_restarts, whole(0, 1000000), "3",
       "For the group, or for each task. After a fault, a resume that fails twice in the same way before its "
       "first step is not tried again"},
      {"relaunch", job.relaunch, flag(), "",
       "Start the job again after a fault even if it exited with 0, and even without `restart`. By default "
       "true after `preempt`, `raise` and `disk-full`, unless an outcome other than `completed` is expected"},
      {"deployment", job.deployment,
       record<Deployment>([](Deployment& one) { return deployment_table(one); }), "",
       "Where the job really runs"},
      {"roles", job.roles, roles(job), required,
       "The job's tasks, at most 4,096. Role `worker` has the tasks `worker-0`, `worker-1`, ..."},
      {"checkpoints", job.checkpoints, output_paths(job), "",
       "Files or folders in which the job saves, with wildcards if need be, or `s3://BUCKET/PREFIX`. They "
       "start absent. `explore` and "
       "`chaos` learn these and `progress`"},
      {"storage", job.storage, storage_settings(), "local", "How the checkpoints' folder behaves"},
      {"progress", job.progress, pattern(), "",
       "The lines that report progress, such as `step (?P<step>\\d+) loss (?P<loss>\\S+)`. The groups `step` "
       "and `epoch` are counts. Any other named group is a value that is compared with the baseline's, so do "
       "not name timings"},
      {"writable", job.writable, paths(job), "",
       "Your own files and folders that the job may change. An `s3://` URL lets `explore` and `chaos` leave "
       "the job its real keys"},
      {"timeout", job.timeout, limit, "10m", "For each run, restarts included"},
      {"hang_timeout", job.hang_timeout, limit, "none",
       "The longest time without progress in the whole job. Without `progress`, any output is progress"},
      {"start_timeout", job.start_timeout, time_limit(forever), "",
       "The same, until an attempt's first progress. By default `hang_timeout`"},
      {"grace", job.grace, duration(), "5s",
       "Between SIGTERM and SIGKILL, and for peers and leftover processes to end by themselves"},
      {"faults", job.faults, list_of(one_fault(job, false)), "", "What to inject, at most 1,000",
       [&job](const Field& field) { check_faults(field, job); }},
      {"network", network_of(job), "host",
       "`private` leaves the job only a loopback interface. `separate` gives each task its own network, and "
       "a network fault implies it. Both need network namespaces. With a bucket, the default is `private`"},
      {"setup", scenario.setup, phases(scenario), "",
       "At most 64 phases that run before every run or trial, so they have to make the same files each time. "
       "One that fails makes the run inconclusive, and so does an output that only these wrote"},
      {"then", scenario.then, phases(scenario), "",
       "At most 64 phases that run in order once the job has completed. Their tasks can be named under "
       "`expect`, and outputs are compared after the last. Only with `outcome: completed`"},
      {"expect", nested([&scenario] { return expectations_table(scenario); }), "", "What has to hold"},
      {"baseline", scenario.baseline, baseline_of(job), "",
       "How the run without faults differs. Only with `same_as_baseline`",
       [&scenario](const Field& field) {
         field.require(scenario.expect.same_as_baseline,
                       "it goes only with `same_as_baseline` under `expect`");
       }},
      // matrix.cc has taken these two out before the table is read.
      {"matrix", map_of(other("list or map", R"({"type": ["array", "object"]})")), "",
       "Axes, each a list of plain values or a map from a label to any value. Each combination is a scenario "
       "with a name such as `file[optimizer=sgd,fault=kill]`. At most 64 axes and 1,024 combinations. An "
       "axis that nothing uses is an error"},
      {"skip", list_of(other("map", R"({"type": "object", "required": ["because"]})")), "",
       "Combinations that are not run: a value or a list of values for some axes, and a reason under "
       "`because`. A run in which everything is skipped is inconclusive"},
  };
  return {"Scenario", "The top level of a file.", std::move(keys),
          [&job](const Field& map) { map.checking([&] { check_storage(job); }); }};
}

}  // namespace derail::spec
