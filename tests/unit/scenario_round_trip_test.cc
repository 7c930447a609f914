// Any scenario survives writing and reading, and any fault the control service's message. The seed is fixed,
// and RC_PARAMS="seed=N max_success=N" tries others.
#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/spec/fault_message.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/scenarios/spec/tables.h"
#include "derail/scenarios/spec/writer.h"
#include "derail/supervisor/sandbox/workspace.h"
#include "support/sandbox.h"

namespace derail::test {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

// Prints structs member by member, without the tables, and remembers which values each member has had.
class MemberPrinter {
 public:
  std::vector<std::string> members_that_never_varied() const {
    std::vector<std::string> names;
    for (const auto& [name, values] : seen_) {
      if (values.size() < 2) names.push_back(name);
    }
    return names;
  }

// A struct with a new member does not compile until that is listed.
#define MEMBERS(Struct, ...)                                  \
  std::string print(const Struct& whole) {                    \
    const auto& [__VA_ARGS__] = whole;                        \
    return print_members(#Struct, #__VA_ARGS__, __VA_ARGS__); \
  }
  MEMBERS(Scenario, name, job, expect, replay, baseline, setup, then, skipped_because)
  MEMBERS(Job, roles, environment, conventions, seed, private_network, gpus, source, checkpoints, outputs,
          progress, restart, max_restarts, relaunch, timeout, hang_timeout, start_timeout, grace, faults,
          inherited, separate_networks, nodes, launcher, shared_folder, state_outputs, records, writable,
          entropy, deployment, storage, wants_host_network, guards_buckets)
  MEMBERS(StorageSettings, kind, ranks_per_node, cache, allows_overwrite, allows_delete, renames_folders)
  MEMBERS(Deployment, scheduler, signal, process, may_requeue, final_exit_codes, ephemeral, lasting,
          has_volumes)
  MEMBERS(Role, name, count, command, resume_command, environment, service, chief, resume_count, resume_with)
  MEMBERS(Fault, kind, target, when, times, signal, code, lasts, grace, by, headroom, path, how, error, lose,
          patience, last, reverse, buffer, index, bit, peers, direction, jitter, process, exception, calls,
          drops_data, pauses, s3_error)
  MEMBERS(Trigger, step, epoch, point, output, after, attempt, nth, delay, file, line)
  MEMBERS(FileTrigger, op, path, by, is_after, bytes)
  MEMBERS(Expectations, outcome, crashes, exit_codes, hang, output, files, files_after_fault,
          same_as_baseline, tolerance, resumed_at, max_lost_steps, peers_exit_within, recovered_within,
          findings, ignore, resumed_at_least, values, ranks_agree, exact_state)
  MEMBERS(ExpectedCrash, task, attempt, signal, stack)
  MEMBERS(ExpectedHang, task, is_culprit, stack)
  MEMBERS(ExpectedOutput, pattern, task, attempt, present)
  MEMBERS(ExpectedFiles, present, absent)
  MEMBERS(ExpectedValue, name, task, step, equals, above, below)
  MEMBERS(Agreement, all_values, values, files, tolerance)
#undef MEMBERS

 private:
  template <typename Value>
  std::string print(const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string>) {
      return fmt::format("{:?}", std::string(value));
    } else if constexpr (std::is_enum_v<Value>) {
      return std::to_string(static_cast<int>(value));
    } else if constexpr (std::is_arithmetic_v<Value>) {
      return fmt::format("{}", value);
    } else if constexpr (std::is_same_v<Value, Duration>) {
      return std::to_string(value.count());
    } else if constexpr (requires { value.has_value(); }) {
      return value ? print(*value) : "unset";
    } else if constexpr (requires { value.second; }) {
      return print(value.first) + "=" + print(value.second);
    } else {
      std::string items;
      for (const auto& item : value) items += print(item) + ",";
      return "[" + items + "]";
    }
  }

