#include "derail/testing/task.h"

#include <link.h>

#include <cstdlib>

#include "derail/core/text.h"
#include "derail/supervisor/job/environment.h"
#include "derail/testing/calls.h"

namespace derail::testing {
namespace {

const Environment* borrowed_variables = nullptr;
const char* default_program = "derail";

std::string variable(const std::string& name) {
  if (borrowed_variables != nullptr)
    return borrowed_variables->contains(name) ? borrowed_variables->at(name) : "";
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

void require_task(const char* what) {
  if (borrowed_variables == nullptr && !internal::is_task_process())
    throw Error(std::string(what) + " is not defined outside a task");
}

template <typename Visit>
bool find_module(Visit visit) {
  return dl_iterate_phdr([](dl_phdr_info* module, size_t,
                            void* context) { return (*static_cast<Visit*>(context))(*module) ? 1 : 0; },
                         &visit) != 0;
}

}  // namespace

Task Task::command(std::vector<std::string> words) {
  if (words.empty()) throw InputError("a command cannot be empty");
  Task task;
  task.words_ = std::move(words);
  return task;
}

TaskIdentity this_task() {
  require_task("this_task");
  const auto number = [](const std::string& text) {
    return static_cast<int>(parse_integer(text).value_or(0));
  };
  const std::string name = variable("DERAIL_TASK");
  const size_t dash = name.rfind('-');
  return {name,
          name.substr(0, dash),
          number(name.substr(dash + 1)),
          number(variable("DERAIL_RANK")),
          number(variable("DERAIL_ATTEMPT")),
          number(variable("DERAIL_PORT"))};
}

std::vector<std::string> addresses(const std::string& role) {
  require_task("addresses");
  const std::string list = variable(addresses_variable(role));
  const std::vector<std::string_view> parts = split(list, ',');
  return {parts.begin(), parts.end()};
}

void barrier(Timeout timeout) {
  require_task("barrier");
  Worker::current().barrier(timeout);
}

namespace internal {

void write_address(std::string& out, void* code) {
  const auto address = reinterpret_cast<uintptr_t>(code);
  const bool found = find_module([&](const dl_phdr_info& module) {
    for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || address - module.dlpi_addr - segment.p_vaddr >= segment.p_memsz)
        continue;
      Codec<std::string>::write(out, module.dlpi_name);
      Codec<uintptr_t>::write(out, address - module.dlpi_addr);
      return true;
    }
    return false;
  });
  if (!found) throw InputError("a task's function must be part of the test program");
}

void* read_address(std::string_view& in) {
  const std::string name = Codec<std::string>::read(in);
  uintptr_t address = Codec<uintptr_t>::read(in);
  const bool found = find_module([&](const dl_phdr_info& module) {
    if (name == module.dlpi_name) address += module.dlpi_addr;
    return name == module.dlpi_name;
  });
  if (!found) throw Error("the task's function lies in " + name + ", which this process has not loaded");
  return reinterpret_cast<void*>(address);
}

bool set_default_program(const char* path) {
  default_program = path;
  return true;
}

Path derail_program() {
  const char* chosen = std::getenv("DERAIL_PROGRAM");
  return chosen != nullptr ? chosen : default_program;
}

ScopedIdentity::ScopedIdentity(const Environment& variables)
    : previous_(std::exchange(borrowed_variables, &variables)) {
  Worker::current().reconnect(variable);
}

ScopedIdentity::~ScopedIdentity() {
  borrowed_variables = previous_;
  Worker::current().reconnect(variable);
}

}  // namespace internal
}  // namespace derail::testing
