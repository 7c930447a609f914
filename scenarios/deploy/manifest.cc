// The four kinds of Kubernetes job. Each pod becomes a task, and all of them are started again together: the
// ranks of a training job cannot go on without one another.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/error.h"
#include "derail/core/signals.h"
#include "derail/core/text.h"
#include "derail/scenarios/deploy/pod.h"
#include "derail/scenarios/spec/tables.h"

namespace derail {
namespace {

constexpr Duration usual_grace = std::chrono::seconds(30);
constexpr int usual_backoff_limit = 6;
constexpr int most_restarts = 1000000;

// A name of Kubernetes within a pattern.
std::string escaped(const Field& name) {
  std::string pattern;
  for (const char c : name.text())
    pattern += std::isalnum(static_cast<unsigned char>(c)) != 0
                   ? std::string(1, c)
                   : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  return pattern;
}

int count_at(const std::optional<Field>& field, int otherwise, int least = 1) {
  return field ? field->small_integer(least, INT32_MAX) : otherwise;
}

class ManifestReader {
 public:
  ManifestReader(Path source, int tasks, std::vector<Field> documents)
      : source_(std::move(source)), tasks_(tasks), documents_(std::move(documents)) {
    job_.deployment = deployment_;
    job_.grace = usual_grace;
  }

  DeployedJob read(const Field& root) {
    const std::string& kind = root.get("kind").text();
    const Field spec = root.get("spec");
    const auto name = find_below(root, "metadata.name");
    name_ = name ? escaped(*name) : "job";
    const auto space = find_below(root, "metadata.namespace");
    rest_of_a_host_ =
        R"((?:\.[a-z0-9-]+\.svc(?:\.[a-z0-9-]+)*|\.)" + (space ? escaped(*space) : "default") + ")?";
    if (kind == "Job")
      read_job(spec, "worker", 1, name_ + R"(-\d+\.)" + subdomain_at(spec, "template.spec.subdomain"));
    if (kind == "JobSet") read_job_set(spec);
    if (kind == "PyTorchJob") read_pytorch_job(spec);
    if (kind == "TrainJob") read_train_job(spec);
    int64_t pods = 0;
    for (const Role& role : job_.roles) pods += role.count;
    if (pods > (tasks_ > 0 ? max_tasks : most_deployed_ranks))
      spec.refuse(fmt::format("{} pods are too many for one machine; give a smaller count with -n", pods));
    conclude();
    return std::move(deployed_);
  }

 private:
  std::string subdomain_at(const Field& spec, const std::string& keys) const {
    const auto given = find_below(spec, keys);
    return given ? escaped(*given) : name_;
  }

  int pods_of(int64_t count) const {
    return tasks_ > 0 && count > 1 ? tasks_ : static_cast<int>(std::min<int64_t>(count, INT32_MAX));
  }

  void note_restarts(int count, const std::optional<Field>& field) {
    if (restarts_ && count <= *restarts_) return;
    restarts_ = std::min(count, most_restarts);
    restarts_evidence_ = field ? fmt::format("{} in line {}", field->key(), field->line()) : "the default";
  }

  // Such a rule decides for a pod that is evicted or preempted, however it ends.
  void read_rule_on_conditions(const Field& rule) {
    const std::string& action = rule.get("action").text();
    const std::vector<Field> conditions = rule.get("onPodConditions").items();
    if (std::ranges::none_of(conditions,
                             [](const Field& one) { return one.get("type").text() == "DisruptionTarget"; }))
      return deployed_.unused.push_back(fmt::format("a rule of podFailurePolicy (line {})", rule.line()));
    if (action == "Ignore" && !line_that_gives_up_)
      is_disruption_free_ = is_disruption_free_ || deployment_.final_exit_codes.empty();
    if (action.starts_with("Fail") && !is_disruption_free_) line_that_gives_up_ = rule.line();
  }

  void add_final_code(int code) {
    auto& ranges = deployment_.final_exit_codes;
    if (ranges.empty() || ranges.back().second + 1 != code) ranges.emplace_back(code, code);
    ranges.back().second = code;
  }

