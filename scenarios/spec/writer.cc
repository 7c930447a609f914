#include "derail/scenarios/spec/writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "derail/core/signals.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/spec/document.h"

namespace derail {
namespace {

Node node_of(Node node) { return node; }
Node node_of(std::string text) { return {Node::Kind::scalar, 0, std::move(text)}; }
Node node_of(const char* text) { return node_of(std::string(text)); }

template <typename Number>
requires std::is_arithmetic_v<Number> Node node_of(Number number) {
  return node_of(fmt::format("{}", number));
}

Node node_of(Duration duration) {
  if (duration >= forever) return node_of("none");
  const double milliseconds = std::chrono::duration<double, std::milli>(duration).count();
  return node_of(milliseconds < 1000 ? fmt::format("{}ms", milliseconds)
                                     : fmt::format("{}s", milliseconds / 1000));
}

template <typename Item>
Node node_of(const std::vector<Item>& items) {
  Node list{Node::Kind::list};
  for (const Item& item : items) list.items.push_back(std::make_shared<const Node>(node_of(item)));
  return list;
}

// A map that leaves out what is not set or is empty.
class Map {
 public:
  template <typename Value>
  Map& set(const std::string& key, const Value& value) {
    Node node = node_of(value);
    if (!node.text.empty() || !node.items.empty() || !node.members.empty()) keep(key, std::move(node));
    return *this;
  }

  template <typename Value>
  Map& set(const std::string& key, const std::optional<Value>& value) {
    return value ? set(key, *value) : *this;
  }

  template <typename Value>
  Map& set_if(bool condition, const std::string& key, const Value& value) {
    return condition ? set(key, value) : *this;
  }

  void keep(const std::string& key, Node node) {
    node_.members.push_back({key, 0, std::make_shared<const Node>(std::move(node))});
  }
  const Node& node() const { return node_; }

