#pragma once

// How an agent played.

#include <cstdint>
#include <string>
#include <vector>

namespace trainfare::record {

// Over some episodes.
struct Results {
  double score = 0;
  double score_error = 0;  // The standard error of that mean.
  double reward = 0;       // With each step's score clipped to [-1, 1].
  std::vector<std::int64_t> scores;
};

struct Verdict {
  std::string game;
  std::int64_t trained_steps = 0;
  double epsilon = 0;
  Results agent;
  Results random;
};

// One episode's screens, a step apart.
struct Film {
  static constexpr int kFramesPerSecond = 15;

  int width = 0;
  std::string palette;              // Red, green and blue for each of 256 indices.
  std::vector<std::string> frames;  // An index for each pixel.
  std::vector<std::int64_t> scores;

  [[nodiscard]] int height() const { return static_cast<int>(frames.at(0).size()) / width; }
};

std::string to_json(const Verdict& verdict);

}  // namespace trainfare::record