  void read_failure_policy(const Field& policy) {
    for (const Field& rule : policy.get("rules").items()) {
      const std::string& action = rule.get("action").text();
      const auto codes = rule.find("onExitCodes");
      if (!codes) {
        read_rule_on_conditions(rule);
        continue;
      }
      const bool is_in = codes->get("operator").one_of({"in", "notin"}) == 0;
      std::set<int> listed;
      for (const Field& code : codes->get("values").items()) listed.insert(code.small_integer(0, 255));
      for (int code = 1; code <= 255; ++code) {
        if (listed.contains(code) != is_in || line_that_gives_up_ || !decided_codes_.insert(code).second)
          continue;
        if (action == "Ignore") free_codes_.insert(code);
        if (action.starts_with("Fail")) add_final_code(code);
      }
    }
  }

  // Of a Job's `spec`, without its pod.
  int read_job_policy(const Field& spec) {
    note_unused(spec,
                {"template", "parallelism", "completions", "completionMode", "backoffLimit",
                 "backoffLimitPerIndex", "podFailurePolicy"},
                deployed_);
    const auto limit =
        spec.find("backoffLimitPerIndex") ? spec.find("backoffLimitPerIndex") : spec.find("backoffLimit");
    note_restarts(count_at(limit, usual_backoff_limit, 0), limit);
    if (const auto policy = spec.find("podFailurePolicy")) read_failure_policy(*policy);
    if (const auto policy = find_below(spec, "template.spec.restartPolicy"))
      policy->one_of({"never", "onfailure"});
    const int at_once = count_at(spec.find("parallelism"), 1);
    return std::min(at_once, count_at(spec.find("completions"), at_once));
  }

  void read_job(const Field& spec, const std::string& role, int replicas, const std::string& hosts) {
    const int pods = read_job_policy(spec);
    PodReader pod(source_, hosts + rest_of_a_host_, deployed_);
    const Field pod_spec = spec.get("template").get("spec");
    const auto mode = spec.find("completionMode");
    if (!is_in_a_set_ && (!mode || mode->text() != "Indexed")) pod.change_the_host_name();
    pod.read_pod(pod_spec);
    pod.add_role(role, pods_of(int64_t{pods} * replicas), pod_spec.get("containers"));
    job_.conventions.emplace();  // Kubernetes sets none of PyTorch's variables.
  }

  void read_set_policy(const Field& spec) {
    note_unused(spec, {"replicatedJobs", "failurePolicy", "network"}, deployed_);
    if (const auto policy = spec.find("failurePolicy")) note_unused(*policy, {"maxRestarts"}, deployed_);
    if (const auto limit = find_below(spec, "failurePolicy.maxRestarts"))
      note_restarts(count_at(limit, 0, 0), limit);
  }

  void read_job_set(const Field& spec) {
    is_in_a_set_ = true;
    read_set_policy(spec);
    const Field jobs = spec.get("replicatedJobs");
    jobs.require(!jobs.items().empty(), "a JobSet needs a job");
    for (const Field& job : jobs.items()) {
      const Field name = job.get("name");
      const std::string role = name.text() == "all" || name.text() == "rank" || name.text() == "chief"
                                   ? name.text() + "-job"
                                   : name.text();
      spec::check_role_name(name, role);
      name.require(std::ranges::count(job_.roles, role, &Role::name) == 0, "two jobs have this name");
      note_unused(job, {"replicas", "template"}, deployed_);
      if (const int replicas = count_at(job.find("replicas"), 1, 0); replicas > 0)
        read_job(job.get("template").get("spec"), role, replicas,
                 name_ + R"(-[a-z0-9-]+-\d+-\d+\.)" + subdomain_at(spec, "network.subdomain"));
    }
    jobs.require(!job_.roles.empty(), "no job has any replica");
  }

  // "auto" and "gpu" go by the pod's GPUs.
  void set_processes_per_node(const std::optional<Field>& given, const PodReader& pod) {
    const bool is_a_word =
        given && (given->text() == "auto" || given->text() == "gpu" || given->text() == "cpu");
    const int64_t count = given && !is_a_word ? given->integer(1, most_deployed_ranks)
                                              : std::max<int64_t>(1, pod.gpus().value_or(1));
    if (!pod.has_variable("PET_NPROC_PER_NODE"))
      job_.roles.back().environment["PET_NPROC_PER_NODE"] = std::to_string(count);
  }

