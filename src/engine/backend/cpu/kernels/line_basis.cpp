#include "engine/backend/cpu/kernels/line_basis.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainfare::backend::cpu::kernels {

std::int64_t LineShape::period() const {
  return std::max(inputs + pad_before, outputs + taps - 1 - pad_before);
}

std::int64_t LineShape::terms() const { return period() + ((period() - 1) / 2); }

LineBasis::LineBasis(const LineShape& shape) {
  constexpr double kTurn = 2 * std::numbers::pi;
  const std::int64_t period = shape.period();
  for (std::int64_t frequency = 0; 2 * frequency <= period; ++frequency) {
    const bool is_real = frequency == 0 || 2 * frequency == period;
    // The three phases add up to 3/4 of a real part, and a complex frequency also stands for its conjugate.
    const double weight = (is_real ? 1.0 : 8.0 / 3) / static_cast<double>(period);
    for (int phase = 0; phase < (is_real ? 1 : 3); ++phase) {
      const auto wave = [&](std::int64_t place) {
        return std::cos(
            kTurn * ((phase / 3.0) + (static_cast<double>(frequency * place) / static_cast<double>(period))));
      };
      for (std::int64_t i = 0; i < shape.inputs; ++i) of_inputs.push_back(static_cast<float>(wave(-i)));
      for (std::int64_t i = 0; i < shape.taps; ++i)
        of_taps.push_back(static_cast<float>(wave(i - shape.pad_before)));
      for (std::int64_t i = 0; i < shape.outputs; ++i)
        of_outputs.push_back(static_cast<float>(weight * wave(i)));
    }
  }
}

}  // namespace trainfare::backend::cpu::kernels
