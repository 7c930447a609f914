// What this machine lets derail do, found by trying each thing.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace derail {

struct Ability {
  std::string name;
  bool works = false;
  std::string detail;                 // What it gives, or why it does not work.
  std::string loss;                   // What derail cannot do without it.
  std::vector<std::string> remedies;  // For this machine.
  bool is_essential = false;          // No job runs without it.
};

struct Machine {
  std::string description;  // "Linux 6.1.0, 8 cores, as root, in a Docker container".
  std::vector<Ability> abilities;
};

// The caller must have a single thread. It changes nothing.
Machine examine_machine();

// The caller must have a single thread. Nothing if a job can be traced.
std::optional<std::string> why_tracing_fails();

}  // namespace derail
