// Charts of the values that a job has reported, such as its loss.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>

#include "derail/core/folded_steps.h"
#include "derail/core/ranges.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/resumes.h"
#include "derail/scenarios/checks/checks.h"
#include "derail/scenarios/report/page/parts.h"

namespace derail::page {
namespace {

constexpr double chart_width = 1040;
constexpr double chart_height = 240;
constexpr double plot_left = 72;
constexpr double plot_right = chart_width - 16;
constexpr double plot_top = 22;
constexpr double plot_bottom = chart_height - 36;
constexpr size_t most_charts = 4;
constexpr size_t most_dots = 150;
constexpr size_t most_attempts = 50;
constexpr int colours = 3;

struct Point {
  double step;
  double value;
};
using Series = std::deque<Point>;

// Also the value of a report that has none under this name.
constexpr double no_number = std::numeric_limits<double>::quiet_NaN();

// A history's reports of one task, each with its place on the axis.
class TaskSteps {
 public:
  TaskSteps(const History& history, std::string task) : history_(history), task_(std::move(task)) {
    // Steps that start again in each epoch are laid end to end.
    if (!counts_per_epoch(history)) return;
    for_each_report([&](const StepReported& report) {
      per_epoch_ = std::max(per_epoch_, static_cast<double>(report.step) + 1);
    });
  }

  void align_with(TaskSteps& other) {
    per_epoch_ = other.per_epoch_ = std::max(per_epoch_, other.per_epoch_);
  }
  bool is_per_epoch() const { return per_epoch_ > 0; }

  double place_of(const StepReported& report) const {
    const auto step = static_cast<double>(report.step);
    return is_per_epoch() ? static_cast<double>(report.epoch.value_or(0)) + step / per_epoch_ : step;
  }

  std::map<int, Series> by_attempt(const std::string& name) const {
    std::map<int, Series> series;
    for_each_report([&](const StepReported& report) {
      for (const auto& [key, text] : report.values) {
        const auto value = key == name ? parse_number(text) : std::nullopt;
        if (value)
          series[report.who.number].push_back(
              {place_of(report), std::abs(*value) < 1e300 ? *value : no_number});
      }
    });
    while (series.size() > most_attempts) series.erase(std::next(series.begin()));
    return series;
  }

  // The loss first.
  std::vector<std::string> names() const {
    std::vector<std::string> found;
    for_each_report([&](const StepReported& report) {
      for (const auto& [name, text] : report.values) {
        if (found.size() < 64 && !contains(found, name)) found.push_back(name);
      }
    });
    std::stable_partition(found.begin(), found.end(), [](const std::string& name) {
      return lowercase(name).find("loss") != std::string::npos;
    });
    return found;
  }

 private:
  void for_each_report(const std::function<void(const StepReported&)>& visit) const {
    for_each_step(history_, [&](Timed<StepReported> step) {
      if (step->who.task == task_) visit(*step);
    });
  }

  const History& history_;
  std::string task_;
  double per_epoch_ = 0;
};

class Plot {
 public:
  void cover(const Series& series) {
    for (const Point& point : series) {
      first_ = std::min(first_, point.step);
      last_ = std::max(last_, point.step);
      if (std::isnan(point.value)) continue;
      least_ = std::min(least_, point.value);
      most_ = std::max(most_, point.value);
    }
  }

  double x(double step) const { return plot_left + (plot_right - plot_left) * share(step, first_, last_); }
  // What is no number sits at the top.
  double y(double value) const {
    return std::isnan(value) ? plot_top
                             : plot_bottom - 6 - (plot_bottom - plot_top - 12) * share(value, least_, most_);
  }

  Markup axes(const char* unit) const {
    Markup drawn;
    for (const double value : least_ <= most_ ? ticks_between(least_, most_, 5) : std::vector<double>()) {
      drawn.add(
          R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4:.5g}</text>)",
          plot_left, y(value), plot_right, plot_left - 8, value);
    }
    for (const double step : ticks_between(first_, last_, 10)) {
      if (step == std::floor(step))
        drawn.add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)", x(step), plot_bottom + 18,
                  step);
    }
    return drawn.add(R"(<path class="edge" d="M{} {}H{}"/><text x="{}" y="{}" text-anchor="end">{}</text>)",
                     plot_left, plot_bottom, plot_right, plot_left - 16, plot_bottom + 18, unit);
  }

  // Of the points in one column, the highest and the lowest are drawn.
  Markup line(const Series& series, const std::string& style, bool has_dots) const {
    Markup path;
    Markup dots;
    bool is_pen_down = false;
    for (auto start = series.begin(); start != series.end();) {
      const auto end = std::find_if(start, series.end(), [&](const Point& point) {
        return std::lround(x(point.step)) != std::lround(x(start->step)) ||
               std::isnan(point.value) != std::isnan(start->value);
      });
      if (std::isnan(start->value)) {
        dots.add(R"(<text class="void" x="{:.1f}" y="{}" dy="4" text-anchor="middle">&#215;</text>)",
                 x(start->step), plot_top);
        is_pen_down = false;
      } else {
        const auto [low, high] = std::minmax_element(
            start, end, [](const Point& one, const Point& other) { return one.value < other.value; });
        path.add("{}{:.1f} {:.1f}", std::exchange(is_pen_down, true) ? "L" : "M", x(start->step),
                 y(std::min(low, high)->value));
        if (low != high) path.add("V{:.1f}", y(std::max(low, high)->value));
        if (has_dots && series.size() <= most_dots) {
          dots.add(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{:.6g}: {}</title></circle>)",
                   style, x(start->step), y(start->value), start->step, start->value);
        }
      }
      start = end;
    }
    return Markup(R"(<path class="line {}" d="{}"/>{})", style, path, dots);
  }

 private:
  static double share(double value, double least, double most) {
    return least < most ? (value - least) / (most - least) : 0.5;
  }

  double first_ = HUGE_VAL;
  double last_ = -HUGE_VAL;
  double least_ = HUGE_VAL;
  double most_ = -HUGE_VAL;
};

