//===- Pickle.cpp - A Python pickle, as plain data ------------------------===//

#include "Pickle.h"

#include "llvm/Support/MathExtras.h"

#include <unordered_map>

using namespace mlir;
using namespace mlir::rptq;

namespace {
/// The stack machine of Python's `pickletools`, whose names its opcodes have.
class Unpickler {
public:
  Unpickler(Cursor &cursor, std::deque<PickleNode> &nodes)
      : cursor(cursor), nodes(nodes) {}

  Expected<PickleNode *> run() {
    while (!isBroken && !cursor.overran) {
      auto opcode = static_cast<uint8_t>(cursor.read(1));
      if (opcode == '.' && !stack.empty()) // STOP
        return stack.back();
      if (!cursor.overran && !pushLiteral(opcode) && !combine(opcode) &&
          !keepBooks(opcode))
        return makeError("its pickle has the unsupported opcode {0:x}",
                         unsigned{opcode});
    }
    return makeError("its pickle is truncated or malformed");
  }

private:
  using Nodes = std::vector<PickleNode *>;

  bool push(PickleNode node) {
    stack.push_back(&nodes.emplace_back(std::move(node)));
    return true;
  }
  bool pushInteger(uint64_t value) {
    return push({PickleNode::Integer, static_cast<int64_t>(value)});
  }
  bool pushString(size_t lengthBytes) {
    return push({PickleNode::String, 0, cursor.take(cursor.read(lengthBytes))});
  }

  Nodes pop(size_t count) {
    for (isBroken |= count > stack.size(); stack.size() < count;)
      push({});
    Nodes popped(stack.end() - static_cast<ptrdiff_t>(count), stack.end());
    stack.resize(stack.size() - count);
    return popped;
  }
  Nodes popToMark() {
    isBroken |= marks.empty() || marks.back() > stack.size();
    return isBroken ? Nodes() : pop(stack.size() - marks.pop_back_val());
  }
  PickleNode *top() { return stack.emplace_back(pop(1)[0]); }
  bool extendTop(const Nodes &items) {
    llvm::append_range(top()->items, items);
    return true;
  }

  bool pushLiteral(uint8_t opcode);
  bool combine(uint8_t opcode);
  bool keepBooks(uint8_t opcode);

  Cursor &cursor;
  std::deque<PickleNode> &nodes;
  Nodes stack;
  SmallVector<size_t> marks;
  std::unordered_map<uint64_t, PickleNode *> memo;
  bool isBroken = false;
};
} // namespace

bool Unpickler::pushLiteral(uint8_t opcode) {
  switch (opcode) {
  case 'N': // NONE
    return push({});
  case 'G': // BINFLOAT
    cursor.take(8);
    return push({});
  case 0x88: // NEWTRUE
  case 0x89: // NEWFALSE
    return pushInteger(opcode == 0x88);
  case 'K': // BININT1
    return pushInteger(cursor.read(1));
  case 'M': // BININT2
    return pushInteger(cursor.read(2));
  case 'J': // BININT
    return pushInteger(llvm::SignExtend64<32>(cursor.read(4)));
  case 0x8A: { // LONG1
    StringRef bytes = cursor.take(cursor.read(1));
    if (bytes.empty() || bytes.size() > 8)
      return push({bytes.empty() ? PickleNode::Integer : PickleNode::Other});
    return pushInteger(
        llvm::SignExtend64(Cursor(bytes).read(bytes.size()), 8 * bytes.size()));
  }
  case 'U':  // SHORT_BINSTRING
  case 0x8C: // SHORT_BINUNICODE
    return pushString(1);
  case 'T': // BINSTRING
  case 'X': // BINUNICODE
    return pushString(4);
  case ')': // EMPTY_TUPLE
  case ']': // EMPTY_LIST
    return push({PickleNode::Sequence});
  case '}': // EMPTY_DICT
    return push({PickleNode::Dict});
  case 'c': // GLOBAL
    push({PickleNode::String, 0, cursor.readLine()});
    push({PickleNode::String, 0, cursor.readLine()});
    return combine(0x93);
  default:
    return false;
  }
}

bool Unpickler::combine(uint8_t opcode) {
  switch (opcode) {
  case 0x85: // TUPLE1
  case 0x86: // TUPLE2
  case 0x87: // TUPLE3
    return push({.kind = PickleNode::Sequence, .items = pop(opcode - 0x84)});
  case 't': // TUPLE
    return push({.kind = PickleNode::Sequence, .items = popToMark()});
  case 'a': // APPEND
    return extendTop(pop(1));
  case 's': // SETITEM
    return extendTop(pop(2));
  case 'e': // APPENDS
  case 'u': // SETITEMS
    return extendTop(popToMark());
  case 0x93: // STACK_GLOBAL
    return push({.kind = PickleNode::Global, .items = pop(2)});
  case 'R':  // REDUCE
  case 0x81: // NEWOBJ
    return push({.kind = PickleNode::Call, .items = pop(2)});
  case 'Q': // BINPERSID
    return push({.kind = PickleNode::Persistent, .items = pop(1)});
  case 'b': // BUILD
    pop(1);
    return true;
  default:
    return false;
  }
}

bool Unpickler::keepBooks(uint8_t opcode) {
  switch (opcode) {
  case 0x80: // PROTO
  case 0x95: // FRAME
    cursor.take(opcode == 0x80 ? 1 : 8);
    return true;
  case '(': // MARK
    marks.push_back(stack.size());
    return true;
  case 'q':    // BINPUT
  case 'r':    // LONG_BINPUT
  case 0x94: { // MEMOIZE
    uint64_t key =
        opcode == 0x94 ? memo.size() : cursor.read(opcode == 'q' ? 1 : 4);
    memo[key] = top();
    return true;
  }
  case 'h':   // BINGET
  case 'j': { // LONG_BINGET
    auto found = memo.find(cursor.read(opcode == 'h' ? 1 : 4));
    isBroken |= found == memo.end();
    if (!isBroken)
      stack.push_back(found->second);
    return true;
  }
  default:
    return false;
  }
}

Expected<PickleNode *> rptq::readPickle(Cursor &cursor,
                                        std::deque<PickleNode> &nodes) {
  return Unpickler(cursor, nodes).run();
}
