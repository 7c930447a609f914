// The stacks of crashes, hangs and exceptions, with their lines of source.
#include <algorithm>

#include "derail/core/text.h"
#include "derail/diagnosis/hangs.h"
#include "derail/diagnosis/stack_match.h"
#include "derail/diagnosis/stack_outline.h"
#include "derail/scenarios/report/page/parts.h"

namespace derail::page {
namespace {

constexpr size_t most_cards = 40;
constexpr size_t most_open_cards = 3;
constexpr size_t most_thread_groups = 32;

class StackCards {
 public:
  explicit StackCards(const SourceLines& sources) : sources_(sources) {}

  void add_frames(const std::string& title, const std::vector<Frame>& frames) {
    if (has_room()) add(title, stack(frames, outline(frames)));
  }

  void add_process(const std::string& title, const ProcessStacks& process) {
    if (!has_room()) return;
    const std::vector<ThreadGroup> groups = group_threads(process);
    Markup body = groups.empty() ? Markup() : stack(process.threads[0].frames, groups[0].lines);
    Markup others;
    for (size_t index = 1; index < std::min(groups.size(), most_thread_groups); ++index)
      others.add("<p>{}</p>{}", groups[index].title, stack({}, groups[index].lines));
    if (!others.empty())
      body.add("<details><summary>{}</summary>{}</details>",
               counted(std::ssize(process.threads) - 1, "other thread"), others);
    if (!process.note.empty()) body.add(R"(<p class="quiet">{}</p>)", process.note);
    add(title, body);
  }

  void add_remark(const std::string& text) {
    if (count_ < most_cards) cards_.add("<p>{}</p>", text);
  }

  Markup finish() {
    if (count_ > most_cards)
      cards_.add(R"(<p class="quiet">{} more are in the history.</p>)", count_ - most_cards);
    return cards_.empty() ? cards_ : Markup(R"(<section class="stacks"><h4>Stacks</h4>{}</section>)", cards_);
  }

 private:
  bool has_room() { return ++count_ <= most_cards; }

  void add(const std::string& title, const Markup& body) {
    cards_.add(R"(<details class="card"{}><summary>{}</summary>{}</details>)",
               count_ <= most_open_cards ? " open" : "", title, body);
  }

  // The innermost that lies in the job's folder, or else the first whose source is known.
  const Frame* own_frame(const std::vector<Frame>& frames) const {
    const Frame* telling = first_relevant_frame(frames);
    const Frame* known = nullptr;
    for (const Frame& frame : frames) {
      const auto source = sources_.find({frame.file, frame.line});
      if (telling == nullptr || &frame < telling || source == sources_.end()) continue;
      if (!source->second.name.starts_with('/')) return &frame;
      if (known == nullptr) known = &frame;
    }
    return known;
  }

  // That frame gets the lines around it too.
  Markup stack(const std::vector<Frame>& frames, const std::vector<StackLine>& lines) const {
    const Frame* own = own_frame(frames);
    Markup items;
    for (const StackLine& line : lines) {
      const Frame& frame = *line.frame;
      const auto source = sources_.find({frame.file, frame.line});
      Markup label("{}", line.text);
      Markup code;
      if (source != sources_.end()) {
        const Excerpt& excerpt = source->second;
        label = Markup(R"(<b>{}</b> <span class="quiet">{}:{}</span>)", frame.function.substr(0, 200),
                       excerpt.name, frame.line);
        int64_t number = excerpt.first;
        for (const std::string& text : excerpt.lines) {
          if (number == frame.line || &frame == own)
            code.add(R"(<span{}><em>{}</em>{}</span>)",
                     Markup::trusted(number == frame.line ? R"( class="here")" : ""), number, text);
          ++number;
        }
        code = Markup("<pre>{}</pre>", code);
      }
      items.add(
          R"(<li value="{}"{}>{}{}{}</li>)", line.number,
          Markup::trusted(&frame == own ? R"( class="own")" : ""), label, code,
          line.left_out.empty() ? Markup() : Markup(R"(<p class="quiet">&hellip; {}</p>)", line.left_out));
    }
    return Markup(R"(<ol class="stack">{}</ol>)", items);
  }

  const SourceLines& sources_;
  Markup cards_;
  size_t count_ = 0;
};

void add_stall(const Stalled& stall, StackCards& cards) {
  const Diagnosis diagnosis = diagnose(stall);
  const auto is_to_blame = [&](const ProcessGroup& group) {
    return std::ranges::any_of(group.tasks,
                               [&](const std::string& task) { return diagnosis.culprits.contains(task); });
  };
  cards.add_remark(fmt::format("The job {}; {}.", describe(stall), diagnosis.summary));
  std::vector<ProcessGroup> groups = group_processes(stall);
  std::stable_partition(groups.begin(), groups.end(), is_to_blame);
  for (const ProcessGroup& group : groups) cards.add_process(group.title, *group.process);
}

}  // namespace

Markup stacks(const History& history, const SourceLines& sources) {
  StackCards cards(sources);
  for (const Event& event : history.events) {
    if (const auto* crash = std::get_if<Crashed>(&event.data)) {
      cards.add_process(describe(*crash), crash->process);
    } else if (const auto* stall = std::get_if<Stalled>(&event.data)) {
      add_stall(*stall, cards);
    } else if (const auto* exit = std::get_if<TaskExited>(&event.data); exit != nullptr && exit->exception) {
      cards.add_frames(
          fmt::format("{} (attempt {}): {}", exit->who.task, exit->who.number, exit->exception->message),
          exit->exception->frames);
    }
  }
  for (const auto call : history.all<CallReached>()) {
    if (!call->frames.empty())
      cards.add_frames(fmt::format("{}'s {}, which sets the fault off", call->caller, call->call),
                       call->frames);
  }
  return cards.finish();
}

}  // namespace derail::page
