#include "derail/scenarios/deploy/pod.h"

#include <fmt/core.h>

#include <algorithm>

#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/spec/programs.h"

namespace derail {
namespace {

constexpr int64_t longest_grace = int64_t{365} * 24 * 3600;

// derail gives each task its own value of these, so only a shell can put them into a command.
bool is_set_for_each_task(const std::string& name) {
  static const std::set<std::string> names = {
      "JOB_COMPLETION_INDEX", "RANK",        "WORLD_SIZE",    "MASTER_ADDR",
      "MASTER_PORT",          "PET_NNODES",  "PET_NODE_RANK", "PET_MASTER_ADDR",
      "PET_MASTER_PORT",      "DERAIL_RANK", "DERAIL_TASK",   "DERAIL_ATTEMPT"};
  return names.contains(name);
}

// The container that the operators take for the trainer, or else the first.
Field trainer_among(const Field& containers, DeployedJob& deployed) {
  const std::vector<Field> all = containers.items();
  containers.require(!all.empty(), "a pod needs a container");
  const auto named = std::ranges::find_if(all, [](const Field& one) {
    return one.find("name") && (one.get("name").text() == "pytorch" || one.get("name").text() == "node");
  });
  const Field& chosen = named != all.end() ? *named : all[0];
  for (const Field& other : all) {
    if (&other != &chosen)
      deployed.unused.push_back(fmt::format("another container (line {})", other.line()));
  }
  return chosen;
}

}  // namespace

std::optional<Field> find_below(const Field& map, const std::string& keys) {
  std::optional<Field> found = map;
  for (const std::string_view key : split(keys, '.'))
    found = found ? found->find(std::string(key)) : std::nullopt;
  return found;
}

void note_unused(const Field& map, const std::set<std::string>& known, DeployedJob& deployed) {
  for (const Field& member : map.members()) {
    const std::string entry = fmt::format("{} (line {})", member.key(), member.line());
    if (!known.contains(member.key()) && member.key() != "name" && member.key() != "metadata" &&
        !contains(deployed.unused, entry))
      deployed.unused.push_back(entry);
  }
}

void PodReader::read_pod(const Field& spec) {
  note_unused(spec, {"containers", "terminationGracePeriodSeconds", "restartPolicy", "subdomain", "volumes"},
              deployed_);
  volumes_.read_volumes(spec);
  if (const auto grace = spec.find("terminationGracePeriodSeconds"))
    deployed_.job.grace = std::chrono::seconds(grace->integer(0, longest_grace));
  const Field container = trainer_among(spec.get("containers"), deployed_);
  note_unused(container, {"command", "args", "env", "workingDir", "volumeMounts", "lifecycle"}, deployed_);
  read_container(container);
}

void PodReader::read_container(const Field& container) {
  if (const auto command = container.find("command")) {
    command_ = command->texts();
    command_place_ = command;
  }
  if (const auto arguments = container.find("args")) arguments_ = arguments->texts();
  volumes_.read_container(container);
  for (const Field& variable : container.find("env") ? container.get("env").items() : std::vector<Field>())
    read_variable(variable);
  if (const auto lifecycle = container.find("lifecycle")) {
    note_unused(*lifecycle, {"stopSignal"}, deployed_);
    if (const auto signal = lifecycle->find("stopSignal"); signal && deployed_.job.deployment)
      deployed_.job.deployment->signal = signal->signal();
  }
  for (const char* resources : {"resources.limits", "resourcesPerNode.limits"}) {
    const auto limits = find_below(container, resources);
    if (const auto count = limits ? limits->find("nvidia.com/gpu") : std::nullopt)
      gpus_ = count->integer(0, max_tasks);
  }
}

void PodReader::read_variable(const Field& variable) {
  const std::string& name = variable.get("name").text();
  variable.require(!name.empty() && name.find('=') == std::string::npos, "this is no name for a variable");
  const auto field = find_below(variable, "valueFrom.fieldRef.fieldPath");
  if (field && field->text().find("job-completion-index") != std::string::npos) {
    if (name != "JOB_COMPLETION_INDEX") variables_.emplace_back(name, "$(JOB_COMPLETION_INDEX)");
  } else if (field && (field->text() == "status.podIP" || field->text() == "status.hostIP")) {
    variables_.emplace_back(name, "127.0.0.1");
  } else if (field && field->text() == "metadata.name") {
    variables_.emplace_back(name, keeps_its_name_ ? "$(DERAIL_TASK)" : "$(DERAIL_TASK)-$(DERAIL_ATTEMPT)");
  } else if (field && field->text() == "metadata.namespace") {
    variables_.emplace_back(name, "default");
  } else if (variable.find("valueFrom")) {
    const std::string entry = fmt::format("the value of {} (line {})", name, variable.line());
    if (!contains(deployed_.unused, entry)) deployed_.unused.push_back(entry);
  } else {
    variables_.emplace_back(name, variable.find("value") ? variable.get("value").text() : "");
  }
}

bool PodReader::has_variable(const std::string& name) const {
  return std::ranges::any_of(variables_, [&](const auto& variable) { return variable.first == name; });
}

// The container's folders become the job's, and its peers' names this machine's address.
std::string PodReader::on_this_machine(std::string text) {
  text = volumes_.with_local_paths(std::move(text));
  const Pattern host(R"((?s)^(?P<before>(?:.*?(?:[^\w/.-]|//))??)(?:)" + hosts_ +
                     R"()(?P<after>(?:[^\w/.-].*)?)$)");
  for (std::string_view rest = text; auto match = host.take_match(rest); rest = text)
    text = (*match)["before"] + "127.0.0.1" + (*match)["after"];
  return text;
}

// Kubernetes replaces $(NAME) if it knows the variable, and $$ by $.
std::string PodReader::expanded(const std::string& text, bool for_a_shell) const {
  std::string result;
  std::string plain;
  const auto end_plain = [&] {
    result +=
        for_a_shell && !plain.empty() ? shell_quoted(std::exchange(plain, "")) : std::exchange(plain, "");
  };
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = text.compare(at, 2, "$(") == 0 ? text.find(')', at) : std::string::npos;
    const std::string name = end != std::string::npos ? text.substr(at + 2, end - at - 2) : "";
    const auto known = std::find_if(variables_.rbegin(), variables_.rend(),
                                    [&](const auto& one) { return one.first == name; });
    if (known == variables_.rend() && !is_set_for_each_task(name)) {
      plain += text[at];
      at += text.compare(at, 2, "$$") == 0 ? 1 : 0;
      continue;
    }
    at = end;
    if (known != variables_.rend() && deployed_.job.roles.back().environment.contains(name)) {
      plain += deployed_.job.roles.back().environment.at(name);
    } else {
      end_plain();
      result += for_a_shell ? "\"$" + name + "\"" : std::string(1, '\0');
    }
  }
  end_plain();
  return for_a_shell && result.empty() ? "''" : result;
}

