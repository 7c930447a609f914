// member PLAY: one rank of a job that uses the worker library. It prints what the tests look for.
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <map>
#include <numeric>

#include "derail/checkpoint/layout.h"
#include "derail/checkpoint/store.h"
#include "derail/worker/worker.h"

namespace {

using derail::Worker;

Worker& worker() { return Worker::current(); }

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

template <typename Error>
void print_error_of(const std::function<void()>& call) {
  try {
    call();
    fmt::print("no error\n");
  } catch (const Error& error) {
    fmt::print("caught: {}\n", error.what());
  }
}

// Sizes on both sides of every threshold, with terms whose sum depends on their order.
void sums() {
  const auto term = [](int rank, size_t index) {
    return (rank % 2 == 0 ? 1e7F : 0.37F) * static_cast<float>((index + rank) % 7) - static_cast<float>(rank);
  };
  for (const size_t size : {0, 1, 3, 1024, 1025, 65536, 65537, 300001}) {
    std::vector<float> values(size);
    for (size_t index = 0; index < size; ++index) values[index] = term(worker().rank(), index);
    worker().all_reduce(values);
    for (size_t index = 0; index < size; ++index) {
      float expected = term(0, index);
      for (int rank = 1; rank < worker().world_size(); ++rank) expected += term(rank, index);
      require(values[index] == expected, fmt::format("wrong sum at {} of {}", index, size));
    }
  }
  const int64_t large = (int64_t{1} << 55) + 1;
  std::vector<int64_t> integers = {large, -1};
  worker().all_reduce(integers);
  require(integers[0] == large * worker().world_size() && integers[1] == -worker().world_size(),
          "wrong integer sum");

  for (int root = 0; root < worker().world_size(); ++root) {
    std::vector<int> data(100000, worker().rank());
    worker().broadcast(std::as_writable_bytes(std::span(data)), root);
    require(std::count(data.begin(), data.end(), root) == std::ssize(data), "wrong broadcast");
  }
  fmt::print("sums are right\n");
}

// After a barrier, every rank has to see what the others did before it.
void rounds() {
  for (int round = 0; round < 300; ++round) {
    derail::write_file(fmt::format("{}-{}", round, worker().rank()), "");
    worker().barrier();
    for (int rank = 0; rank < worker().world_size(); ++rank)
      require(derail::is_present(fmt::format("{}-{}", round, rank)), "left too early");
  }
}

void lose_last_rank() {
  worker().barrier();
  if (worker().rank() == worker().world_size() - 1) raise(SIGKILL);
  print_error_of<derail::PeerLost>([] { worker().barrier(); });
}

void rejoin() {
  if (worker().rank() == 1 && worker().attempt() == 0) {
    worker().barrier();
    raise(SIGKILL);
  }
  if (worker().rank() == 0) worker().barrier();
  bool has_told = false;
  for (int32_t one = 1;; one = 1) {
    try {
      worker().all_reduce(std::span(&one, 1));
      return fmt::print("{} ranks met\n", one);
    } catch (const derail::PeerLost& loss) {
      if (!std::exchange(has_told, true)) fmt::print("lost {}\n", loss.tasks().at(0));
    }
  }
}

// Rank 1 stays away until rank 0 has given up, and then the same barrier has to work.
void time_out() {
  if (worker().rank() == 0) {
    print_error_of<derail::CollectiveTimeout>([] { worker().barrier(std::chrono::milliseconds(20)); });
    derail::write_file("gate", "");
  } else {
    derail::read_file("gate");
  }
  worker().barrier();
  fmt::print("met after all\n");
}

void mismatch() {
  std::vector<float> values(3);
  print_error_of<derail::CollectiveMismatch>(
      [&] { worker().rank() == 0 ? worker().barrier() : worker().all_reduce(values); });
  worker().barrier();
}

void points() {
  for (int step = 1; step <= 5; ++step) {
    worker().point("mine");
    worker().report("rate", 0.5);
    worker().step(step, {{"loss", 1.0 / step}});
    fmt::print("passed step {}\n", step);
  }
}

// Rank 1 cannot write its shard.
void failed_save() {
  int64_t value = 1;
  derail::State state("test");
  state.add_scalar("value", value);
  derail::CheckpointStore store("ckpt");
  store.save(1, state);
  state.add_encoded(
      "extra", [] { return std::string(100000, 'x'); }, [](const std::string&) {});
  if (worker().rank() == 1) {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit small{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  print_error_of<derail::Error>([&] { store.save(2, state); });
  fmt::print("published: {}\n", fmt::join(derail::published_steps("ckpt"), " "));
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const std::map<std::string, void (*)()> plays = {
      {"sums", sums},     {"rounds", rounds},          {"lose-last-rank", lose_last_rank},
      {"rejoin", rejoin}, {"time-out", time_out},      {"mismatch", mismatch},
      {"points", points}, {"failed-save", failed_save}};
  plays.at(argc > 1 ? argv[1] : "")();
  return 0;
}
