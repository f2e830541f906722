// Runs a grid on one thread, with a fiber for each lane.
//
// Kernels are built with -fsanitize=thread, but linked to the hooks below and not to the sanitiser. So every load and
// store comes here, where it is checked for bounds and for clashes between blocks, and may give another lane a turn.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

// Saves the registers that a call must keep on x86-64, and changes stacks. swapcontext would make a system call.
extern "C" void switch_stack(void** save, void* load);
asm(".text\n.globl switch_stack\nswitch_stack:\n"
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "ret");

namespace {
constexpr size_t STACK_BYTES = 16384 + 64;
constexpr size_t ADDRESS_BYTES = 16 * sizeof(void*);
constexpr int MAX_LANES = 1024;
constexpr int RESIDENT_BLOCKS = 3;

enum Access { READ, WRITE, ATOMIC };
enum Pause { PREEMPTED, WAITING, FINISHED, FAILED };

struct Block;
struct Fiber {
  void* stack_pointer;
  char* stack;
  unsigned lane;
  Block* block;
};
struct Block {
  unsigned number, finished;
  int barrier_line;
  std::vector<Fiber> fibers;
  std::vector<Fiber*> waiting;
};
struct Array {
  char* start;
  int64_t bytes, item_shift;
  uint32_t* writers;  // for each entry, one more than the number of the block that wrote it, or zero
};

// The launch in hand.
void (*kernel)(int, void**);
void** addresses;
std::vector<Array> arrays;
int64_t jobs, blocks, lanes, turn, accesses_left;
char* message;

std::vector<Fiber*> ready;
Fiber* running;
void* scheduler_stack;
Pause why_paused;
int64_t turn_left;
uint64_t random_state;

uint64_t draw() {  // xorshift
  random_state ^= random_state << 13;
  random_state ^= random_state >> 7;
  random_state ^= random_state << 17;
  return random_state >> 20;
}

void pause(Pause why) {
  why_paused = why;
  switch_stack(&running->stack_pointer, scheduler_stack);
}

template <class... Values> void fail(const char* format, Values... values) {
  int length = snprintf(message, 80, "block %u, lane %u: ", running->block->number, running->lane);
  snprintf(message + length, 300, format, values...);
  pause(FAILED);
}

void fail_out_of_bounds(char* address, Access access) {
  auto gap = [&](Array& array) {
    return std::min(labs(address - array.start), labs(address - array.start - array.bytes));
  };
  auto nearest = std::min_element(arrays.begin(), arrays.end(), [&](Array& a, Array& b) { return gap(a) < gap(b); });
  fail("out-of-bounds %s at byte %ld of array %ld, which has %ld", access == READ ? "read" : "write",
       address - nearest->start, nearest - arrays.begin(), nearest->bytes);
}

inline void check(void* pointer, int size, Access access) {
  char* address = (char*)pointer;
  if (size_t(address - running->stack) < STACK_BYTES || size_t(address - (char*)addresses) < ADDRESS_BYTES) return;
  if (--accesses_left == 0) fail("the kernel does not end");
  if (turn && --turn_left <= 0) pause(PREEMPTED);
  for (Array& array : arrays) {
    if (address < array.start || address + size > array.start + array.bytes) continue;
    if (uintptr_t(address) % size) fail("misaligned access");
    int64_t entry = (address - array.start) >> array.item_shift;
    uint32_t &writer = array.writers[entry], own = running->block->number + 1;
    if (writer && writer != own) fail("block %u wrote entry %ld of array %ld", writer - 1, entry, &array - &arrays[0]);
    if (access == WRITE) writer = own;
    return;
  }
  fail_out_of_bounds(address, access);
}

void run_lane() {
  kernel(jobs, addresses);
  pause(FINISHED);
}

// Starts the next block of the grid, if there is one, on these fibers.
void admit(Block& block, std::vector<unsigned>& numbers) {
  if (numbers.empty()) return;
  block.number = numbers.back();
  numbers.pop_back();
  block.finished = 0;
  for (Fiber& fiber : block.fibers) {
    void** top = (void**)(fiber.stack + STACK_BYTES);
    top[-2] = (void*)run_lane;  // where switch_stack returns to, once it has popped six registers
    fiber.stack_pointer = top - 8;
    ready.push_back(&fiber);
  }
}

void schedule(std::vector<unsigned>& numbers) {
  for (size_t next = 0; !ready.empty() && !*message;) {
    next = (turn < 0 ? next + 1 : draw()) % ready.size();
    running = ready[next];
    turn_left = turn > 0 ? 1 + draw() % (2 * turn) : 1;
    switch_stack(&scheduler_stack, running->stack_pointer);
    if (why_paused == PREEMPTED || why_paused == FAILED) continue;

    ready[next] = ready.back();
    ready.pop_back();
    Block& block = *running->block;
    if (why_paused == WAITING) block.waiting.push_back(running);
    else block.finished++;

    if (block.finished && !block.waiting.empty()) {
      snprintf(message, 200, "a lane ended while others wait at the barrier on line %d", block.barrier_line);
    } else if (block.waiting.size() == lanes) {
      ready.insert(ready.end(), block.waiting.begin(), block.waiting.end());
      block.waiting.clear();
    } else if (block.finished == lanes) {
      admit(block, numbers);
    }
  }
}
}  // namespace