 private:
  Node node_{Node::Kind::map};
};

Node environment_of(const Environment& environment) {
  Map map;
  for (const auto& [name, value] : environment) map.keep(name, node_of(value));
  return map.node();
}

Node trigger_of(const Trigger& when) {
  Map map;
  map.set("step", when.step).set("epoch", when.epoch).set("point", when.point).set("output", when.output);
  map.set("after", when.after);
  if (const auto& file = when.file) {
    map.set("file", Map()
                        .set("op", file->op ? name_of(*file->op) : "")
                        .set("path", file->path)
                        .set("nth", when.nth)
                        .set("by", file->by)
                        .set_if(!file->bytes, "at", file->is_after ? "after" : "before")
                        .set("bytes", file->bytes)
                        .node());
  }
  map.set_if(when.nth > 1 && !when.file, "nth", when.nth).set("attempt", when.attempt);
  return map.set_if(when.delay > Duration::zero(), "delay", when.delay).node();
}

Node fault_of(const Fault& fault) {
  constexpr std::array corruptions = {"truncate", "flip", "delete"};
  Map options;
  options.set("signal", signal_name(fault.signal)).set("code", fault.code).set("for", fault.lasts);
  options.set("grace", fault.grace)
      .set("by", fault.by)
      .set("headroom", fault.headroom)
      .set("path", fault.path);
  options.set("how", corruptions.at(static_cast<size_t>(fault.how)))
      .set("error", strerrorname_np(fault.error));
  options.set("lose", losses().at(static_cast<size_t>(fault.lose)).first).set("patience", fault.patience);
  options.set("last", fault.last).set_if(fault.reverse, "reverse", true);
  options.set("buffer", fault.buffer).set("index", fault.index).set("bit", fault.bit);
  options.set("peers", fault.peers).set_if(fault.jitter > Duration::zero(), "jitter", fault.jitter);
  options.set_if(fault.direction != Direction::both, "direction",
                 directions().at(static_cast<size_t>(fault.direction)).first);

  Map map;
  map.set("do", fault.kind).set("target", fault.target);
  const std::vector<std::string>& own = find_fault_kind(fault.kind)->options;
  for (const Node::Member& option : options.node().members)
    map.set_if(std::find(own.begin(), own.end(), option.key) != own.end(), option.key, *option.value);
  map.set_if(fault.times != 1, "times",
             fault.times == Fault::always ? "always" : std::to_string(fault.times));
  return map.set("when", trigger_of(fault.when)).node();
}

Node value_of(const ExpectedValue& value) {
  Map map;
  map.set("name", value.name).set("task", value.task).set("step", value.step).set("equals", value.equals);
  return map.set("above", value.above).set("below", value.below).node();
}

Node agreement_of(const Agreement& agreement) {
  Map map;
  map.set("values", agreement.all_values ? node_of(true) : node_of(agreement.values))
      .set("files", agreement.files);
  return map.set_if(agreement.tolerance > 0, "tolerance", agreement.tolerance).node();
}

Node roles_of(const Phase& all) {
  Map roles;
  for (const Role& role : all) {
    roles.set(role.name, Map()
                             .set("count", role.count)
                             .set("command", role.command)
                             .set("resume_command", role.resume_command)
                             .set("resume_with", role.resume_with)
                             .set("resume_count", role.resume_count)
                             .set("env", environment_of(role.environment))
                             .set_if(role.service, "service", true)
                             .set_if(role.chief != (role.name == "chief"), "chief", role.chief)
                             .node());
  }
  return roles.node();
}

}  // namespace

std::string write_scenario(const Scenario& scenario, const std::string& description) {
  constexpr std::array policies = {"none", "task", "group"};
  const Job& job = scenario.job;
  Map top;
  top.set("name", scenario.name).set("description", description).set("source", job.source.native());
  top.set("roles", roles_of(job.roles)).set("env", environment_of(job.environment)).set("seed", job.seed);
  if (job.inherited) top.keep("inherit_env", node_of(*job.inherited));
  for (const auto& [key, phases] : {std::pair("setup", &scenario.setup), std::pair("then", &scenario.then)}) {
    std::vector<Node> nodes;
    for (const Phase& phase : *phases) nodes.push_back(Map().set("roles", roles_of(phase)).node());
    top.set(key, nodes);
  }
  if (job.conventions) {
    std::vector<std::string> names;
    for (const Convention convention : *job.conventions) names.push_back(name_of(convention));
    top.set("conventions", names.empty() ? std::vector<std::string>{"none"} : names);
  }
  top.set("network", job.separate_networks ? "separate"
                     : job.private_network ? "private"
                                           : "")
      .set("checkpoints", job.checkpoints)
      .set("writable", job.writable);
  top.set("progress", job.progress).set("restart", policies.at(static_cast<size_t>(job.restart)));
  top.set("max_restarts", job.max_restarts).set("relaunch", job.relaunch);
  top.set("timeout", job.timeout.value_or(forever)).set("hang_timeout", job.hang_timeout);
  top.set("start_timeout", job.start_timeout).set("grace", job.grace);
  std::vector<Node> faults;
  std::transform(job.faults.begin(), job.faults.end(), std::back_inserter(faults), fault_of);
  top.set("faults", faults);

  const Expectations& expect = scenario.expect;
  Map expected;
  expected.set_if(expect.same_as_baseline, "same_as_baseline",
                  job.outputs.empty() ? node_of(true) : node_of(job.outputs));
  expected.set_if(expect.tolerance > 0, "tolerance", expect.tolerance).set("ignore", expect.ignore);
  expected.set("same_state", job.state_outputs).set("records", job.records);
  expected.set("resumed_at_least", expect.resumed_at_least).set("max_lost_steps", expect.max_lost_steps);
  std::vector<Node> present;
  std::vector<Node> absent;
  for (const ExpectedOutput& output : expect.output)
    (output.present ? present : absent)
        .push_back(Map()
                       .set("pattern", output.pattern)
                       .set("task", output.task)
                       .set("attempt", output.attempt)
                       .node());
  expected.set("output", Map().set("present", present).set("absent", absent).node());
  expected.set("files", Map().set("present", expect.files.present).set("absent", expect.files.absent).node());
  std::vector<Node> values;
  std::transform(expect.values.begin(), expect.values.end(), std::back_inserter(values), value_of);
  expected.set("values", values).set("ranks_agree", agreement_of(expect.ranks_agree));
  return to_yaml(top.set("expect", expected.node()).node());
}

}  // namespace derail
