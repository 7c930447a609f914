#include "derail/scenarios/learn/file_roles.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include <fcntl.h>

#include "derail/checkpoint/compare/lines.h"
#include "derail/core/descriptor.h"
#include "derail/core/text.h"
#include "derail/scenarios/analysis/counts.h"

namespace derail {
namespace {

using Values = LeftFile::Values;

constexpr double earliest_time = 1e9;  // In seconds since 1970.

constexpr size_t longest_label = 30;   // A longer text may be a digest, or what a model has written.
constexpr size_t longest_stamp = 100;  // Of a time or a path. A longer text may be a whole state, encoded.

constexpr size_t shortest_weights = 4;  // A scheduler keeps a few rates in a list.
constexpr size_t most_summary_values = 20;
constexpr ptrdiff_t most_summary_lines = 5;

enum class FileRole { whole, state, record, varying, uncompared };

template <typename Test>
bool any(const Values& values, Test test) {
  return std::ranges::any_of(values, test);
}

bool has(const Values& values, ValueKind kind) {
  return any(values, [&](const ComparedValue& value) { return value.kind == kind; });
}

bool has_weights(const Values& values) {
  return has(values, ValueKind::tensor) || has(values, ValueKind::bytes);
}

// "bias" of "model.bias", and "trees" of "trees[3].leaf".
std::string short_name_of(const ComparedValue& value) {
  const std::string name = value.name.substr(0, value.name.find('['));
  return name.substr(name.find_last_of("./") + 1);
}

bool is_noisy(const LeftFile& file, const ComparedValue& value) {
  return any(file.noise,
             [&](const ComparedValue& other) { return other.name == value.name || other.name.empty(); });
}

Values repeatable(const LeftFile& file, Values values) {
  std::erase_if(values, [&](const ComparedValue& value) { return is_noisy(file, value); });
  return values;
}

bool is_a_noisy_count(const ComparedValue& value) {
  return value.kind == ValueKind::integer && value.number < largest_count && !value.is_resized;
}

// Whether a checkpoint says more than how far the job has come and when. What differs between clean runs is
// taken for a clock, unless it is too large for one, or the runs have saved at different steps.
bool holds_more_than_a_position(const LeftFile& file, const SaveLayout& layout) {
  const bool are_steps_alike = layout.is_regular != false && !any(file.noise, is_a_noisy_count);
  const auto is_small = [](const ComparedValue& value) {
    return value.kind == ValueKind::real || value.kind == ValueKind::integer ||
           (value.kind == ValueKind::text && value.length <= longest_stamp);
  };
  Values values;
  for (const ComparedValue& value : file.moving) {
    if (!is_noisy(file, value) || !is_small(value) || !are_steps_alike) values.push_back(value);
  }
  for (const ComparedValue& value : file.growing) {
    const bool is_a_list_of_numbers = value.kind == ValueKind::tensor || value.kind == ValueKind::bits;
    if (!is_noisy(file, value) || !(is_small(value) || is_a_list_of_numbers)) values.push_back(value);
  }
  return holds_state(file.place, values, layout);
}

uintmax_t size_of(const LeftFile& file) {
  std::error_code error;
  return std::filesystem::file_size(file.place, error);
}

// As opposed to a table of predictions.
bool is_a_summary(const LeftFile& file) {
  const std::string text = has(file.values, ValueKind::lines) ? read_text_file(file.place).value_or("") : "";
  return file.values.size() <= most_summary_values && std::ranges::count(text, '\n') <= most_summary_lines;
}

// A plot of this process's losses is no model, although derail can read neither.
bool is_a_picture(const Path& file) {
  std::string start(256, '\0');
  if (!std::filesystem::is_regular_file(file)) return false;
  start.resize(read_at(open_file(file, O_RDONLY).get(), start, 0, file.native()));
  return start.starts_with("\x89PNG") || start.starts_with("\xff\xd8\xff") || start.starts_with("GIF8") ||
         start.starts_with("%PDF") || start.find("<svg") != std::string::npos;
}

// After the resume it had lost rows or doubled them, and nothing else was wrong with its weights.
bool has_lost_rows(const LeftFile& file) {
  const auto is_whole = [&](const ComparedValue& value) {
    return value.may_hold_weights() && !any(file.resumed, [&](const ComparedValue& other) {
             return other.name == value.name && other.is_resized;
           });
  };
  return any(file.resumed, [](const ComparedValue& value) { return value.is_resized; }) &&
         !any(file.values, is_whole);
}

class RoleAssigner {
 public:
  RoleAssigner(const std::vector<LeftFile>& files, const SaveLayout& layout, const std::set<double>& held)
      : files_(files), layout_(layout), held_(held) {
    ends_with_a_save_ = !layout.step_of_last_save || layout.step_of_last_save >= layout.last_step;
    for (const LeftFile& file : files) {
      if (!is_checkpoint(file)) continue;
      const Values moving = repeatable(file, file.moving);
      saves_have_tensors_ = saves_have_tensors_ || has(file.values, ValueKind::tensor);
      saves_have_weights_ = saves_have_weights_ || has_weights(file.moving);
      if (any(moving, [](const ComparedValue& value) {
            return value.kind == ValueKind::tensor && value.length >= shortest_weights;
          })) {
        do_tensors_repeat_ = true;
        repeating_bytes_ += size_of(file);
      }
      saves_have_state_ = saves_have_state_ || holds_more_than_a_position(file, layout);
      for (const ComparedValue& value : moving) {
        if (value.kind == ValueKind::real && value.name.find('[') == std::string::npos)
          saved_numbers_.insert(short_name_of(value));
        if (value.kind == ValueKind::tensor) saved_lengths_.insert(value.length);
      }
      for (const ComparedValue& value : file.growing) saved_lists_.insert(short_name_of(value));
      do_saves_repeat_ = do_saves_repeat_ && !any(file.noise, [](const ComparedValue& value) {
                           return value.kind != ValueKind::text && value.number < earliest_time;
                         });
      roles_.do_saves_change = roles_.do_saves_change || !file.moving.empty();
      roles_.do_last_saves_differ = roles_.do_last_saves_differ || any(file.noise, is_a_noisy_count);
    }
    // A process id differs too, and then the weights do not.
    roles_.do_last_saves_differ = roles_.do_last_saves_differ && !do_tensors_repeat_;
  }

