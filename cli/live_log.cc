#include "derail/cli/live_log.h"

#include <fmt/core.h>

#include <cstring>

#include "derail/cli/terminal.h"
#include "derail/core/text.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/diagnosis/stack_text.h"
#include "derail/scenarios/report/lanes.h"

namespace derail::cli {

void LiveLog::print_event(const Event& event) {
  now_ = event.time;
  std::visit(
      [this](const auto& data) {
        if constexpr (requires { this->on(data); }) this->on(data);
      },
      event.data);
}

// Every line of a task starts with "[", and none of derail's does, so a job cannot pass for derail.
void LiveLog::print_lines(const std::string& lines) const {
  std::string text;
  for (const std::string_view line : split(lines, '\n')) {
    const std::string head =
        fmt::format("{:7.3f}s {}", std::chrono::duration<double>(now_).count(), printable(line));
    text += (text.empty() ? paint(head, Colour::bold) : fmt::format("{:9}{}", "", printable(line))) + '\n';
  }
  print(text);
}

void LiveLog::on(const JobStarted& start) const {
  const auto& tasks = start.tasks;
  print_lines(tasks.size() == 1 ? "starting " + tasks[0].name
                                : fmt::format("starting {} tasks", tasks.size()));
}

void LiveLog::on(const TaskAdded& added) const {
  print_lines("starting the role " + added.tasks.back().role);
}

void LiveLog::on(const FaultFired& fault) const { print_lines(printable("fault: " + describe(fault))); }

void LiveLog::on(const FaultMisfired& misfire) const {
  print_lines(printable("a fault was due and could not fire: " + misfire.reason));
}

void LiveLog::on(const FaultHealed& healing) const {
  print_lines(fmt::format("the fault on {} is over", healing.who.task));
}

void LiveLog::on(const Crashed& crash) const { print_lines(format_crash(crash)); }

void LiveLog::on(const TaskExited& exit) const {
  if (stopped_.contains(exit.who)) {
    print_lines("stopped " + exit.who.task);
  } else if (!exit.status.succeeded()) {
    print_lines(printable(fmt::format("{} {}{}", exit.who.task, describe(exit.status),
                                      exit.exception ? " after " + exit.exception->message : "")));
  }
}

void LiveLog::on(const RankExited& exit) const {
  if (exit.status.succeeded() || stopped_.contains(exit.who)) return;
  print_lines(printable(fmt::format("rank {} of {} {}{}", exit.rank, exit.who.task, describe(exit.status),
                                    exit.exception ? " after " + exit.exception->message : "")));
}

void LiveLog::on(const RequeueRequested& request) const {
  print_lines(request.who.task + (request.is_another_job ? " submits another job" : " asks to be requeued"));
}

void LiveLog::on(const Stalled& stall) const { print_lines(format_stall(stall)); }

void LiveLog::on(const Restarted& restart) {
  const Attempt& first = restart.ended.at(0);
  print_lines(fmt::format(
      "restarting {}: attempt {}{}",
      restart.ended.size() == 1 ? first.task : fmt::format("{} tasks", restart.ended.size()),
      first.number + 1,
      restart.without_resuming ? ", with `command`, since there is nothing to resume from yet" : ""));
  awaits_resume_ = true;
  last_resume_.reset();
}

void LiveLog::on(const Resumed& resume) {
  awaits_resume_ = false;
  if (std::exchange(last_resume_, resume.step) != resume.step)
    print_lines(fmt::format("restored the checkpoint of step {}", resume.step));
}

void LiveLog::on(const StepReported& step) {
  if (step.who.number > 0 && std::exchange(awaits_resume_, false))
    print_lines(fmt::format("training goes on with step {}", step.step));
}

void LiveLog::on(const NodeLost& loss) const { print_lines(printable("lost the node " + loss.node)); }

void LiveLog::on(const Leaked& leak) const {
  print_lines(printable("left behind, and removed: " + leak.what));
}

void LiveLog::on(const CallReached& reached) const {
  const Frame* frame = source_frame(reached.frames);
  print_lines(printable(fmt::format("{} has got to its {}{}", reached.caller, reached.call,
                                    frame != nullptr ? " in " + describe_briefly(*frame) : "")));
}

void LiveLog::on(const FaultFelt& felt) const {
  if (felt.call.starts_with("line "))
    return print_lines(printable(fmt::format("{} raises it at {}", felt.who.task, felt.call)));
  print_lines(printable(
      fmt::format("{}'s {} {}", felt.who.task, felt.call,
                  felt.error != 0 ? fmt::format("fails: {}", std::strerror(felt.error)) : "is affected")));
}

std::string painted(const std::string& summary, Verdict verdict) {
  const Colour colour = verdict == Verdict::pass   ? Colour::green
                        : verdict == Verdict::fail ? Colour::red
                                                   : Colour::yellow;
  const size_t word = summary.find(' ');
  return paint(summary.substr(0, word), colour) + summary.substr(word);
}

void print_baseline_events(const History& baseline) {
  LiveLog live_log;
  for (const Event& event : baseline.events) {
    if (const auto* exit = std::get_if<TaskExited>(&event.data)) {
      for (const std::string& line : exit->last_lines)
        print(fmt::format("[{}]: {}\n", exit->who.task, printable(line)));
    }
    live_log.print_event(event);
  }
}

}  // namespace derail::cli
