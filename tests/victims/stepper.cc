// stepper [BUG]: a training job that links nothing of derail. It prints 16 steps, saves after every fourth
// under ckpt/, and writes final.json.
//
// It never outruns its supervisor, and in run number $WAIT_IN_RUN (counted in the file $LEDGER) it waits
// after step 7 for a signal. So a fault at step 7 lands at step 7, however loaded the machine is.
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

namespace {

bool is_supervisor_idle() {
  int unread = 0;
  ioctl(STDOUT_FILENO, FIONREAD, &unread);
  std::string word;
  std::ifstream("/proc/" + std::to_string(getsid(0)) + "/stat") >> word >> word >> word;
  return unread == 0 && word == "S";
}

bool should_wait() {
  const char* ledger = std::getenv("LEDGER");
  const char* wanted = std::getenv("WAIT_IN_RUN");
  if (ledger == nullptr || wanted == nullptr) return false;
  std::ofstream(ledger, std::ios::app) << '.';
  return std::filesystem::file_size(ledger) - 1 == std::stoul(wanted);
}

[[gnu::noinline]] void wait_for_fault(const sigset_t& unblocked) { sigsuspend(&unblocked); }

}  // namespace

int main(int argc, char** argv) {
  const std::string bug = argc > 1 ? argv[1] : "";
  const bool waits = should_wait();
  sigset_t wakers;
  sigset_t unblocked;
  sigemptyset(&wakers);
  for (const int signal : {SIGCONT, SIGUSR1, SIGUSR2}) sigaddset(&wakers, signal);
  sigprocmask(SIG_BLOCK, &wakers, &unblocked);
  std::signal(SIGCONT, [](int) {});
  std::signal(SIGUSR1, [](int) {});
  if (bug == "ignores-sigterm") std::signal(SIGTERM, SIG_IGN);
  if (bug == "leaves-quietly") std::signal(SIGTERM, [](int) { _exit(0); });

  int step = 0;
  uint64_t weight = 1;
  std::filesystem::create_directory("ckpt");
  if (std::ifstream saved("ckpt/state"); saved && bug != "never-resumes" && !(saved >> step >> weight))
    return 9;
  if (bug == "forgets-weight") weight = 1;
  while (step < 16) {
    weight = weight * 31 + ++step;
    std::cout << "step " << step << " loss " << weight % 1000 << std::endl;
    if (step == 7 && waits) wait_for_fault(unblocked);
    while (!is_supervisor_idle()) sched_yield();
    if (step % 4 != 0) continue;
    std::ofstream("ckpt/state.tmp") << step << ' ' << weight;
    std::filesystem::rename("ckpt/state.tmp", "ckpt/state");
  }
  std::ofstream("final.json") << weight;
  return 0;
}