  FileRoles run() {
    for (const LeftFile& file : files_) {
      const FileRole role = settled_role_of(file);
      const std::array lists = {&roles_.outputs, &roles_.state_outputs, &roles_.records, &roles_.varying,
                                &roles_.uncompared};
      if (!file.is_older_save || role == FileRole::whole)
        lists.at(static_cast<size_t>(role))->push_back(file.name);
      if (role == FileRole::whole && is_an_export_without_saves(file)) roles_.records.push_back(file.name);
      if (role == FileRole::record && is_final(file) && !file.comes_with_each_save && file.noise.empty() &&
          file.resumed.empty())
        roles_.possible_products.push_back(file.name);
      if (role == FileRole::varying)
        roles_.has_varying_weights =
            roles_.has_varying_weights || (has_weights(file.noise) && !file.is_updated_while_training);
      if (role <= FileRole::state)
        roles_.has_state =
            roles_.has_state ||
            holds_state(file.place, repeatable(file, is_checkpoint(file) ? file.telling : file.values),
                        layout_) ||
            holds_state(file.place, repeatable(file, file.growing), layout_);
      if (role > FileRole::record) continue;
      if (role != FileRole::record) note_changed_numbers(file, role);
      // Arguments and paths in a file that derail has chosen to compare in full.
      for (const ComparedValue& value :
           role == FileRole::whole && has_weights(file.values) ? file.resumed : Values()) {
        if (value.kind == ValueKind::text && !value.is_resized && value.name.find('[') == std::string::npos)
          roles_.clocks.push_back(file.name + ":" + glob_for_value(value.name));
      }
      for (const ComparedValue& value : file.noise) {
        const std::string glob = file.name + ":" + glob_for_value(value.name);
        if (is_a_clock(file, value, role) && std::ranges::count(roles_.clocks, glob) == 0)
          roles_.clocks.push_back(glob);
      }
    }
    return std::move(roles_);
  }