void PodReader::add_role(const std::string& name, int count, const Field& place) {
  place.require(!command_.empty(),
                "the container has no `command`, and derail cannot read that of its image");
  Role& role = deployed_.job.roles.emplace_back(Role{.name = name, .count = count});
  Command words = command_;
  words.insert(words.end(), arguments_.begin(), arguments_.end());
  for (const std::string& word : words) volumes_.find_code_in(word);
  for (std::string& word : words) word = on_this_machine(word);
  const auto needs_a_shell = [&](const std::string& text) {
    return expanded(text, false).find('\0') != std::string::npos;
  };
  std::string script;
  auto all = std::exchange(variables_, {});
  const auto names_the_host = [](const std::string& text) {
    return text.find("HOSTNAME") != std::string::npos;
  };
  // An address, since the job may also connect to it.
  if (changes_its_host_name_ &&
      (std::ranges::any_of(words, names_the_host) ||
       std::ranges::any_of(all, names_the_host, &decltype(all)::value_type::second)))
    all.insert(all.begin(), {"HOSTNAME", "127.0.$(DERAIL_RANK).1$(DERAIL_ATTEMPT)"});
  for (const auto& [variable, given] : all) {
    const std::string value = on_this_machine(given);
    if (needs_a_shell(value)) {
      script += fmt::format("export {}={}; ", shell_quoted(variable), expanded(value, true));
      role.environment.erase(variable);
    } else {
      role.environment[variable] = expanded(value, false);
    }
    variables_.emplace_back(variable, value);
  }
  const bool has_a_script = !script.empty() || std::ranges::any_of(words, needs_a_shell);
  for (std::string& word : words) word = expanded(word, has_a_script);
  role.command = has_a_script ? shell_command(script + "exec " + join(words, " ")) : words;
  if (deployed_.job.deployment) volumes_.add_places(*deployed_.job.deployment);
  Job here = deployed_.job;
  here.source = source_;
  command_place_.value_or(place).checking(
      [&] { check_program(has_a_script ? shell_command(join(words, " ")) : words, here, role); });
  add_fact(deployed_, "command", fmt::format("{} for {}", join(words, " "), counted(count, name + " pod")),
           fmt::format("line {}; the image is not used", command_place_.value_or(place).line()));
  if (const std::string changes = volumes_.describe_changes(); !changes.empty())
    add_fact(deployed_, "paths", changes,
             "they are the container's; put what a volume holds at its new place");
}

}  // namespace derail