  template <typename... Members>
  std::string print_members(const char* type, std::string_view names, const Members&... members) {
    const std::vector<std::string> values = {print(members)...};
    std::string lines;
    for (size_t at = 0; const std::string_view member : split(names, ',')) {
      const std::string name = fmt::format("{}.{}", type, trim(member));
      seen_[name].insert(values[at]);
      lines += fmt::format("\n{} = {}", name, values[at++]);
    }
    return lines;
  }

  std::map<std::string, std::set<std::string>> seen_;
};

// Everything is drawn through this, since each type of generator costs seconds to compile.
int64_t draw(int64_t end) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<int64_t>(0, end)); }
int draw_int(int end) { return static_cast<int>(draw(end)); }
bool draw_flag() { return draw(2) == 1; }
double draw_number() { return static_cast<double>(draw(1'000'000)) / 7e4; }
int draw_signal() { return 1 + draw_int(64); }
std::string draw_from(const std::vector<std::string>& choices) { return choices[draw(std::ssize(choices))]; }

Duration draw_duration() {
  return draw_flag() ? Duration(std::chrono::minutes(1 + draw(20)))
                     : Duration(1 + draw(int64_t{1} << (1 + draw(45))));
}

// Rich in what means something to YAML or to a table.
std::string draw_text() {
  std::string text;
  for (int64_t count = draw(4); count > 0; --count) {
    text += draw_from({"a",    "0",    "1",    " ",   "\t",       "\n",   "\r",     "\"",        "'", "\\",
                       ": ",   " #",   "-",    ",",   "[",        "{",    "*",      "?",         "~", "<<",
                       "null", "true", "none", "all", "required", "\x1b", "\u00e9", "\U0001F600"});
  }
  return text;
}

// An output's path has no wildcards.
std::string draw_path() {
  std::string path = "file" + draw_text();
  std::erase_if(path, [](char c) { return c == '*' || c == '?' || c == '['; });
  return path;
}

std::string draw_pattern() { return draw_from({"", "done", R"(step (?P<step>\d+): '#)", "^[a-z]{2}$"}); }

template <typename Draw>
auto maybe(Draw one) {
  return draw_flag() ? std::optional(one()) : std::nullopt;
}

template <typename Draw>
auto some(Draw one) {
  std::vector<decltype(one())> values;
  for (int64_t count = draw(3); count > 0; --count) values.push_back(one());
  return values;
}

int64_t draw_step() { return draw_flag() ? draw(3) : draw(INT64_MAX); }
int draw_attempt() { return draw_int(3); }
std::string draw_task() { return draw_from({"all", "worker", "worker-1"}); }

Environment draw_environment() {
  Environment environment;
  for (const std::string& name : some(draw_text)) environment["V" + name] = draw_text();
  return environment;
}

Command draw_command() {
  Command command = some(draw_text);
  command.insert(command.begin(), "sh");
  return command;
}

Role draw_role(const std::string& name, int count) {
  return {.name = name,
          .count = count,
          .command = draw_command(),
          .resume_command = maybe(draw_command).value_or(Command()),
          .environment = draw_environment(),
          .resume_with = some(draw_text)};
}

Trigger draw_trigger() {
  Trigger when{.attempt = maybe(draw_attempt), .delay = maybe(draw_duration).value_or(Duration())};
  const int64_t kind = draw(8);
  if (kind == 0) when.step = draw_step();
  if (kind == 1) when.epoch = draw_step();
  if (kind == 2) when.after = maybe(draw_duration).value_or(Duration());
  if (kind == 3) when.point = draw_text();
  if (kind == 4) when.output = draw_pattern();
  if (kind >= 3) when.nth = 1 + draw_int(3);
  if (kind == 5) when.line = "model/train.py:41";
  if (kind >= 6) {
    when.file = {maybe([] { return file_ops()[draw(std::ssize(file_ops()))].second; }), draw_text(),
                 draw_from({"", "rank-3", "worker-0"}), draw_flag()};
    if (when.file->op == FileOp::write) when.file->bytes = draw(int64_t{1} << 46);
  }
  return when;
}

