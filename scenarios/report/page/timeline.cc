// A run's timeline with one lane for each task, and the list of its events.
#include <algorithm>
#include <cmath>
#include <set>

#include "derail/core/text.h"
#include "derail/scenarios/report/page/parts.h"

namespace derail::page {
namespace {

using Kind = Lane::Kind;

constexpr size_t most_full_height_lanes = 24;
constexpr size_t most_shapes = 40000;  // Of one kind. Those that would cover each other are drawn once.
constexpr size_t most_events = 200;
constexpr size_t longest_label = 300;
constexpr double room_for_a_name = 7;  // In percent.

class TimeScale {
 public:
  explicit TimeScale(const Lanes& lanes)
      : length_(std::max(seconds_in(lanes.length), 1e-6)),
        cells_(static_cast<double>(std::clamp<size_t>(most_shapes / lanes.all.size(), 8, 2000))) {}

  double percent(Duration time) const { return std::clamp(100 * seconds_in(time) / length_, 0.0, 100.0); }
  int cell(Duration time) const { return static_cast<int>(percent(time) / 100 * cells_); }

  Markup axis() const {
    Markup ticks;
    const bool is_short = length_ < 2;
    // The finer ones show once the timeline is stretched.
    const std::vector<double> coarse = ticks_between(0, length_ * 0.96, 8);
    const double gap = coarse.size() > 1 ? coarse[1] / 5 : length_;
    for (int index = 0; index * gap < length_ * 0.99; ++index) {
      ticks.add(R"(<span class="{}" style="left:{:.3f}%">{:.6g} {}</span>)",
                index % 5 == 0 && index * gap < length_ * 0.96 ? "tick" : "tick fine",
                100 * index * gap / length_, index * gap * (is_short ? 1000 : 1), is_short ? "ms" : "s");
    }
    return Markup(R"(<div class="axis"><span class="name"></span><div class="track">{}</div></div>)", ticks);
  }

