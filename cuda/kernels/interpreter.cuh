#pragma once

#include <cstdint>
#include <limits>

#include "kernels/operations.cuh"
#include "kernels/program.cuh"
#include "kernels/runs.cuh"

// Runs a Program on each run of elements. All threads follow the same instruction, so no branch on one diverges, and
// its cost is shared by a run. Arrays of values are only ever indexed by constants, which keeps them in real registers.
namespace weft::detail::gpu::formulas {

template <class Word, int length, int register_count>
class Interpreter {
 public:
  Interpreter(const Program& program, const View& out, const View* inputs)
      : program_(program), runs_(loop_of(program, out, inputs)), out_{pointer<void>(out), out.dtype} {
    for (int k = 0; k < program.input_count; ++k) {
      const View& input = inputs[program.inputs[k]];
      inputs_[k] = {pointer<void>(input), input.dtype};
    }
  }

  Index run_count() const { return runs_.count(); }

  WEFT_INLINE void operator()(Index index) const {
    const runs::Run<operands> run = runs_[index];
    V registers[register_count] = {}, a = {}, b = {}, c = {};
    // Nothing looks at an input until all are on their way.
    bool packed[max_inputs] = {};
    WEFT_UNROLL
    for (int k = 0; k < max_inputs; ++k) {
      if (k < program_.input_count)
        packed[k] = load(inputs_[k], run.offset[k + 1], runs_.step(k + 1), run.count, registers[k]);
    }
    WEFT_UNROLL
    for (int k = 0; k < max_inputs; ++k) {
      if (k < program_.input_count) decode(inputs_[k].dtype, packed[k], registers[k]);
    }
    WEFT_NO_UNROLL
    for (int at = 0; at < program_.length; ++at) {
      const Instruction next = program_.instructions[at];
      if (next.c != Source::nothing) fetch(next.c, registers, a, c);
      if (next.b != Source::nothing) fetch(next.b, registers, a, b);
      if (next.a != Source::accumulator) fetch(next.a, registers, a, a);
      if (next.real) {
        apply_to_reals(next.operation, next.result, a, b, c);
      } else {
        apply_to_integers(next.operation, next.result, a, b, c);
      }
      fit(next.result, a);
      if (next.keep != Source::nothing) with_register(next.keep, registers, [&](V& kept) { kept = a; });
    }
    encode(out_.dtype, a);
    with_item(out_.dtype, [&]<class Item>(Item) {
      runs::Items<Item, length> items;
      WEFT_UNROLL
      for (int k = 0; k < length; ++k) items.at[k] = static_cast<Item>(a.at[k]);
      runs::store(static_cast<Item*>(out_.data) + run.offset[0], runs_.step(0), run.count, items);
    });
  }

 private:
  using V = Values<Word, length>;
  using Real = typename V::Real;
  using Bits = std::uint32_t;
  static constexpr int operands = max_inputs + 1;

  struct Operand {
    void* data = nullptr;
    DType dtype = DType::f32;
  };

  static runs::Loop<operands> loop_of(const Program& program, const View& out, const View* inputs) {
    const View* views[operands] = {&out};
    for (int k = 0; k < program.input_count; ++k) views[k + 1] = inputs + program.inputs[k];
    return {out.shape, views};
  }

  /// Calls `f` with the unsigned integer that is as wide as an element.
  template <class F>
  WEFT_INLINE static void with_item(DType dtype, const F& f) {
    if (dtype == DType::bf16 || dtype == DType::f16) return f(std::uint16_t{});
    if (dtype >= DType::u8) return f(std::uint8_t{});
    if constexpr (V::wide) {
      if (dtype == DType::f64 || dtype == DType::i64) return f(std::uint64_t{});
    }
    f(std::uint32_t{});
  }