Fault draw_fault() {
  const FaultKind& kind = fault_kinds()[draw(std::ssize(fault_kinds()))];
  Fault fault{kind.name, draw_flag() ? draw_task() : "rank-1", draw_trigger(),
              draw_flag() ? Fault::always : 1 + draw_int(3)};
  const std::map<std::string, std::function<void()>> options = {
      {"signal",
       [&] { fault.signal = kind.type == FaultType::preempt ? (draw_flag() ? 0 : SIGUSR1) : draw_signal(); }},
      {"process", [&] { fault.process = static_cast<ProcessChoice>(draw(6)); }},
      {"calls", [&] { fault.calls = some([] { return static_cast<FileOp>(draw(10)); }); }},
      {"drop_data", [&] { fault.drops_data = draw_flag(); }},
      {"pause", [&] { fault.pauses = draw_flag(); }},
      {"code", [&] { fault.code = draw_int(3); }},
      {"for", [&] { fault.lasts = maybe(draw_duration); }},
      {"grace", [&] { fault.grace = maybe(draw_duration); }},
      {"by", [&] { fault.by = maybe(draw_duration).value_or(fault.by); }},
      {"headroom", [&] { fault.headroom = draw(2) * draw(int64_t{1} << 46); }},
      {"path", [&] { fault.path = kind.effect == Effect::damage ? draw_path() : draw_text(); }},
      {"how", [&] { fault.how = static_cast<Corruption>(draw(3)); }},
      {"error",
       [&] {
         if (kind.type == FaultType::raise)
           fault.exception = draw_from({"RuntimeError", "queue.Full", "collective-error"});
         else if (kind.type == FaultType::s3_error)
           fault.s3_error = static_cast<S3Error>(draw(5));
         else
           fault.error = draw_flag() ? EIO : EROFS;
       }},
      {"lose", [&] { fault.lose = static_cast<Loss>(draw(6)); }},
      {"patience", [&] { fault.patience = maybe(draw_duration).value_or(fault.patience); }},
      {"last", [&] { fault.last = maybe(draw_attempt); }},
      {"reverse", [&] { fault.reverse = draw_flag(); }},
      {"buffer", [&] { fault.buffer = draw_text(); }},
      {"index", [&] { fault.index = maybe(draw_step); }},
      {"bit", [&] { fault.bit = maybe([] { return 22 + draw_int(3); }); }},
      {"peers", [&] { fault.peers = some(draw_task); }},
      {"direction", [&] { fault.direction = static_cast<Direction>(draw(3)); }},
      {"jitter", [&] { fault.jitter = maybe(draw_duration).value_or(Duration()); }}};
  for (const std::string& option : kind.options) options.at(option)();
  if (changes_nodes(fault.kind)) fault.when = {.point = "restart"};
  return fault;
}