 private:
  // Without a resume that has read any, all that is written with the saves may be one.
  bool is_checkpoint(const LeftFile& file) const {
    return file.is_in_saves && !file.is_older_save && (file.is_restored || layout_.restored.empty());
  }

  static bool is_final(const LeftFile& file) {
    return !file.is_in_saves && !file.is_from_start_up && !file.is_updated_while_training &&
           !is_a_picture(file.place);
  }

  template <typename Test>
  bool has_other_final(const LeftFile& file, Test test) const {
    return std::ranges::any_of(
        files_, [&](const LeftFile& other) { return &other != &file && is_final(other) && test(other); });
  }

  // Another file holds what training has come to, and is the same in every clean run.
  bool has_repeatable_product(const LeftFile& file) const {
    return has_other_final(file, [&](const LeftFile& other) {
      const Values same = repeatable(other, other.values);
      if (has_weights(other.noise) || has_lost_rows(other)) return false;
      return saves_have_weights_ ? has_weights(same)
                                 : other.noise.empty() && holds_state(other.place, same, layout_);
    });
  }

  // It gains a row now and then, and differs between runs whose weights do not.
  bool is_a_list_of_times(const LeftFile& file, const ComparedValue& value) const {
    return do_tensors_repeat_ &&
           any(file.growing, [&](const ComparedValue& other) { return other.name == value.name; });
  }

  // The checkpoint holds it too, so the job trains with it.
  bool has_saved_number(const LeftFile& file) const {
    return any(repeatable(file, file.values), [&](const ComparedValue& value) {
      return value.kind == ValueKind::real && saved_numbers_.contains(short_name_of(value));
    });
  }

  // Clean runs agree on these, no checkpoint holds them, and the resume has changed them.
  Values changed_numbers(const LeftFile& file) const {
    Values values = repeatable(file, file.resumed);
    std::erase_if(values, [&](const ComparedValue& value) {
      return value.kind != ValueKind::real || value.is_resized || !std::isfinite(value.number) ||
             saved_numbers_.contains(short_name_of(value));
    });
    return values;
  }

  bool has_lost_number(const LeftFile& file) const {
    return any(changed_numbers(file),
               [&](const ComparedValue& value) { return held_.contains(value.number); });
  }

  // Unless the job carries them from save to save, numbers beside its weights describe the last process.
  void note_changed_numbers(const LeftFile& file, FileRole role) {
    if (!is_final(file) || !has(file.values, ValueKind::tensor) || !saves_have_weights_) return;
    for (const ComparedValue& value : changed_numbers(file)) {
      roles_.changed_numbers.push_back(value.number);
      if (role == FileRole::whole && !held_.contains(value.number) &&
          value.name.find('[') == std::string::npos)
        roles_.clocks.push_back(file.name + ":" + glob_for_value(value.name));
    }
  }

  // A model may grow, as one of trees does, and is then in the checkpoint too.
  bool is_a_history(const LeftFile& file) const {
    return has_lost_rows(file) && !any(file.resumed, [&](const ComparedValue& value) {
             return saved_lists_.contains(short_name_of(value));
           });
  }

  // A few numbers in a list that is like none in the checkpoint are no weights.
  bool has_a_model(const LeftFile& file) const {
    return any(file.values, [&](const ComparedValue& value) {
      if (value.kind != ValueKind::tensor)
        return value.kind == ValueKind::bytes || value.kind == ValueKind::bits;
      return value.length > most_summary_values || saved_lengths_.contains(value.length) ||
             !has_repeatable_product(file) || file.resumed.empty();
    });
  }

  // Two runs of a job without a seed differ too, and in their very state. That must not pass for a clock.
  bool is_a_clock(const LeftFile& file, const ComparedValue& value, FileRole role) const {
    if (is_a_list_of_times(file, value)) return true;
    if (value.name.empty() || value.kind == ValueKind::tensor)
      return role == FileRole::record && !value.name.empty();
    if (role == FileRole::record || value.kind == ValueKind::text || value.number >= earliest_time ||
        do_tensors_repeat_)
      return true;
    if (value.kind == ValueKind::bytes) return false;
    return is_checkpoint(file)
               ? has_repeatable_product(file)
               : (saves_have_state_ && do_saves_repeat_) || has_weights(repeatable(file, file.values));
  }

