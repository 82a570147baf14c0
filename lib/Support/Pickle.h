//===- Pickle.h - A Python pickle, as plain data --------------------------===//

#ifndef RPTQ_LIB_SUPPORT_PICKLE_H
#define RPTQ_LIB_SUPPORT_PICKLE_H

#include "Cursor.h"
#include "rptq/Support/Error.h"

#include <deque>

namespace mlir::rptq {

/// Where Python would look up or call something, this only notes that it would.
struct PickleNode {
  enum Kind : uint8_t {
    /// Anything else, such as None or a float.
    Other,
    Integer,
    String,
    /// A tuple or a list.
    Sequence,
    /// Its items are keys and values by turns.
    Dict,
    /// Its items are a module and a name.
    Global,
    /// Its items are the function and a sequence of arguments, and then the
    /// keys
    /// and values that were set in the result.
    Call,
    /// A reference to data outside the pickle; its one item says which.
    Persistent,
  };

  Kind kind = Other;
  int64_t integer = 0;
  StringRef text = {};
  std::vector<PickleNode *> items = {};
};

/// Reads one pickle of protocol 2 to 5 into `nodes`, and returns its root.
Expected<PickleNode *> readPickle(Cursor &cursor,
                                  std::deque<PickleNode> &nodes);

} // namespace mlir::rptq

#endif // RPTQ_LIB_SUPPORT_PICKLE_H