Job draw_job(const Path& source) {
  Job job{.environment = draw_environment(),
          .seed = maybe(draw_step),
          .source = source,
          .checkpoints = some(draw_path),
          .progress = maybe(draw_pattern),
          .restart = static_cast<RestartPolicy>(draw(3)),
          .max_restarts = draw_int(5),
          .relaunch = maybe(draw_flag),
          .timeout = maybe(draw_duration),
          .hang_timeout = maybe(draw_duration),
          .start_timeout = draw_flag() ? forever : maybe(draw_duration),
          .grace = maybe(draw_duration).value_or(Job().grace),
          .writable = some(draw_path),
          .entropy = maybe(draw_step)};
  job.conventions = maybe([] { return some([] { return static_cast<Convention>(draw(5)); }); });
  job.deployment = maybe([] {
    return Deployment{static_cast<Scheduler>(draw(2)),
                      draw_signal(),
                      static_cast<ProcessChoice>(draw(6)),
                      draw_flag(),
                      some([] { return std::pair(1 + draw_int(2), 3 + draw_int(2) * 124); }),
                      some([] {
                        return draw_from({".", "out"});
                      }),
                      some([] {
                        return draw_from({"ckpt", "/data"});
                      }),
                      draw_flag()};
  });
  job.inherited = maybe([] { return some(draw_text); });
  if (job.inherited && !job.inherited->empty()) job.inherited->push_back("PATH");
  job.roles = {draw_role(draw_from({"chief", "first"}), 1), draw_role("worker", 2 + draw_int(2))};
  job.roles[0].chief = draw_flag();
  job.roles[0].service = !job.roles[0].chief && draw_flag();
  if (job.restart == RestartPolicy::group && !job.roles[0].service)
    job.roles[1].resume_count = 2 + draw_int(3);
  for (int64_t count = draw(8); count > 0; --count) job.faults.push_back(draw_fault());
  job.separate_networks = has_separate_networks(job) || draw(4) == 0;
  job.private_network = job.separate_networks || draw_flag();
  job.wants_host_network = !job.private_network && draw_flag();
  job.storage.kind = draw_from({"local", "nfs", "gcsfuse"});
  if (draw_flag())
    job.storage = {job.storage.kind, 1 + draw_int(3), draw_duration(), draw_flag(), draw_flag(), draw_flag()};
  return job;
}

void draw_expectations(Scenario& scenario) {
  Job& job = scenario.job;
  Expectations& expect = scenario.expect;
  const auto stack = [] { return some(draw_text); };
  if (scenario.then.empty())
    expect.outcome =
        std::array{Outcome::completed, Outcome::failed, Outcome::hung, Outcome::timed_out}[draw(4)];
  expect.crashes = some([&] {
    return ExpectedCrash{draw_task(), maybe(draw_attempt), maybe(draw_signal).value_or(0), stack()};
  });
  for (const std::string& task : some(draw_task)) expect.exit_codes[task].push_back(draw_int(256));
  expect.hang = maybe([&] { return ExpectedHang{draw_task(), maybe(draw_flag), stack()}; });
  for (const bool present : {true, false}) {
    for (const std::string& pattern : some(draw_pattern))
      expect.output.push_back({pattern, draw_task(), maybe(draw_attempt), present});
  }
  expect.files = {some(draw_path), some(draw_path)};
  if (!job.faults.empty()) expect.files_after_fault = {some(draw_path), some(draw_path)};
  if ((expect.same_as_baseline = draw_flag())) {
    for (auto* paths : {&job.outputs, &job.state_outputs, &job.records}) *paths = some(draw_path);
    expect.exact_state = draw_flag();
    expect.tolerance = maybe(draw_number).value_or(0);
    expect.ignore = some(draw_text);
  }
  expect.resumed_at = some(draw_step);
  expect.resumed_at_least = maybe(draw_step);
  expect.max_lost_steps = maybe(draw_step);
  expect.peers_exit_within = maybe(draw_duration);
  expect.recovered_within = maybe(draw_duration);
  expect.findings = some([] { return draw_from(finding_kinds()); });
  expect.values = some([] {
    ExpectedValue value{draw_text(), draw_task(), maybe(draw_step), maybe(draw_text), maybe(draw_number)};
    if (draw_flag() || (!value.equals && !value.above)) value.below = -draw_number();
    return value;
  });
  Agreement& agreement = expect.ranks_agree;
  if (!(agreement.all_values = draw_flag())) agreement.values = some(draw_text);
  if (draw_flag()) {
    agreement.files = {"weights-{rank}"};
    agreement.tolerance = maybe(draw_number).value_or(0);
    for (const std::string& path : for_each_rank(agreement.files[0], job)) job.outputs.push_back(path);
  }
}

