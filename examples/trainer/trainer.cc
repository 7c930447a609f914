#include "trainer.h"

#include <fmt/core.h>

#include <bit>

#include "derail/worker/worker.h"

namespace trainer {
namespace {

using derail::Callback;
using derail::Position;
using derail::Worker;

void add_matrix(derail::State& state, const std::string& name, Matrix& matrix) {
  state.add(name, values_of(matrix), {matrix.rows(), matrix.cols()});
}

// Any one changed bit changes it.
uint32_t checksum_of(std::vector<Parameter>& parameters) {
  uint32_t sum = 0;
  for (Parameter& parameter : parameters) {
    for (const float weight : values_of(parameter.value)) sum += std::bit_cast<uint32_t>(weight);
  }
  return sum;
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
      data_(options.seed, options.samples, options.batch_size),
      network_(options),
      optimizer_{options.method, options.learning_rate},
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
  if (options_.mixed_precision && options_.bug != Bug::forget_loss_scale) {
    state.add_scalar("scale.factor", scale_.factor);
    state.add_scalar("scale.good_steps", scale_.good_steps);
  }
  if (!options_.recording.empty()) recording_.add_to(state);
  // Then no rank has anything of its own, and any number of ranks can resume.
  if (options_.dropout == 0 && options_.recording.empty()) state.declare_replicated();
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
  write_recording();
  if (options_.bug == Bug::keep_backup) return;
  for (Callback* callback : callbacks) callback->on_train_end(position);
}

void Trainer::evaluate() {
  weights().load(options_.model_file);
  Position position;
  while (const auto batch = next_batch(position)) finish_step(network_.forward(*batch, nullptr), position);
  write_recording();
}

// No rank knows how much data the others have left. An epoch ends when none has any, and until then a rank
// without data takes part with an empty batch.
std::optional<Batch> Trainer::next_batch(const Position& position) const {
  Worker& worker = Worker::current();
  if (options_.steps_per_epoch > 0 && position.batch == options_.steps_per_epoch) return std::nullopt;
  Batch batch = data_.batch(position.epoch, position.batch, worker.rank(), worker.world_size());
  batch.size_over_all_ranks = batch.inputs.rows();
  worker.all_reduce(std::span(&batch.size_over_all_ranks, 1));
  if (options_.bug == Bug::stop_without_data && batch.labels.empty()) return std::nullopt;
  return batch.size_over_all_ranks > 0 ? std::optional(std::move(batch)) : std::nullopt;
}

void Trainer::train_epoch(Position& position, const std::vector<Callback*>& callbacks) {
  for (Callback* callback : callbacks) callback->on_epoch_begin(position);
  while (const auto batch = next_batch(position)) {
    const float loss = train_step(*batch, position);
    if (position.step % 4 == 0 && Worker::current().is_chief())
      fmt::print("step {} loss {:.4f}\n", position.step, loss);
    for (Callback* callback : callbacks) callback->on_step_end(position);
  }
  position = {position.epoch + 1, 0, position.step};
  for (Callback* callback : callbacks) callback->on_epoch_end(position);
}

float Trainer::train_step(const Batch& batch, Position& position) {
  Worker& worker = Worker::current();
  std::vector<Parameter>& parameters = network_.parameters();
  const Score score = network_.forward(batch, &dropout_generator_);
  network_.backward(options_.mixed_precision ? scale_.factor : 1);
  worker.point("before-all-reduce", values_of(parameters[0].gradient));
  for (Parameter& parameter : parameters) worker.all_reduce(values_of(parameter.gradient));
  if (!options_.mixed_precision || scale_.unscale(parameters) || options_.bug == Bug::ignore_overflow)
    optimizer_.update(parameters);
  worker.point("updated", values_of(parameters[0].value));
  if (options_.mixed_precision) {
    worker.report("scale", scale_.factor);
    worker.report("updates", static_cast<double>(optimizer_.updates));
    worker.report("checksum", checksum_of(parameters));
  }
  return finish_step(score, position);
}

float Trainer::finish_step(Score score, Position& position) {
  Worker& worker = Worker::current();
  if (!options_.recording.empty()) recording_.add(score.loss, network_.activations());
  std::array<float, 2> sums = {score.loss, score.accuracy};
  worker.all_reduce(sums);
  ++position.batch;
  worker.step(++position.step, {{"loss", sums[0]}, {"accuracy", sums[1]}});
  return sums[0];
}

void Trainer::write_recording() const {
  if (!options_.recording.empty())
    recording_.write_npz(fmt::format("{}-{}.npz", options_.recording, Worker::current().rank()));
}

}  // namespace trainer
