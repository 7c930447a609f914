// Random numbers that are the same with every standard library, which <random>'s distributions are not.
#pragma once

#include <cstdint>
#include <random>

namespace trainer {

using Generator = std::mt19937_64;

enum class Purpose : uint32_t { data, weights, shuffle, dropout };

// An independent stream for each seed, purpose and index.
inline Generator make_generator(uint64_t seed, Purpose purpose, uint64_t index = 0) {
  std::seed_seq sequence{seed, seed >> 32, static_cast<uint64_t>(purpose), index};
  return Generator(sequence);
}

// In [0, 1).
inline float uniform(Generator& generator) { return static_cast<float>(generator() >> 40) / (1 << 24); }

}  // namespace trainer