  void read_pytorch_job(const Field& spec) {
    note_unused(spec, {"pytorchReplicaSpecs", "nprocPerNode", "runPolicy"}, deployed_);
    if (const auto policy = spec.find("runPolicy")) note_unused(*policy, {"backoffLimit"}, deployed_);
    const auto limit = find_below(spec, "runPolicy.backoffLimit");
    const Field all = spec.get("pytorchReplicaSpecs");
    all.allow({"Master", "Worker"});
    for (const char* type : {"Master", "Worker"}) {
      const auto replica = all.find(type);
      const int count = replica ? count_at(replica->find("replicas"), 1, 0) : 0;
      if (!replica || count == 0) continue;
      const auto policy = replica->find("restartPolicy");
      const size_t choice = policy ? policy->one_of({"onfailure", "exitcode", "always", "never"}) : 0;
      note_restarts(choice == 3 ? 0 : count_at(limit, most_restarts, 0),
                    choice != 3 && limit ? limit : policy);
      if (choice == 1) deployment_.final_exit_codes = {{1, 127}};
      if (choice == 2) job_.relaunch = true;
      PodReader pod(source_, name_ + R"(-(?:master|worker)-\d+)" + rest_of_a_host_, deployed_);
      pod.keep_the_name();
      const Field pod_spec = replica->get("template").get("spec");
      pod.read_pod(pod_spec);
      const bool is_beside_a_master = tasks_ > 0 && !job_.roles.empty();
      if (is_beside_a_master && tasks_ == 1) continue;
      pod.add_role(lowercase(type), is_beside_a_master ? tasks_ - 1 : pods_of(count),
                   pod_spec.get("containers"));
      set_processes_per_node(spec.find("nprocPerNode") ? spec.find("nprocPerNode")
                                                       : find_below(spec, "elasticPolicy.nProcPerNode"),
                             pod);
    }
    all.require(!job_.roles.empty(), "a PyTorchJob needs a Master or a Worker");
    job_.conventions = {Convention::torch, Convention::kubeflow};
  }

  // Its pod is that of a runtime, which is known only if the file holds that too.
  void read_train_job(const Field& spec) {
    note_unused(spec, {"trainer", "runtimeRef"}, deployed_);
    const Field reference = spec.get("runtimeRef").get("name");
    const auto runtime = std::ranges::find_if(documents_, [&](const Field& other) {
      const auto name = find_below(other, "metadata.name");
      return other.get("kind").text().ends_with("TrainingRuntime") && name &&
             name->text() == reference.text();
    });
    PodReader pod(source_, name_ + R"(-node-\d+-\d+\.)" + name_ + rest_of_a_host_, deployed_);
    std::optional<Field> nodes;
    std::optional<Field> each;
    if (runtime != documents_.end()) {
      const Field set = runtime->get("spec").get("template").get("spec");
      read_set_policy(set);
      const std::vector<Field> jobs = set.get("replicatedJobs").items();
      set.require(!jobs.empty(), "a runtime needs a job");
      const auto named =
          std::ranges::find_if(jobs, [](const Field& job) { return job.get("name").text() == "node"; });
      const Field job = (named != jobs.end() ? *named : jobs.back()).get("template").get("spec");
      read_job_policy(job);
      pod.read_pod(job.get("template").get("spec"));
      nodes = find_below(*runtime, "spec.mlPolicy.numNodes");
      each = find_below(*runtime, "spec.mlPolicy.torch.numProcPerNode");
    } else {
      deployed_.unused.push_back(fmt::format("the runtime {}, which is not in the file (line {})",
                                             reference.text(), reference.line()));
      note_restarts(usual_backoff_limit, std::nullopt);
    }
    if (const auto trainer = spec.find("trainer")) {
      note_unused(*trainer, {"command", "args", "env", "numNodes", "numProcPerNode"}, deployed_);
      pod.read_container(*trainer);
      if (trainer->find("numNodes")) nodes = trainer->find("numNodes");
      if (trainer->find("numProcPerNode")) each = trainer->find("numProcPerNode");
    }
    pod.add_role("node", pods_of(count_at(nodes, 1)), spec.find("trainer").value_or(spec));
    set_processes_per_node(each, pod);
    job_.conventions = {Convention::kubeflow};
  }