  /// Calls `f(registers[number])`, by halving the range [first, last) in which `number` is.
  template <int first = 0, int last = register_count, class F>
  WEFT_INLINE static void with_register(int number, V (&registers)[register_count], const F& f) {
    if constexpr (last - first == 1) {
      f(registers[first]);
    } else if (number < (first + last) / 2) {
      with_register<first, (first + last) / 2>(number, registers, f);
    } else {
      with_register<(first + last) / 2, last>(number, registers, f);
    }
  }

  WEFT_INLINE void fetch(int source, V (&registers)[register_count], const V& accumulator, V& to) const {
    if (source >= Source::first_constant) {
      const auto constant = static_cast<Word>(program_.constants[source - Source::first_constant]);
      WEFT_UNROLL
      for (int k = 0; k < length; ++k) to.at[k] = constant;
    } else if (source == Source::accumulator) {
      to = accumulator;
    } else {
      with_register(source, registers, [&](const V& from) { to = from; });
    }
  }

  /// The bits of a run's elements. If it gives true they are packed as in memory, and else each has its own word.
  WEFT_INLINE static bool load(const Operand& input, Index offset, Index step, int count, V& to) {
    bool packed = false;
    with_item(input.dtype, [&]<class Item>(Item) {
      const Item* const first = static_cast<const Item*>(input.data) + offset;
      constexpr int words = static_cast<int>(length * sizeof(Item) / sizeof(Word));
      if constexpr (words > 0) {
        if (runs::is_vector<length>(first, step, count)) {
          const auto vector = *reinterpret_cast<const runs::Items<Word, words>*>(first);
          WEFT_UNROLL
          for (int k = 0; k < words; ++k) to.at[k] = vector.at[k];
          packed = true;
          return;
        }
      }
      const auto items = runs::load_one_by_one<length>(first, step, count);
      WEFT_UNROLL
      for (int k = 0; k < length; ++k) to.at[k] = items.at[k];
    });
    return packed;
  }

  WEFT_INLINE static void decode(DType dtype, bool packed, V& values) {
    with_item(dtype, [&]<class Item>(Item) {
      constexpr int bits = 8 * sizeof(Item), in_word = std::numeric_limits<Word>::digits / bits;
      if (!packed) return;
      WEFT_UNROLL
      for (int k = length - 1; k >= 0; --k) {
        values.at[k] = static_cast<Item>(values.at[k / in_word] >> (k % in_word * bits));
      }
    });
    const auto each = [&](const auto& f) {
      values.template update<Word>([&](Word x) { return f(static_cast<Bits>(x)); });
    };
    if (dtype == DType::f32) return each([](Bits x) { return __builtin_bit_cast(float, x); });
    if (dtype == DType::bf16) return each([](Bits x) { return BrainFormat::widen<float>(x); });
    if (dtype == DType::f16) return each([](Bits x) { return IeeeHalfFormat::widen<float>(x); });
    if (dtype == DType::i32) return each([](Bits x) { return static_cast<std::int32_t>(x); });
    if (dtype == DType::boolean) return each([](Bits x) { return x != 0; });
  }

  WEFT_INLINE static void encode(DType dtype, V& values) {
    const auto each = [&](const auto& f) {
      values.template update<Real>([&](Real x) { return f(static_cast<float>(x)); });
    };
    if (dtype == DType::f32) return each([](float x) { return __builtin_bit_cast(Bits, x); });
    if (dtype == DType::bf16) return each([](float x) { return BrainFormat::narrow<Bits>(x); });
    if (dtype == DType::f16) return each([](float x) { return IeeeHalfFormat::narrow<Bits>(x); });
    if (dtype == DType::boolean) values.template update<Word>([](Word x) { return x & 1; });
  }

  Program program_;
  runs::Runs<operands, length> runs_;
  Operand out_, inputs_[max_inputs];
};

using NarrowInterpreter = Interpreter<std::uint32_t, 8, Program::max_narrow_registers>;
/// It takes floats too, which it rounds after each instruction.
using WideInterpreter = Interpreter<std::uint64_t, 2, Program::max_registers>;

}  // namespace weft::detail::gpu::formulas
