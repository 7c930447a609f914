// All of derail's API for GoogleTest.
#pragma once

#include "derail/testing/cluster.h"
#include "derail/testing/matchers.h"
#include "derail/testing/pool.h"
#include "derail/testing/scenario_tests.h"