  void conclude() {
    const int restarts = restarts_.value_or(0);
    if (restarts == 0 || line_that_gives_up_ || is_disruption_free_) deployment_.final_exit_codes.clear();
    for (int code = 1; code <= 255 && (restarts == 0 || line_that_gives_up_) && !is_disruption_free_;
         ++code) {
      if (!free_codes_.contains(code)) add_final_code(code);
    }
    Deployment of_pods = job_.deployment.value_or(deployment_);
    of_pods.final_exit_codes = deployment_.final_exit_codes;
    job_.deployment = deployment_ = of_pods;
    job_.max_restarts = std::max(1, restarts);
    add_fact(deployed_, "signal",
             fmt::format("{} to each pod's first process, {} before the kill",
                         signal_name(deployment_.signal), format_duration(job_.grace)),
             "terminationGracePeriodSeconds, 30 by default");
    std::string policy = fmt::format(
        "all pods together{}, {}", restarts == most_restarts ? "" : " up to " + counted(restarts, "time"),
        job_.relaunch == true ? "however they end" : "and not after exit code 0");
    if (restarts == 0 || line_that_gives_up_)
      policy = is_disruption_free_ || !free_codes_.empty() ? "only after what podFailurePolicy ignores"
               : restarts == 0                             ? "never, so a preemption is a failure"
                                                           : "not after a preemption, so that is a failure";
    add_fact(
        deployed_, "restart", policy,
        line_that_gives_up_ ? fmt::format("the rule in line {}", *line_that_gives_up_) : restarts_evidence_);
    if (!deployment_.lasting.empty())
      add_fact(deployed_, "volumes",
               "a new pod finds only what was written under " + join(deployment_.lasting),
               "the volumes that outlast a pod");
  }

  Path source_;
  int tasks_;
  std::vector<Field> documents_;
  DeployedJob deployed_;
  Job& job_ = deployed_.job;
  Deployment deployment_{.scheduler = Scheduler::kubernetes, .process = ProcessChoice::first};
  std::string name_;  // As a pattern.
  std::string rest_of_a_host_;
  std::optional<int> restarts_;
  std::string restarts_evidence_;
  std::set<int> decided_codes_;  // The first rule that matches an exit code decides.
  std::set<int> free_codes_;     // They cost no restart.
  bool is_disruption_free_ = false;
  std::optional<int> line_that_gives_up_;  // A disruption fails the job.
  bool is_in_a_set_ = false;
};

bool is_a_job(const Field& document) {
  const std::string& kind = document.get("kind").text();
  return kind == "Job" || kind == "JobSet" || kind == "PyTorchJob" || kind == "TrainJob";
}

}  // namespace

DeployedJob read_manifest(const Path& file, const Path& source, int tasks) {
  const auto nodes = parse_documents(read_input_file(file), file);
  if (nodes.empty()) throw InputError(file.native() + ":1: the file is empty");
  std::vector<Field> documents;
  for (const auto& node : nodes) {
    const Field document(file, *node, "", node->line);
    document.require(document.is_map() && document.find("kind"),
                     "this is no Kubernetes manifest, since it has no `kind`");
    for (const Field& one :
         document.get("kind").text() == "List" ? document.get("items").items() : std::vector{document})
      documents.push_back(one);
  }
  const auto job = std::ranges::find_if(documents, is_a_job);
  if (job == documents.end())
    Field(file, *nodes[0], "", nodes[0]->line)
        .get("kind")
        .refuse("expected a Job, a JobSet, a PyTorchJob or a TrainJob");
  if (const auto second = std::find_if(job + 1, documents.end(), is_a_job); second != documents.end())
    second->get("kind").refuse("this is a second job; give derail a file with one");
  DeployedJob deployed = ManifestReader(source, tasks, documents).read(*job);
  for (const Field& other : documents) {
    const std::string& kind = other.get("kind").text();
    if (!is_a_job(other) && !kind.ends_with("TrainingRuntime"))
      deployed.unused.push_back(fmt::format("the {} (line {})", kind, other.line()));
  }
  return deployed;
}

}  // namespace derail
