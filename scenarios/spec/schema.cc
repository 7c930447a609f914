#include "derail/scenarios/spec/schema.h"

#include <fmt/core.h>

#include <cctype>

#include "derail/core/json.h"
#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/scenarios/verdict/finding.h"
#include "derail/supervisor/job/job.h"

namespace derail {
namespace {

using Words = std::vector<std::string>;

struct Key {
  const char* name;
  Json schema;
  const char* description;
};
using Keys = std::vector<Key>;

// A value of the matrix may stand in any place. A pattern binds only strings, so each type gets it that way.
constexpr const char* from_matrix = R"(\$matrix\.)";

Json shared(const char* name) { return {{"$ref", fmt::format("#/definitions/{}", name)}}; }
Json either(const std::vector<Json>& choices) { return {{"anyOf", choices}}; }

Json typed(const char* type, const std::string& as_text = "") {
  return {
      {"type", {type, "string", "null"}},
      {"pattern", as_text.empty() ? from_matrix : fmt::format(R"(^\s*({})\s*$|{})", as_text, from_matrix)}};
}

// JSON Schema has no flag for letter case.
std::string in_any_case(const Words& words) {
  std::string pattern;
  for (const char c : join(words, "|")) {
    pattern += std::isalpha(c) != 0 ? fmt::format("[{}{}]", c, static_cast<char>(std::toupper(c)))
               : c == '-'           ? "[-_]"
                                    : std::string(1, c);
  }
  return pattern;
}

Json one_of(const Words& words) {
  return either({{{"enum", words}},
                 {{"type", {"string", "null"}},
                  {"pattern", fmt::format("^({})$|{}", in_any_case(words), from_matrix)}}});
}

template <typename Value>
Words names_in(const std::vector<std::pair<std::string, Value>>& table, Words names = {}) {
  for (const auto& entry : table) names.push_back(entry.first);
  return names;
}

Json whole(int64_t least, std::optional<int64_t> most = {}) {
  Json schema = typed("integer", R"([0-9][0-9_.eE+]*)");
  schema["minimum"] = least;
  if (most) schema["maximum"] = *most;
  return schema;
}

// A single value stands for a list of one, and an item from the matrix may be a list.
Json list_of(const Json& item) { return either({item, {{"type", "array"}, {"items", item}}}); }

Json map_of(const Json& value) {
  Json schema = typed("object");
  schema["additionalProperties"] = value;
  return schema;
}

Json record(const Keys& keys, const Words& required = {}) {
  Json schema = map_of(false);
  schema["patternProperties"]["^x-"] = true;
  if (!required.empty()) schema["required"] = required;
  for (const Key& key : keys) {
    // Draft 7 ignores what stands beside a $ref.
    Json& property = schema["properties"][key.name] =
        key.schema.contains("$ref") ? Json{{"allOf", Json::array({key.schema})}} : key.schema;
    property["description"] = key.description;
  }
  return schema;
}

struct Schema {
  const Json text = shared("text");
  const Json texts = shared("texts");
  const Json flag = shared("flag");
  const Json number = shared("number");
  const Json duration = shared("duration");
  const Json limit = either({duration, one_of({"none"})});
  const Key task{"task", text, "A task, a role or all"};
  const Key attempt{"attempt", whole(0), "Only in this attempt, counted from 0"};
  const Key stack{"stack", texts, "Functions, innermost first, with gaps"};
  const Key command{"command", texts, "A list is executed as it is, a string by sh -c"};
  const Key environment{"env", map_of(text), "Variables to set"};
  const Key count{"count", whole(0, max_tasks), "How many tasks"};

  Json roles() const {
    return map_of(
        record({command,
                {"count", whole(1, max_tasks), "How many tasks"},
                environment,
                {"resume_command", texts, "For later attempts"},
                {"resume_with", texts, "Arguments that are added for later attempts"},
                {"resume_count", whole(1, max_tasks), "How many tasks after a restart of the group"},
                {"service", flag, "A server, which is stopped when the other roles have ended"},
                {"chief", flag, "Its end ends the job"}},
               {"command"}));
  }

