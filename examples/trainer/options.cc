#include "options.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <map>

namespace trainer {

Options parse_options(int argc, char** argv) {
  const std::map<std::string, Bug> bugs = {{"none", Bug::none},
                                           {"forget-optimizer", Bug::forget_optimizer},
                                           {"forget-random-state", Bug::forget_random_state},
                                           {"forget-data-position", Bug::forget_data_position},
                                           {"never-resume", Bug::never_resume},
                                           {"keep-backup", Bug::keep_backup},
                                           {"forget-loss-scale", Bug::forget_loss_scale},
                                           {"ignore-overflow", Bug::ignore_overflow},
                                           {"stop-without-data", Bug::stop_without_data}};
  const std::map<std::string, Method> methods = {
      {"sgd", Method::sgd}, {"adagrad", Method::adagrad}, {"adam", Method::adam}};
  const std::map<std::string, Normalisation> norms = {
      {"none", Normalisation::none}, {"local", Normalisation::local}, {"sync", Normalisation::synchronised}};
  Options options;
  std::string bug = "none";
  std::string method = "adam";
  std::string norm = "none";
  CLI::App app(
      "derail's reference trainer: a small data-parallel network that learns to tell spirals apart.");
  app.option_defaults()->always_capture_default();
  app.add_option("--epochs", options.epochs, "Passes over the samples")->check(CLI::Range(1, 1000000));
  app.add_option("--samples", options.samples, "The size of the data")->check(CLI::Range(1, 1000000));
  app.add_option("--steps-per-epoch", options.steps_per_epoch, "0 to go on until the data runs out")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--optimizer", method, "SGD has momentum")->check(CLI::IsMember(methods));
  app.add_option("--batch-norm", norm, "Normalise over this rank's samples, or over all")
      ->check(CLI::IsMember(norms));
  app.add_flag("--mixed-precision", options.mixed_precision,
               "Compute in half precision, with a dynamic loss scale");
  app.add_option("--operator", options.operator_library, "A shared library that has the ReLU")
      ->envname("TRAINER_OPERATOR");
  app.add_option("--record", options.recording, "Write each rank's losses and activations to NAME-RANK.npz");
  app.add_flag("--evaluate", options.evaluates, "Do not train: go over the data once with the model's file");
  app.add_option("--batch-size", options.batch_size, "Samples per step, over all ranks")
      ->check(CLI::Range(1, 256));
  app.add_option("--learning-rate", options.learning_rate, "The optimizer's step size");
  app.add_option("--dropout", options.dropout, "Share of hidden units dropped")->check(CLI::Range(0.0, 0.9));
  app.add_option("--seed", options.seed, "Seed of data, weights and dropout")->envname("DERAIL_SEED");
  app.add_option("--backup", options.backup_folder, "Folder of the backups");
  app.add_option("--model", options.model_file, "File that gets the weights after each epoch");
  app.add_option("--save-every", options.backup.every_steps, "Steps between backups; 0 for each epoch");
  app.add_option("--keep", options.backup.keep, "How many backups to keep");
  app.add_flag("--background", options.backup.in_background, "Write backups while training goes on");
  app.add_flag("--survive-interruption", options.survive_interruption,
               "Catch an interruption, meet the other ranks, and train again from the backup");
  app.add_option("--bug", bug, "Plant a recovery bug")->check(CLI::IsMember(bugs));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  options.bug = bugs.at(bug);
  options.method = methods.at(method);
  options.batch_norm = norms.at(norm);
  return options;
}

}  // namespace trainer
