// The training loop. The trainers meet at derail's barrier only to save and to finish.
#include <fmt/core.h>

#include "clicks.h"
#include "client.h"
#include "derail/core/descriptor.h"
#include "derail/core/files.h"
#include "derail/worker/worker.h"

namespace parameter_server {
namespace {

using derail::Path;
using derail::Worker;

class Trainer {
 public:
  explicit Trainer(const Options& options)
      : options_(options), data_(options.data_file, options.streams_data), client_(options, worker_.rank()) {}

  void run() {
    int64_t step = restore();
    while (step < options_.steps) {
      const Batch batch = data_.batch(step * worker_.world_size() + worker_.rank());
      Fit fit = fit_of(batch, client_.pull(keys_of(batch), step));
      client_.push(std::move(fit.gradients), ++step);
      if (step == options_.steps) break;
      worker_.step(step, {{"loss", fit.loss}});
      if (step % options_.save_every == 0) save(step);
    }
    meet();
    const Fit fit = fit_of(data_.held_out(), client_.pull(keys_of(data_.held_out()), step));
    if (worker_.is_chief() && !options_.exports.empty()) export_parts();
    worker_.step(step, {{"test_loss", fit.loss}, {"accuracy", fit.accuracy}});
    fmt::print("accuracy {:.3f}\n", fit.accuracy);
  }

 private:
  Path marker() const { return Path(options_.checkpoints) / "latest"; }
  Path checkpoint(int64_t step) const { return Path(options_.checkpoints) / fmt::format("step-{}", step); }

  // After it, the servers have applied all that any trainer has sent.
  void meet() {
    client_.flush();
    worker_.barrier(options_.bug == Bug::no_deadline ? derail::Timeout() : options_.deadline);
  }

  int64_t restore() {
    const int64_t step =
        options_.loads.empty() ? std::stoll(derail::try_read_file(marker()).value_or("0")) : 0;
    if (worker_.is_chief()) {
      for (const std::string& folder : options_.loads) client_.load(folder, 0);
      if (step > 0) client_.load(checkpoint(step), step);
    }
    worker_.barrier();
    if (step > 0) worker_.resumed(step);
    return step;
  }

  // The marker moves only when every server has written its part, and only then does the old one go.
  void save(int64_t step) {
    meet();
    if (worker_.is_chief()) {
      if (step == options_.save_every && !options_.exports.empty())
        client_.save(options_.exports + "/base", "whole");
      client_.save(checkpoint(step), options_.bug == Bug::forget_sparse ? "dense" : "whole");
      derail::replace_file_durably(
          marker(), [&](int fd) { derail::write_all(fd, std::to_string(step), "the marker"); });
      derail::remove_tree(checkpoint(step - options_.save_every));
    }
    meet();
    worker_.saved(step);
  }

  // The patch leads from the first checkpoint, which is exported as the base, to the end.
  void export_parts() {
    const int64_t base = options_.bug == Bug::short_patch ? options_.steps - 1 : options_.save_every;
    for (const char* part : {"whole", "dense", "table", "cache", "patch"})
      client_.save(Path(options_.exports) / part, part, base);
  }

  Worker& worker_ = Worker::current();
  const Options& options_;
  ClickReader data_;
  Client client_;
};

}  // namespace

void train(const Options& options) { Trainer(options).run(); }

}  // namespace parameter_server