  FileRole role_of_save(const LeftFile& file) const {
    const bool is_opaque = any(file.values, [](const ComparedValue& value) { return value.name.empty(); });
    const bool has_product = has_repeatable_product(file);
    if (has_product && (roles_.do_last_saves_differ || layout_.is_regular == false)) return FileRole::varying;
    const bool varies = any(file.noise,
                            [&](const ComparedValue& value) {
                              return value.kind == ValueKind::tensor && !is_a_list_of_times(file, value);
                            }) ||
                        any(file.noise, [](const ComparedValue& value) { return value.name.empty(); });
    if (varies && (has_product || (do_tensors_repeat_ &&
                                   (!file.is_restored || (is_opaque && size_of(file) < repeating_bytes_)))))
      return FileRole::varying;
    // What a crash has left in a file that is only added to stays there. And bytes that derail cannot read
    // may well differ where the values do not.
    if ((layout_.is_in_place && is_opaque) ||
        (has_product && (layout_.is_in_place ||
                         (is_opaque && !file.resumed.empty() && is_product_equal_after_resume(file)))))
      return FileRole::uncompared;
    if (!is_checkpoint(file) && (has_lost_rows(file) || (saves_have_weights_ && !has_weights(file.values))))
      return FileRole::record;
    // Tensors that never change are no reason to pass over the numbers that do, and neither is there any to
    // pass over text that is all the state there is.
    const bool is_text_the_state =
        has(file.moving, ValueKind::text) && !saves_have_weights_ && !has(file.moving, ValueKind::real);
    const bool are_rows_the_state =
        !file.growing.empty() && !saves_have_weights_ && !has(file.moving, ValueKind::real);
    return (saves_have_tensors_ && !saves_have_weights_ && !has_lost_rows(file)) || is_text_the_state ||
                   are_rows_the_state
               ? FileRole::whole
               : FileRole::state;
  }

  // Another rank's file of the same kind is no more the product than this one.
  bool is_product_equal_after_resume(const LeftFile& file) const {
    return has_other_final(file, [&](const LeftFile& other) {
      return PathShape(other.name).shape != PathShape(file.name).shape &&
             holds_state(other.place, other.values, layout_) && repeatable(other, other.resumed).empty();
    });
  }

  // The job has removed its saves, so they cannot show what it trains. A framework's export has its running
  // metrics among its variables, and lacks them if the last process made no step.
  bool is_an_export_without_saves(const LeftFile& file) const {
    const auto has_array = [&](ValueKind kind) {
      return any(file.values,
                 [&](const ComparedValue& value) { return value.kind == kind && value.is_array; });
    };
    return is_final(file) && has_array(ValueKind::real) && has_array(ValueKind::tensor) &&
           std::ranges::none_of(files_, [&](const LeftFile& other) { return is_checkpoint(other); });
  }

  FileRole role_of_final(const LeftFile& file) const {
    const bool is_last_save_the_product = saves_have_state_ && ends_with_a_save_;
    const bool has_other_product = has_repeatable_product(file);
    const bool varies_as_a_whole =
        any(file.noise, [](const ComparedValue& value) { return value.name.empty(); });
    const bool is_training_repeatable =
        do_tensors_repeat_ || (saves_have_state_ && do_saves_repeat_) || has_other_product;
    if ((varies_as_a_whole || has(file.noise, ValueKind::tensor)) && is_training_repeatable)
      return FileRole::varying;
    if (has_a_model(file)) {
      if (is_a_history(file) && (has_other_product || is_last_save_the_product)) return FileRole::record;
      const bool do_tensors_decide = has(file.values, ValueKind::tensor) &&
                                     !has(file.values, ValueKind::bits) && saves_have_weights_ &&
                                     !has_saved_number(file) && !has_lost_number(file);
      return do_tensors_decide ? FileRole::state : FileRole::whole;
    }
    // Settings that every save holds unchanged, as a model's configuration, count as they do there.
    const auto saved = std::ranges::find_if(files_, [&](const LeftFile& other) {
      return other.is_in_saves && !other.is_older_save && other.moving.empty() &&
             other.place.filename() == file.place.filename();
    });
    if (saved != files_.end() && saves_have_weights_ && has_other_product) return role_of_save(*saved);
    // A few numbers, or text. That describes the run if something else is its result.
    const bool has_a_clock = !file.noise.empty() && is_training_repeatable;
    if (!is_a_summary(file) && !has_a_clock && !is_a_history(file)) return FileRole::whole;
    if (saves_have_weights_ && has_saved_number(file) && !has_other_product) return FileRole::whole;
    if (saves_have_weights_)
      return has_other_product || is_last_save_the_product || has_a_clock ? FileRole::record
                                                                          : FileRole::whole;
    const bool is_of_this_process = has_a_clock || !file.resumed.empty();
    if (is_of_this_process && is_product_equal_after_resume(file)) return FileRole::record;
    return has(file.values, ValueKind::real) && !saves_have_tensors_ ? FileRole::state : FileRole::whole;
  }

