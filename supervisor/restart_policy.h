// What is started again after a death or a hang.
#pragma once

namespace derail {

enum class RestartPolicy { none, task, group };

}  // namespace derail
