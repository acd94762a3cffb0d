// Selu(x) is kSeluScale * x, or kSeluNegativeScale * (exp(x) - 1) below zero.
#pragma once

namespace treadle {

template <class T>
inline constexpr T kSeluScale = static_cast<T>(1.0507009873554804934);
template <class T>
inline constexpr T kSeluNegativeScale = static_cast<T>(1.7580993408473768599);

}  // namespace treadle