Markup marker_at(const Plot& plot, double step, double value) {
  const bool is_left = plot.x(step) < chart_width * 0.8;
  return Markup(
      R"(<g class="first-difference"><path d="M{0:.1f} {1}V{2}"/><circle cx="{0:.1f}" cy="{3:.1f}" r="7"/>)"
      R"(<text x="{0:.1f}" y="{1}" dx="{4}" dy="8" text-anchor="{5}">first difference</text></g>)",
      plot.x(step), plot_top - 18, plot_bottom, plot.y(value), is_left ? 8 : -8, is_left ? "start" : "end");
}

Markup chart(const std::string& name, const std::string& task, const TaskSteps& steps,
             const TaskSteps& baseline_steps, const StepDifference* difference) {
  const std::map<int, Series> attempts = steps.by_attempt(name);
  const std::map<int, Series> baseline = baseline_steps.by_attempt(name);
  if (attempts.empty()) return {};
  Plot plot;
  for (const auto* group : {&attempts, &baseline}) {
    for (const auto& [attempt, series] : *group) plot.cover(series);
  }
  Markup drawing = plot.axes(steps.is_per_epoch() ? "epoch" : "step");
  Markup legend;
  for (const auto& [attempt, series] : baseline) drawing += plot.line(series, "baseline", false);
  if (!baseline.empty()) legend.add(R"(<span><i class="key baseline"></i>baseline</span>)");
  for (const auto& [attempt, series] : attempts) {
    const std::string style = fmt::format("attempt-{}", std::abs(attempt % colours));
    drawing += plot.line(series, style, true);
    legend.add(R"(<span><i class="key {}"></i>attempt {}</span>)", style, attempt);
  }
  if (difference != nullptr && attempts.contains(difference->report->who.number)) {
    const double step = steps.place_of(*difference->report);
    const Series& series = attempts.at(difference->report->who.number);
    const auto point = std::ranges::find_if(series, [&](const Point& one) { return one.step == step; });
    if (point != series.end()) drawing += marker_at(plot, step, point->value);
  }
  return Markup(
      R"(<figure><figcaption><b>{0}</b> of {1}</figcaption><svg viewBox="0 0 {2} {3}" role="img" aria-label="{0} by step">{4}</svg>)"
      R"(<p class="legend">{5}</p></figure>)",
      name, task, chart_width, chart_height, drawing, legend);
}

}  // namespace

Markup curves(const ScenarioReport& scenario, const History& run, const History* baseline) {
  std::string first_task;
  if (!find_step(
          run, [&](Timed<StepReported> step) { return first_task = step->who.task, !step->values.empty(); }))
    return {};
  const std::optional<StepDifference> difference =
      baseline != nullptr ? locate_step_difference(*baseline, run,
                                                   {.tolerance = scenario.settings.tolerance,
                                                    .ignore = scenario.settings.ignore})
                          : std::nullopt;
  const bool is_located = difference && difference->report != nullptr;
  const std::string& task = is_located ? difference->report->who.task : first_task;
  const History none;
  TaskSteps steps(run, task);
  TaskSteps baseline_steps(baseline != nullptr ? *baseline : none, task);
  steps.align_with(baseline_steps);

  std::vector<std::string> names = steps.names();
  if (is_located && !names.empty())
    std::stable_partition(names.begin() + 1, names.end(),
                          [&](const std::string& name) { return name == difference->value; });
  Markup shown;
  Markup folded;
  for (size_t index = 0; index < std::min(names.size(), most_charts); ++index) {
    const bool is_shown = shown.empty() || (is_located && names[index] == difference->value);
    (is_shown ? shown : folded) +=
        chart(names[index], task, steps, baseline_steps, is_located ? &*difference : nullptr);
  }
  if (!folded.empty()) shown.add("<details><summary>Other values</summary>{}</details>", folded);
  if (difference)
    shown = Markup(R"(<p class="difference">First difference from the baseline: {}.</p>{})", difference->text,
                   shown);
  return shown.empty() ? shown
                       : Markup(R"(<section class="curves"><h4>Reported values</h4>{}</section>)", shown);
}

}  // namespace derail::page