  Json trigger() const {
    const Json file = record({{"op", one_of(names_in(file_ops())), "By default any but read"},
                              {"path", text, "A glob"},
                              {"nth", whole(1), "Which of the matching calls"},
                              {"by", text, "Whose calls count; by default the target's"},
                              {"at", one_of({"before", "after"}), "Before or after the call"},
                              {"bytes", text, "How much of a write lands"}});
    return record({{"step", whole(0), "When this step is reported"},
                   {"epoch", whole(0), "As this epoch begins"},
                   {"point", text, "At a point of the worker library"},
                   {"output", text, "When a line matches this pattern"},
                   {"after", duration, "This long after the attempt began"},
                   {"file", file, "At a call on a file"},
                   attempt,
                   {"delay", duration, "Wait this long before firing"},
                   {"nth", whole(1), "Which occurrence of a point, a line or a call"}});
  }

  Json fault() const {
    Words kinds;
    for (const FaultKind& kind : fault_kinds()) kinds.push_back(kind.name);
    Json schema = record(
        {{"do", one_of(kinds), "The kind of fault"},
         {"target", text, "A task, a role, all or rank-N"},
         {"when", trigger(), "One of step, epoch, point, output, after and file"},
         {"times", either({whole(1), one_of({"always"})}), "How often it fires"},
         {"signal", text, "The signal to send"},
         {"code", whole(0, 255), "The exit code"},
         {"for", duration, "How long it lasts"},
         {"grace", duration, "Until SIGKILL"},
         {"by", duration, "How much slower"},
         {"headroom", text, "How much more memory the task may take"},
         {"path", text, "A glob for the files that it strikes"},
         {"how", one_of({"truncate", "flip", "delete"}), "What is done to the file"},
         {"error",
          one_of({"eio", "enospc", "edquot", "eacces", "eperm", "erofs", "estale", "efbig", "etimedout"}),
          "How calls fail"},
         {"lose", one_of(names_in(losses())), "Which unsynced changes go"},
         {"patience", duration, "How long a held call waits for the others"},
         {"last", whole(0), "The rank that goes last"},
         {"reverse", flag, "Let the ranks go from the highest down"},
         {"buffer", text, "The name of an offered buffer"},
         {"index", whole(0), "Which number in the buffer"},
         {"bit", whole(0, 31), "Which bit of that number"},
         {"peers", texts, "The tasks or roles at the other end"},
         {"direction", one_of(names_in(directions())), "Of traffic, as the target sees it"},
         {"jitter", duration, "How much the delay varies"}},
        {"do", "when"});
    for (const FaultKind& kind : fault_kinds()) {
      Words keys = {"do", "target", "when", "times"};
      keys.insert(keys.end(), kind.options.begin(), kind.options.end());
      schema["allOf"].push_back(
          {{"if",
            {{"type", "object"}, {"required", {"do"}}, {"properties", {{"do", {{"const", kind.name}}}}}}},
           {"then", {{"propertyNames", {{"pattern", fmt::format("^({})$|^x-", join(keys, "|"))}}}}}});
    }
    return schema;
  }

  Json expectations() const {
    const Json files =
        record({{"present", texts, "Globs that match"}, {"absent", texts, "Globs that do not"}});
    const Json lines = list_of(
        either({text, record({{"pattern", text, "For a line of output"}, task, attempt}, {"pattern"})}));
    return record(
        {{"outcome", one_of({"completed", "failed", "hung", "timed-out"}), "How the job ends"},
         {"same_as_baseline", texts,
          "Files that equal those of a run without faults, or true for steps and values alone"},
         {"same_state", texts, "Files whose training state equals that of a run without faults"},
         {"records", texts, "Files in which a difference from such a run is a warning"},
         {"tolerance", number, "Numbers may differ by this much times (1 + their size)"},
         {"ignore", texts, "Globs for keys, files and values that are not compared"},
         {"resumed_at", list_of(whole(0)), "The step that every resume, or each, goes on from"},
         {"resumed_at_least", whole(0), "The last resume goes on from this step or a later one"},
         {"max_lost_steps", whole(0), "No resume repeats more steps"},
         {"crashes", list_of(record({task, attempt, {"signal", text, "Such as SIGSEGV"}, stack})),
          "Crashes that take place"},
         {"exit_codes", map_of(list_of(whole(0, 255))),
          "By task or role: the last attempt's code, or each attempt's"},
         {"hang",
          either({text, record({task, {"culprit", text, "Whether it is to blame, or who is"}, stack})}),
          "A hang that takes place"},
         {"output",
          either({lines, record({{"present", lines, "Lines that are printed"},
                                 {"absent", lines, "Lines that are not"}})}),
          "Patterns for lines"},
         {"files", files, "In the end"},
         {"files_after_fault", files, "Once the first fault has struck"},
         {"peers_exit_within", duration,
          "After the first death, the other tasks end by themselves in this time"},
         {"recovered_within", duration, "A step is reported again this soon after each fault"},
         {"values",
          list_of(record({{"name", text, "Of a reported value"},
                          task,
                          {"step", whole(0), "By default the last"},
                          {"equals", text, "Its value"},
                          {"above", number, "A lower bound"},
                          {"below", number, "An upper bound"}},
                         {"name"})),
          "Bounds on reported values"},
         {"ranks_agree",
          either({texts, record({{"values", texts, "Their names, or true for all"},
                                 {"files", texts, "Paths with {rank}"},
                                 {"tolerance", number, "How far they may differ"}})}),
          "What all ranks have in common"},
         {"findings", list_of(one_of(finding_kinds())),
          "What a job that is known to be broken has to produce"}});
  }

