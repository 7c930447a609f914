// A job in C's manner that does not restore its momentum. With `offers` it tells derail of its state, with
// `correct` it restores all, and with `unseeded` its weights start from /dev/urandom.
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <set>

#include "derail/worker/c_api.h"

namespace {

using Numbers = std::array<double, 4>;

void publish(const std::string& path, int step, const Numbers& weights, const Numbers& momentum) {
  std::ofstream(path + ".tmp") << fmt::format(R"({{"step": {} , "weights": [ {} ], "momentum": [ {} ]}})",
                                              step, fmt::join(weights, " , "), fmt::join(momentum, " , "));
  std::rename((path + ".tmp").c_str(), path.c_str());
}

void read_numbers(std::istream& file, Numbers& numbers) {
  std::string word;
  while (file >> word && word != "[") continue;
  for (double& number : numbers) file >> number >> word;
}

}  // namespace

int main(int count, char** words) {
  const std::set<std::string> flags(words + 1, words + count);
  Numbers weights{0.5, 1.5, 2.5, 3.5};
  Numbers momentum{};
  if (flags.contains("unseeded")) {
    std::ifstream entropy("/dev/urandom");
    for (double& weight : weights) weight = entropy.get() / 7.0;
  }
  if (flags.contains("offers")) {
    derail_state("weights", weights.data(), sizeof(weights));
    derail_state("momentum", momentum.data(), sizeof(momentum));
  }
  int step = 0;
  mkdir("ckpt", 0777);
  if (std::ifstream file("ckpt/state.json"); file) {
    std::string key;
    file >> key >> step;
    read_numbers(file, weights);
    if (flags.contains("correct")) read_numbers(file, momentum);
    derail_resumed(step);
  }
  while (++step <= 14) {
    for (size_t index = 0; index < weights.size(); ++index) {
      momentum.at(index) = 0.9 * momentum.at(index) + weights.at(index) - 0.3;
      weights.at(index) -= 0.05 * momentum.at(index);
    }
    derail_step(step);
    if (step % 4 != 0) continue;
    publish("ckpt/state.json", step, weights, momentum);
    derail_saved(step);
  }
  publish("final.json", step, weights, momentum);
}
