#include "trainer.h"

#include <fmt/core.h>

#include "derail/worker/worker.h"

namespace trainer {
namespace {

using derail::Callback;
using derail::Position;
using derail::Worker;

std::span<float> values_of(Matrix& matrix) { return {matrix.data(), static_cast<size_t>(matrix.size())}; }

void add_matrix(derail::State& state, const std::string& name, Matrix& matrix) {
  state.add(name, values_of(matrix), {matrix.rows(), matrix.cols()});
}

// Tells derail and the user where training stands. Faults at an epoch fire in here.
class Announcer : public Callback {
 public:
  void on_epoch_begin(const Position& position) override {
    Worker::current().epoch(position.epoch);
    if (Worker::current().is_chief())
      fmt::print("epoch {} {}\n", position.epoch, position.batch == 0 ? "begins" : "goes on");
  }
};

}  // namespace

Trainer::Trainer(const Options& options)
    : options_(options),
      data_(options.seed, options.batch_size),
      network_(options.seed, options.dropout),
      optimizer_{options.learning_rate},
      dropout_generator_(make_generator(options.seed, Purpose::dropout, Worker::current().rank())) {}

derail::State Trainer::weights() {
  derail::State state("spiral-classifier");
  for (Parameter& parameter : network_.parameters()) add_matrix(state, parameter.name, parameter.value);
  return state;
}

derail::State Trainer::resumable_state() {
  derail::State state = weights();
  if (options_.bug != Bug::forget_optimizer) {
    state.add_scalar("adam.updates", optimizer_.updates);
    for (Parameter& parameter : network_.parameters()) {
      add_matrix(state, "adam.first." + parameter.name, parameter.first_moment);
      add_matrix(state, "adam.second." + parameter.name, parameter.second_moment);
    }
  }
  if (options_.bug != Bug::forget_random_state) state.add_streamed("dropout.generator", dropout_generator_);
  return state;
}

void Trainer::fit() {
  if (options_.bug == Bug::never_resume) derail::CheckpointStore(options_.backup_folder).remove_all();
  Announcer announcer;
  derail::ModelCheckpoint model_checkpoint(options_.model_file, weights());
  derail::BackupAndRestore backup(options_.backup_folder, resumable_state(), options_.backup);
  const std::vector<Callback*> callbacks = {&announcer, &model_checkpoint, &backup};

  Position position;
  for (Callback* callback : callbacks) callback->on_train_begin(position);
  if (options_.bug == Bug::forget_data_position) position.batch = 0;
  while (position.epoch < options_.epochs) train_epoch(position, callbacks);
  if (options_.bug == Bug::keep_backup) return;
  for (Callback* callback : callbacks) callback->on_train_end(position);
}

void Trainer::train_epoch(Position& position, const std::vector<Callback*>& callbacks) {
  for (Callback* callback : callbacks) callback->on_epoch_begin(position);
  while (position.batch < data_.batches_per_epoch()) {
    const float loss = train_step(position);
    if (position.step % 4 == 0 && Worker::current().is_chief())
      fmt::print("step {} loss {:.4f}\n", position.step, loss);
    for (Callback* callback : callbacks) callback->on_step_end(position);
  }
  position = {position.epoch + 1, 0, position.step};
  for (Callback* callback : callbacks) callback->on_epoch_end(position);
}

float Trainer::train_step(Position& position) {
  Worker& worker = Worker::current();
  const Batch batch = data_.batch(position.epoch, position.batch, worker.rank(), worker.world_size());
  float loss = network_.backpropagate(batch, dropout_generator_);
  worker.point("before-all-reduce");
  for (Parameter& parameter : network_.parameters()) worker.all_reduce(values_of(parameter.gradient));
  worker.all_reduce(std::span(&loss, 1));
  optimizer_.update(network_.parameters());
  ++position.batch;
  worker.step(++position.step, {{"loss", loss}});
  return loss;
}

}  // namespace trainer
