#include "derail/checkpoint/callbacks.h"

#include <fmt/core.h>

#include <atomic>

#include "derail/checkpoint/together.h"
#include "derail/core/descriptor.h"

namespace derail {
namespace {

// The handler only takes note: in the middle of a step the state is not one that can be resumed.
std::atomic<bool> preemption_noticed = false;

}  // namespace

BackupAndRestore::BackupAndRestore(Path folder, State state, BackupOptions options)
    : options_(options), state_(std::move(state)), store_(std::move(folder), options.keep) {
  if (options.every_steps < 0) throw Error("every_steps cannot be negative");
  state_.add_scalar("position.epoch", stored_position_.epoch);
  state_.add_scalar("position.batch", stored_position_.batch);
  state_.add_scalar("position.step", stored_position_.step);
  if (!options.save_on_preemption) return;
  struct sigaction handler {};
  handler.sa_handler = [](int) { preemption_noticed = true; };
  handler.sa_flags = SA_RESTART;
  checked(sigaction(SIGTERM, &handler, &previous_handler_.emplace()), "handle SIGTERM");
}

BackupAndRestore::~BackupAndRestore() {
  if (previous_handler_) sigaction(SIGTERM, &*previous_handler_, nullptr);
}

void BackupAndRestore::on_train_begin(Position& position) {
  if (store_.restore(state_)) position = stored_position_;
}

void BackupAndRestore::save(const Position& position, bool in_background) {
  stored_position_ = position;
  in_background ? store_.save_in_background(position.step, state_) : store_.save(position.step, state_);
}

void BackupAndRestore::on_step_end(const Position& position) {
  if (options_.save_on_preemption && count_ranks(preemption_noticed.exchange(false)) > 0) {
    save(position, false);
    throw Preempted(fmt::format("preempted; step {} is saved", position.step));
  }
  store_.advance();
  if (options_.every_steps > 0 && position.step % options_.every_steps == 0)
    save(position, options_.in_background);
}

void BackupAndRestore::on_epoch_end(const Position& position) {
  if (options_.every_steps == 0) save(position, options_.in_background);
}

void BackupAndRestore::on_train_end(const Position& /*position*/) { store_.remove_all(); }

void ModelCheckpoint::on_epoch_end(const Position& /*position*/) {
  on_chief("write the model", [&] {
    make_directories_durably(file_.parent_path());
    replace_file_durably(file_, [&](int fd) {
      write_safetensors(state_.snapshot().tensors,
                        [&](std::string_view bytes) { write_all(fd, bytes, file_.native()); });
    });
  });
}

}  // namespace derail
