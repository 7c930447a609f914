// One kind of pod in a Kubernetes manifest, as a role that runs on this machine.
#pragma once

#include <set>

#include "derail/scenarios/deploy/deployed_job.h"
#include "derail/scenarios/deploy/pod_volumes.h"
#include "derail/scenarios/spec/field.h"

namespace derail {

// Nothing if a key on the way is missing. The keys are joined by dots.
std::optional<Field> find_below(const Field& map, const std::string& keys);

// Notes each key of the map that is not among `known`, unless it only says where or as what the job runs.
void note_unused(const Field& map, const std::set<std::string>& known, DeployedJob& deployed);

class PodReader {
 public:
  // `hosts` is a pattern for the names under which the job's pods reach each other.
  PodReader(Path source, std::string hosts, DeployedJob& deployed)
      : source_(std::move(source)), hosts_(std::move(hosts)), deployed_(deployed) {}

  // Takes the trainer's container, and the pod's grace period.
  void read_pod(const Field& spec);
  // A TrainJob gives the keys of a container by themselves. They win over those of its runtime's pod.
  void read_container(const Field& container);

  // By default a pod that replaces another has a new name.
  void keep_the_name() { keeps_its_name_ = true; }
  // Where the job mentions $HOSTNAME, a new pod gets another.
  void change_the_host_name() { changes_its_host_name_ = true; }

  std::optional<int64_t> gpus() const { return gpus_; }
  bool has_variable(const std::string& name) const;

  // Adds it to the job. `place` is blamed for a command that is missing or cannot run here.
  void add_role(const std::string& name, int count, const Field& place);

 private:
  void read_variable(const Field& variable);
  std::string on_this_machine(std::string text);
  std::string expanded(const std::string& text, bool for_a_shell) const;

  Path source_;
  std::string hosts_;
  DeployedJob& deployed_;
  std::optional<Field> command_place_;
  Command command_;
  Command arguments_;
  std::vector<std::pair<std::string, std::string>>
      variables_;  // In order, since one may name an earlier one.
  PodVolumes volumes_{source_};
  bool keeps_its_name_ = false;
  bool changes_its_host_name_ = false;
  std::optional<int64_t> gpus_;
};

}  // namespace derail