 private:
  double length_;
  double cells_;
};

Markup lane_of(const Lane& lane, const TimeScale& scale) {
  Markup shapes;
  const auto bar = [&](const char* kind, Duration from, Duration until, const std::string& label,
                       const std::string& text = "") {
    shapes.add(R"(<i class="bar {}" style="left:{:.3f}%;width:{:.3f}%" title="{}">{}</i>)", kind,
               scale.percent(from), scale.percent(until) - scale.percent(from),
               label.substr(0, longest_label), text);
  };
  const bool has_steps =
      std::ranges::any_of(lane.runs, [](const Lane::Run& run) { return run.first_step.has_value(); });
  std::set<int> cells;
  for (const Lane::Run& run : lane.runs) {
    if (!cells.insert(scale.cell(run.until)).second && &run != &lane.runs.back()) continue;
    const Duration begun = run.first_step.value_or(has_steps ? run.until : run.from);
    const auto name = [&](Duration until) {
      return scale.percent(until) - scale.percent(run.from) >= room_for_a_name
                 ? fmt::format("attempt {}", run.attempt)
                 : "";
    };
    if (begun > run.from) bar("starting", run.from, begun, run.label, name(begun));
    if (run.first_step || !has_steps)
      bar("training", begun, run.until, run.label, has_steps ? "" : name(run.until));
  }
  std::map<std::pair<Kind, int>, std::pair<const Lane::Mark*, int>> marks;
  for (const Lane::Mark& mark : lane.marks)
    ++marks.try_emplace({mark.kind, scale.cell(mark.time)}, &mark, -1).first->second.second;
  for (const auto& [place, group] : marks) {
    const auto& [mark, others] = group;
    const std::string label =
        fmt::format("{}: {}{}", format_duration(mark->time), mark->label.substr(0, longest_label),
                    others > 0 ? fmt::format(", and {} more", others) : "");
    if (mark->lasts > Duration()) bar(name_of(mark->kind), mark->time, mark->time + mark->lasts, label);
    if (mark->kind == Kind::hang) continue;
    shapes.add(R"(<i class="mark {}" style="left:{:.3f}%" title="{}"></i>)", name_of(mark->kind),
               scale.percent(mark->time), label);
  }
  return Markup(
      R"(<div class="lane{0}"><span class="name" title="{1}">{1}</span><div class="track">{2}</div></div>)"
      "\n",
      lane.is_notable ? " notable" : "", lane.task.empty() ? "job" : lane.task, shapes);
}

Markup legend(const Lanes& lanes) {
  std::set<Kind> kinds;
  bool has_steps = false;
  for (const Lane& lane : lanes.all) {
    for (const Lane::Mark& mark : lane.marks) kinds.insert(mark.kind);
    for (const Lane::Run& run : lane.runs) has_steps = has_steps || run.first_step;
  }
  Markup items;
  if (has_steps)
    items.add(
        R"(<span><i class="bar starting"></i>before the first step</span><span><i class="bar training"></i>training</span>)");
  for (const Kind kind : kinds) {
    items.add(R"(<span><i class="{} {}"></i>{}</span>)", kind == Kind::hang ? "bar" : "mark", name_of(kind),
              kind == Kind::exit ? "failed exit" : name_of(kind));
  }
  return Markup(R"(<p class="legend">{}</p>)", items);
}

}  // namespace

std::vector<double> ticks_between(double least, double most, int count) {
  const double rough = (most - least) / count;
  if (!std::isnormal(rough) || rough < 0) return {least};
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double gap = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
  std::vector<double> ticks;
  for (int index = 0; index <= count; ++index) {
    const double tick = (std::ceil(least / gap) + index) * gap;
    if (tick <= most) ticks.push_back(tick == 0 ? 0 : tick);  // Never -0.
  }
  return ticks;
}

Markup timeline(const Lanes& lanes, int id) {
  const TimeScale scale(lanes);
  const bool is_dense = lanes.all.size() > most_full_height_lanes;
  std::vector<const Lane*> order;
  for (const Lane& lane : lanes.all) order.push_back(&lane);
  if (is_dense)
    std::stable_partition(order.begin() + 1, order.end(), [](const Lane* lane) { return lane->is_notable; });
  Markup rows = scale.axis();
  for (const Lane* lane : order) rows += lane_of(*lane, scale);
  Markup controls;
  for (const int zoom : {1, 4, 16}) {
    controls.add(
        R"(<input type="radio" class="zoom-{1}" name="zoom-{0}" id="zoom-{0}-{1}"{2}><label for="zoom-{0}-{1}">{1}&times;</label>)",
        id, zoom, zoom == 1 ? " checked" : "");
  }
  return Markup(
      R"(<section class="timeline"><h4>Timeline</h4>{}<div class="window{}" tabindex="0"><div class="lanes">{}</div></div>{}</section>)",
      controls, is_dense ? " dense" : "", rows, legend(lanes));
}

Markup event_list(const Lanes& lanes) {
  // What several tasks do alike is one row.
  struct Row {
    const Lane::Mark* mark;
    std::vector<std::string> tasks;
  };
  std::vector<std::pair<const Lane::Mark*, const Lane*>> marks;
  for (const Lane& lane : lanes.all) {
    for (const Lane::Mark& mark : lane.marks) {
      if (mark.kind != Kind::save) marks.emplace_back(&mark, &lane);
    }
  }
  std::stable_sort(marks.begin(), marks.end(),
                   [](const auto& left, const auto& right) { return left.first->time < right.first->time; });
  std::vector<Row> rows;
  std::map<std::string, size_t> row_of;
  for (const auto& [mark, lane] : marks) {
    if (lane->task.empty()) row_of.clear();
    const auto [known, is_new] = row_of.emplace(mark->label, rows.size());
    if (is_new) rows.push_back({mark});
    rows[known->second].tasks.push_back(lane->task.empty() ? "job" : lane->task);
  }
  if (rows.size() < 2) return {};
  Markup table;
  for (size_t index = 0; index < std::min(rows.size(), most_events); ++index) {
    const auto& [mark, tasks] = rows[index];
    table.add(
        R"(<tr><td class="number">{:.3f} s</td><td><i class="{} {}"></i></td><td class="who">{}</td><td>{}</td></tr>)",
        seconds_in(mark->time), mark->kind == Kind::hang ? "bar" : "mark", name_of(mark->kind),
        join_ranges(tasks).substr(0, longest_label), mark->label);
  }
  if (rows.size() > most_events)
    table.add(R"(<tr><td colspan="4">and {} more</td></tr>)", rows.size() - most_events);
  return Markup(
      R"(<details class="events"{}><summary>{}, apart from saves</summary><table>{}</table></details>)",
      rows.size() <= 12 ? " open" : "", counted(std::ssize(rows), "event"), table);
}

}  // namespace derail::page
