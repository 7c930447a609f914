// The keys under `expect`.
#include <cmath>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/spec/tables.h"
#include "derail/scenarios/verdict/finding.h"

namespace derail::spec {
namespace {

// Of the job, or of a phase after it.
Codec<std::string> judged_task(const Scenario& scenario) {
  return target(scenario.job).reading([&scenario](const Field& field) {
    Job everyone{scenario.job.roles};
    for (const Phase& phase : scenario.then)
      everyone.roles.insert(everyone.roles.end(), phase.begin(), phase.end());
    return target(everyone).read(field);
  });
}

Key task_key(std::string& task, const Scenario& scenario) {
  return {"task", task, judged_task(scenario), "all", "The tasks that this is about"};
}

Key attempt_key(std::optional<int>& attempt) {
  return {"attempt", attempt, whole(0, INT32_MAX), "", "Only in this attempt, counted from 0"};
}

Key stack_key(std::vector<std::string>& stack) {
  return {"stack", stack, texts(), "",
          "Functions from the innermost outwards, with gaps. They may leave out namespaces"};
}

[[gnu::cold]] Codec<ExpectedCrash> expected_crash(const Scenario& scenario) {
  return record<ExpectedCrash>([&scenario](ExpectedCrash& crash) {
    return Table{"Crash",
                 "What is not given matches anything.",
                 {task_key(crash.task, scenario),
                  attempt_key(crash.attempt),
                  {"signal", crash.signal, signal_number(), "", "What it died of"},
                  stack_key(crash.stack)}};
  });
}

[[gnu::cold]] Table hang_table(ExpectedHang& hang, const Scenario& scenario) {
  Binding culprit(hang.is_culprit, flag());
  culprit.type = text("flag or target").type;
  culprit.read = [&hang, &scenario](const Field& field) {
    hang.is_culprit = field.as_flag().value_or(true);
    if (!field.as_flag()) hang.task = judged_task(scenario).read(field);
  };
  std::vector<Key> keys = {
      task_key(hang.task, scenario),
      {"culprit", culprit, "", "Whether that task is to blame, or who is"},
      stack_key(hang.stack),
  };
  return {"Hang", "What is not given matches anything.", std::move(keys)};
}

Codec<std::optional<ExpectedHang>> expected_hang(const Scenario& scenario) {
  const auto map =
      record<ExpectedHang>([&scenario](ExpectedHang& hang) { return hang_table(hang, scenario); });
  return {either({text("flag or target").type, map.type}),
          [map, &scenario](const Field& field) -> std::optional<ExpectedHang> {
            if (const auto wanted = field.as_flag())
              return *wanted ? std::optional(ExpectedHang()) : std::nullopt;
            return field.is_map() ? map.read(field) : ExpectedHang{judged_task(scenario).read(field)};
          },
          [map](const std::optional<ExpectedHang>& hang) {
            const Node node = hang ? map.write(*hang) : Node();
            return hang && node.members.empty() ? Node::scalar("true") : node;
          }};
}

Codec<std::map<std::string, std::vector<int>>> exit_codes(const Scenario& scenario) {
  const auto codes = list_of(whole(0, 255));
  return {map_of(codes.type),
          [codes, &scenario](const Field& field) {
            std::map<std::string, std::vector<int>> by_task;
            for (const Field& member : field.members()) {
              std::vector<int>& wanted =
                  by_task[judged_task(scenario).read(member.with(Node::scalar(member.key())))];
              for (const int64_t code : codes.read(member)) wanted.push_back(static_cast<int>(code));
              member.require(!wanted.empty(), "give a code");
            }
            return by_task;
          },
          [codes](const auto& by_task) {
            Node map{Node::Kind::map};
            for (const auto& [task, wanted] : by_task)
              map.add(task, codes.write({wanted.begin(), wanted.end()}));
            return map;
          }};
}

// The entries of `expect.output` that are to be present, or those that are to be absent.
[[gnu::cold]] Binding expected_lines(Scenario& scenario, bool present) {
  const auto map = record<ExpectedOutput>([&scenario](ExpectedOutput& line) {
    return Table{"Line",
                 "",
                 {{"pattern", line.pattern, pattern(), required, "For a line of output"},
                  task_key(line.task, scenario),
                  attempt_key(line.attempt)}};
  });
  std::vector<ExpectedOutput>& lines = scenario.expect.output;
  return {list_of(either({pattern().type, map.type})),
          [map, present, &lines](const Field& field) {
            for (const Field& item : field.items())
              lines.emplace_back(item.is_map() ? map.read(item) : ExpectedOutput{item.pattern()}).present =
                  present;
          },
          [map, present, &lines] {
            Node list{Node::Kind::list};
            for (const ExpectedOutput& line : lines) {
              if (line.present == present) list.add(map.write(line));
            }
            return list;
          }};
}

[[gnu::cold]] Binding expected_output(Scenario& scenario) {
  const Binding present = expected_lines(scenario, true);
  const Binding both = nested([present, &scenario] {
    return Table{"Output",
                 "",
                 {{"present", present, "", "Some line matches each"},
                  {"absent", expected_lines(scenario, false), "", "No line matches any"}}};
  });
  return {either({present.type, both.type}),
          [present, both](const Field& field) {
            (!field.is_map() || field.find("pattern") ? present : both).read(field);
          },
          both.write};
}

[[gnu::cold]] Codec<ExpectedFiles> expected_files(const Job& job) {
  return record<ExpectedFiles>([&job](ExpectedFiles& files) {
    return Table{"Files",
                 "",
                 {{"present", files.present, paths(job), "",
                   "Globs that match. An untouched copy of a file from `source` is inconclusive"},
                  {"absent", files.absent, paths(job), "", "Globs that do not match"}}};
  });
}

[[gnu::cold]] Table value_table(ExpectedValue& value, const Scenario& scenario) {
  const auto bound = number().reading([](const Field& field) {
    const auto given = parse_number(field.text());
    field.require(given && !std::isnan(*given), "expected a number");
    return *given;
  });
  std::vector<Key> keys = {
      {"name", value.name, text(), required, "As the job reports it"},
      {"task", value.task, judged_task(scenario).reading([&scenario](const Field& field) {
         return rank_in(field.text()) ? field.text() : judged_task(scenario).read(field);
       }),
       "all", "The tasks that this is about, or `rank-N`"},
      {"step", value.step, whole(0), "", "By default each task's last report"},
      {"equals", value.equals, text(), "", "Its value"},
      {"above", value.above, bound, "", "A lower bound"},
      {"below", value.below, bound, "", "An upper bound"},
  };
  return {"Reported value",
          "It has at least one of `equals`, `above` and `below`. A value that no task reports is "
          "inconclusive. Under one launcher, every rank's report of the step is judged.",
          std::move(keys), [&value](const Field& map) {
            map.require(value.equals || value.above || value.below, "give equals, above or below");
          }};
}

// A list that may be given as `true` or `false` instead, which then sets only `is_true`.
Binding list_or_flag(std::vector<std::string>& list, bool& is_true,
                     const Codec<std::vector<std::string>>& codec) {
  Type type = codec.type;
  type.name = "flag or list";
  return {type,
          [&list, &is_true, codec](const Field& field) {
            is_true = field.as_flag() == true;
            if (!field.as_flag()) list = codec.read(field);
          },
          [&list, &is_true, codec] { return list.empty() ? flag().write(is_true) : codec.write(list); }};
}

// Like the baseline's outputs, the files that ranks agree on must start absent.
void add_to_outputs(const Field& files, Job& job) {
  const std::vector<std::string> each_ranks = output_paths(job).read(files);
  for (const std::string& path : files.texts())
    files.require(for_each_rank(path, job).size() > 1, "each needs {rank} in it, and the job several ranks");
  std::set<std::string> known(job.outputs.begin(), job.outputs.end());
  for (const std::string& path : each_ranks) {
    if (known.insert(path).second) job.outputs.push_back(path);
  }
}

[[gnu::cold]] Binding agreement_of(Agreement& agreement, Job& job) {
  const Binding values = list_or_flag(agreement.values, agreement.all_values, texts());
  const Binding table = nested([values, &agreement, &job] {
    return Table{
        "Agreement",
        "It is inconclusive if no two ranks report a value, or if one ends well without reporting the "
        "last step.",
        {
            {"values", values, "false", "The reported values' names, or `true` for all"},
            {"files", agreement.files, texts("path"), "",
             "Each has `{rank}` in it, and each rank's file equals the first's",
             [&job](const Field& field) { add_to_outputs(field, job); }},
            {"tolerance", agreement.tolerance, number(), "0", "How far numbers may differ"},
        },
        [](const Field& map) {
          map.require(map.find("values") || map.find("files"), "give values or files to agree on");
        }};
  });
  return {either({values.type, table.type}),
          [values, table](const Field& field) { (field.is_map() ? table : values).read(field); },
          [table, &agreement] {
            return agreement.all_values || !agreement.values.empty() || !agreement.files.empty()
                       ? table.write()
                       : Node();
          }};
}

void check_baseline_is_allowed(const Field& map) {
  const auto same = map.find("same_as_baseline");
  for (const char* key : {"same_state", "records"}) {
    if (const auto field = map.find(key); field && same && same->as_flag() == false)
      field->refuse("it needs a baseline, and same_as_baseline is false");
  }
}

}  // namespace

Table expectations_table(Scenario& scenario) {
  Job& job = scenario.job;
  Expectations& expect = scenario.expect;
  const auto outcome = choice<Outcome>({{"completed", Outcome::completed},
                                        {"failed", Outcome::failed},
                                        {"hung", Outcome::hung},
                                        {"timed-out", Outcome::timed_out}});
  const auto bounds =
      record<ExpectedValue>([&scenario](ExpectedValue& value) { return value_table(value, scenario); });
  Binding outputs = list_or_flag(job.outputs, expect.same_as_baseline, output_paths(job));
  if (!expect.same_as_baseline) outputs.write = nullptr;  // Any outputs are then those of `ranks_agree`.
  Binding tolerance(expect.tolerance, number());
  Binding exact_state(expect.exact_state, flag());
  Binding ignore(expect.ignore, texts("glob"));
  // A chaos schedule with a `bit-flip` gives up its baseline, and the reader refuses these without one.
  if (!expect.same_as_baseline) tolerance.write = exact_state.write = ignore.write = nullptr;
  const Reader implies_baseline = [&expect](const Field& field) {
    expect.same_as_baseline |= field.key() != "same_as_baseline" || !field.as_flag();
  };
  const Reader needs_baseline = [&expect](const Field& field) {
    field.require(expect.same_as_baseline, "it goes only with same_as_baseline");
  };
  std::vector<Key> keys = {
      // A phase that never ran, or that failed for a reason of its own, would pass for a check.
      {"outcome", expect.outcome, outcome, "completed", "How the job ends",
       [&scenario](const Field& field) {
         field.require(scenario.expect.outcome == Outcome::completed || scenario.then.empty(),
                       "`then` runs only after a job that has completed");
       }},
      {"same_as_baseline", outputs, "false",
       "These files or folders, the steps and the reported values equal those of the baseline, a run without "
       "faults. With `true`, `run` compares steps and values alone, and `explore` and `chaos` learn the "
       "files",
       implies_baseline},
      {"same_state", job.state_outputs, output_paths(job), "",
       "The training state in these equals the baseline's. Other numbers in them are records",
       implies_baseline},
      {"records", job.records, output_paths(job), "",
       "A difference from the baseline's is only the warning `records-differ`", implies_baseline},
      {"tolerance", tolerance, "0",
       "Numbers may differ from the baseline's by this much times (1 + their size). Integers must still be "
       "equal",
       needs_baseline},
      {"exact_state", exact_state, "false",
       "Before its first update, a resume has exactly the state of the run that wrote its checkpoint. derail "
       "sets this and `tolerance` by itself for a job with noisy arithmetic",
       needs_baseline},
      {"ignore", ignore, "",
       "Keys, files and reported values are not compared if their name matches, or a part of it between dots "
       "or slashes. `FILE:NAME` leaves out one whole name in one of the listed files",
       needs_baseline},
      {"resumed_at_least", expect.resumed_at_least, whole(0), "",
       "The last resume goes on from that many finished steps or more. For a job without steps, `1` holds if "
       "it opens a checkpoint"},
      {"resumed_at", expect.resumed_at, list_of(whole(0)), "",
       "Every resume, or each in turn, goes on from that many finished steps. In a log that skips steps, any "
       "step that fits the log will do"},
      {"max_lost_steps", expect.max_lost_steps, whole(0), "", "The most steps that a resume repeats"},
      {"crashes", expect.crashes, list_of(expected_crash(scenario)), "", "Crashes that must take place"},
      {"exit_codes", expect.exit_codes, exit_codes(scenario), "",
       "By task or role, as in `{worker-0: 3, ps: [143, 0]}`: the last attempt has that code, or each "
       "attempt has its own"},
      {"hang", expect.hang, expected_hang(scenario), "", "A hang that must take place"},
      {"output", expected_output(scenario), "", "Lines that are printed, or that are not"},
      {"files", expect.files, expected_files(job), "", "Files that are there at the end, or are not"},
      {"files_after_fault", expect.files_after_fault, expected_files(job), "",
       "Once the first fault's victim is down, or right after the fault if the victim carries on",
       [&job](const Field& field) { field.require(!job.faults.empty(), "this scenario has no fault"); }},
      {"peers_exit_within", expect.peers_exit_within, duration(), "",
       "After the first death, the other tasks end by themselves in this time. derail leaves them alone for "
       "that long"},
      {"recovered_within", expect.recovered_within, duration(), "",
       "A step is reported again this soon after each fault"},
      {"values", expect.values, list_of(bounds), "",
       "Bounds on what the job reports. This is how to judge a job that does not repeat"},
      {"ranks_agree", agreement_of(expect.ranks_agree, job), "",
       "All tasks of a role report the same values for each step: all with `true`, or those listed. "
       "Otherwise the finding is `ranks-disagree`"},
      {"findings", expect.findings, list_of(word(finding_kinds())), "",
       "A job that is known to be broken produces these. They count as warnings then"},
  };
  return {"Expectations",
          "Without any, the job has to complete with no crash, bad exit, hang or leak of its own. An "
          "expectation only ever adds a check.",
          std::move(keys), check_baseline_is_allowed};
}

}  // namespace derail::spec
