// Converts the arguments and results of a Function between Python objects and `Any`.
#pragma once

#include "objects.h"

namespace tenloom::python {

/// Throws a TypeError for an object that `Any` cannot represent.
Any to_any(nb::handle object);

/// Within this scope, the tensors that this thread lends to Python callbacks keep `arguments`
/// alive, since they may point into those.
class CallInProgress {
 public:
  explicit CallInProgress(nb::handle arguments);
  CallInProgress(const CallInProgress&) = delete;
  CallInProgress& operator=(const CallInProgress&) = delete;
  ~CallInProgress();

 private:
  PyObject* outer_;
};

nb::object to_python(const Any& value);

}  // namespace tenloom::python
