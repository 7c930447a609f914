// The scenario file that `derail init` writes.
#include <fmt/core.h>

#include <algorithm>

#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/scenarios/init/survey.h"
#include "derail/scenarios/programs.h"

namespace derail {
namespace {

constexpr size_t most_outputs = 12;
constexpr size_t most_named = 6;

// Single quotes leave a pattern's backslashes alone. Only double quotes can hold any character.
std::string scalar(const std::string& text) {
  static const Pattern plain(R"(^(?:[\w./]|--?\w)[\w./=+-]*$)");
  static const Pattern special(R"([\x00-\x1f\x7f])");
  if (plain.is_found_in(text) && lowercase(text) != "null") return text;
  const bool needs_escapes = special.is_found_in(text);
  std::string quoted;
  for (const char c : text) {
    if (!needs_escapes) {
      quoted += c == '\'' ? "''" : std::string(1, c);
    } else {
      quoted += c == '"' || c == '\\' || special.is_found_in({&c, 1})
                    ? fmt::format("\\x{:02x}", static_cast<int>(c))
                    : std::string(1, c);
    }
  }
  return fmt::format("{0}{1}{0}", needs_escapes ? '"' : '\'', quoted);
}

std::string list(std::vector<std::string> items) {
  for (std::string& item : items) item = scalar(item);
  return "[" + join(items) + "]";
}

// A job's text must not end the comment that it stands in.
std::string comment(const std::string& text, const char* indent = "") {
  return fmt::format("{}# {}\n", indent, printable(text));
}

std::string some_of(std::vector<std::string> names) {
  const size_t count = names.size();
  names.resize(std::min(count, most_named));
  return count > most_named ? fmt::format("{} and {} more", join(names), count - most_named) : join(names);
}

std::string time_of(Duration duration) {
  return duration >= forever ? "none" : fmt::format("{}s", std::chrono::duration<double>(duration).count());
}

std::string surroundings_of(const Job& job, const Survey& seen, const Path& folder) {
  std::string text;
  if (std::error_code error; !std::filesystem::equivalent(folder, job.source, error))
    text += fmt::format("source: {}\n", scalar(std::filesystem::proximate(job.source, folder)));
  if (job.private_network)
    text += fmt::format("network: {}\n", job.separate_networks ? "separate" : "private");
  if (job.conventions) {
    std::vector<std::string> names;
    for (const Convention convention : *job.conventions) names.push_back(name_of(convention));
    text += fmt::format("conventions: {}\n", names.empty() ? "none" : list(names));
  }
  if (job.grace != Job().grace) text += fmt::format("grace: {}\n", time_of(job.grace));
  if (job.start_timeout) text += fmt::format("start_timeout: {}\n", time_of(*job.start_timeout));
  const Duration took = seen.history.events.back().time;
  const auto minutes = std::max<int64_t>(2, std::chrono::ceil<std::chrono::minutes>(took * 10).count());
  text +=
      fmt::format("timeout: {}   # for each run; the one that was watched took {}\n",
                  job.timeout ? time_of(*job.timeout) : fmt::format("{}m", minutes), format_duration(took));
  const auto seconds = std::max<int64_t>(30, std::chrono::ceil<std::chrono::seconds>(took * 5).count());
  return text + fmt::format("hang_timeout: {}   # stop with stacks after this long without progress\n",
                            job.hang_timeout ? time_of(*job.hang_timeout) : fmt::format("{}s", seconds));
}

std::string checkpoints_of(const Survey& seen) {
  std::string text;
  for (const auto outside : seen.history.all<OutsideUsed>()) {
    std::vector<std::string> files = outside->files;
    std::erase_if(files,
                  [](const std::string& file) { return file.starts_with("/dev/") || !is_present(file); });
    if (!files.empty()) text += comment("Outside its folder the job wrote " + some_of(files) + ".");
  }
  if (!seen.places.checkpoints.empty())
    return text +
           comment("Where the job saves. Each run starts without these, and your own are never changed.") +
           fmt::format("checkpoints: {}\n", list(seen.places.checkpoints));
  return text +
         comment(seen.has_seen_files
                     ? "TO DO: no save was seen. Say where the job saves, and have it save at least twice."
                     : "TO DO: files cannot be watched without ptrace. Say where the job saves.") +
         comment("checkpoints: [ckpt]");
}

std::string progress_of(const Job& job, const Survey& seen) {
  if (job.progress) return fmt::format("progress: {}\n", scalar(*job.progress));
  if (!seen.history.all<StepReported>().empty())
    return comment("The job reports its steps through derail's library, so it needs no `progress`.");
  if (!seen.progress)
    return comment(
               "TO DO: no line of the output counts steps. Without them, a job that starts over goes "
               "unnoticed.") +
           comment(R"(progress: 'step (?P<step>\d+) loss (?P<loss>\S+)')");
  return comment(fmt::format("It matches {} such as: {}", counted(std::ssize(seen.progress->steps), "line"),
                             trim(seen.progress->example).substr(0, 160))) +
         (seen.progress->has_loss ? comment("The loss has to be the same after a resume. If it is a running "
                                            "mean, take its group out.")
                                  : "") +
         fmt::format("progress: {}\n", scalar(seen.progress->pattern));
}

std::string faults_of(const Survey& seen) {
  if (!seen.fault)
    return comment(
               "TO DO: too few saves were seen to aim a fault by. Write `when: {step: N}` with a step after "
               "a save.") +
           "faults:\n  - {do: kill, target: worker-0, when: {point: to-do}}\n";
  const Trigger& when = seen.fault->when;
  return comment(fmt::format("A kill {}. Try segfault, preempt, hang, power-loss or disk-full too.",
                             when.file ? "as a later save begins" : "soon after a save")) +
         (when.file ? comment("`when: {step: N}` works as well, if the job is slow enough to be caught.")
                    : "") +
         fmt::format("faults:\n  - {{do: kill, target: {}, when: {}}}\n", seen.fault->target,
                     when.file ? fmt::format("{{file: {{op: {}, path: {}, nth: {}}}}}",
                                             name_of(when.file->op.value_or(FileOp::create)),
                                             scalar(when.file->path), when.nth)
                               : fmt::format("{{step: {}}}", when.step.value_or(0)));
}

std::string expectations_of(const Survey& seen) {
  std::vector<std::string> outputs = seen.places.outputs;
  std::vector<std::string> others = seen.places.others;
  for (; outputs.size() > most_outputs; outputs.pop_back()) others.push_back(outputs.back());
  const auto steps = seen.history.all<StepReported>();
  const bool has_values =
      seen.progress ? seen.progress->has_loss : !steps.empty() && !steps[0]->values.empty();
  std::string text;
  if (outputs.empty() && !has_values)
    text = comment("TO DO: there is no output and no loss to compare, so wrong weights would go unnoticed.");
  text += "expect:\n";
  text += comment(outputs.empty() ? "No final output was seen. List files in place of `true`."
                                  : "These have to equal those of a run without faults.",
                  "  ");
  if (!others.empty()) text += comment("Also written, and not compared: " + some_of(others), "  ");
  text += fmt::format("  same_as_baseline: {}\n", outputs.empty() ? "true" : list(outputs));
  text += fmt::format("  {}ignore: {}   # keys and files that differ from run to run\n",
                      seen.places.clocks.empty() ? "# " : "",
                      seen.places.clocks.empty() ? "['*time*']" : list(seen.places.clocks));
  text += comment("tolerance: 1e-6   # for a job that does not repeat bit for bit", "  ");
  return seen.fault ? text + "  resumed_at_least: 1   # it must not start over\n" : text;
}

}  // namespace

std::string draft_scenario(const Job& job, const Survey& seen, const Path& folder) {
  const Role& role = job.roles.at(0);
  std::string text = comment("`derail init` guessed this from watching the job. Check it, and then:") +
                     comment("  derail run --out report FILE       tries the fault below") +
                     comment("  derail explore --out report FILE   tries every moment of every save");
  if (seen.failure)
    text += comment("TO DO: the run was cut short, so its outputs were not seen: " + *seen.failure);
  text += fmt::format("name: {}\n", scalar(name_after(role.command)));
  text += fmt::format("roles:\n  worker:\n    count: {}\n    command: {}\n", role.count, list(role.command)) +
          comment("resume_command: [...]   # if the job needs a flag to resume", "    ");
  return join(
      {text, checkpoints_of(seen), progress_of(job, seen),
       "restart: group\n" + surroundings_of(job, seen, folder), faults_of(seen), expectations_of(seen)},
      "\n");
}

}  // namespace derail
