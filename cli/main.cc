#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "derail/cli/commands.h"
#include "derail/cli/slurm_commands.h"
#include "derail/cli/terminal.h"
#include "derail/core/error.h"
#include "derail/supervisor/sandbox/workspace.h"

int main(int argc, char** argv) {
  namespace cli = derail::cli;
  if (const std::optional<int> code = cli::act_as_slurm_command(argc, argv)) return *code;
  // If a standard stream is closed, the next file that is opened would take its place.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  std::signal(SIGPIPE, SIG_IGN);  // The run and its report do not depend on anybody reading along.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  derail::mark_program_start();
  try {
    return cli::parse_arguments(argc, argv)();
  } catch (const derail::InputError& error) {
    cli::print_error(error.what());
    return cli::bad_input;
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return cli::inconclusive;
  }
}
