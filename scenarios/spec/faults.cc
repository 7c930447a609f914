#include <fmt/core.h>

#include <cstring>

#include "derail/core/text.h"
#include "derail/inject/kinds.h"
#include "derail/inject/schedule.h"
#include "derail/scenarios/spec/scenario_file.h"
#include "derail/scenarios/spec/sections.h"

namespace derail {
namespace {

constexpr size_t max_faults = 1000;

void read_file_trigger(const Field& field, const Job& job, Trigger& when) {
  field.allow({"op", "path", "nth", "by", "at", "bytes"});
  FileTrigger& file = when.file.emplace();
  if (const auto op = field.find("op")) file.op = op->choice(file_ops());
  if (const auto path = field.find("path")) {
    const Path given = path->text();
    const bool is_in_source = given.is_absolute() && !job.source.empty() && is_within(given, job.source);
    file.path = is_in_source ? given.lexically_relative(job.source) : given;
  }
  if (const auto nth = field.find("nth")) when.nth = nth->small_integer(1, INT32_MAX);
  if (const auto by = field.find("by")) file.by = rank_in(by->text()) ? by->text() : read_target(*by, job);
  if (const auto at = field.find("at"))
    file.is_after = at->choice<bool>({{"before", false}, {"after", true}});
  if (const auto bytes = field.find("bytes")) {
    if (file.op.value_or(FileOp::write) != FileOp::write) bytes->refuse("it goes only with op: write");
    file.op = FileOp::write;
    file.bytes = bytes->bytes();
  }
}

int read_error(const Field& field) {
  std::vector<std::pair<std::string, int>> names;
  for (const int code : {EIO, ENOSPC, EDQUOT, EACCES, EPERM, EROFS, ESTALE, EFBIG, ETIMEDOUT})
    names.emplace_back(lowercase(strerrorname_np(code)), code);
  return field.choice(names);
}

Trigger read_trigger(const Field& field, const Job& job) {
  field.allow({"step", "epoch", "point", "output", "after", "file", "attempt", "delay", "nth"});
  Trigger when;
  if (const auto file = field.find("file")) read_file_trigger(*file, job, when);
  if (const auto step = field.find("step")) when.step = step->integer(0, INT64_MAX);
  if (const auto epoch = field.find("epoch")) when.epoch = epoch->integer(0, INT64_MAX);
  if (const auto point = field.find("point")) when.point = point->text();
  if (const auto output = field.find("output")) when.output = output->pattern();
  if (const auto after = field.find("after")) when.after = after->duration();
  const int count = (when.step ? 1 : 0) + (when.epoch ? 1 : 0) + (when.point ? 1 : 0) +
                    (when.output ? 1 : 0) + (when.after ? 1 : 0) + (when.file ? 1 : 0);
  if (count != 1) field.refuse("give exactly one of step, epoch, point, output, after and file");
  if (const auto attempt = field.find("attempt")) when.attempt = attempt->small_integer(0, INT32_MAX);
  if (const auto delay = field.find("delay")) when.delay = delay->duration();
  if (const auto nth = field.find("nth")) {
    if (!when.point && !when.output && !when.file) nth->refuse("it goes only with point, output or file");
    when.nth = nth->small_integer(1, INT32_MAX);
  }
  return when;
}

void read_network_options(const Field& field, const Job& job, Fault& fault) {
  if (const auto peers = field.find("peers")) {
    for (const Field& item : peers->items()) fault.peers.push_back(read_target(item, job));
  }
  if (const auto direction = field.find("direction")) fault.direction = direction->choice(directions());
  if (const auto jitter = field.find("jitter")) fault.jitter = jitter->duration();
}

void read_options(const Field& field, Fault& fault) {
  if (type_of(fault.kind) == FaultType::signal) fault.signal = field.get("signal").signal();
  if (const auto code = field.find("code")) fault.code = code->small_integer(0, 255);
  if (const auto lasts = field.find("for")) fault.lasts = lasts->duration();
  if (const auto grace = field.find("grace")) fault.grace = grace->duration();
  if (const auto by = field.find("by")) fault.by = by->duration();
  if (const auto headroom = field.find("headroom")) fault.headroom = headroom->bytes();
  if (const auto path = field.find("path")) fault.path = path->text();
  if (const auto how = field.find("how")) {
    fault.how = how->choice<Corruption>(
        {{"truncate", Corruption::truncate}, {"flip", Corruption::flip}, {"delete", Corruption::remove}});
  }
  if (const auto error = field.find("error")) fault.error = read_error(*error);
  if (const auto lose = field.find("lose")) fault.lose = lose->choice(losses());
  if (const auto patience = field.find("patience")) fault.patience = patience->duration();
  if (const auto last = field.find("last")) fault.last = last->small_integer(0, INT32_MAX);
  if (const auto reverse = field.find("reverse")) fault.reverse = reverse->flag();
  if (const auto buffer = field.find("buffer")) fault.buffer = buffer->text();
  if (const auto index = field.find("index")) fault.index = index->integer(0, INT64_MAX);
  if (const auto bit = field.find("bit")) fault.bit = bit->small_integer(0, 31);
  if (const auto times = field.find("times")) {
    fault.times = lowercase(times->text()) == "always" ? Fault::always : times->small_integer(1, 1000000);
  }
}

Fault read_fault(const Field& field, const Job& job, bool is_running) {
  std::vector<std::string> names;
  std::vector<std::string> keys = {"do", "target", "when", "times"};
  std::vector<std::string> keys_of_any_kind = keys;
  for (const FaultKind& kind : fault_kinds()) {
    names.push_back(kind.name);
    keys_of_any_kind.insert(keys_of_any_kind.end(), kind.options.begin(), kind.options.end());
  }
  if (!field.find("do")) field.allow(keys_of_any_kind);
  const FaultKind& kind = fault_kinds()[field.get("do").one_of(names)];
  keys.insert(keys.end(), kind.options.begin(), kind.options.end());
  field.allow(keys);

  Fault fault{.kind = kind.name};
  if (!is_running || field.find("when")) fault.when = read_trigger(field.get("when"), job);
  const bool harms_task = kind.effect != Effect::damage;
  const bool has_one_task = job.roles.size() == 1 && job.roles[0].count == 1;
  if (field.find("target") || (harms_task && !has_one_task && !kind.needs_file_watch))
    fault.target = rank_in(field.get("target").text()) ? field.get("target").text()
                                                       : read_target(field.get("target"), job);
  read_options(field, fault);
  read_network_options(field, job, fault);
  if (kind.needs_own_network && has_one_task && !is_running)
    field.refuse("a network fault lies between tasks, and this job has only one; make each rank a task");
  if (!harms_task && fault.path.empty() && job.checkpoints.empty() && !is_running)
    field.refuse("corrupt needs a `path`, or the job's `checkpoints`");
  if (harms_task && fault.when.point == restart_point)
    field.get("when").refuse("no task runs at the point 'restart', so only corrupt can fire there");
  return fault;
}

}  // namespace

Fault read_fault_text(const std::string& text, const Job& job) {
  const Path origin = "the fault";
  return read_fault(Field(origin, *parse_document(text, origin), "", 1), job, true);
}

std::vector<Fault> read_faults(const Field& field, const Job& job) {
  std::vector<Fault> faults;
  for (const Field& item : field.items()) {
    if (faults.size() == max_faults) item.refuse(fmt::format("a scenario has at most {} faults", max_faults));
    faults.push_back(read_fault(item, job, false));
  }
  return faults;
}

}  // namespace derail
