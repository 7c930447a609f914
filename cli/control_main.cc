// derail-control: all of the command line that needs gRPC. `derail ctl` executes it, and a run starts it as
// its control server.
#include <CLI/CLI.hpp>
#include <csignal>

#include "derail/cli/completion.h"
#include "derail/cli/control_commands.h"
#include "derail/cli/examples.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/scenarios/spec/fault_message.h"
#include "derail/supervisor/control/rpc_launcher.h"
#include "derail/supervisor/rpc/server.h"
#include "derail/supervisor/rpc/transport.h"

int main(int argc, char** argv) {
  namespace cli = derail::cli;
  std::string socket;
  std::string text;
  std::vector<std::string> words;
  std::string timeout = "10s";
  bool as_json = false;
  cli::ExitCode code = cli::passed;

  CLI::App app("Look at a running job, and break or heal it.", "derail ctl");
  app.add_option("--socket", socket, "Of the run; by default $DERAIL_CONTROL, or else your only run")
      ->type_name("PATH");
  app.require_subcommand(1)->fallthrough();
  const auto add = [&](const char* name, const char* help, const std::function<cli::ExitCode()>& action) {
    return app.add_subcommand(name, help)->callback([&code, action] { code = action(); });
  };
  add("list", "List the sockets of your runs", [] { return cli::list_runs(); });
  add("status", "Show every task", [&] { return cli::show_status(socket); });
  add("events", "Follow the events, as lines of JSON", [&] { return cli::follow_events(socket); });
  add("stacks", "Show every task's stacks, and who waits for whom", [&] {
    return cli::show_stacks(socket, as_json);
  })->add_flag("--json", as_json, "As a 'stalled' event");
  add("inject", "Inject a fault", [&] { return cli::inject(socket, words); })
      ->add_option("fault", words, "KIND TARGET, or YAML such as '{do: freeze, target: worker-1, for: 5s}'")
      ->required()
      ->expected(1, 2);
  add("heal", "End a freeze, a slow, a hang or a network fault", [&] { return cli::heal(socket, text); })
      ->add_option("target", text, "A task, a role or all")
      ->required();
  CLI::App* health = add("health", "Check a task; exits with 1 unless it is up",
                         [&] { return cli::check_health(socket, text, timeout); });
  health->add_option("task", text, "Its name")->required();
  health->add_option("--timeout", timeout, "How long to wait for a frozen task, or none")
      ->capture_default_str();
  add("serve", "",
      [&] {
        std::signal(SIGPIPE, SIG_IGN);
        derail::rpc::serve_control(derail::helper_socket_descriptor, text, derail::read_fault_message);
        return cli::passed;
      })
      ->group("")
      ->add_option("supervisor-socket", text)
      ->required();

  int count = 0;
  CLI::App* hub = add("hub", "",
                      [&] {
                        std::signal(SIGPIPE, SIG_IGN);
                        derail::rpc::serve_as_hub(text, count, words);
                        return cli::passed;
                      })
                      ->group("")
                      ->fallthrough(false);
  hub->add_option("credentials", text)->required();
  hub->add_option("count", count)->required();
  hub->add_option("launcher", words)->required();
  add("uplink", "",
      [&] {
        std::signal(SIGPIPE, SIG_IGN);
        derail::rpc::serve_as_uplink(text);
        return cli::inconclusive;
      })
      ->group("")
      ->add_option("credentials", text)
      ->required();

  app.footer(cli::examples_for("ctl"));
  if (argc > 3 && argv[1] == cli::completion_request) {  // And then "ctl".
    cli::print(cli::completions(app, {argv + 3, argv + argc}));
    return cli::passed;
  }
  std::signal(SIGPIPE, SIG_DFL);  // `derail ctl events | head` has to end.
  try {
    app.parse(argc, argv);
    return code;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? cli::passed : cli::bad_input;
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return dynamic_cast<const derail::InputError*>(&error) != nullptr ? cli::bad_input : cli::inconclusive;
  }
}
