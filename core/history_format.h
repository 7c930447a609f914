// The stored form of a history: a header line, then one JSON object per event (docs/formats.md).
#pragma once

#include <string>
#include <string_view>

#include "derail/core/files.h"
#include "derail/core/history.h"

namespace derail {

// Each is one line, with its newline.
std::string history_header();
std::string encode(const Event& event);

// A job can report any number as a step or an epoch. Decoding keeps them within 2^61, so that adding and
// subtracting a few of them cannot overflow.
int64_t bounded_step(long double step);

// Throws an Error for anything but what `encode` makes.
Event decode_event(std::string_view line);

// A last line that was cut short is dropped. Other damage is an InputError with file and line.
History read_history(const Path& path);

// The events before any such damage, which is described in `damage`. The count is a StepFolder's.
History salvage_history(const Path& path, std::string& damage, size_t events_before_folding = SIZE_MAX);

}  // namespace derail
