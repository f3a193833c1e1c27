#pragma once

#include "weft/float8/stored_linear.hpp"
#include "weft/float8/training.hpp"
#include "weft/nn/recurrent_steps.hpp"
#include "weft/ops/activations.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/binary_cross_entropy.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/dropout.hpp"
#include "weft/ops/in_place.hpp"
#include "weft/ops/loss.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/nan_to_num.hpp"
#include "weft/ops/norm_formula.hpp"
#include "weft/ops/statistics.hpp"
#include "weft/ops/truth.hpp"
#include "weft/ops/where.hpp"
#include "weft/optim/average.hpp"
#include "weft/portable/prebuilt.hpp"

// The prebuilt pointwise kernels.
#if defined(WEFT_CALLS_PORTABLE) || defined(WEFT_BUILDS_PORTABLE)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
// clang-format off

#define WEFT_MAP(...) WEFT_PREBUILT(kernels::map_kernel<__VA_ARGS__>)
#define WEFT_FORWARD(Rule, ...) WEFT_MAP(ForwardFormula<Rule>, __VA_ARGS__)
#define WEFT_BACKWARD(Rule, operand, ...) WEFT_MAP(BackwardFormula<Rule, operand>, __VA_ARGS__)

// Rules that have no backward kernel, by their number of operands.
#define WEFT_PLAIN_1(T, Rule) WEFT_FORWARD(Rule, T, T)
#define WEFT_PLAIN_2(T, Rule) WEFT_FORWARD(Rule, T, T, T)
#define WEFT_PLAIN_3(T, Rule) WEFT_FORWARD(Rule, T, T, T, T)

// And those that have one for each operand.
#define WEFT_RULE_1(T, Rule) WEFT_PLAIN_1(T, Rule) WEFT_BACKWARD(Rule, -1, T, T, T)
#define WEFT_RULE_2(T, Rule) \
  WEFT_PLAIN_2(T, Rule) WEFT_BACKWARD(Rule, 0, T, T, T, T) WEFT_BACKWARD(Rule, 1, T, T, T, T)
#define WEFT_RULE_3(T, Rule) \
  WEFT_PLAIN_3(T, Rule) WEFT_BACKWARD(Rule, 0, T, T, T, T, T) WEFT_BACKWARD(Rule, 1, T, T, T, T, T) \
  WEFT_BACKWARD(Rule, 2, T, T, T, T, T)

#define WEFT_CONVERT(To, From) WEFT_MAP(Convert<To, From>, To, From)

#define WEFT_FLOAT8(T, Format) \
  WEFT_MAP(EncodeFloat8<Format>, u8, T, f32) WEFT_MAP(DecodeFloat8<Format, T>, T, u8, f32) \
  WEFT_PREBUILT(decode_run<Format, T>)

