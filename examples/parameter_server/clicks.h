// The data and the model: logistic regression on a few dense features and a few of many sparse ones.
#pragma once

#include <fstream>

#include "options.h"

namespace parameter_server {

struct Sample {
  bool clicked = false;
  Values features;
};
using Batch = std::vector<Sample>;

void generate_clicks(const std::string& file);

// Goes round the file as often as it takes.
class ClickReader {
 public:
  ClickReader(const std::string& file, bool streams);

  // Batches are numbered through the whole job, and have to be asked for in order.
  Batch batch(int64_t number);

  // The first samples of the file, which no batch has.
  const Batch& held_out() const { return held_out_; }

 private:
  bool read(Sample& sample);

  std::ifstream file_;
  std::streampos first_sample_;
  Batch held_out_;
  Batch all_;  // Empty if it streams.
  int64_t position_ = 0;
};

struct Fit {
  double loss = 0;
  double accuracy = 0;
  Values gradients;
};

std::vector<int64_t> keys_of(const Batch& batch);
Fit fit_of(const Batch& batch, const Values& weights);

}  // namespace parameter_server
