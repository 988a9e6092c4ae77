#pragma once

// A convolution along one axis in fewer multiplications. Let x, w and y each be multiplied by its matrix
// below. Then the sum over all terms of the three's products equals the sum of y[o] w[t] x[o + t - padding].
// So any two of them, transformed and multiplied term by term, are the transform that yields the third.
//
// The terms are the real Fourier transform with three phases for each frequency, a third of a turn apart.
// That takes three real multiplications for a complex one, and keeps all values at one scale.

#include <cstdint>
#include <vector>

namespace trainfare::backend::cpu::kernels {

struct LineShape {
  std::int64_t inputs = 0;
  std::int64_t taps = 0;
  std::int64_t pad_before = 0;
  std::int64_t outputs = 0;

  // Long enough that what wraps around is padding.
  [[nodiscard]] std::int64_t period() const;
  [[nodiscard]] std::int64_t terms() const;
};

// Each has a row for each term.
struct LineBasis {
  explicit LineBasis(const LineShape& shape);

  std::vector<float> of_inputs;
  std::vector<float> of_taps;
  std::vector<float> of_outputs;
};

}  // namespace trainfare::backend::cpu::kernels