extern "C" {
unsigned current_lane() { return running->lane; }
unsigned lane_count() { return lanes; }
unsigned current_block() { return running->block->number; }
unsigned block_count() { return blocks; }
void access_atomically(void* address, int size) { check(address, size, ATOMIC); }

void wait_at_barrier(int line) {
  Block& block = *running->block;
  bool others_are_elsewhere = block.finished || (!block.waiting.empty() && block.barrier_line != line);
  if (others_are_elsewhere) fail("lanes diverge at the barrier on line %d", line);
  block.barrier_line = line;
  pause(WAITING);
}

void __tsan_init() {}
void __tsan_read_range(void* address, long size) { check(address, size, READ); }
void __tsan_write_range(void* address, long size) { check(address, size, WRITE); }
#define ACCESS_HOOKS(SIZE)                                             \
  void __tsan_read##SIZE(void* address) { check(address, SIZE, READ); } \
  void __tsan_write##SIZE(void* address) { check(address, SIZE, WRITE); }
ACCESS_HOOKS(1) ACCESS_HOOKS(2) ACCESS_HOOKS(4) ACCESS_HOOKS(8) ACCESS_HOOKS(16)

struct SourcePlace { const char* file; uint32_t line; };
#define UNDEFINED(NAME)                                                    \
  void __ubsan_handle_##NAME(SourcePlace* place, long left, long right) {  \
    fail(#NAME " of %d and %d on line %u", int(left), int(right), place->line); \
  }
UNDEFINED(add_overflow) UNDEFINED(sub_overflow) UNDEFINED(mul_overflow) UNDEFINED(negate_overflow)
UNDEFINED(divrem_overflow) UNDEFINED(shift_out_of_bounds)

// `spans` has an address, a length and an item's size for each array. Any fault is written to `fault`.
void run_grid(void (*entry_point)(int, void**), void** arguments, int64_t (*spans)[3], int64_t span_count,
              int64_t job_count, int64_t grid_size, int64_t block_size, int64_t seed, int64_t turn_length,
              int64_t max_accesses, char* fault) {
  kernel = entry_point, addresses = arguments, message = fault;
  jobs = job_count, blocks = grid_size, lanes = block_size, turn = turn_length, accesses_left = max_accesses;
  random_state = seed * 0x9E3779B97F4A7C15ull | 1;
  for (int64_t index = 0; index < span_count; index++) {
    auto [start, bytes, item_bytes] = spans[index];
    arrays.push_back({(char*)start, bytes, __builtin_ctzll(item_bytes), (uint32_t*)calloc(bytes / item_bytes + 1, 4)});
  }

  std::vector<unsigned> numbers(blocks);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937(seed));
  static char* stacks = (char*)aligned_alloc(64, RESIDENT_BLOCKS * MAX_LANES * STACK_BYTES);
  Block resident[RESIDENT_BLOCKS];
  for (int slot = 0; slot < RESIDENT_BLOCKS; slot++) {
    for (unsigned lane = 0; lane < lanes; lane++) {
      resident[slot].fibers.push_back({0, stacks + (slot * MAX_LANES + lane) * STACK_BYTES, lane, &resident[slot]});
    }
    admit(resident[slot], numbers);
  }
  schedule(numbers);

  for (Array& array : arrays) free(array.writers);
  arrays.clear();
  ready.clear();
}
}
