#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>

#include "platform.cuh"
#include "weft/gpu/pointwise.hpp"

// Turns a traced formula into a program for the interpreter, on the host. Each instruction leaves its result in an
// accumulator, so a value needs a register only if it is read after the next instruction.
namespace weft::detail::gpu::formulas {

constexpr bool is_real(LaneType type) { return type <= LaneType::f64; }

/// The type that elements are loaded into. A bool becomes a mask.
constexpr LaneType lane_type_of(DType dtype) {
  using enum LaneType;
  constexpr LaneType types[] = {f32, f64, f32, f32, i64, i32, u8, i8};
  return types[static_cast<int>(dtype)];
}

/// Where an instruction finds an operand. Lower numbers are registers.
struct Source {
  static constexpr std::uint8_t accumulator = 30, nothing = 31, first_constant = 32;
};

struct alignas(8) Instruction {
  Operation operation;
  /// Whether the first operand is a float or a double.
  bool real;
  LaneType result;
  std::uint8_t a, b, c;
  /// The register that keeps the result, or Source::nothing.
  std::uint8_t keep;
};

struct Program {
  static constexpr int max_length = 128, max_constants = 32, max_registers = 16;
  /// A program with no more registers, and no 64-bit values, runs in 32-bit registers.
  static constexpr int max_narrow_registers = 6;

  Instruction instructions[max_length];
  /// As a register of the program's width holds them.
  std::uint64_t constants[max_constants];
  int length;
  bool wide;
  /// The inputs that the formula reads. They begin in registers 0, 1...
  int inputs[max_inputs];
  int input_count;
};

class ProgramWriter final : public Tracer {
 public:
  ProgramWriter(std::string_view op, const View* inputs, int count) : op_(op), input_count_(count) {
    for (int k = 0; k < count; ++k) values_[size_++] = {Kind::input, {}, lane_type_of(inputs[k].dtype)};
  }

  /// Runs the formula. If it is too long for the interpreter, throws.
  Program write(const Formula& formula) {
    struct Scope {
      Tracer* outer;
      ~Scope() { tracer = outer; }
    } const scope{std::exchange(tracer, this)};
    int result = formula.trace(formula.function);
    if (values_[result].kind != Kind::computed) {
      result = apply(Operation::convert, values_[result].type, result, none, none);
    }
    find_last_readers(result);
    Program program{};
    place_inputs(program);
    for (int v = 0; v <= result; ++v) {
      if (values_[v].kind == Kind::computed && is_read(v)) emit(program, v);
    }
    program.wide = wide_ || registers_used_ > Program::max_narrow_registers;
    for (int v = 0; v < result; ++v) {
      if (values_[v].kind != Kind::constant || !is_read(v)) continue;
      program.constants[place_[v] - Source::first_constant] = program.wide ? values_[v].bits : narrow_bits(values_[v]);
    }
    return program;
  }

  int constant(LaneType type, double value) override { return add_constant(type, std::bit_cast<std::uint64_t>(value)); }
  int constant(LaneType type, std::int64_t value) override {
    return add_constant(type, static_cast<std::uint64_t>(value));
  }
  int apply(Operation operation, LaneType result, int a, int b, int c) override {
    if (a == none) fail(op_, {"its formula reads a value that it never set."});
    return add({Kind::computed, operation, result, {a, b, c}});
  }

 private:
  static constexpr int max_values = 256;
  enum class Kind : std::uint8_t { input, constant, computed };

  struct Value {
    Kind kind;
    Operation operation;
    LaneType type;
    int operands[3] = {none, none, none};
    std::uint64_t bits = 0;

    bool operator==(const Value&) const = default;
  };

  static std::uint32_t narrow_bits(const Value& constant) {
    if (!is_real(constant.type)) return static_cast<std::uint32_t>(constant.bits);
    return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(constant.bits)));
  }

  [[noreturn]] void fail_too_long(int limit, const char* what) const {
    fail(op_, {"its formula has more than ", limit, what, ", expected no more on a GPU.\nSplit it into two rules."});
  }

  int add_constant(LaneType type, std::uint64_t bits) {
    return add({Kind::constant, {}, type, {none, none, none}, bits});
  }

  /// What the formula works out twice is worked out once.
  int add(const Value& value) {
    for (int v = input_count_; v < size_; ++v) {
      if (values_[v] == value) return v;
    }
    if (size_ == max_values) fail_too_long(Program::max_length, " steps");
    values_[size_] = value;
    return size_++;
  }

  bool is_read(int v) const { return last_reader_[v] != 0; }

  void find_last_readers(int result) {
    last_reader_[result] = max_values;
    for (int v = result, next = max_values; v >= 0; --v) {
      if (!is_read(v)) continue;
      wide_ = wide_ || values_[v].type == LaneType::f64 || values_[v].type == LaneType::i64;
      if (values_[v].kind != Kind::computed) continue;
      place_[v] = last_reader_[v] == std::exchange(next, v) ? Source::accumulator : Source::nothing;
      for (const int operand : values_[v].operands) {
        if (operand != none && !is_read(operand)) last_reader_[operand] = v;
      }
    }
  }

  std::uint8_t take_register() {
    const int first_free = std::countr_one(busy_);
    if (first_free == Program::max_registers) fail_too_long(Program::max_registers, " values in use at once");
    busy_ |= 1U << first_free;
    if (first_free == registers_used_) ++registers_used_;
    return static_cast<std::uint8_t>(first_free);
  }

  void place_inputs(Program& program) {
    for (int v = 0, constants = 0; v < size_; ++v) {
      if (!is_read(v) || values_[v].kind == Kind::computed) continue;
      if (values_[v].kind == Kind::input) {
        place_[v] = take_register();
        program.inputs[program.input_count++] = v;
      } else {
        if (constants == Program::max_constants) fail_too_long(Program::max_constants, " constants");
        place_[v] = static_cast<std::uint8_t>(Source::first_constant + constants++);
      }
    }
  }

  /// Where instruction `reader` finds value `v`. The last to read a register frees it.
  std::uint8_t read(int v, int reader) {
    if (v == none) return Source::nothing;
    if (place_[v] < Program::max_registers && last_reader_[v] == reader) busy_ &= ~(1U << place_[v]);
    return v == latest_ ? Source::accumulator : place_[v];
  }

  void emit(Program& program, int v) {
    if (program.length == Program::max_length) fail_too_long(Program::max_length, " steps");
    const Value& value = values_[v];
    const auto [a, b, c] = value.operands;
    Instruction& next = program.instructions[program.length++];
    next = {value.operation, is_real(values_[a].type), value.type, read(a, v), read(b, v), read(c, v), Source::nothing};
    if (place_[v] != Source::accumulator) next.keep = place_[v] = take_register();
    latest_ = v;
  }

  std::string_view op_;
  int input_count_;
  Value values_[max_values];
  int size_ = 0;
  /// 0 for a value that the result does not depend on.
  int last_reader_[max_values] = {};
  std::uint8_t place_[max_values] = {};
  std::uint32_t busy_ = 0;
  int registers_used_ = 0;
  int latest_ = none;
  bool wide_ = false;
};

}  // namespace weft::detail::gpu::formulas