Job draw_baseline(Job baseline) {
  const Environment for_all = draw_environment();
  for (const auto& [name, value] : for_all) baseline.environment[name] = value;
  for (Role& role : baseline.roles) {
    role.resume_count.reset();
    if (draw_flag()) role.command = draw_command();
    for (const Environment& added : {for_all, draw_environment()}) {
      for (const auto& [name, value] : added) role.environment[name] = value;
    }
  }
  baseline.roles[1].count = 1 + draw_int(3);
  if (draw_flag()) baseline.roles.erase(baseline.roles.begin());
  return baseline;
}

Scenario draw_scenario(const Path& source) {
  Scenario scenario{"n" + draw_text(), draw_job(source)};
  int number = 0;
  const auto phase = [&] { return Phase{draw_role(fmt::format("phase{}", ++number), 1 + draw_int(2))}; };
  scenario.setup = some(phase);
  scenario.then = some(phase);
  draw_expectations(scenario);
  if (scenario.expect.same_as_baseline && draw_flag()) scenario.baseline = draw_baseline(scenario.job);
  return scenario;
}

// Adds "TITLE: KEY" for each row of the tables within `type`. With a document, only for those that it uses.
void list_rows(const spec::Type& type, const Node* document, std::set<std::string>& rows) {
  using Kind = spec::Type::Kind;
  for (const spec::Type& part : type.parts) {
    if (document == nullptr || type.kind == Kind::either) {
      list_rows(part, document, rows);
      continue;
    }
    for (const auto& item : document->items) list_rows(part, item.get(), rows);
    for (const Node::Member& member : document->members) list_rows(part, member.value.get(), rows);
  }
  if (type.kind != Kind::table) return;
  const spec::Table table = type.table();
  for (const spec::Key& key : table.keys) {
    const auto value = document != nullptr ? document->find(key.name) : nullptr;
    if (document != nullptr && !value) continue;
    rows.insert(fmt::format("{}: {}", table.title, key.name));
    list_rows(key.value.type, value.get(), rows);
  }
}

class RoundTrip : public Sandbox {
 protected:
  static void check(const std::function<void()>& property) {
    setenv("RC_PARAMS", "seed=1", 0);
    EXPECT_TRUE(rc::check([&] { property(); }));
  }

  MemberPrinter printer;
};

TEST_F(RoundTrip, AnyScenarioComesBackFromItsFile) {
  if (const auto cause = why_no_veth_devices())
    GTEST_SKIP() << "the reader refuses network faults here: " << *cause;
  Scenario blank;
  const spec::Type file = spec::nested([&] { return spec::scenario_table(blank); }).type;
  std::set<std::string> written;
  check([&] {
    const Scenario scenario = draw_scenario(draw_flag() ? folder() : outside());
    const std::string text = derail::write_scenario(scenario, draw_text());
    RC_LOG() << text;
    Scenario read = read_scenario(write("case.yaml", text));
    read.replay.clear();
    RC_ASSERT(printer.print(read) == printer.print(scenario));
    list_rows(file, parse_document(text, "case.yaml").get(), written);
  });

  // These come from flags or from the reader, and have no key.
  EXPECT_THAT(printer.members_that_never_varied(),
              ElementsAre("Job.gpus", "Job.guards_buckets", "Job.launcher", "Job.nodes", "Job.shared_folder",
                          "Scenario.replay", "Scenario.skipped_because"));
  // These have no member, or are short forms of what is written in full.
  std::set<std::string> unwritten;
  list_rows(file, nullptr, unwritten);
  std::erase_if(unwritten, [&](const std::string& row) { return written.contains(row); });
  EXPECT_THAT(unwritten, UnorderedElementsAre("Scenario: format", "Scenario: matrix", "Scenario: skip",
                                              "Baseline: count", "Baseline: command", "Phase: name",
                                              "Phase: count", "Phase: env", "Phase: command"));
}

