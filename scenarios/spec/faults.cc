// The keys of a fault and of its trigger.
#include <algorithm>
#include <csignal>
#include <cstring>

#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/inject/pattern.h"
#include "derail/inject/schedule.h"
#include "derail/scenarios/spec/tables.h"

namespace derail::spec {
namespace {

Codec<std::string> target_or_rank(const Job& job) {
  return target(job).reading(
      [&job](const Field& field) { return rank_in(field.text()) ? field.text() : target(job).read(field); });
}

Codec<std::string> glob_in_source(const Job& job) {
  return text("glob").reading([&job](const Field& field) {
    const Path given = field.text();
    const bool is_in_source = given.is_absolute() && !job.source.empty() && is_within(given, job.source);
    return (is_in_source ? given.lexically_relative(job.source) : given).native();
  });
}

Codec<int> error_number() {
  std::vector<std::pair<std::string, int>> names;
  for (const int code : {EIO, ENOSPC, EDQUOT, EACCES, EPERM, EROFS, ESTALE, EFBIG, ETIMEDOUT})
    names.emplace_back(lowercase(strerrorname_np(code)), code);
  return choice(names);
}

Codec<std::string> exception_name() {
  return text("exception").reading([](const Field& field) {
    static const Pattern name(R"(^(?:cuda-out-of-memory|collective-error|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)$)");
    field.require(name.is_found_in(field.text()),
                  "expected cuda-out-of-memory, collective-error, or a Python exception such as MemoryError "
                  "or queue.Full");
    return field.text();
  });
}

Binding signal_of(Fault& fault) {
  Binding binding(fault.signal, signal_number());
  if (fault.signal == 0) binding.write = nullptr;
  return binding;
}

// The schema and the reference page have one row for the key, which takes both.
Binding error_of(Fault& fault) {
  if (type_of(fault.kind) == FaultType::s3_error) return {fault.s3_error, choice(s3_errors())};
  Binding binding = type_of(fault.kind) == FaultType::raise ? Binding(fault.exception, exception_name())
                                                            : Binding(fault.error, error_number());
  if (fault.kind.empty())
    binding.type = either({binding.type, choice(s3_errors()).type, exception_name().type});
  return binding;
}

Codec<std::string> source_line(const Job& job) {
  return text("`FILE:LINE`").reading([&job](const Field& field) {
    static const Pattern place(R"(^.+:[1-9]\d{0,8}$)");
    field.require(place.is_found_in(field.text()), "expected a file and a line, such as train.py:41");
    return Path(glob_in_source(job).read(field)).lexically_normal().native();
  });
}

Codec<int> repetitions() {
  return {either({whole(1).type, one_of({"always"})}),
          [](const Field& field) {
            return lowercase(field.text()) == "always" ? Fault::always : field.small_integer(1, 1000000);
          },
          [](int times) { return Node::scalar(times == Fault::always ? "always" : std::to_string(times)); }};
}

Codec<std::string> kind_of_fault() {
  std::vector<std::string> names;
  for (const FaultKind& kind : fault_kinds()) names.push_back(kind.name);
  Codec<std::string> codec = word(names);
  codec.type.name = "[kind](#kinds-of-fault)";
  return codec;
}

[[gnu::cold]] Table file_trigger_table(FileTrigger& file, int& nth, const Job& job) {
  std::vector<Key> keys = {
      {"op", file.op, choice(file_ops()), "",
       "By default any but `read`, which is an open for reading, and `close`, which is the first after a "
       "write. An open that empties a file is both "
       "`truncate` and `create`"},
      {"path", file.path, glob_in_source(job), "",
       "Relative to the job's folder, or starting with `$TMPDIR` or `s3://`; by default any. `*` also "
       "matches slashes, "
       "and a folder stands for all in it. A rename or link matches by either path"},
      {"nth", nth, whole(1, INT32_MAX), "1",
       "Counted within the attempt, over all callers together. Calls that fail do not count"},
      {"by", file.by, target_or_rank(job), "",
       "Whose calls count, which may be `rank-N`. By default the fault's target"},
      {"at", file.is_after, choice<bool>({{"before", false}, {"after", true}}), "before",
       "Before or after the call"},
      {"bytes", file.bytes, byte_size(), "",
       "This much of a write lands, and then the fault comes. It implies `op: write`. With `O_DIRECT` it is "
       "rounded down to whole sectors, and is at least one",
       [&file](const Field& field) {
         field.require(file.op.value_or(FileOp::write) == FileOp::write, "it goes only with op: write");
         file.op = FileOp::write;
       }},
  };
  return {"File trigger",
          "Picks out a system call on a file. The fault hits all of its targets at once. It needs tracing, "
          "and across nodes it sees only the calls on its target's node.",
          std::move(keys)};
}

void check_trigger(const Field& map, const Trigger& when) {
  const bool is_counted = when.point || when.output || when.file || when.line;
  const auto given = {when.step.has_value(),   when.epoch.has_value(), when.point.has_value(),
                      when.output.has_value(), when.after.has_value(), when.file.has_value(),
                      when.line.has_value()};
  map.require(std::ranges::count(given, true) == 1,
              "give exactly one of step, epoch, point, output, after, file and line");
  if (const auto nth = map.find("nth"))
    nth->require(is_counted, "it goes only with point, output, file or line");
}

[[gnu::cold]] Table trigger_table(Trigger& when, const Job& job) {
  const auto call = record<FileTrigger>(
      [&when, &job](FileTrigger& file) { return file_trigger_table(file, when.nth, job); });
  Binding nth(when.nth, whole(1, INT32_MAX));
  if (when.file) nth.write = nullptr;  // The file trigger writes it.
  std::vector<Key> keys = {
      {"step", when.step, whole(0), "",
       "When the target reports this step, or passes it in a log that skips steps. If the target reports no "
       "steps, the job's count"},
      {"epoch", when.epoch, whole(0), "", "Likewise, as this epoch begins"},
      {"point", when.point, text(), "",
       "At this point of the worker library. `restart` is the moment between two attempts, for `corrupt`, "
       "`swap-nodes` and `replace-node`"},
      {"output", when.output, pattern(), "", "When any task prints a matching line"},
      {"after", when.after, duration(), "", "This long after the target's attempt began"},
      {"file", when.file, call, "", "At a call on a file"},
      {"line", when.line, source_line(job), "",
       "Before the main thread of a Python job runs this line of its own code. The file is relative to the "
       "job's folder"},
      {"attempt", when.attempt, whole(0, INT32_MAX), "",
       "Only in this attempt, counted from 0. By default in any"},
      {"delay", when.delay, duration(), "0", "Wait this long before firing"},
      {"nth", nth, "1", "Which occurrence of the point, line or call within the attempt"},
  };
  return {"Trigger",
          "It has exactly one of the first seven keys. With the worker library and no `delay`, a step, an "
          "epoch or a point fires inside the call.",
          std::move(keys), [&when](const Field& map) { check_trigger(map, when); }};
}

bool takes_option(const FaultKind& kind, const char* key) { return contains(kind.options, key); }

bool has_one_task(const Job& job) { return job.roles.size() == 1 && job.roles[0].count == 1; }

void check_fault(const Field& map, const Fault& fault, const Job& job, bool is_running) {
  const FaultKind& kind = *find_fault_kind(fault.kind);
  const bool hits_task = kind.effect != Effect::damage;
  if (kind.needs_own_network && has_one_task(job) && !is_running)
    map.refuse("a network fault lies between tasks, and this job has only one; make each rank a task");
  if (changes_nodes(fault.kind) && fault.when.point != restart_point)
    map.refuse(fault.kind + " happens between two attempts, so it needs `when: {point: restart}`");
  if (kind.type == FaultType::corrupt && fault.path.empty() && job.checkpoints.empty() && !is_running)
    map.refuse("corrupt needs a `path`, or the job's `checkpoints`");
  if (type_of(fault.kind) == FaultType::preempt && (fault.signal == SIGKILL || fault.signal == SIGSTOP))
    map.get("signal").refuse("a warning has to be a signal that the job can catch");
  if (hits_task && fault.when.point == restart_point)
    map.get("when").refuse(
        "no task runs at the point 'restart', so only corrupt, swap-nodes and replace-node can fire there");
}

}  // namespace

Table fault_table(Fault& fault, const Job& job, bool is_running) {
  const FaultKind* kind = find_fault_kind(fault.kind);
  const bool needs_target =
      kind != nullptr && kind->effect != Effect::damage && !kind->needs_file_watch && !has_one_task(job);
  const auto trigger = record<Trigger>([&job](Trigger& when) { return trigger_table(when, job); });
  const auto corruption = choice<Corruption>(
      {{"truncate", Corruption::truncate}, {"flip", Corruption::flip}, {"delete", Corruption::remove}});
  std::vector<Key> keys = {
      {"do", fault.kind, kind_of_fault(), required, "What happens"},
      {"when", fault.when, trigger, is_running ? "" : required, "When it fires"},
      {"target", fault.target, target_or_rank(job), needs_target ? required : "all",
       "Required if the job has several tasks, except for `corrupt` and the disk faults. It may be `rank-N`: "
       "the process with that rank under your own launcher, or else the task with it"},
      {"times", fault.times, repetitions(), "1",
       "How often it fires on each of its targets; at most a million"},
      {"signal", signal_of(fault), fault.kind == "signal" ? required : "",
       "The signal to send, which `do: signal` requires"},
      {"process", fault.process, choice(process_choices()), "workload",
       "[Which of the target's processes](launchers.md#aiming-at-one-process) is hit"},
      {"code", fault.code, whole(0, 255), "1", "The exit code"},
      {"for", fault.lasts, duration(), "", "How long it lasts"},
      {"grace", fault.grace, duration(), "", "Until SIGKILL. Each kind has its own default"},
      {"by", fault.by, duration(), "100ms", "How much longer each step, call or packet takes"},
      {"headroom", fault.headroom, byte_size(), "0", "How much more memory the task may take"},
      {"path", fault.path, text("glob"), "",
       "The files that it applies to. By default all, and for `corrupt` the `checkpoints`. For calls that "
       "fail or wait, `'{checkpoints}'` means those"},
      {"how", fault.how, corruption, "truncate", "What is done to the file"},
      {"error", error_of(fault),
       type_of(fault.kind) == FaultType::raise      ? "RuntimeError"
       : type_of(fault.kind) == FaultType::s3_error ? "internal-error"
                                                    : "eio",
       "How calls fail. `s3-error` has words of its own. For `raise` it is `RuntimeError` by default, and "
       "may be `cuda-out-of-memory`, "
       "`collective-error`, or the name of any Python exception, with dots for its module"},
      {"calls", fault.calls, list_of(choice(file_ops())), "",
       "Those that fail. By default `write` and `sync`"},
      {"drop_data", fault.drops_data, flag(), "false",
       "A failed `sync` or `close` also loses the second half of what was written since the last sync"},
      {"pause", fault.pauses, flag(), "false", "The old attempt stands still at first"},
      {"lose", fault.lose, choice(losses()), "all", "Which unsynced changes go"},
      {"patience", fault.patience, duration(), "1s", "Until a busy thread counts as polling"},
      {"last", fault.last, whole(0, INT32_MAX), "", "The rank whose held calls go on last"},
      {"reverse", fault.reverse, flag(), "false", "Held calls go on from the highest rank down"},
      {"buffer", fault.buffer, text(), "",
       "The name of a buffer that the worker offers. By default the next one"},
      {"index", fault.index, whole(0), "",
       "Which float in the buffer. By default it follows from `seed`. For `replace-node`, which node"},
      {"bit", fault.bit, whole(0, 31), "23", "Which bit of that float"},
      {"peers", fault.peers, list_of(target(job)), "",
       "The other end. With `target: all` and no peers, each task is cut off from every other"},
      {"direction", fault.direction, choice(directions()), "both",
       "Of traffic, as the target sees it. TCP needs both, so one way is enough to stall a connection"},
      {"jitter", fault.jitter, duration(), "0", "How much the delay varies"},
  };
  Table table{"Fault",
              "A fault that never fires makes the run inconclusive. The keys after `times` are options, each "
              "for the [kinds](#kinds-of-fault) that list it.",
              std::move(keys),
              [&fault, &job, is_running](const Field& map) { check_fault(map, fault, job, is_running); }};
  std::erase_if(table.keys, [kind](const Key& key) {
    return kind != nullptr && !takes_option(*kind, key.name) &&
           std::ranges::any_of(fault_kinds(),
                               [&](const FaultKind& other) { return takes_option(other, key.name); });
  });
  return table;
}

Codec<Fault> one_fault(const Job& job, bool is_running) {
  const auto table_of = [&job, is_running](Fault& fault) { return fault_table(fault, job, is_running); };
  return record<Fault>(table_of).reading([table_of](const Field& field) {
    Fault fault;
    if (const auto kind = field.find("do")) fault.kind = kind_of_fault().read(*kind);
    read_table(field, table_of(fault));
    return fault;
  });
}

}  // namespace derail::spec
