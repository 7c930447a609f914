#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "clicks.h"

int main(int argc, char** argv) {
  using namespace parameter_server;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    const std::map<std::string, Mode> modes = {
        {"sync", Mode::sync}, {"half-async", Mode::half_async}, {"async", Mode::async}};
    const std::map<std::string, Bug> bugs = {{"none", Bug::none},
                                             {"forget-sparse", Bug::forget_sparse},
                                             {"lose-gradients", Bug::lose_gradients},
                                             {"no-deadline", Bug::no_deadline},
                                             {"short-patch", Bug::short_patch}};
    Options options;
    std::string role;
    CLI::App app(
        "derail's reference parameter server: it learns to predict clicks from dense and sparse features.");
    app.add_option("role", role, "Write the data, hold the tables, or train")
        ->required()
        ->check(CLI::IsMember({"generate", "serve", "train"}));
    app.add_option("--mode", options.mode, "How trainers wait for each other")
        ->transform(CLI::CheckedTransformer(modes).description("sync|half-async|async"));
    app.add_option("--data", options.data_file, "The file of samples");
    app.add_flag("--stream", options.streams_data, "Read it as training goes on, rather than into memory");
    app.add_option("--steps", options.steps, "0 only evaluates")->check(CLI::NonNegativeNumber);
    app.add_option("--save-every", options.save_every, "Steps between checkpoints")
        ->check(CLI::PositiveNumber);
    app.add_option("--deadline", options.deadline, "Of each call and each barrier, in milliseconds");
    app.add_option("--queue", options.queue_size, "Gradients that may wait to be sent")
        ->check(CLI::PositiveNumber);
    app.add_option("--merge", options.most_merged, "Gradients that may be sent as one")
        ->check(CLI::PositiveNumber);
    app.add_option("--checkpoints", options.checkpoints, "Their folder");
    app.add_option("--export", options.exports,
                   "Save base, whole, dense, table, cache and patch into this folder");
    app.add_option("--load", options.loads, "Start from these exports");
    app.add_option("--bug", options.bug, "Plant a bug")
        ->transform(CLI::CheckedTransformer(bugs).description(
            "forget-sparse|lose-gradients|no-deadline|short-patch"));
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    role == "generate" ? generate_clicks(options.data_file)
    : role == "serve"  ? serve(options)
                       : train(options);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