  Json scenario() const {
    const Json phases = shared("phases");
    const Json phase_list =
        list_of(either({texts, record({{"roles", shared("roles"), "Several roles"}}, {"roles"}),
                        record({{"name", text, "The role's"}, count, command, environment}, {"command"})}));
    Json schema = record(
        {{"roles", shared("roles"), "The job's tasks, by role"},
         {"name", text, "By default the file's stem"},
         {"description", Json::object(), "For readers"},
         {"format", whole(1, 1), "The version of this format"},
         {"source", text, "The folder that the job runs in a copy of; by default the file's"},
         {"checkpoints", texts, "Files or folders in which the job saves"},
         {"writable", texts, "Files or folders of yours that the job may change"},
         {"progress", text, R"(A pattern such as 'step (?P<step>\d+) loss (?P<loss>\S+)')"},
         environment,
         {"inherit_env", texts, "Globs for the variables of derail's own that tasks get"},
         {"conventions", list_of(one_of(names_in(all_conventions(), {"none"}))),
          "Whose variables the tasks get"},
         {"network", one_of({"host", "private", "separate"}), "private leaves the job only loopback"},
         {"seed", whole(0), "Becomes DERAIL_SEED"},
         {"restart", either({one_of({"none", "task", "group"}), {{"const", false}}}),
          "What starts again after a death or a hang"},
         {"max_restarts", whole(0, 1000000), "At most this often"},
         {"relaunch", flag, "Start the job again after a fault even if it exited with 0"},
         {"timeout", limit, "For each run"},
         {"hang_timeout", limit, "The longest time without progress"},
         {"start_timeout", limit, "The same, until an attempt's first progress"},
         {"grace", duration, "Between SIGTERM and SIGKILL"},
         {"faults", list_of(fault()), "What to inject"},
         {"expect", expectations(), "What has to hold"},
         {"baseline",
          record({count,
                  command,
                  environment,
                  {"roles", map_of(record({count, command, environment})), "For single roles"}}),
          "How the run without faults differs"},
         {"setup", phases, "Commands that run before the job"},
         {"then", phases, "Commands that run once it has completed"},
         {"matrix", map_of({{"type", {"array", "object"}}}), "Axes, whose values $matrix.NAME stands for"},
         {"skip", list_of({{"type", "object"}, {"required", {"because"}}}),
          "Combinations that are not run, and why"}},
        {"roles"});
    schema.erase("pattern");
    schema.update({{"$schema", "http://json-schema.org/draft-07/schema#"},
                   {"title", "A derail scenario"},
                   {"type", "object"}});
    schema["definitions"] = {
        {"text", {{"type", {"string", "number", "boolean", "null"}}}},
        {"flag", typed("boolean", in_any_case({"true", "false", "yes", "no", "on", "off"}))},
        {"number", typed("number", R"([-+]?([0-9.]+([eE][-+]?[0-9]+)?|inf))")},
        {"duration", typed("number", R"([0-9.eE+-]+|([0-9.]+\s*[A-Za-z]+\s*)+)")},
        {"texts", list_of(text)},
        {"phases", phase_list},
        {"roles", roles()}};
    return schema;
  }
};

}  // namespace

std::string scenario_schema() { return dump_json(Schema().scenario(), 1) + '\n'; }

}  // namespace derail