  FileRole role_of(const LeftFile& file) const {
    if (file.is_from_start_up || (!file.is_restored && is_a_picture(file.place))) return FileRole::uncompared;
    const bool varies_as_a_whole =
        any(file.noise, [](const ComparedValue& value) { return value.name.empty(); });
    // A job whose checkpoint only says how far it has come, as in batch inference, has its results elsewhere.
    if (!saves_have_state_ && !is_checkpoint(file) && (file.is_updated_while_training || file.is_in_saves))
      return varies_as_a_whole ? FileRole::varying : FileRole::whole;
    if (file.is_older_save) return FileRole::uncompared;
    if (file.is_in_saves) return role_of_save(file);
    if (!file.is_updated_while_training) return role_of_final(file);
    if (varies_as_a_whole) return FileRole::varying;
    return has(file.values, ValueKind::tensor) && !has_lost_rows(file) && file.noise.empty() &&
                   saves_have_weights_
               ? FileRole::state
               : FileRole::record;
  }

  // Nothing is left to compare in a file that holds only clocks.
  FileRole settled_role_of(const LeftFile& file) const {
    const FileRole role = role_of(file);
    const bool has_only_clocks =
        role <= FileRole::record && !file.noise.empty() && repeatable(file, file.values).empty() &&
        !any(file.noise, [&](const ComparedValue& value) { return !is_a_clock(file, value, role); });
    return has_only_clocks ? FileRole::varying : role;
  }

  const std::vector<LeftFile>& files_;
  const SaveLayout& layout_;
  const std::set<double>& held_;
  FileRoles roles_;
  bool ends_with_a_save_ = true;  // Or may, for all that the log says.
  bool saves_have_tensors_ = false;
  bool saves_have_weights_ = false;      // Tensors or bytes that change from save to save.
  bool saves_have_state_ = false;        // Those, or other numbers than steps.
  bool do_tensors_repeat_ = false;       // Some that change are the same in every clean run.
  uintmax_t repeating_bytes_ = 0;        // Of the files that hold those.
  std::set<std::string> saved_numbers_;  // The short names of those that change from save to save.
  std::set<std::string> saved_lists_;    // Of those that grow.
  std::set<size_t> saved_lengths_;       // Of the tensors that change.
  bool do_saves_repeat_ = true;          // In all their numbers, apart from times.
};

}  // namespace

bool holds_state(const Path& place, const std::vector<ComparedValue>& values, const SaveLayout& layout) {
  const double largest =
      layout.last_step ? std::max(largest_count, static_cast<double>(*layout.last_step)) : largest_count;
  return any(values, [&](const ComparedValue& value) {
    const bool is_a_short_list =
        value.kind == ValueKind::bits && !value.is_array && value.length <= most_counts;
    if (value.kind == ValueKind::integer || is_a_short_list) return std::abs(value.number) > largest;
    if (value.kind == ValueKind::real) return value.number < earliest_time;
    if (value.kind == ValueKind::text) return value.length > longest_label;
    if (value.kind != ValueKind::lines) return true;
    return !has_only_counts(read_text_file(value.name.empty() ? place : place / value.name).value_or(""));
  });
}

FileRoles assign_roles(const std::vector<LeftFile>& files, const SaveLayout& layout,
                       const std::set<double>& held_numbers) {
  return RoleAssigner(files, layout, held_numbers).run();
}

}  // namespace derail