#define WEFT_FORMULAS(T) \
  WEFT_MAP(Add::Formula, T, T, T) WEFT_MAP(Affine<T>::Formula, T, T) WEFT_MAP(MoveTowards, T, T, T) \
  WEFT_CONVERT(T, bool) \
  WEFT_PLAIN_1(T, Floor) WEFT_PLAIN_1(T, Ceil) WEFT_PLAIN_1(T, Round) WEFT_PLAIN_1(T, Trunc) WEFT_PLAIN_1(T, Sign) WEFT_PLAIN_1(T, InverseDeviation) \
  WEFT_PLAIN_2(T, Sub) WEFT_PLAIN_2(T, Mul) WEFT_PLAIN_2(T, Div) WEFT_PLAIN_2(T, LerpByNumber) WEFT_PLAIN_2(T, Fmod) \
  WEFT_PLAIN_2(T, FloorDivide) WEFT_PLAIN_2(T, Remainder) \
  WEFT_PLAIN_3(T, Lerp) WEFT_PLAIN_3(T, AddProduct) WEFT_PLAIN_3(T, AddQuotient) \
  WEFT_RULE_1(T, Relu) WEFT_RULE_1(T, LeakyRelu) WEFT_RULE_1(T, Elu) WEFT_RULE_1(T, Silu) WEFT_RULE_1(T, Gelu) \
  WEFT_RULE_1(T, GeluTanh) WEFT_RULE_1(T, Softplus) WEFT_RULE_1(T, LogSigmoid) WEFT_RULE_1(T, Mish) \
  WEFT_RULE_1(T, Hardtanh) WEFT_RULE_1(T, Hardsigmoid) WEFT_RULE_1(T, Hardswish) WEFT_RULE_1(T, NumberOver) \
  WEFT_RULE_1(T, Exp) WEFT_RULE_1(T, Expm1) WEFT_RULE_1(T, Log) WEFT_RULE_1(T, Log1p) WEFT_RULE_1(T, Log2) \
  WEFT_RULE_1(T, Log10) WEFT_RULE_1(T, Sinh) WEFT_RULE_1(T, Cosh) WEFT_RULE_1(T, Tanh) WEFT_RULE_1(T, Sigmoid) \
  WEFT_RULE_1(T, Erf) WEFT_RULE_1(T, Erfc) WEFT_RULE_1(T, Sqrt) WEFT_RULE_1(T, Rsqrt) WEFT_RULE_1(T, Square) \
  WEFT_RULE_1(T, Reciprocal) WEFT_RULE_1(T, PowNumber) WEFT_RULE_1(T, Root) WEFT_RULE_1(T, Abs) \
  WEFT_RULE_1(T, NanToNum) WEFT_RULE_1(T, Sin) WEFT_RULE_1(T, Cos) WEFT_RULE_1(T, Tan) WEFT_RULE_1(T, Asin) \
  WEFT_RULE_1(T, Acos) WEFT_RULE_1(T, Atan) \
  WEFT_RULE_2(T, Prelu) WEFT_RULE_2(T, LogAddExp) WEFT_RULE_2(T, Pow) WEFT_RULE_2(T, Atan2) WEFT_RULE_2(T, Maximum) \
  WEFT_RULE_2(T, Minimum) WEFT_RULE_2(T, ClampMin) WEFT_RULE_2(T, ClampMax) WEFT_RULE_2(T, MseLoss) \
  WEFT_RULE_2(T, L1Loss) WEFT_RULE_2(T, HuberLoss) WEFT_RULE_2(T, SmoothL1Loss) WEFT_RULE_2(T, KlDiv) \
  WEFT_RULE_2(T, KlDivOfLogs) WEFT_RULE_2(T, BinaryCrossEntropy) WEFT_RULE_2(T, GatedTanh) \
  WEFT_RULE_3(T, Clamp) WEFT_RULE_3(T, BinaryCrossEntropyWithLogits) WEFT_RULE_3(T, LstmMemory) \
  WEFT_RULE_3(T, GruCandidate) WEFT_RULE_3(T, GruBlend) \
  WEFT_FORWARD(Equal, bool, T, T) WEFT_FORWARD(NotEqual, bool, T, T) WEFT_FORWARD(Less, bool, T, T) \
  WEFT_FORWARD(LessEqual, bool, T, T) WEFT_FORWARD(IsClose, bool, T, T) WEFT_FORWARD(IsInf, bool, T) \
  WEFT_FORWARD(IsFinite, bool, T) \
  WEFT_FORWARD(Where, T, bool, T, T) WEFT_FORWARD(MaskedFill, T, T, bool, T) WEFT_FORWARD(Dropout, T, T, bool)

namespace weft::detail {

WEFT_EACH_FLOAT(WEFT_FORMULAS)
WEFT_CONVERT(bf16, f32) WEFT_CONVERT(f32, bf16) WEFT_FLOAT8(bf16, e4m3) WEFT_FLOAT8(bf16, e5m2)
WEFT_MAP(Unscale, bf16, f32, f32, f32, bf16)
WEFT_UNLESS_BF16(
  WEFT_CONVERT(f16, f32) WEFT_CONVERT(f32, f16) WEFT_CONVERT(f64, f32) WEFT_CONVERT(f32, f64)
  WEFT_CONVERT(f32, u8) WEFT_CONVERT(u8, f32) WEFT_CONVERT(f32, i64) WEFT_CONVERT(i64, f32)
  WEFT_PLAIN_2(bool, And) WEFT_PLAIN_2(bool, Or) WEFT_PLAIN_2(bool, Xor) WEFT_PLAIN_1(bool, Not)
  WEFT_FLOAT8(f32, e4m3) WEFT_FLOAT8(f32, e5m2) WEFT_MAP(Unscale, f32, f32, f32, f32, f32)
)

}  // namespace weft::detail
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

#endif