const Job running_job{.roles = {{"worker", 2}}};

TEST_F(RoundTrip, AnyFaultComesBackFromItsMessage) {
  check([&] {
    for (int count = 0; count < 5; ++count) {
      const Fault fault = draw_fault();
      const std::string json = write_fault_message(fault, running_job);
      RC_LOG() << json;
      RC_ASSERT(printer.print(read_fault_message(json, running_job)) == printer.print(fault));
    }
  });
  EXPECT_THAT(printer.members_that_never_varied(), ElementsAre());
}

TEST_F(RoundTrip, WithoutABaselineTheKeysThatNeedOneAreNotWritten) {
  const Scenario scenario{"job",
                          {.roles = {{"worker", 1, {"true"}}}, .source = folder()},
                          {.tolerance = 0.5, .ignore = {"time"}}};
  EXPECT_EQ(read_scenario(write("case.yaml", derail::write_scenario(scenario, ""))).expect.tolerance, 0);
}

TEST(FaultMessage, HasAFieldForEachKeyAndNoOther) {
  std::set<std::string> rows;
  list_rows(spec::one_fault(running_job, true).type, nullptr, rows);
  std::set<std::string> wanted;
  for (const std::string& row : rows) {
    const std::string key = row.substr(row.find(": ") + 2);
    if (key != "when")
      wanted.insert(row.starts_with("File trigger") ? "file." + key : message_field_for(key));
  }
  const std::string proto = read_file(source_folder() / "supervisor/rpc/control.proto");
  std::string_view rest = proto;
  auto parts = Pattern(R"((?s)\nmessage Fault \{\s*message FileTrigger \{(?P<file>.*?)\}(?P<fault>.*?)\n\})")
                   .take_match(rest);
  ASSERT_TRUE(parts);
  std::set<std::string> fields;
  for (const auto& [part, prefix] : {std::pair("fault", ""), {"file", "file."}}) {
    rest = parts->at(part);
    while (const auto field = Pattern(R"( (?P<name>[a-z_]+) = \d+;)").take_match(rest))
      fields.insert(prefix + field->at("name"));
  }
  EXPECT_EQ(fields, wanted);
}

TEST(FaultMessage, AlwaysNamesItsTarget) {
  const auto message = parse_document(write_fault_message({.kind = "corrupt"}, running_job), "message");
  ASSERT_TRUE(message->find("target"));
  EXPECT_EQ(message->find("target")->text, "all");
}

TEST(FaultMessage, IsCheckedLikeAFile) {
  for (const auto& [json, cause] : std::map<std::string, std::string>{
           {R"({"kind": "kil", "target": "all"})", "Did you mean 'kill'?"},
           {R"({"kind": "kill", "target": "worker-2"})", "no task or role 'worker-2'"},
           {R"({"kind": "exit", "target": "all", "code": 256})", "from 0 to 255"},
           {R"({"kind": "signal", "target": "all", "signal": 99})", "is no signal"},
           {R"({"kind": "freeze", "target": "all", "lasts": -1})", "expected a duration"},
           {R"({"kind": "corrupt", "how": 7})", "'7' is not known here"}}) {
    const std::string& message = json;
    EXPECT_THAT([&] { read_fault_message(message, running_job); },
                ::testing::ThrowsMessage<InputError>(::testing::HasSubstr(cause)));
  }
}

TEST(FaultMessage, NeedsNoTriggerAndMayHaveOptionsThatDoNotApply) {
  const Fault fault = read_fault_message(
      R"({"kind": "kill", "target": "all", "delay": 0.5, "nth": 1, "times": 1, "code": 7, "lasts": 2})",
      running_job);
  EXPECT_FALSE(fault.lasts);
  EXPECT_EQ(fault.when.after, Duration::zero());
  EXPECT_EQ(fault.when.delay, std::chrono::milliseconds(500));
}

}  // namespace
}  // namespace derail::test
